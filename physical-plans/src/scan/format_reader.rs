//! Plans the reading of files that a format parses: by the scan if the cache has all that a query
//! needs of them, and otherwise by the parser.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema};
use bytes::Bytes;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileOpenFuture, FileScanConfigBuilder};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::expressions::{CaseExpr, Column};
use datafusion::physical_expr::{PhysicalExpr, conjunction};
use datafusion::physical_plan::filter::FilterExecBuilder;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::TryStreamExt;
use nearside_pmem_cache::Key;
use object_store::ObjectMeta;

use super::file_caching::{CacheState, FileCaching, Recording};
use super::overlay::Overlay;
use super::preload::MAX_PASSES;
use super::snapshot::{OpenSnapshot, Snapshot, SnapshotFile};
use super::{ScanContext, TableFile};
use crate::flat::FlatIndex;
use crate::fragment::{plan_filters, unqualified};
use crate::object::Object;
use crate::parquet_file::{DataFile, metadata_label};
use crate::parsed::{FileEntries, Lookup, ParsedFile, schema_bytes};
use crate::{ColumnMapping, can_fail, with_leaf_types};

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug, Clone)]
pub(super) struct FormatReader {
    format: Arc<dyn FileFormat>,
    /// What a worker needs to make the same reader.
    pub(super) description: Bytes,
    pub(super) format_settings: String,
    pub(super) schema: TableSchema,
    mapping: ColumnMapping,
    context: Arc<ScanContext>,
    /// Stands for the format's settings and the table's columns. `None` if nothing is cached.
    settings: Option<String>,
}

impl ScanContext {
    fn entries(
        &self,
        snapshot: &Snapshot,
        meta: &ObjectMeta,
        settings: &str,
    ) -> Option<FileEntries> {
        let object = Object {
            store: snapshot.store.clone(),
            meta: meta.clone(),
        };
        let label = metadata_label(&snapshot.location);
        FileEntries::new(self.cache()?, &object, settings, label)
    }

    /// The columns that `find` finds in a file of `snapshot`, from the cache if they are there.
    /// `settings` has all but the file that decides them.
    pub async fn file_columns(
        &self,
        snapshot: &Snapshot,
        meta: &ObjectMeta,
        settings: &str,
        find: impl Future<Output = Result<Fields>>,
    ) -> Result<Fields> {
        let Some(entries) = self.entries(snapshot, meta, settings) else {
            return find.await;
        };
        if let Some(columns) = entries.columns() {
            return Ok(columns);
        }
        let columns = find.await?;
        entries.offer_columns(&columns);
        Ok(columns)
    }
}

impl FormatReader {
    pub(super) fn new(
        (format, description): (Arc<dyn FileFormat>, Bytes),
        settings: &str,
        schema: TableSchema,
        context: Arc<ScanContext>,
    ) -> Self {
        // Any column may decide how another is found, by its position or its name.
        let stored = (schema.file_schema().fields().len() as u64).to_le_bytes();
        let columns = context
            .cache()
            .and_then(|_| schema_bytes(schema.table_schema()));
        let digest = |columns: Vec<u8>| Key::of(&[settings.as_bytes(), &columns[..], &stored[..]]);
        Self {
            settings: columns.map(|columns| digest(columns).to_string()),
            mapping: ColumnMapping::of(schema.table_schema().fields()),
            format,
            description,
            format_settings: settings.to_owned(),
            schema,
            context,
        }
    }

    /// The same in the session's time zone, which relates instants to dates and plain times.
    pub(super) fn in_session(&self, options: &ConfigOptions) -> Self {
        // Only a format with types can have an instant where the table has a date or a plain time.
        let is_typed = !matches!(self.format.get_ext().as_str(), "csv" | "json");
        let mut needs_zone = false;
        for field in self.schema.table_schema().fields() {
            with_leaf_types(field.data_type(), &mut |leaf| {
                needs_zone |= matches!(leaf, DataType::Timestamp(_, Some(_)))
                    || (is_typed && leaf.is_temporal());
                leaf.clone()
            });
        }
        let mut reader = self.clone();
        if needs_zone {
            reader.mapping = reader.mapping.in_session(options);
        }
        if let (Some(settings), Some(zone)) = (&mut reader.settings, &reader.mapping.zone) {
            settings.push_str(" in ");
            settings.push_str(zone);
        }
        reader
    }

    pub(super) fn has_cache(&self) -> bool {
        self.settings.is_some()
    }

    /// The table's columns that a scan reads, in the table's order.
    pub(super) fn columns(
        &self,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
    ) -> Result<Vec<usize>> {
        let table = self.schema.table_schema();
        let all = || (0..table.fields().len()).collect();
        let mut columns: Vec<usize> = projection.cloned().unwrap_or_else(all);
        for column in filters.iter().flat_map(Expr::column_refs) {
            columns.push(table.index_of(&column.name)?);
        }
        columns.sort_unstable();
        columns.dedup();
        Ok(columns)
    }

    /// `None` if the cache neither has those of `columns` that the file stores, nor takes them.
    fn look_up(
        &self,
        snapshot: &Snapshot,
        file: &SnapshotFile,
        columns: &[usize],
    ) -> Option<CacheState> {
        let settings = self.settings.as_deref()?;
        let entries = self.context.entries(snapshot, &file.meta, settings)?;
        let (mut stored, mut fields) = (vec![], vec![]);
        for &column in columns {
            let field = self.schema.table_schema().field(column);
            let constant = self.mapping.folder_value(&file.partition, field).ok()?;
            if constant.is_none() {
                can_be_cached(field.data_type()).then_some(())?;
                stored.push(column);
                fields.push(Field::new(field.name(), field.data_type().clone(), true));
            }
        }
        let (format, table) = (self.format.clone(), self.schema.clone());
        let (store, file) = (snapshot.store.clone(), self.partitioned(file));
        let parser = move |part: Range<u64>| -> Result<FileOpenFuture> {
            let source = format.file_source(table.clone());
            let config = FileScanConfigBuilder::new(store.url.clone(), source)
                .with_projection_indices(Some(stored.clone()))?
                .build();
            let source = config.file_source();
            let opener = source.create_file_opener(store.objects().clone(), &config, 0)?;
            opener.open(file.clone().with_range(part.start as i64, part.end as i64))
        };
        let schema = Arc::new(Schema::new(fields));
        match ParsedFile::look_up(entries, schema.clone(), Box::new(parser)) {
            Lookup::Whole(file) => Some(CacheState::Cached(Arc::from(file))),
            Lookup::Lacking(entries) => {
                let recording = Recording::new(entries, schema, self.context.memory.ahead.clone());
                Some(CacheState::Recording(Arc::new(recording)))
            }
            Lookup::TooLarge => None,
        }
    }

    /// The files as the scan reads them, with only `columns`, if the cache has those of them all.
    pub(super) fn open(
        &self,
        snapshot: &Snapshot,
        columns: &[usize],
    ) -> Result<Option<OpenSnapshot>> {
        let mut files = vec![];
        for file in &snapshot.files {
            let Some(CacheState::Cached(parsed)) = self.look_up(snapshot, file, columns) else {
                return Ok(None);
            };
            // Samples are cached by the object and the row group's number.
            let object = Object {
                store: Arc::new(snapshot.store.derived(&parsed.name())),
                meta: file.meta.clone(),
            };
            files.push(Arc::new(TableFile {
                data: Arc::new(DataFile::of_index(object, FlatIndex::of_parsed(parsed))?),
                partition: file.partition.clone(),
                node: None,
                overlay: Overlay::default(),
            }));
        }
        let (location, store) = (snapshot.location.clone(), snapshot.store.clone());
        let context = self.context.clone();
        Ok(Some(OpenSnapshot::of(location, context, store, files)))
    }

    /// With its folders' values and the [`ColumnMapping`] as extensions.
    pub(super) fn partitioned(&self, file: &SnapshotFile) -> PartitionedFile {
        PartitionedFile::new_from_meta(file.meta.clone())
            .with_extension(file.partition.clone())
            .with_extension(self.mapping.clone())
    }

    /// The same, and perhaps with a [`FileCaching`].
    pub(super) fn with_caching(
        &self,
        snapshot: &Snapshot,
        file: &SnapshotFile,
        columns: &[usize],
    ) -> PartitionedFile {
        let (partitioned, size) = (self.partitioned(file), file.meta.size);
        match self.look_up(snapshot, file, columns) {
            Some(state) => partitioned.with_extension(FileCaching { size, state }),
            None => partitioned,
        }
    }

    pub(super) fn files(&self, snapshot: &Snapshot, columns: &[usize]) -> Vec<PartitionedFile> {
        let with_caching = |file| self.with_caching(snapshot, file, columns);
        snapshot.files.iter().map(with_caching).collect()
    }

    pub(super) fn scan_of(
        &self,
        snapshot: &Snapshot,
        groups: Vec<FileGroup>,
        projection: Option<Vec<usize>>,
        limit: Option<usize>,
    ) -> Result<FileScanConfigBuilder> {
        let source = self.format.file_source(self.schema.clone());
        let scan = FileScanConfigBuilder::new(snapshot.store.url.clone(), source);
        let scan = scan.with_file_groups(groups).with_limit(limit);
        scan.with_projection_indices(projection)
    }

    /// Parses those of `files` that are not cached.
    pub(super) async fn plan_of(
        &self,
        session: &dyn Session,
        snapshot: &Snapshot,
        files: Vec<PartitionedFile>,
        projection: Option<Vec<usize>>,
        limit: Option<usize>,
    ) -> Result<Plan> {
        let mut groups = FileGroup::new(files).split_files(session.config().target_partitions());
        groups.resize_with(groups.len().max(1), FileGroup::default);
        let config = self.scan_of(snapshot, groups, projection, limit)?.build();
        self.format.create_physical_plan(session, config).await
    }

    /// Those of `rows` that pass `filters`. They have the table's `columns`.
    pub(super) fn filtered(
        session: &dyn Session,
        (rows, columns): (Plan, &Vec<usize>),
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
    ) -> Result<Plan> {
        let (schema, config) = (rows.schema(), session.config());
        let conjuncts = plan_filters(&unqualified(filters), &schema, config.options())?;
        let selectivity = config.options().optimizer.default_filter_selectivity;
        let filtered = FilterExecBuilder::new(guarded(conjuncts, &schema)?, rows)
            .with_batch_size(config.batch_size())
            .with_default_selectivity(selectivity)
            .build()?;
        let mut output = vec![];
        for column in projection.unwrap_or(columns) {
            let position = columns.partition_point(|other| other < column);
            let name = schema.field(position).name();
            let value: Arc<dyn PhysicalExpr> = Arc::new(Column::new(name, position));
            output.push((value, name.clone()));
        }
        let projected = ProjectionExec::try_new(output, Arc::new(filtered))?;
        Ok(Arc::new(projected))
    }

    /// Parses the files of which the cache lacks `columns`. Returns the share that it then has.
    pub(super) async fn preload(
        &self,
        session: &dyn Session,
        snapshot: &Snapshot,
        columns: &[usize],
    ) -> Result<f64> {
        for _ in 0..MAX_PASSES {
            let mut files = self.files(snapshot, columns);
            files.retain(|file| matches!(state_of(file), Some(CacheState::Recording(_))));
            if files.is_empty() {
                break;
            }
            let planning = self.plan_of(session, snapshot, files, Some(columns.to_vec()), None);
            let (plan, config) = (planning.await?, session.config());
            let parts = match config.options().optimizer.repartition_file_scans {
                true => plan.repartitioned(config.target_partitions(), config.options())?,
                false => None,
            };
            let mut rows = execute_stream(parts.unwrap_or(plan), session.task_ctx())?;
            while rows.try_next().await?.is_some() {}
            self.context.flush().await;
        }
        let (mut bytes, mut left_out) = (0_u64, 0_u64);
        for file in self.files(snapshot, columns) {
            bytes += file.object_meta.size;
            if !matches!(state_of(&file), Some(CacheState::Cached(_))) {
                left_out += file.object_meta.size;
            }
        }
        Ok(1.0 - left_out as f64 / bytes.max(1) as f64)
    }
}

fn state_of(file: &PartitionedFile) -> Option<&CacheState> {
    Some(&file.extension::<FileCaching>()?.state)
}

/// The scan joins the rows of several batches, whose dictionaries together may outgrow small keys.
fn can_be_cached(data_type: &DataType) -> bool {
    let mut has_small_keys = false;
    with_leaf_types(data_type, &mut |leaf| {
        if let DataType::Dictionary(keys, _) = leaf {
            has_small_keys |= keys.primitive_width() < Some(4);
        }
        leaf.clone()
    });
    !has_small_keys
}

/// All of `conjuncts`. As in the scan, one that can fail sees only the rows that the others leave.
fn guarded(
    conjuncts: Vec<Arc<dyn PhysicalExpr>>,
    schema: &Schema,
) -> Result<Arc<dyn PhysicalExpr>> {
    let (failing, total): (Vec<_>, Vec<_>) =
        conjuncts.into_iter().partition(|it| can_fail(it, schema));
    let mut passed = (!total.is_empty()).then(|| conjunction(total));
    for conjunct in failing {
        let both: Arc<dyn PhysicalExpr> = match passed {
            Some(passed) => Arc::new(CaseExpr::try_new(None, vec![(passed, conjunct)], None)?),
            None => conjunct,
        };
        passed = Some(both);
    }
    Ok(conjunction(passed))
}

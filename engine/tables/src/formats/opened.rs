//! Scans the formats whose crates open one file: Arrow, Avro, ORC and text.

use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Field, FieldRef, Fields, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, ScalarValue, not_impl_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileOpenFuture, FileOpener, FileScanConfig, FileSource,
};
use datafusion::datasource::projection::{ProjectionOpener, SplitProjection};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_plan::apply_expression_roots;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use nearside_operators::yield_if_due;
use nearside_physical_plans::{ColumnMapping, FileCaching, PartitionValues};
use nearside_qat_io::Engine;
use object_store::{ObjectMeta, ObjectStore};

use super::file::StoredFile;
use super::fit::Fitting;
use super::ipc;
use super::text::TextFormat;
use crate::kind::FileKind;
use crate::merge::merged_columns;

impl StoredFile {
    /// The blocks or stripes that start in `part`, with the columns that `wanted` names, or all.
    /// The crates panic on some damaged files.
    async fn open(
        &self,
        kind: FileKind,
        part: Range<u64>,
        #[allow(unused_variables, reason = "only ORC takes it")] table: &Schema,
        #[allow(unused_variables, reason = "only ORC takes it")] is_declared: bool,
        wanted: Option<&Schema>,
        #[allow(unused_variables, reason = "only ORC and Avro take it")] batch_rows: usize,
    ) -> Result<(SchemaRef, BoxStream<'static, Result<RecordBatch>>)> {
        let opening = match kind {
            #[cfg(feature = "orc")]
            FileKind::Orc => {
                super::orc::open(self.clone(), part, table, is_declared, wanted, batch_rows).boxed()
            }
            #[cfg(feature = "avro")]
            FileKind::Avro => super::avro::open(self.clone(), part, wanted, batch_rows).boxed(),
            FileKind::Arrow => ipc::open(self.clone(), part, wanted).boxed(),
            other => return not_impl_err!("{0} without the cargo feature {0}", other.extension()),
        };
        let opened = AssertUnwindSafe(opening)
            .catch_unwind()
            .await
            .unwrap_or_else(|_| Err("it is damaged".into()));
        let ((schema, batches), file) = (
            opened.map_err(|cause| self.unreadable(kind, cause))?,
            self.clone(),
        );
        let batches = AssertUnwindSafe(batches).catch_unwind().map(move |batch| {
            batch
                .unwrap_or_else(|_| Err("it is damaged".into()))
                .map_err(|cause| file.unreadable(kind, cause))
        });
        Ok((schema, batches.boxed()))
    }
}

pub(super) async fn file_columns(kind: FileKind, file: &StoredFile) -> Result<Fields> {
    let (all, unknown) = (0..file.meta.size, Schema::empty());
    let (schema, _) = file.open(kind, all, &unknown, false, None, 1).await?;
    Ok(schema.fields().clone())
}

/// Every column of any of `files`, which have `columns`.
pub(super) fn common_schema(
    #[allow(unused_variables, reason = "only ORC takes it")] kind: FileKind,
    files: &[ObjectMeta],
    columns: &[Fields],
) -> Result<SchemaRef> {
    let stored = files.iter().map(|file| &file.location).zip(columns);
    let fields = merged_columns(stored.collect(), &|_| false)?;
    #[cfg(feature = "orc")]
    let fields = match kind {
        FileKind::Orc => {
            let stored: Vec<_> = columns.iter().collect();
            super::orc::with_all_years(&fields, &stored)
        }
        _ => fields,
    };
    // A folder may give any of them NULL.
    let nullable = |field: &FieldRef| Field::clone(field).with_nullable(true);
    let fields: Vec<Field> = fields.iter().map(nullable).collect();
    Ok(Arc::new(Schema::new(fields)))
}

pub(super) fn source(
    kind: FileKind,
    text: Option<Arc<TextFormat>>,
    schema: TableSchema,
    is_declared: bool,
    pool: Option<Arc<dyn MemoryPool>>,
    engine: Option<Arc<dyn Engine>>,
) -> Arc<dyn FileSource> {
    let all = SplitProjection::unprojected(&schema).source;
    Arc::new(FormatSource {
        kind,
        text,
        projection: SplitProjection::new(schema.table_schema(), &all),
        schema,
        is_declared,
        batch_rows: 8192,
        pool,
        engine,
        metrics: ExecutionPlanMetricsSet::new(),
    })
}

#[derive(Clone)]
struct FormatSource {
    kind: FileKind,
    text: Option<Arc<TextFormat>>,
    schema: TableSchema,
    /// If not, the columns were inferred from the files.
    is_declared: bool,
    /// It counts every column as the file's, since any may come from the file or from a folder.
    projection: SplitProjection,
    batch_rows: usize,
    pool: Option<Arc<dyn MemoryPool>>,
    engine: Option<Arc<dyn Engine>>,
    metrics: ExecutionPlanMetricsSet,
}

impl FileSource for FormatSource {
    fn create_file_opener(
        &self,
        store: Arc<dyn ObjectStore>,
        _: &FileScanConfig,
        _: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let table = self.schema.table_schema();
        let opener = FormatOpener {
            source: self.clone(),
            store,
            wanted: Arc::new(table.project(&self.projection.file_indices)?),
            mapping: Arc::new(ColumnMapping::of(table.fields())),
        };
        ProjectionOpener::try_new(self.projection.clone(), Arc::new(opener), table)
    }

    fn table_schema(&self) -> &TableSchema {
        &self.schema
    }

    fn with_batch_size(&self, batch_rows: usize) -> Arc<dyn FileSource> {
        Arc::new(Self {
            batch_rows,
            ..self.clone()
        })
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        Some(&self.projection.source)
    }

    fn try_pushdown_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn FileSource>>> {
        let projection = SplitProjection::new(
            self.schema.table_schema(),
            &self.projection.source.try_merge(projection)?,
        );
        Ok(Some(Arc::new(Self {
            projection,
            ..self.clone()
        })))
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        self.kind.extension()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.projection.source.iter(), visit)
    }
}

struct FormatOpener {
    source: FormatSource,
    store: Arc<dyn ObjectStore>,
    wanted: SchemaRef,
    mapping: Arc<ColumnMapping>,
}

impl FormatOpener {
    /// What the folders of `file` give the table's column number `column`.
    fn constant(&self, file: &PartitionedFile, column: usize) -> Result<Option<ScalarValue>> {
        let schema = &self.source.schema;
        if let Some(folders) = file.extension::<PartitionValues>() {
            let field = schema.table_schema().field(column);
            let mapping = file.extension::<ColumnMapping>();
            return mapping
                .unwrap_or(&*self.mapping)
                .folder_value(folders, field);
        }
        // DataFusion's own table has read the folders.
        let partition = column.checked_sub(schema.file_schema().fields().len());
        Ok(partition.and_then(|partition| file.partition_values.get(partition).cloned()))
    }
}

impl FileOpener for FormatOpener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let part = file
            .range
            .as_ref()
            .map_or(0..file.object_meta.size, |range| {
                range.start as u64..range.end as u64
            });
        let source = &self.source;
        let (kind, is_declared, batch_rows) = (source.kind, source.is_declared, source.batch_rows);
        let (text, columns) = (source.text.clone(), source.schema.file_schema().clone());
        let constants = source.projection.file_indices.iter();
        let constants = constants.map(|&column| self.constant(&file, column));
        let constants = constants.collect::<Result<Vec<_>>>();
        let caching = file.extension::<FileCaching>().cloned();
        let zone = file
            .extension::<ColumnMapping>()
            .and_then(|it| it.zone.clone());
        let file = StoredFile {
            store: self.store.clone(),
            meta: file.object_meta,
            pool: source.pool.clone(),
            engine: source.engine.clone(),
        };
        let fitting = Fitting {
            wanted: self.wanted.clone(),
            mapping: self.mapping.clone(),
            zone: zone.clone(),
            constants: constants.map_err(|error| file.unreadable(kind, error.message().into()))?,
        };
        Ok(Box::pin(async move {
            let wanted = fitting.stored();
            let cached = caching.as_ref().and_then(|it| it.cached(&part));
            let range = part.clone();
            let batches = match (cached, text) {
                (Some(batches), _) => batches,
                (None, Some(text)) => {
                    let batches = text.open(&file, part, &columns, wanted, batch_rows, zone);
                    let batches = batches
                        .await
                        .map_err(|cause| file.unreadable(kind, cause))?;
                    let file = file.clone();
                    batches
                        .map(move |batch| batch.map_err(|cause| file.unreadable(kind, cause)))
                        .boxed()
                }
                (None, None) => {
                    let opening =
                        file.open(kind, part, &columns, is_declared, Some(&wanted), batch_rows);
                    opening.await?.1
                }
            };
            let fitted = batches.map(move |batch| {
                let fitted = fitting.fit(&batch?);
                fitted.map_err(|error| file.unreadable(kind, error.message().into()))
            });
            // A stripe, or a large piece of text, gives many batches without a wait.
            let fitted = fitted.then(|batch| yield_if_due().map(|()| batch));
            Ok(match caching {
                Some(caching) => caching.recorded(range, fitted.boxed()),
                None => fitted.boxed(),
            })
        }))
    }
}

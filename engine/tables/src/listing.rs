//! Lists a table's files for each query.

use std::sync::{Arc, OnceLock};
use std::time::{Instant, SystemTime};

use async_trait::async_trait;
use datafusion::arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::physical_plan::ExecutionPlan;
use futures::FutureExt;
use nearside_physical_plans::{
    ColumnMapping, FLAT_EXTENSION, LakeTable, OpenSnapshot, PartitionValues, Snapshot,
    SnapshotFile, Store, TableFiles, same_name,
};
use parking_lot::Mutex;

use crate::folder_filter::FolderFilter;
use crate::formats::LakeFormat;
use crate::insert::InsertTarget;
use crate::kind::FileKind;
use crate::members::Extent;
use crate::merge::table_schema;
use crate::objects::{FileSearch, Found, Listed, WantedFiles};
use crate::protocol::{Governed, Protocol};
use crate::{Lake, Location};

/// A partitioned table with more files is listed only where a query's filters lead.
const MAX_FILES_LISTED_BLINDLY: usize = 256;

#[derive(Debug)]
pub(crate) struct FolderListing {
    lake: Arc<Lake>,
    /// Not empty, and all in one store.
    locations: Vec<Location>,
    name: String,
    /// Those that `CREATE EXTERNAL TABLE` declared.
    partition_columns: Vec<String>,
    /// Of its files. A Parquet table may have flat ones too.
    pub(crate) kind: FileKind,
    /// Whether a statement named the kind, so that the files may have any ending.
    pub(crate) is_declared: bool,
    /// What reads and writes the files, unless the scan does.
    format: Option<Arc<LakeFormat>>,
    /// The columns by which a large table's listing skips folders.
    folder_columns: OnceLock<Vec<FieldRef>>,
    /// What the table's columns came from, if not from all its files.
    pub(crate) sample: OnceLock<SchemaFiles>,
    /// The listing that the schema came from or was checked against, until a query takes it.
    fresh: Mutex<Option<FreshListing>>,
}

#[derive(Debug)]
struct FreshListing {
    began: SystemTime,
    /// The key of its filter.
    filter: Option<String>,
    snapshot: Arc<Snapshot>,
}

/// All of a table's files, or a sample.
#[derive(Debug)]
pub(crate) struct SchemaFiles {
    pub(crate) snapshot: Arc<OpenSnapshot>,
    /// The folders that were seen on the way to a sample, the outermost first.
    pub(crate) folders: Vec<PartitionValues>,
}

impl SchemaFiles {
    pub(crate) fn schema(&self) -> Result<SchemaRef> {
        table_schema(&self.snapshot.files, &[])
    }

    pub(crate) fn stores(&self, column: &str) -> bool {
        let files = self.snapshot.files.iter();
        let mut fields = files.flat_map(|file| file.data.schema().fields().iter());
        fields.any(|field| same_name(field.name(), column))
    }

    /// Only the outermost folders have all been seen.
    pub(crate) fn has_all_values_of(&self, column: &str) -> bool {
        let outermost = self.folders.first().and_then(|values| values.first());
        outermost.is_some_and(|(name, _)| same_name(name, column))
    }
}

impl FolderListing {
    pub(crate) fn new(
        lake: Arc<Lake>,
        locations: Vec<Location>,
        partition_columns: Vec<String>,
    ) -> Result<Self> {
        if locations.is_empty()
            || locations
                .iter()
                .any(|location| location.store != locations[0].store)
        {
            return plan_err!("a table's locations must all be in one store");
        }
        let name = locations
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(", ");
        Ok(Self {
            lake,
            locations,
            name,
            partition_columns,
            kind: FileKind::Parquet,
            is_declared: false,
            format: None,
            folder_columns: OnceLock::new(),
            sample: OnceLock::new(),
            fresh: Mutex::new(None),
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn into_table(
        self: Arc<Self>,
        schema: SchemaRef,
        schema_files: &SchemaFiles,
    ) -> LakeTable {
        let files = &schema_files.snapshot.files;
        if self.may_skip_folders()
            && (!schema_files.folders.is_empty() || files.len() > MAX_FILES_LISTED_BLINDLY)
        {
            let twins = ColumnMapping::of(schema.fields()).twins;
            let is_of_folders = |field: &&FieldRef| {
                let mut folders = files.iter().flat_map(|file| &file.partition);
                folders.any(|(name, _)| same_name(name, field.name()))
                    && !twins.contains(field.name())
            };
            self.folder_columns.get_or_init(|| {
                schema
                    .fields()
                    .iter()
                    .filter(is_of_folders)
                    .cloned()
                    .collect()
            });
        }
        let scans = self.lake.scans.clone();
        LakeTable::scanned(schema, self, scans)
    }

    /// A table of files that the scan does not read.
    pub(crate) fn into_table_read_by(
        mut self,
        format: Arc<LakeFormat>,
        schema: TableSchema,
    ) -> LakeTable {
        let partitions = schema.table_partition_cols();
        self.partition_columns = partitions.iter().map(|it| it.name().clone()).collect();
        let twins = ColumnMapping::of(schema.table_schema().fields()).twins;
        let skipping = partitions.iter().filter(|it| !twins.contains(it.name()));
        self.folder_columns = skipping.cloned().collect::<Vec<_>>().into();
        self.format = Some(format.clone());
        let (settings, scans) = (format.settings(), self.lake.scans.clone());
        LakeTable::read_by(format.described(), &settings, schema, Arc::new(self), scans)
    }

    /// With a staleness, one whole listing serves many queries.
    fn may_skip_folders(&self) -> bool {
        self.lake.max_staleness.is_zero()
            && matches!(self.locations.as_slice(), [only] if only.glob.is_none())
    }

    pub(crate) async fn schema_files(
        &self,
        may_sample: bool,
        needs_rows: bool,
    ) -> Result<SchemaFiles> {
        let began = SystemTime::now();
        let mut whole = None;
        if may_sample && self.may_skip_folders() {
            let mut found = self
                .find(Extent::SampleBeyond(MAX_FILES_LISTED_BLINDLY))
                .await?;
            if found.folders.is_empty() {
                whole = Some(self.snapshot_of(found.files)?);
            } else if !found.files.is_empty() {
                found.keep_two_files();
                let (snapshot, folders) = (self.snapshot_of(found.files)?, found.folders);
                let snapshot = snapshot.open(&self.lake.scans).await?;
                return Ok(SchemaFiles { snapshot, folders });
            }
        }
        let snapshot = match whole {
            Some(snapshot) => snapshot,
            None => self.list(None).await?,
        };
        *self.fresh.lock() = Some(FreshListing {
            began,
            filter: None,
            snapshot: snapshot.clone(),
        });
        Ok(SchemaFiles {
            snapshot: snapshot.open_for(&self.lake.scans, needs_rows).await?,
            folders: vec![],
        })
    }

    /// Whether the files that `scans` will read leave the table's columns as `sample` gave them.
    /// So must the folders that were seen, or if `checks_all_folders`, all that there are.
    pub(crate) async fn sample_holds(
        &self,
        sample: &SchemaFiles,
        session: &dyn Session,
        scans: &[&[Expr]],
        checks_all_folders: bool,
        needs_rows: bool,
    ) -> Result<bool> {
        let (began, filter) = (SystemTime::now(), self.filter(session, scans));
        let snapshot = self.list(filter.as_ref()).await?;
        let opened = snapshot.open_for(&self.lake.scans, needs_rows).await?;
        let mut files = opened.files.clone();
        let mut folders = vec![];
        if filter.is_some() {
            files = [sample.snapshot.files.clone(), files].concat();
            folders = sample.folders.clone();
            if checks_all_folders {
                let all = self.find(Extent::All).await?.files;
                folders = all.into_iter().map(|(_, values)| values).collect();
            }
        }
        *self.fresh.lock() = Some(FreshListing {
            began,
            filter: filter.map(|filter| filter.key),
            snapshot,
        });
        Ok(table_schema(&files, &folders)? == sample.schema()?)
    }

    fn filter(&self, session: &dyn Session, scans: &[&[Expr]]) -> Option<FolderFilter> {
        FolderFilter::new(session, self.folder_columns.get()?, scans)
    }

    fn store(&self) -> Result<Arc<Store>> {
        self.lake.stores.store(&self.locations[0].store)
    }

    pub(crate) async fn list(&self, filter: Option<&FolderFilter>) -> Result<Arc<Snapshot>> {
        let lake = &self.lake;
        let is_remembered = self.kind.is_scanned() && !lake.max_staleness.is_zero();
        if is_remembered
            && let Some((began, snapshot)) = lake.snapshots.get(&self.name)
            && began.elapsed() < lake.max_staleness
        {
            return Ok(snapshot);
        }
        let began = Instant::now();
        let extent = filter.map_or(Extent::All, Extent::Matching);
        let snapshot = self.snapshot_of(self.find(extent).await?.files)?;
        if is_remembered {
            lake.snapshots
                .insert(self.name.clone(), (began, snapshot.clone()));
        }
        Ok(snapshot)
    }

    fn wanted(&self) -> WantedFiles {
        match (self.kind.is_scanned(), self.is_declared) {
            (true, _) => WantedFiles::Scanned,
            (false, true) => WantedFiles::Declared(self.kind),
            (false, false) => WantedFiles::Unscanned,
        }
    }

    async fn find(&self, extent: Extent<'_>) -> Result<Found> {
        let wanted = self.wanted();
        let (store, mut all) = (self.store()?, Found::default());
        for location in &self.locations {
            let search = FileSearch {
                store: &store,
                location,
                wanted,
            };
            let found = search.members(extent).boxed().await?;
            all.files.extend(found.files);
            all.governed.extend(found.governed);
            all.folders.extend(found.folders);
        }
        Ok(all)
    }

    /// Refuses a folder in which another tool's protocol says which files count.
    async fn list_for_insert(&self) -> Result<Arc<Snapshot>> {
        let found = self.find(Extent::All).await?;
        let is_foreign = |it: &&Governed| !matches!(it.protocol, Protocol::PendingWrite(_));
        match found.governed.iter().find(is_foreign) {
            Some(Governed { folder, protocol }) => plan_err!(
                "{} is {}, and INSERT would ignore its record of committed files",
                self.locations[0].at(folder.clone()),
                protocol.description()
            ),
            None => self.snapshot_of(found.files),
        }
    }

    /// Refuses a folder with files of two formats, unless a statement has named one.
    pub(crate) fn check_kind(&self, snapshot: &Snapshot) -> Result<()> {
        let files = snapshot.files.iter();
        let mut kinds = files.filter_map(|file| FileKind::unscanned(file.meta.location.as_ref()));
        let is_inferred = !self.kind.is_scanned() && !self.is_declared;
        match kinds.find(|other| is_inferred && *other != self.kind) {
            Some(other) => plan_err!(
                "{} has both .{} and .{} files; name one kind with a pattern",
                self.name,
                self.kind.extension(),
                other.extension()
            ),
            None => Ok(()),
        }
    }

    fn snapshot_of(&self, mut objects: Vec<Listed>) -> Result<Arc<Snapshot>> {
        objects.sort_by(|a, b| a.0.location.cmp(&b.0.location));
        objects.dedup_by(|a, b| a.0.location == b.0.location);
        let (stores, url) = (&self.lake.stores, &self.locations[0].store);
        let files = objects.into_iter().map(|(meta, partition)| SnapshotFile {
            node: stores.node_of(url, &meta.location),
            meta,
            partition,
            logged: None,
        });
        let snapshot = Snapshot::new(self.name.clone(), self.store()?, files.collect());
        Ok(Arc::new(snapshot))
    }
}

#[async_trait]
impl TableFiles for FolderListing {
    fn location(&self) -> &str {
        &self.name
    }

    async fn snapshot(&self, session: &dyn Session, scans: &[&[Expr]]) -> Result<Arc<Snapshot>> {
        let query_began = session
            .execution_props()
            .query_execution_start_time
            .map(SystemTime::from);
        let filter = self.filter(session, scans);
        let serves = |fresh: &FreshListing| {
            query_began.is_some_and(|began| began <= fresh.began)
                && (fresh.filter.is_none()
                    || fresh.filter.as_ref() == filter.as_ref().map(|filter| &filter.key))
        };
        let fresh = self.fresh.lock().take();
        let snapshot = match fresh.filter(serves) {
            Some(fresh) => fresh.snapshot,
            None => self.list(filter.as_ref()).await?,
        };
        self.check_kind(&snapshot)?;
        Ok(snapshot)
    }

    async fn insert(
        &self,
        session: &dyn Session,
        schema: SchemaRef,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let snapshot = self.list_for_insert().await?;
        self.check_kind(&snapshot)?;
        let [location] = self.locations.as_slice() else {
            return not_impl_err!("INSERT into {}, which is not one folder", self.name);
        };
        let is_flat = |file: &SnapshotFile| file.meta.location.extension() == Some(FLAT_EXTENSION);
        let kind = match snapshot.files.iter().any(is_flat) {
            true => FileKind::Flat,
            false => self.kind,
        };
        let format = match &self.format {
            Some(format) => format.clone(),
            None => kind.format(session, &Default::default(), self.lake.scans.engine())?,
        };
        let target = InsertTarget {
            lake: self.lake.clone(),
            location,
            wanted: self.wanted(),
            files: &snapshot.files,
            partition_columns: &self.partition_columns,
            format,
        };
        target.insert(session, schema, input, operation)
    }
}

//! Lists a table's files for each query.

use std::sync::{Arc, OnceLock};
use std::time::{Instant, SystemTime};

use async_trait::async_trait;
use datafusion::arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::{Result, not_impl_err, plan_datafusion_err, plan_err};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use nearside_physical_plans::{
    FLAT_EXTENSION, ParquetTable, PartitionValues, Snapshot, Store, TableFile, TableFiles,
};
use parking_lot::Mutex;

use super::folder_filter::FolderFilter;
use super::insert::Target;
use super::merge::table_schema;
use super::objects::{Listed, Search, is_other_format};
use super::{Lake, Location, Lookups};
use crate::formats::Kind;

const FOOTERS_AT_ONCE: usize = 32;
/// A partitioned table with more files is listed only where a query's filters lead.
const MOST_FILES_LISTED_BLINDLY: usize = 256;

#[derive(Debug)]
pub(super) struct Listing {
    lake: Arc<Lake>,
    /// Not empty, and all in one store.
    locations: Vec<Location>,
    name: String,
    /// Those that `CREATE EXTERNAL TABLE` declared.
    partition_columns: Vec<String>,
    /// Of the files that are added to it, unless it has flat ones.
    pub(super) kind: Kind,
    /// The columns by which a large table's listing skips folders.
    folder_columns: OnceLock<Vec<FieldRef>>,
    /// What the table's columns came from, if not from all its files.
    sample: OnceLock<Glance>,
    /// The listing that the schema came from or was checked against, until a query takes it.
    unused: Mutex<Option<Unused>>,
}

#[derive(Debug)]
struct Unused {
    began: SystemTime,
    /// The key of its filter.
    filter: Option<String>,
    snapshot: Arc<Snapshot>,
}

/// All of a table's files, or a sample.
#[derive(Debug)]
pub(super) struct Glance {
    pub(super) snapshot: Arc<Snapshot>,
    /// The folders that were seen on the way to a sample.
    folders: Vec<PartitionValues>,
}

impl Glance {
    fn schema_with(&self, more: &[Arc<TableFile>]) -> Result<SchemaRef> {
        table_schema(&[&self.snapshot.files, more].concat(), &self.folders)
    }
}

impl Listing {
    pub(super) fn new(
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
            kind: Kind::Parquet,
            folder_columns: OnceLock::new(),
            sample: OnceLock::new(),
            unused: Mutex::new(None),
        })
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// The table with the columns that its files have now.
    pub(super) async fn into_inferred_table(self) -> Result<ParquetTable> {
        let name = self.name.clone();
        let table = self.into_table_if_any().await?;
        table.ok_or_else(|| plan_datafusion_err!("{name} does not exist, or has no Parquet files"))
    }

    /// `None` if there are no Parquet or flat files.
    pub(super) async fn into_table_if_any(self) -> Result<Option<ParquetTable>> {
        let lookups = Lookups::current();
        let glance = self.glance(lookups.may_sample()).await?;
        if glance.snapshot.files.is_empty() {
            return Ok(None);
        }
        let (listing, schema) = (Arc::new(self), glance.schema_with(&[])?);
        let table = listing.clone().into_table(schema, &glance);
        if !glance.folders.is_empty() {
            listing.sample.get_or_init(|| glance);
            lookups.note_sampled(listing);
        }
        Ok(Some(table))
    }

    pub(super) fn into_table(self: Arc<Self>, schema: SchemaRef, glance: &Glance) -> ParquetTable {
        let files = &glance.snapshot.files;
        if self.may_skip_folders()
            && (!glance.folders.is_empty() || files.len() > MOST_FILES_LISTED_BLINDLY)
        {
            let is_of_folders = |field: &&FieldRef| {
                let is_stored = |file: &Arc<TableFile>| !file.leaves_to_folder(field);
                files
                    .iter()
                    .any(|file| file.partition.iter().any(|(name, _)| name == field.name()))
                    && !files.iter().any(is_stored)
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
        ParquetTable::new(schema, self, scans)
    }

    /// With a staleness, one whole listing serves many queries.
    fn may_skip_folders(&self) -> bool {
        self.lake.max_staleness.is_zero()
            && matches!(self.locations.as_slice(), [only] if only.glob.is_none())
    }

    pub(super) async fn glance(&self, may_sample: bool) -> Result<Glance> {
        let began = SystemTime::now();
        let mut whole = None;
        if may_sample && self.may_skip_folders() {
            let store = self.store()?;
            let search = search(&store, &self.locations[0]);
            if let Some(objects) = search
                .unless_partitioned_beyond(MOST_FILES_LISTED_BLINDLY)
                .await?
            {
                whole = Some(self.open(objects).await?);
            } else if let sample = search.sample().await?
                && !sample.files.is_empty()
            {
                let (snapshot, folders) = (self.open(sample.files).await?, sample.folders);
                return Ok(Glance { snapshot, folders });
            }
        }
        let snapshot = match whole {
            Some(snapshot) => snapshot,
            None => self.list(None).await?,
        };
        *self.unused.lock() = Some(Unused {
            began,
            filter: None,
            snapshot: snapshot.clone(),
        });
        Ok(Glance {
            snapshot,
            folders: vec![],
        })
    }

    /// Whether the files that `scans` will read leave the table's columns as the sample gave them.
    pub(super) async fn sample_holds(
        &self,
        session: &dyn Session,
        scans: &[&[Expr]],
    ) -> Result<bool> {
        let Some(sample) = self.sample.get() else {
            return Ok(true);
        };
        let (began, filter) = (SystemTime::now(), self.filter(session, scans));
        let snapshot = self.list(filter.as_ref()).await?;
        let schema = match filter {
            Some(_) => sample.schema_with(&snapshot.files)?,
            None => table_schema(&snapshot.files, &[])?,
        };
        *self.unused.lock() = Some(Unused {
            began,
            filter: filter.map(|filter| filter.key),
            snapshot,
        });
        Ok(schema == sample.schema_with(&[])?)
    }

    fn filter(&self, session: &dyn Session, scans: &[&[Expr]]) -> Option<FolderFilter> {
        FolderFilter::new(session, self.folder_columns.get()?, scans)
    }

    fn store(&self) -> Result<Arc<Store>> {
        self.lake.stores.store(&self.locations[0].store)
    }

    async fn list(&self, filter: Option<&FolderFilter>) -> Result<Arc<Snapshot>> {
        let lake = &self.lake;
        if let Some((_, snapshot)) = lake
            .snapshots
            .get(&self.name)
            .filter(|(at, _)| at.elapsed() < lake.max_staleness)
        {
            return Ok(snapshot);
        }
        let (began, store) = (Instant::now(), self.store()?);
        let mut objects = vec![];
        for location in &self.locations {
            objects.extend(match filter {
                Some(filter) => search(&store, location).matching(filter).await?,
                None => search(&store, location).all().await?,
            });
        }
        let snapshot = self.open(objects).await?;
        if !lake.max_staleness.is_zero() {
            lake.snapshots.insert(
                self.name.clone(),
                (began, snapshot.clone()),
                snapshot.files.len() + 1,
            );
        }
        Ok(snapshot)
    }

    async fn open(&self, mut objects: Vec<Listed>) -> Result<Arc<Snapshot>> {
        let (lake, store) = (&self.lake, self.store()?);
        objects.sort_by(|a, b| a.0.location.cmp(&b.0.location));
        objects.dedup_by(|a, b| a.0.location == b.0.location);
        let files = stream::iter(objects).map(|(meta, partition)| async {
            let node = lake
                .stores
                .node_of(&self.locations[0].store, &meta.location);
            let data = lake.scans.open(&store, meta, &self.name).await?;
            Result::<_>::Ok(Arc::new(TableFile {
                data,
                partition,
                node,
            }))
        });
        let files = files
            .buffered(FOOTERS_AT_ONCE)
            .boxed()
            .try_collect()
            .await?;
        Ok(Arc::new(Snapshot { store, files }))
    }
}

fn search<'a>(store: &'a Store, location: &'a Location) -> Search<'a> {
    Search {
        store,
        location,
        is_wanted: &|name| !is_other_format(name),
    }
}

#[async_trait]
impl TableFiles for Listing {
    fn location(&self) -> &str {
        &self.name
    }

    async fn snapshot(&self, session: &dyn Session) -> Result<Arc<Snapshot>> {
        self.snapshot_for(session, &[]).await
    }

    async fn snapshot_for(
        &self,
        session: &dyn Session,
        scans: &[&[Expr]],
    ) -> Result<Arc<Snapshot>> {
        let query_began = session
            .execution_props()
            .query_execution_start_time
            .map(SystemTime::from);
        let filter = self.filter(session, scans);
        let serves = |unused: &Unused| {
            query_began.is_some_and(|began| began <= unused.began)
                && (unused.filter.is_none()
                    || unused.filter.as_ref() == filter.as_ref().map(|filter| &filter.key))
        };
        let unused = self.unused.lock().take();
        match unused.filter(serves) {
            Some(unused) => Ok(unused.snapshot),
            None => self.list(filter.as_ref()).await,
        }
    }

    /// DataFusion's own writer does the work.
    async fn insert(
        &self,
        session: &dyn Session,
        schema: SchemaRef,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let snapshot = self.list(None).await?;
        let files: Vec<Listed> = snapshot
            .files
            .iter()
            .map(|file| (file.data.meta().clone(), file.partition.clone()))
            .collect();
        let [location] = self.locations.as_slice() else {
            return not_impl_err!("INSERT into {}, which is not one folder", self.name);
        };
        let is_flat = |(file, _): &Listed| file.location.extension() == Some(FLAT_EXTENSION);
        let kind = if files.iter().any(is_flat) {
            Kind::Flat
        } else {
            self.kind
        };
        let target = Target {
            location,
            files: &files,
            partition_columns: &self.partition_columns,
            format: kind.format(session, &Default::default(), self.lake.scans.engine())?,
        };
        target.insert(session, schema, input, operation).await
    }
}

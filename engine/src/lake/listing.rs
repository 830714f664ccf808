//! Lists a table's files for each query.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::{Result, not_impl_err, plan_datafusion_err, plan_err};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use nearside_physical_plans::{
    FLAT_EXTENSION, ParquetTable, PartitionValues, Snapshot, Store, TableFile, TableFiles,
};
use object_store::{ObjectMeta, ObjectStoreExt};
use parking_lot::Mutex;

use super::insert::Target;
use super::merge::table_schema;
use super::partitions::partition_values;
use super::{Lake, Location};
use crate::formats::Kind;

/// A file, and the columns that its folders give it.
pub(super) type Listed = (ObjectMeta, PartitionValues);

const FOOTERS_AT_ONCE: usize = 32;
/// What lies beside data files. Any other file in a table's folder must be
/// Parquet, so that none is left out silently.
const OTHER_FORMATS: [&str; 18] = [
    "arrow", "feather", "avro", "crc", "csv", "gz", "json", "jsonl", "log", "md", "ndjson", "orc",
    "sql", "tmp", "tsv", "txt", "yaml", "yml",
];

pub(super) fn is_other_format(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    !name.contains(".parquet.gz")
        && name
            .rsplit_once('.')
            .is_some_and(|(_, end)| OTHER_FORMATS.contains(&end))
}

/// Writers keep markers and unfinished work under such names.
pub(super) fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || (name.starts_with('_') && !name.contains('='))
        || name.ends_with("_$folder$")
}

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
    /// The listing that the schema came from and when it began, until a query takes it.
    unused: Mutex<Option<(SystemTime, Arc<Snapshot>)>>,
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
            unused: Mutex::new(None),
        })
    }

    /// The table with the columns that its files have now.
    pub(super) async fn into_inferred_table(self) -> Result<ParquetTable> {
        let name = self.name.clone();
        let table = self.into_table_if_any().await?;
        table.ok_or_else(|| plan_datafusion_err!("{name} does not exist, or has no Parquet files"))
    }

    /// `None` if there are no Parquet or flat files.
    pub(super) async fn into_table_if_any(self) -> Result<Option<ParquetTable>> {
        let began = SystemTime::now();
        let snapshot = self.list().await?;
        if snapshot.files.is_empty() {
            return Ok(None);
        }
        let schema = table_schema(&snapshot)?;
        *self.unused.lock() = Some((began, snapshot));
        Ok(Some(self.into_table(schema)))
    }

    pub(super) fn into_table(self, schema: SchemaRef) -> ParquetTable {
        let scans = self.lake.scans.clone();
        ParquetTable::new(schema, Arc::new(self), scans)
    }

    pub(super) async fn list(&self) -> Result<Arc<Snapshot>> {
        let lake = &self.lake;
        if let Some((_, snapshot)) = lake
            .snapshots
            .get(&self.name)
            .filter(|(at, _)| at.elapsed() < lake.max_staleness)
        {
            return Ok(snapshot);
        }

        let (began, url) = (Instant::now(), &self.locations[0].store);
        let store = lake.stores.store(url)?;
        let mut objects = vec![];
        for location in &self.locations {
            objects.extend(objects_at(&store, location, |name| !is_other_format(name)).await?);
        }
        objects.sort_by(|a, b| a.0.location.cmp(&b.0.location));
        objects.dedup_by(|a, b| a.0.location == b.0.location);

        let files = stream::iter(objects).map(|(meta, partition)| async {
            let node = lake.stores.node_of(url, &meta.location);
            let data = lake.scans.open(&store, meta, &self.name).await?;
            Result::<_>::Ok(Arc::new(TableFile {
                data,
                partition,
                node,
            }))
        });
        let files: Vec<_> = files
            .buffered(FOOTERS_AT_ONCE)
            .boxed()
            .try_collect()
            .await?;
        let snapshot = Arc::new(Snapshot { store, files });
        if !lake.max_staleness.is_zero() {
            lake.snapshots.insert(
                self.name.clone(),
                (began, snapshot.clone()),
                snapshot.files.len() + 1,
            );
        }
        Ok(snapshot)
    }
}

/// A name with an extension is tried as a file first, and any other as a folder.
pub(super) async fn objects_at(
    store: &Store,
    location: &Location,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Vec<Listed>> {
    let may_be_file = location.glob.is_none() && location.path.filename().is_some();
    let as_file = async || match store.objects().head(&location.path).await {
        Ok(meta) => Ok(vec![(meta, vec![])]),
        Err(object_store::Error::NotFound { .. }) => Ok(vec![]),
        Err(error) => Result::<_>::Err(error.into()),
    };
    let file_first = may_be_file && location.path.extension().is_some();
    if file_first && let found @ [_] = as_file().await?.as_slice() {
        return Ok(found.to_vec());
    }

    let mut found = vec![];
    let mut listing = store.objects().list(Some(&location.path));
    while let Some(meta) = listing.try_next().await? {
        let Some(segments) = location.segments_below(&meta.location) else {
            continue;
        };
        let Some((name, folders)) = segments.split_last() else {
            continue;
        };
        if let Some(format) = table_format(name, folders) {
            return plan_err!(
                "{location} is {format} table, whose files include deleted rows; only plain Parquet folders can be read"
            );
        }
        let is_folder_marker = meta.size == 0 && !name.contains('.');
        if !is_folder_marker
            && is_wanted(name)
            && !segments.iter().any(|segment| is_hidden(segment))
        {
            found.push((meta, partition_values(folders)));
        }
    }
    if found.is_empty() && may_be_file && !file_first {
        as_file().await
    } else {
        Ok(found)
    }
}

fn table_format(name: &str, folders: &[String]) -> Option<&'static str> {
    match folders.last()?.as_str() {
        "_delta_log" => Some("a Delta"),
        ".hoodie" => Some("a Hudi"),
        "metadata" if name.ends_with(".metadata.json") => Some("an Iceberg"),
        _ => None,
    }
}

#[async_trait]
impl TableFiles for Listing {
    fn location(&self) -> &str {
        &self.name
    }

    async fn snapshot(&self, session: &dyn Session) -> Result<Arc<Snapshot>> {
        let query_began = session
            .execution_props()
            .query_execution_start_time
            .map(SystemTime::from);
        let unused = self.unused.lock().take();
        match unused.filter(|(listed, _)| query_began.is_some_and(|began| began <= *listed)) {
            Some((_, snapshot)) => Ok(snapshot),
            None => self.list().await,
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
        let snapshot = self.list().await?;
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

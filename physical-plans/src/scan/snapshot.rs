//! A table's files, as one query sees them.

use std::sync::Arc;

use arrow::array::Array;
use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectMeta;
use tokio::sync::OnceCell;

use super::logged::{LogEntry, TableColumns};
use super::overlay::Overlay;
use super::{NearData, ScanContext};
use crate::{DataFile, Store};

pub(super) const FOOTERS_AT_ONCE: usize = 32;

/// The `name=value` folders above a file. `None` is NULL. A value keeps its escapes, which tell
/// the word `%4EULL` from a `NULL`.
pub type PartitionValues = Vec<(String, Option<String>)>;

/// One version of one file of a table, in any format.
#[derive(Debug, Clone)]
pub struct SnapshotFile {
    /// Its path, size and version.
    pub meta: ObjectMeta,
    /// The columns that its folders give it.
    pub partition: PartitionValues,
    /// The storage node that holds it.
    pub node: Option<Arc<dyn NearData>>,
    /// What its table's log says of it.
    pub logged: Option<LogEntry>,
}

/// A table's files, each at the version that one query reads. No file has been opened for it.
#[derive(Debug)]
pub struct Snapshot {
    /// Where the table is, as the cache lists it.
    pub location: String,
    /// The store that the table is in.
    pub store: Arc<Store>,
    /// In the order of their paths, or of the log.
    pub files: Vec<SnapshotFile>,
    log: Option<LogSummary>,
    opened: OnceCell<Arc<OpenSnapshot>>,
}

#[derive(Debug, Clone)]
pub(super) struct LogSummary {
    pub(super) columns: Arc<TableColumns>,
    /// Of the files that no scan can match.
    pub(super) skipped_rows: u64,
}

/// A Parquet or flat file whose footer has been read.
#[derive(Debug)]
pub struct TableFile {
    /// Its footer.
    pub data: Arc<DataFile>,
    /// The columns that its folders give it.
    pub partition: PartitionValues,
    /// The storage node that holds it.
    pub node: Option<Arc<dyn NearData>>,
    pub(super) overlay: Overlay,
}

/// A file that a log describes. Its footer and its deletes are read when a scan needs them.
#[derive(Debug)]
pub(super) struct LoggedFile {
    pub(super) meta: ObjectMeta,
    pub(super) node: Option<Arc<dyn NearData>>,
    pub(super) entry: LogEntry,
    opened: OnceCell<Arc<TableFile>>,
}

/// A snapshot of Parquet or flat files, with the footers of those that no log describes.
#[derive(Debug)]
pub struct OpenSnapshot {
    pub(super) location: String,
    pub(super) context: Arc<ScanContext>,
    pub(super) store: Arc<Store>,
    /// In the order of their paths.
    pub files: Vec<Arc<TableFile>>,
    pub(super) logged: Vec<Arc<LoggedFile>>,
    pub(super) log: Option<LogSummary>,
}

impl TableFile {
    /// As another process describes it. `overlay` has its constants and deleted rows.
    pub fn received(
        data: Arc<DataFile>,
        partition: PartitionValues,
        node: Option<Arc<dyn NearData>>,
        overlay: &[u8],
    ) -> Result<Self> {
        Ok(Self {
            data,
            partition,
            node,
            overlay: Overlay::decode(overlay)?,
        })
    }

    /// Whether its statistics show that a stored column is NULL in every row.
    pub fn has_only_nulls(&self, column: usize) -> bool {
        let file = &self.data;
        let is_all_null = |group: usize| {
            let counts = file.row_group_bounds(column).map(|it| &it.null_counts);
            let counts = counts.filter(|counts| counts.is_valid(group));
            counts.map_or(0, |counts| counts.value(group)) == file.rows(group) as u64
        };
        (0..file.metadata.num_row_groups()).all(is_all_null)
    }
}

impl Snapshot {
    /// Of the table at `location`.
    pub fn new(location: String, store: Arc<Store>, files: Vec<SnapshotFile>) -> Self {
        Self {
            location,
            store,
            files,
            log: None,
            opened: OnceCell::new(),
        }
    }

    /// The same, from a log. The files that it leaves out have about `skipped_rows`.
    pub fn of_log(self, columns: Arc<TableColumns>, skipped_rows: u64) -> Self {
        let log = Some(LogSummary {
            columns,
            skipped_rows,
        });
        Self { log, ..self }
    }

    /// Reads the footers that the table has no log for, the first time.
    pub async fn open(&self, context: &Arc<ScanContext>) -> Result<Arc<OpenSnapshot>> {
        let open = |file: SnapshotFile| async {
            Result::<_>::Ok(Arc::new(TableFile {
                data: context.open(&self.store, file.meta, &self.location).await?,
                partition: file.partition,
                node: file.node,
                overlay: Overlay::default(),
            }))
        };
        let opened = self.opened.get_or_try_init(|| async {
            let (mut listed, mut logged) = (vec![], vec![]);
            for file in self.files.iter().cloned() {
                match file.logged {
                    Some(entry) => logged.push(Arc::new(LoggedFile {
                        meta: file.meta,
                        node: file.node,
                        entry,
                        opened: OnceCell::new(),
                    })),
                    None => listed.push(file),
                }
            }
            let files = stream::iter(listed).map(open).buffered(FOOTERS_AT_ONCE);
            let files = files.boxed().try_collect().await?;
            let (location, store) = (self.location.clone(), self.store.clone());
            Result::<_>::Ok(Arc::new(OpenSnapshot {
                logged,
                log: self.log.clone(),
                ..OpenSnapshot::of(location, context.clone(), store, files)
            }))
        });
        opened.await.cloned()
    }
}

impl OpenSnapshot {
    pub(super) fn of(
        location: String,
        context: Arc<ScanContext>,
        store: Arc<Store>,
        files: Vec<Arc<TableFile>>,
    ) -> Self {
        Self {
            location,
            context,
            store,
            files,
            logged: vec![],
            log: None,
        }
    }

    /// Reads the footer and the deletes of one of its logged files, the first time.
    pub(super) async fn open(&self, file: &LoggedFile) -> Result<Arc<TableFile>> {
        let entry = &file.entry;
        let opened = file.opened.get_or_try_init(|| async {
            let data = (self.context).open(&entry.store, file.meta.clone(), &self.location);
            let data = data.await?;
            let deleted = match &entry.deletes {
                Some(deletes) => Some(deletes.positions(&data, &entry.constants).await?),
                None => None,
            };
            let overlay = Overlay {
                constants: entry.constants.clone(),
                deleted,
            };
            Result::<_>::Ok(Arc::new(TableFile {
                data,
                partition: vec![],
                node: file.node.clone(),
                overlay,
            }))
        });
        opened.await.cloned()
    }
}

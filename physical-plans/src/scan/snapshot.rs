//! A table's files, as one query sees them.

use std::sync::Arc;

use arrow::array::Array;
use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectMeta;
use tokio::sync::OnceCell;

use super::kept::KeptForScans;
use super::logged::{LogEntry, TableColumns};
use super::overlay::Overlay;
use super::{NearData, ScanContext};
use crate::fetch::Fetch;
use crate::{DataFile, Store};

pub(super) fn footers_at_once(store: &Store) -> usize {
    if store.is_remote() { 96 } else { 32 }
}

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
    pub(super) kept: KeptForScans,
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
        self.open_for(context, true).await
    }

    /// The same, but small remote files are fetched whole only if the query `needs_rows` of most.
    pub async fn open_for(
        &self,
        context: &Arc<ScanContext>,
        needs_rows: bool,
    ) -> Result<Arc<OpenSnapshot>> {
        let open = |file: SnapshotFile| async {
            let needs_rows = needs_rows && file.node.is_none();
            let opened = context.open_file(&self.store, file.meta, &self.location, needs_rows);
            let (data, bytes) = opened.await?;
            let file = Arc::new(TableFile {
                data,
                partition: file.partition,
                node: file.node,
                overlay: Overlay::default(),
            });
            Result::<_>::Ok((file, bytes))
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
            let files = stream::iter(listed).map(open);
            let files = files.buffered(footers_at_once(&self.store)).boxed();
            let (files, bytes): (_, Vec<_>) = files.try_collect().await?;
            let (location, store) = (self.location.clone(), self.store.clone());
            let opened = OpenSnapshot {
                logged,
                log: self.log.clone(),
                ..OpenSnapshot::of(location, context.clone(), store, files)
            };
            opened.kept.keep(bytes.into_iter().flatten());
            Result::<_>::Ok(Arc::new(opened))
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
            kept: KeptForScans::default(),
        }
    }

    /// Reads the footer and the deletes of one of its logged files, the first time. The bytes of
    /// a small one come along if the scan `needs_rows`.
    pub(super) async fn open(
        &self,
        file: &LoggedFile,
        needs_rows: bool,
    ) -> Result<(Arc<TableFile>, Option<Arc<Fetch>>)> {
        let (entry, mut bytes) = (&file.entry, None);
        let opened = file.opened.get_or_try_init(|| async {
            let (meta, needs_rows) = (file.meta.clone(), needs_rows && file.node.is_none());
            let opened = (self.context).open_file(&entry.store, meta, &self.location, needs_rows);
            let data;
            (data, bytes) = opened.await?;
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
        let opened = opened.await?.clone();
        Ok((opened, bytes))
    }
}

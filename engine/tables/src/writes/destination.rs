//! Where a statement's files go: a folder's or a table's side of writing them.

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use object_store::path::Path;

/// Names the files that are written.
pub(crate) trait Destination: Send + Sync {
    fn spread(&self) -> Spread;

    fn is_local(&self) -> bool;

    /// A file for the rows that were placed in `folders`. No other file has had `name`.
    fn new_file(&self, folders: &str, name: &str) -> Result<NewFile>;
}

/// How rows are spread over files.
pub(crate) enum Spread {
    OneFile,
    Folder,
    Partitions,
}

pub(crate) struct NewFile {
    pub(crate) path: Path,
    pub(crate) watcher: Option<Box<dyn FileWatcher>>,
}

/// Is shown what goes into one file.
pub(crate) trait FileWatcher: Send {
    fn add(&mut self, batch: &RecordBatch) -> Result<()>;

    /// `tail` is the end of the file, with all of a Parquet footer.
    fn end(self: Box<Self>, size: u64, tail: &[u8]) -> Result<()>;
}

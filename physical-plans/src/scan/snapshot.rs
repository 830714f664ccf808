//! A table's files, as one query sees them.

use std::fmt::Debug;
use std::sync::Arc;

use super::NearData;
use crate::{DataFile, Store};

/// One file of a table.
#[derive(Debug)]
pub struct TableFile {
    /// Its footer.
    pub data: Arc<DataFile>,
    /// The columns that its folders give it.
    pub partition: PartitionValues,
    /// The storage node that holds it.
    pub node: Option<Arc<dyn NearData>>,
}

/// A table's files, each at the version that one query reads.
#[derive(Debug)]
pub struct Snapshot {
    /// The store that they are in.
    pub store: Arc<Store>,
    /// In the order of their paths.
    pub files: Vec<Arc<TableFile>>,
}

/// The `name=value` folders above a file. `None` is NULL.
pub type PartitionValues = Vec<(String, Option<String>)>;

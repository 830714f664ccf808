//! Finds tables in object stores, with no set-up.

mod confined;
mod confinement;
mod data_schema;
mod factory;
mod file_table;
mod folder_filter;
mod insert;
mod listing;
mod location;
mod lookups;
mod merge;
mod objects;
mod partitions;
mod sample;
mod stores;

use std::sync::Arc;
use std::time::{Duration, Instant};

use nearside_physical_plans::{Memo, ScanContext, Snapshot};

pub(crate) use confinement::Confinement;
pub(crate) use data_schema::{DataSchema, stem};
pub(crate) use factory::TableFactory;
pub(crate) use location::Location;
pub(crate) use lookups::Lookups;
pub(crate) use merge::merged_columns;
pub(crate) use partitions::NULL_FOLDER_VALUE;
pub(crate) use stores::Stores;

/// What every table of a session shares.
#[derive(Debug)]
pub(crate) struct Lake {
    pub(crate) stores: Arc<Stores>,
    pub(crate) scans: Arc<ScanContext>,
    /// The session whose settings say how text is read when a table's columns are inferred.
    pub(crate) session: std::sync::OnceLock<
        std::sync::Weak<parking_lot::RwLock<datafusion::execution::SessionState>>,
    >,
    max_staleness: Duration,
    /// By location, with when the listing began. Used only with a staleness.
    snapshots: Memo<String, (Instant, Arc<Snapshot>)>,
}

impl Lake {
    pub(crate) fn new(stores: Arc<Stores>, scans: ScanContext, max_staleness: Duration) -> Self {
        const REMEMBERED_FILES: usize = 100_000;
        Self {
            stores,
            scans: Arc::new(scans),
            session: Default::default(),
            max_staleness,
            snapshots: Memo::new(REMEMBERED_FILES),
        }
    }
}

//! The side of a query that has the client: which workers there are, what goes to each, and recovery.

mod attempt;
mod cluster_exec;
mod heartbeats;
mod held;
mod key_filters;
mod key_parts;
mod members;
mod own_stage;
mod placement;
mod planners;
mod planning;
mod portability;
mod query;
mod recovery;
mod shares;
mod skew;
mod stage_tree;
mod stages;
mod subplans;
mod subqueries;
mod windows;

use std::sync::Arc;

use datafusion::common::Result;
use parking_lot::Mutex;

use self::members::Members;
use crate::{Exchange, Usage};
pub use planners::{Planners, Sharing, Subplan};

/// The workers of a session.
#[derive(Debug)]
pub struct Cluster {
    exchange: Arc<Exchange>,
    members: Members,
    reported: Mutex<Usage>,
}

impl Cluster {
    /// Each of `addresses` is `HOST:PORT`, and stands for every address that the host has when a query starts.
    pub fn new(addresses: Vec<String>, exchange: Arc<Exchange>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            members: Members::new(addresses, exchange.clone())?,
            exchange,
            reported: Mutex::default(),
        }))
    }

    /// What the workers have reported at the ends of queries, and what this process has received.
    pub fn usage(&self) -> Usage {
        let mut usage = *self.reported.lock();
        usage.shuffle_bytes += self.exchange.received_bytes();
        usage
    }
}

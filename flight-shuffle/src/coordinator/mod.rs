//! The side of a query that has the client: which workers there are, what goes to each, and retries.

mod attempt;
mod members;
mod placement;
mod planning;
mod portability;
mod query;
mod stages;
mod subqueries;
mod windows;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion_distributed::ChannelResolver;
use parking_lot::Mutex;

use self::attempt::Attempt;
use self::members::Members;
pub use self::planning::Planners;
use crate::channel::Channels;
use crate::{Exchange, Usage};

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

    /// The transport alone, for a plan that is already cut into stages.
    pub fn channels(self: &Arc<Self>) -> Arc<dyn ChannelResolver + Send + Sync> {
        Arc::new(Channels(Attempt::new(
            self.clone(),
            &ConfigOptions::new(),
            false,
            None,
        )))
    }
}

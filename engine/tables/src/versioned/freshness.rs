//! Whether what was read from a log to plan a query may also answer it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use datafusion::catalog::Session;

/// When a log was asked, and whether a query has used its answer.
#[derive(Debug)]
pub struct Freshness {
    asked: SystemTime,
    has_served: AtomicBool,
}

impl Freshness {
    /// To be made just before the log is asked.
    pub fn from_now() -> Self {
        Self {
            asked: SystemTime::now(),
            has_served: AtomicBool::new(false),
        }
    }

    pub(super) fn age(&self) -> Duration {
        self.asked.elapsed().unwrap_or(Duration::MAX)
    }

    /// Whether the log was asked by the query of `session`. A data frame that is run again has
    /// the same beginning, so this holds only once.
    pub fn serves(&self, session: &dyn Session) -> bool {
        let began = session.execution_props().query_execution_start_time;
        began.is_some_and(|began| SystemTime::from(began) <= self.asked)
            && !self.has_served.swap(true, Relaxed)
    }
}

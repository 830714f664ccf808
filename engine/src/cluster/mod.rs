//! Workers, and the sessions that send queries to them.

mod planner;
mod worker;

pub(crate) use planner::install;
pub use worker::Worker;

//! Workers, and the sessions that send queries to them.

mod options;
mod worker;
mod workers;

pub use worker::Worker;
pub(crate) use workers::Workers;

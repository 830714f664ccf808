//! Delta tables. The Delta kernel reads their logs, and their rows go through Nearside's scan.

mod append;
mod deletes;
mod engine;
mod files;
mod history;
mod kernel;
mod listing;
mod log;
mod partition_values;
mod paths;
mod schema;
mod spellings;
mod statistics;
mod version;

pub(crate) use log::DeltaLog;

//! Appends to Delta tables, and makes new ones.
//!
//! The kernel reads the log and writes checkpoints, but the commits are written here. It refuses
//! every table whose protocol allows constraints, used or not, as Spark's does once a table has
//! column mapping or a change feed.

mod commit;
mod create;
mod features;
mod layout;
mod lengths;
mod log_entry;
mod new_table;
mod values;

pub(super) use commit::begin;

//! What SQL means in Nearside.
//!
//! The reference is PostgreSQL, and for what it lacks, DuckDB. Where DataFusion means something
//! else, this crate corrects it through its planners, rules and function registry.
//!
//! This crate is a part of `nearside`, which is the supported interface.

mod coercion;
mod functions;
mod numbers;
mod registry;
mod session;
mod time;
mod types;

pub use session::{built_ins, install};

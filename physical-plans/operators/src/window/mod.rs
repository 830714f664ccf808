//! Window functions, evaluated for many partitions at once, and the top-k below a filtered rank.
//!
//! `placement` puts both into a finished plan. `hashed` and `sorted` bring whole partitions together,
//! each in its order, and `function` and `aggregate` compute their columns.

mod aggregate;
mod batches;
mod exec;
mod function;
mod hashed;
mod numbering;
mod order;
mod partitions;
mod placement;
mod rank_filter;
mod run;
mod sorted;
mod spec;
#[cfg(test)]
mod tests;
mod top_k;

pub use placement::{operators_planned, place_windows};

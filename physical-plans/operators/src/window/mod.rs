//! Window functions, and the top-k below a filtered rank.
//!
//! `placement` puts both into a finished plan. `hashed` and `sorted` bring whole partitions together,
//! each in its order, and `output` adds their columns. Small partitions are evaluated many at once, by
//! `function` and `aggregate`. A large one is cut into `pages`, which `large` evaluates one by one.

mod accumulated;
mod aggregate;
mod batches;
mod by_value;
mod chunks;
mod edges;
mod exec;
mod function;
mod hashed;
mod large;
mod moving;
mod navigation;
mod numbering;
mod order;
mod output;
mod pages;
mod partitions;
mod placement;
mod rank_filter;
mod run;
mod sorted;
mod spec;
mod states;
#[cfg(test)]
mod tests;
mod top_k;

pub use placement::{operators_planned, place_windows};

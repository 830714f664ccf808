//! Nearside's planning decisions.
//!
//! DataFusion's rules are synchronous, so they cannot sample. The query planner
//! gathers footers and samples first, and decides what is pushed to a storage
//! node. Each scan carries its estimates into the physical plan, where columns
//! are numbered rather than named, and there pure rules order the joins and
//! place the key filters.
//!
//! This crate is a part of `nearside`, which is the supported interface.

mod barriers;
mod build_strings;
mod common_subplans;
mod early_filter;
mod estimate;
mod fast_paths;
mod filter_guard;
mod function_scans;
mod gather;
mod join_order;
mod join_view;
mod key_filters;
mod lambda_guard;
mod legality;
mod limit_fences;
mod limit_guards;
mod limiting_score;
mod materialize;
mod options;
mod parsed_tables;
mod plan_tree;
mod projection_guard;
mod range_joins;
mod reduce_at_node;
mod rules;
mod shared_filters;
mod show_estimates;
mod struct_fields;
mod top_k_scans;
mod whole_partitions;

pub use common_subplans::{Subplan, plan_sharing, share_subplans};
pub use gather::{plan_scans, plan_scans_for_workers, scans_by_location};
pub use materialize::Materialize;
pub use options::{Options, Pushdown};
pub use rules::install;
pub use shared_filters::SharedFilters;
pub use show_estimates::showing_estimates;
pub use struct_fields::split_structs;

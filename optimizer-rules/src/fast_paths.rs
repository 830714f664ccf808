//! Gives operators their fast paths. It runs last, on the finished plan.
//!
//! ```text
//! before                             after
//!   Aggregate: gby=[l_orderkey]        Aggregate: gby=[l_orderkey], fast_path=radix_hash
//!     lineitem                           lineitem
//! ```

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use nearside_physical_plans::{PlanPart, TaskCount, with_our_operators};

use crate::Options;
use crate::plan_tree::Plan;

/// A plan for workers stays DataFusion's own. Each stage gets its fast paths where it runs.
pub(crate) fn add_fast_paths(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    match config.extensions.get::<TaskCount>() {
        Some(_) => Ok(plan),
        None => with_our_operators(plan, PlanPart::Whole, Options::of(config).fast_paths),
    }
}

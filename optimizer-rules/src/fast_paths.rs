//! Gives joins and aggregates their fast paths. It runs last, on the finished plan.
//!
//! ```text
//! before                             after
//!   Aggregate: gby=[l_orderkey]        Aggregate: gby=[l_orderkey], fast_path=radix_hash
//!     lineitem                           lineitem
//! ```

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use nearside_operators::{FastPathExec, pick_string_extremes, place_windows};
use nearside_physical_plans::{TaskCount, memoize_functions};

use crate::Options;
use crate::fused_aggregates::fuse_aggregates;
use crate::plan_tree::{Plan, reads_our_tables};

/// A plan that reads none of our tables stays DataFusion's own, and so does one for workers, which
/// find operators by their names and add fast paths themselves.
pub(crate) fn add_fast_paths(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    let is_local = config.extensions.get::<TaskCount>().is_none();
    match Options::of(config).fast_paths && is_local && reads_our_tables(&plan)? {
        true => {
            let plan = pick_string_extremes(fuse_aggregates(&memoize_functions(plan))?)?;
            FastPathExec::throughout(place_windows(plan, false)?)
        }
        false => Ok(plan),
    }
}

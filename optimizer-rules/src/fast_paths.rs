//! Gives joins and aggregates their fast paths. It runs last, on the finished plan.
//!
//! ```text
//! before                             after
//!   Aggregate: gby=[l_orderkey]        Aggregate: gby=[l_orderkey], fast_path=dense_keys
//!     lineitem                           lineitem
//! ```

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNode;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use nearside_operators::{FastPathExec, SharedExec};
use nearside_physical_plans::{ScanSource, TaskCount};

use crate::Options;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub(crate) struct FastPaths;

/// Whether `plan` may have fast paths. One that reads none of our tables stays DataFusion's own,
/// and so does one for workers, which find operators by their names and add fast paths themselves.
fn allowed_in(plan: &Plan, config: &ConfigOptions) -> Result<bool> {
    let is_ours = |node: &Plan| ScanSource::of(node.as_ref()).is_some() || node.is::<SharedExec>();
    Ok(Options::of(config).fast_paths
        && config.extensions.get::<TaskCount>().is_none()
        && plan.exists(|node| Ok(is_ours(node)))?)
}

impl PhysicalOptimizerRule for FastPaths {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        match allowed_in(&plan, config)? {
            true => FastPathExec::throughout(plan),
            false => Ok(plan),
        }
    }

    fn name(&self) -> &str {
        "nearside_fast_paths"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

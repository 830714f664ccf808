//! Compacts the strings of a build side that is itself the output of a join.
//!
//! ```text
//! before              after
//!   HashJoin            HashJoin
//!     HashJoin            CompactStringsExec
//!     orders                HashJoin
//!                         orders
//! ```

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use nearside_operators::{CompactStrings, PassThrough};

use crate::Options;
use crate::key_filters::with_child;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub(crate) struct BuildStrings;

impl PhysicalOptimizerRule for BuildStrings {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        // It is our join order that makes chains of build sides.
        if !Options::of(config).join_order {
            return Ok(plan);
        }
        let transformed = plan.transform_up(|node| {
            let Some(build) = node.downcast_ref::<HashJoinExec>().map(HashJoinExec::left) else {
                return Ok(Transformed::no(node));
            };
            let is_view = |data_type: &DataType| {
                matches!(data_type, DataType::Utf8View | DataType::BinaryView)
            };
            let has_views = build
                .schema()
                .fields()
                .iter()
                .any(|field| is_view(field.data_type()));
            if !has_views || !build.exists(|below| Ok(below.is::<HashJoinExec>()))? {
                return Ok(Transformed::no(node));
            }
            // Below an exchange the work is spread over the partitions.
            let build = match build.is::<CoalescePartitionsExec>() || build.is::<RepartitionExec>()
            {
                true => with_child(
                    build,
                    0,
                    PassThrough::over(build.children()[0].clone(), CompactStrings),
                )?,
                false => PassThrough::over(build.clone(), CompactStrings),
            };
            with_child(&node, 0, build).map(Transformed::yes)
        });
        Ok(transformed?.data)
    }

    fn name(&self) -> &str {
        "nearside_build_strings"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

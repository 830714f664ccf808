//! Gives Nearside's operators to the last stage, which the coordinator runs itself.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion_distributed::DistributedExec;
use nearside_operators::{FastPathExec, PassThrough, Plan, Stage, with_inputs};
use nearside_physical_plans::{PlanPart, with_our_operators};

use super::stage_tree::rewrite_stage;

/// The stages below stay as they are, to be sent to the workers.
pub(super) fn with_own_operators(staged: Plan, fast_paths: bool) -> Result<Plan> {
    if staged.is::<DistributedExec>() {
        let last = PassThrough::over(staged.children()[0].clone(), OwnStage { fast_paths });
        return with_inputs(&staged, vec![last]);
    }
    // `EXPLAIN ANALYZE` matches the metrics to the plan's operators one for one.
    rewrite_stage(staged, |node| match fast_paths {
        true => Ok(FastPathExec::of(node)),
        false => Ok(FastPathExec::essential(node)),
    })
}

/// Rewrites its input, of one partition, as it starts. By then the other stages have left the plan.
#[derive(Debug)]
struct OwnStage {
    fast_paths: bool,
}

impl fmt::Display for OwnStage {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }
}

impl Stage for OwnStage {
    const NAME: &'static str = "OwnStageExec";

    fn execute(
        self: Arc<Self>,
        input: &Plan,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let plan = with_our_operators(input.clone(), PlanPart::Whole, self.fast_paths)?;
        plan.execute(partition, context)
    }
}

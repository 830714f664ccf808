//! The window operator.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, SpillMetrics,
};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt};

use super::run::Run;
use super::spec::Window;
use super::{hashed, sorted};
use crate::{Plan, output_stream};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// It takes rows in any order, and claims none.
    Hashed { replaces_sort: bool },
    /// It needs and keeps the order of DataFusion's operator.
    Sorted,
}

/// Takes the place of DataFusion's window in a finished plan.
#[derive(Debug)]
pub(super) struct WindowExec {
    input: Plan,
    window: Arc<Window>,
    pub(super) mode: Mode,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl WindowExec {
    pub(super) fn in_place_of(builtin: &Plan, window: Window, mode: Mode, input: Plan) -> Plan {
        let known = builtin.properties();
        let mut equivalences = known.eq_properties.clone();
        if mode != Mode::Sorted {
            equivalences.clear_orderings();
        }
        let properties = PlanProperties::new(
            equivalences,
            known.partitioning.clone(),
            EmissionType::Final,
            known.boundedness,
        );
        Arc::new(Self {
            input,
            window: Arc::new(window),
            mode,
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }
}

impl DisplayAs for WindowExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<&str> = self.window.exprs.iter().map(|it| it.name()).collect();
        let names = names.join(", ");
        let mode = match self.mode {
            Mode::Hashed { .. } => "Hashed",
            Mode::Sorted => "Sorted",
        };
        match format {
            DisplayFormatType::TreeRender => write!(f, "mode={mode}\nselect_list={names}"),
            _ => write!(f, "{}: mode={mode}, wdw=[{names}]", self.name()),
        }
    }
}

impl ExecutionPlan for WindowExec {
    fn name(&self) -> &str {
        "WindowExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![self.mode == Mode::Sorted]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        let args = self.window.exprs.iter().flat_map(|it| it.expressions());
        let keys = self.window.ordering().map(|key| key.expr);
        for expr in args.chain(keys) {
            if visit(&expr)? == TreeNodeRecursion::Stop {
                return Ok(TreeNodeRecursion::Stop);
            }
        }
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let Ok([input]) = <[_; 1]>::try_from(children) else {
            return internal_err!("a window has one input");
        };
        Ok(Arc::new(Self {
            input,
            window: self.window.clone(),
            mode: self.mode,
            properties: self.properties.clone(),
            metrics: ExecutionPlanMetricsSet::new(),
        }))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let input = self.input.execute(partition, context.clone())?.boxed();
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let run = Run {
            window: self.window.clone(),
            context,
            metrics: self.metrics.clone(),
            time: baseline.elapsed_compute().clone(),
            spilled: SpillMetrics::new(&self.metrics, partition),
        };
        let output = match self.mode {
            Mode::Hashed { .. } => hashed::evaluate(run, 0, input),
            Mode::Sorted => sorted::evaluate(run, input),
        };
        let output = output.inspect_ok(move |batch| baseline.record_output(batch.num_rows()));
        Ok(make_cooperative(output_stream(self.schema(), output)))
    }
}

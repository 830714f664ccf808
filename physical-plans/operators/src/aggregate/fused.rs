//! Both stages of an aggregate and the exchange between them, as one operator.

use std::fmt;
use std::sync::{Arc, Weak};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, stream};
use parking_lot::Mutex;

use super::finish::Queue;
use super::run::Run;
use super::spec::{AggregateSpec, NAME, needs_all_groups};
use crate::{Barrier, PassThrough, Plan, output_stream, with_inputs};

type SharedQueue = Shared<BoxFuture<'static, Result<Queue, Arc<DataFusionError>>>>;

/// Only the output streams hold it, so that it ends with them.
struct Running {
    run: Run,
    queue: SharedQueue,
}

/// The last run, which some output partitions may have yet to join.
struct Started {
    running: Weak<Running>,
    has_joined: Vec<bool>,
}

/// An aggregate whose input partitions fill shared radix partitions, which its output partitions
/// then claim. A group may come out of any of them.
pub struct FusedAggregateExec {
    /// The partial stage, which has the input and is never run.
    first: Plan,
    spec: Arc<AggregateSpec>,
    limit: Option<usize>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    started: Mutex<Option<Started>>,
}

fn below_exchanges(plan: &Plan) -> &Plan {
    let only_moves_rows = plan.is::<RepartitionExec>()
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<PassThrough<Barrier>>();
    match plan.children()[..] {
        [input] if only_moves_rows && plan.fetch().is_none() => below_exchanges(input),
        _ => plan,
    }
}

impl FusedAggregateExec {
    /// Replaces a final aggregate with its partial one, where nothing relies on its partitioning.
    /// A `limit` says that any so many groups will do.
    pub fn of(plan: &Plan, limit: Option<usize>) -> Option<Plan> {
        let last = plan.downcast_ref::<AggregateExec>()?;
        let partial = below_exchanges(last.input());
        let first = partial.downcast_ref::<AggregateExec>()?;
        let is_pair = matches!(
            last.mode(),
            AggregateMode::Final | AggregateMode::FinalPartitioned
        ) && *first.mode() == AggregateMode::Partial
            && last.group_expr().input_exprs() == first.output_group_expr()
            && last.aggr_expr().len() == first.aggr_expr().len();
        (is_pair && needs_all_groups(first) && needs_all_groups(last)).then_some(())?;
        // The two stages of an ordered call may run in opposite directions.
        let spec = AggregateSpec::of(first, last).filter(|spec| !spec.is_ordered)?;
        let known = plan.properties();
        let properties = PlanProperties::new(
            known.eq_properties.clone(),
            Partitioning::UnknownPartitioning(known.partitioning.partition_count()),
            EmissionType::Final,
            known.boundedness,
        );
        Some(Arc::new(Self {
            first: partial.clone(),
            limit: limit.filter(|_| spec.is_simple()),
            spec: Arc::new(spec),
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
            started: Mutex::new(None),
        }))
    }

    /// The partial aggregate whose keys, calls and input it has.
    pub fn first_stage(&self) -> &Plan {
        &self.first
    }

    fn start(&self, context: Arc<TaskContext>, partition: usize) -> Arc<Running> {
        let outputs = self.properties.partitioning.partition_count();
        let input = self.first.children()[0].clone();
        let run = Run::new(
            &self.spec,
            self.limit,
            context.clone(),
            &self.metrics,
            partition,
        );
        let queue = read(run.clone(), input, context, outputs).map_err(Arc::new);
        let queue = queue.boxed().shared();
        Arc::new(Running { run, queue })
    }
}

async fn read(run: Run, input: Plan, context: Arc<TaskContext>, outputs: usize) -> Result<Queue> {
    let mut inputs = vec![];
    for partition in 0..input.properties().partitioning.partition_count() {
        inputs.push(input.execute(partition, context.clone())?);
    }
    run.partition(inputs, outputs).await
}

impl fmt::Debug for FusedAggregateExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(self.name()).field(&self.first).finish()
    }
}

struct Shown<'a>(&'a Plan, DisplayFormatType);

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt_as(self.1, f)
    }
}

impl DisplayAs for FusedAggregateExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stage = Shown(&self.first, format).to_string();
        f.write_str(&stage.replacen("mode=Partial", "mode=Fused", 1))?;
        match (format, self.limit) {
            (DisplayFormatType::TreeRender, _) => Ok(()),
            (_, Some(limit)) => write!(f, ", any_groups={limit}, fast_path={NAME}"),
            (_, None) => write!(f, ", fast_path={NAME}"),
        }
    }
}

impl ExecutionPlan for FusedAggregateExec {
    fn name(&self) -> &str {
        "FusedAggregateExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.first.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.first.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self {
            first: with_inputs(&self.first, children)?,
            spec: self.spec.clone(),
            limit: self.limit,
            properties: self.properties.clone(),
            metrics: ExecutionPlanMetricsSet::new(),
            started: Mutex::new(None),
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
        let outputs = self.properties.partitioning.partition_count();
        if partition >= outputs {
            return internal_err!("{} has no partition {partition}", self.name());
        }
        let mut place = self.started.lock();
        // A partition that comes again belongs to the plan's next run.
        let running = match place.as_mut().filter(|it| !it.has_joined[partition]) {
            Some(started) => {
                started.has_joined[partition] = true;
                started.running.upgrade()
            }
            None => {
                let running = self.start(context, partition);
                *place = Some(Started {
                    running: Arc::downgrade(&running),
                    has_joined: (0..outputs).map(|at| at == partition).collect(),
                });
                Some(running)
            }
        };
        // Any partition may have all groups, and those that came earlier have taken or refused them.
        let Some(running) = running else {
            return Ok(output_stream(self.schema(), stream::empty()));
        };
        let run = running.run.clone();
        let queue = running.queue.clone().map_err(DataFusionError::Shared);
        let results = run.results(queue.boxed()).inspect(move |_| {
            let _held = &running;
        });
        Ok(run.output(results))
    }
}

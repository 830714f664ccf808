//! Runs a costly function of a string once for each distinct value, in projections, filters and
//! aggregates. It changes a finished plan, after which that plan can no longer be serialized.

mod memo;
mod memoized;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode, PhysicalGroupBy};
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use nearside_operators::{Plan, rewrite_up};

use self::memoized::{Expr, Memoizer};
use crate::{ScanContext, ScanSource};

const MAX_THREAD_BYTES: usize = 8 << 20;
/// What all the threads of a query remember is at most this part of the memory limit.
const LIMIT_PARTS: usize = 32;

impl ScanContext {
    /// The same, for queries whose functions remember no more than suits `limit`.
    pub fn with_memos_within(mut self, limit: MemoryLimit) -> Self {
        if let MemoryLimit::Finite(limit) = limit {
            self.memo_bytes = limit / LIMIT_PARTS;
        }
        self
    }
}

/// An expression sees no memory pool, so the plan's scans tell the limit.
fn thread_bytes(plan: &Plan) -> usize {
    let (mut bytes, mut threads, mut nodes) = (usize::MAX, 1, vec![plan]);
    while let Some(node) = nodes.pop() {
        if let Some(scan) = ScanSource::of(node.as_ref()) {
            bytes = bytes.min(scan.memo_bytes());
            threads = threads.max(node.output_partitioning().partition_count());
        }
        nodes.extend(node.children());
    }
    MAX_THREAD_BYTES.min(bytes / threads)
}

/// `plan` with each costly, built-in function of one string column remembering its results.
pub(crate) fn memoize_functions(plan: Plan) -> Plan {
    let memoizer = Memoizer::new(thread_bytes(&plan));
    let rewritten = rewrite_up(Arc::clone(&plan), |node| {
        if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
            in_projection(projection, &memoizer)
        } else if let Some(filter) = node.downcast_ref::<FilterExec>() {
            in_filter(filter, &memoizer)
        } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
            in_aggregate(aggregate, &memoizer)
        } else {
            Ok(None)
        }
    });
    // DataFusion does not know a wrapped expression to be ordered or constant. Where the plan relies
    // on that, an operator above refuses its new input or would run differently.
    match rewritten {
        Ok(rewritten) if runs_alike(&plan, &rewritten) => rewritten,
        _ => plan,
    }
}

fn runs_alike(before: &Plan, after: &Plan) -> bool {
    let claims = |plan: &Plan| {
        let aggregate = plan.downcast_ref::<AggregateExec>();
        (
            plan.schema(),
            plan.output_ordering().map(ToString::to_string),
            plan.output_partitioning().to_string(),
            aggregate.map(|it| it.input_order_mode().clone()),
        )
    };
    let mut pairs = vec![(before, after)];
    while let Some((before, after)) = pairs.pop() {
        if Arc::ptr_eq(before, after) {
            continue;
        }
        if claims(before) != claims(after) {
            return false;
        }
        pairs.extend(before.children().into_iter().zip(after.children()));
    }
    true
}

/// Rewrites each of `exprs` in place, and says whether any has changed.
fn rewrite_all<'a>(
    exprs: impl IntoIterator<Item = &'a mut Expr>,
    input: &Plan,
    memoizer: &Memoizer,
) -> Result<bool> {
    let (schema, mut changed) = (input.schema(), false);
    for expr in exprs {
        let rewritten = memoizer.rewrite(expr, &schema)?;
        changed |= !Arc::ptr_eq(expr, &rewritten);
        *expr = rewritten;
    }
    Ok(changed)
}

fn in_projection(projection: &ProjectionExec, memoizer: &Memoizer) -> Result<Option<Plan>> {
    let (mut exprs, input) = (projection.expr().to_vec(), projection.input());
    if !rewrite_all(exprs.iter_mut().map(|it| &mut it.expr), input, memoizer)? {
        return Ok(None);
    }
    let schema = projection.schema();
    let projection =
        ProjectionExec::try_new_with_schema_metadata(exprs, Arc::clone(input), &schema)?;
    Ok(Some(Arc::new(projection)))
}

fn in_filter(filter: &FilterExec, memoizer: &Memoizer) -> Result<Option<Plan>> {
    let mut predicate = Arc::clone(filter.predicate());
    if !rewrite_all([&mut predicate], filter.input(), memoizer)? {
        return Ok(None);
    }
    let builder = FilterExecBuilder::from(filter).with_predicate(predicate);
    Ok(Some(Arc::new(builder.build()?)))
}

fn in_aggregate(aggregate: &AggregateExec, memoizer: &Memoizer) -> Result<Option<Plan>> {
    if aggregate.mode().input_mode() != AggregateInputMode::Raw {
        return Ok(None);
    }
    let (input, grouping) = (aggregate.input(), aggregate.group_expr());
    let mut calls = aggregate.aggr_expr().to_vec();
    let mut has_new_calls = false;
    for call in &mut calls {
        let mut args = call.expressions();
        // DataFusion forgets that a call is reversed when it is given new arguments.
        if call.order_bys().is_empty()
            && !call.is_reversed()
            && rewrite_all(&mut args, input, memoizer)?
            && let Some(rewritten) = call.with_new_expressions(args, Vec::new())
        {
            *call = Arc::new(rewritten);
            has_new_calls = true;
        }
    }
    let (mut keys, mut filters) = (grouping.expr().to_vec(), aggregate.filter_expr().to_vec());
    let others = keys.iter_mut().map(|(key, _)| key);
    if !rewrite_all(others.chain(filters.iter_mut().flatten()), input, memoizer)? {
        return Ok(has_new_calls.then(|| Arc::new(aggregate.with_new_aggr_exprs(calls)) as Plan));
    }
    let grouping = PhysicalGroupBy::new(
        keys,
        grouping.null_expr().to_vec(),
        grouping.groups().to_vec(),
        grouping.has_grouping_set(),
    );
    let (mode, schema) = (*aggregate.mode(), aggregate.input_schema());
    let rewritten =
        AggregateExec::try_new(mode, grouping, calls, filters, Arc::clone(input), schema)?;
    Ok(Some(Arc::new(
        rewritten.with_limit_options(aggregate.limit_options()),
    )))
}

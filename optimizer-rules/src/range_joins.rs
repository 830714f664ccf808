//! Moves an inequality between a join's sides into the join, which can then search for its rows.
//!
//! ```text
//! before                            after
//!   Filter: a.t < b.t + 15            NestedLoopJoin: CASE WHEN a.t >= b.t THEN a.t < b.t + 15 END
//!     NestedLoopJoin: a.t >= b.t
//! ```
//!
//! The join order leaves above a join what can raise an error. The `CASE` keeps it from the pairs
//! that the join rejects. This runs late, because DataFusion would compute `b.t + 15` below the
//! join, for all rows.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, CaseExpr, Column};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};
use nearside_operators::{implied_bounds, rewrite_up, with_inputs};

use crate::Options;
use crate::join_order::{map_columns, must_stay};
use crate::join_view::JoinView;
use crate::plan_tree::Plan;

type Expr = Arc<dyn PhysicalExpr>;

pub(crate) fn move_ranges_into_joins(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    if !Options::of(config).fast_paths {
        return Ok(plan);
    }
    let moved = rewrite_up(plan.clone(), |node| {
        let Some(filter) = node.downcast_ref::<FilterExec>() else {
            return Ok(None);
        };
        let moved = absorbing(filter.input(), filter, true)?;
        Ok(moved.map(|moved| match filter.fetch() {
            Some(fetch) => Arc::new(LocalLimitExec::new(moved, fetch)) as Plan,
            None => moved,
        }))
    });
    // A window refuses its new input if it counted on a filter's making some value constant.
    Ok(moved.unwrap_or(plan))
}

/// `input` with `filter` in its join. The filters between the two go in first.
fn absorbing(input: &Plan, filter: &FilterExec, needs_range: bool) -> Result<Option<Plan>> {
    if input.fetch().is_some() || must_stay(filter.predicate()) {
        return Ok(None);
    }
    if let Some(lower) = input.downcast_ref::<FilterExec>() {
        return match absorbing(lower.input(), lower, false)? {
            Some(input) => absorbing(&input, filter, needs_range),
            None => Ok(None),
        };
    }
    if let Some(exchange) = input.downcast_ref::<RepartitionExec>()
        && matches!(exchange.partitioning(), Partitioning::RoundRobinBatch(_))
        && !exchange.preserve_order()
    {
        let join = absorbing(exchange.input(), filter, needs_range)?;
        return join.map(|join| with_inputs(input, vec![join])).transpose();
    }

    let Some(join) = JoinView::of(input) else {
        return Ok(None);
    };
    let outputs = join.outputs();
    if join.join_type != JoinType::Inner
        || join.filter.is_some_and(|own| must_stay(own.expression()))
        || (needs_range && !has_range(filter.predicate(), &input.schema(), &outputs))
    {
        return Ok(None);
    }
    let condition = Some(combined(&join, filter.predicate(), &outputs)?);
    let left_width = join.left.schema().fields().len();
    let place = |column: &ColumnIndex| match column.side {
        JoinSide::Left => column.index,
        _ => left_width + column.index,
    };
    let projection: Option<Vec<usize>> = Some(match filter.projection() {
        Some(picked) => picked.iter().map(|&nth| place(&outputs[nth])).collect(),
        None => outputs.iter().map(place).collect(),
    });
    let absorbed: Plan = match input.downcast_ref::<HashJoinExec>() {
        Some(hash) => {
            let builder = hash.builder().with_filter(condition);
            builder.with_projection(projection).build_exec()?
        }
        None => Arc::new(NestedLoopJoinExec::try_new(
            join.left.clone(),
            join.right.clone(),
            condition,
            &JoinType::Inner,
            projection,
        )?),
    };
    Ok((absorbed.schema() == filter.schema()).then_some(absorbed))
}

/// Whether `predicate` has or implies an inequality between a value of each side.
fn has_range(predicate: &Expr, schema: &Schema, outputs: &[ColumnIndex]) -> bool {
    use Operator::{And, Gt, GtEq, Lt, LtEq, Or};
    let Some(binary) = predicate.downcast_ref::<BinaryExpr>() else {
        return false;
    };
    let sides = |operand: &Expr| {
        let columns = collect_columns(operand);
        [JoinSide::Left, JoinSide::Right]
            .map(|side| columns.iter().any(|it| outputs[it.index()].side == side))
    };
    let is_in = |part: &Expr| has_range(part, schema, outputs);
    match binary.op() {
        And | Or => is_in(binary.left()) || is_in(binary.right()),
        _ if implied_bounds(predicate, schema).iter().any(is_in) => true,
        Lt | LtEq | Gt | GtEq => matches!(
            (sides(binary.left()), sides(binary.right())),
            ([true, false], [false, true]) | ([false, true], [true, false])
        ),
        _ => false,
    }
}

/// The join's own filter, and then `predicate`, which is over its `outputs`.
fn combined(join: &JoinView<'_>, predicate: &Expr, outputs: &[ColumnIndex]) -> Result<JoinFilter> {
    let read = collect_columns(predicate).into_iter();
    let mut columns: Vec<ColumnIndex> = read.map(|it| outputs[it.index()].clone()).collect();
    if let Some(own) = join.filter {
        columns.extend_from_slice(own.column_indices());
    }
    columns.sort_by_key(|column| (column.side != JoinSide::Left, column.index));
    columns.dedup();

    let renumbered = |expr: &Expr, old: &[ColumnIndex]| {
        map_columns(expr, |column| {
            let before = columns.iter().take_while(|it| **it != old[column.index()]);
            Ok(Column::new(column.name(), before.count()))
        })
    };
    let mut condition = renumbered(predicate, outputs)?;
    if let Some(own) = join.filter {
        let own = renumbered(own.expression(), own.column_indices())?;
        condition = Arc::new(CaseExpr::try_new(None, vec![(own, condition)], None)?);
    }
    let field = |column: &ColumnIndex| match column.side {
        JoinSide::Left => join.left.schema().fields()[column.index].clone(),
        _ => join.right.schema().fields()[column.index].clone(),
    };
    let schema = Schema::new(columns.iter().map(field).collect::<Vec<_>>());
    Ok(JoinFilter::new(condition, columns, Arc::new(schema)))
}

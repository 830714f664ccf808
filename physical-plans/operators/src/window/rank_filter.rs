//! Finds the filters that want only the first ranks of a window, and puts a top-k below its sort.
//!
//! ```text
//! before                          after
//!   Filter: rank <= 2               Filter: rank <= 2
//!     Window: rank                    Window: rank
//!       Sort: shop, price               Sort: shop, price
//!         Repartition: shop               Repartition: shop
//!                                           PartitionTopK: rank <= 2
//! ```

use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use super::function::Function;
use super::numbering::Numbering;
use super::spec::Window;
use super::top_k::PartitionTopK;
use crate::{PassThrough, Plan, rewrite_up, with_inputs};

pub(super) fn place_top_k(plan: Plan) -> Result<Plan> {
    rewrite_up(plan, |node| {
        let Some(filter) = node.downcast_ref::<FilterExec>() else {
            return Ok(None);
        };
        let columns = collect_columns(filter.predicate());
        let mut limits: Vec<(usize, usize)> = (columns.iter().map(Column::index))
            .filter_map(|column| Some((greatest(filter.predicate().as_ref(), column)?, column)))
            .collect();
        limits.sort_unstable();
        for (limit, column) in limits {
            if let Some(input) = limited(filter.input(), column, limit.max(1))? {
                return with_inputs(node, vec![input]).map(Some);
            }
        }
        Ok(None)
    })
}

/// A number that `column` does not exceed in any row that passes `predicate`.
fn greatest(predicate: &dyn PhysicalExpr, column: usize) -> Option<usize> {
    let binary = predicate.downcast_ref::<BinaryExpr>()?;
    let (left, right) = (binary.left().as_ref(), binary.right().as_ref());
    let sides = || [left, right].map(|side| greatest(side, column));
    let (operator, named, constant) = match *binary.op() {
        Operator::And => return sides().into_iter().flatten().min(),
        Operator::Or => {
            let [left, right] = sides();
            return Some(left?.max(right?));
        }
        operator if left.is::<Literal>() => (operator.swap()?, right, left),
        operator => (operator, left, right),
    };
    (named.downcast_ref::<Column>()?.index() == column).then_some(())?;
    let ScalarValue::UInt64(Some(value)) = constant.downcast_ref::<Literal>()?.value() else {
        return None;
    };
    let value = usize::try_from(*value).ok()?;
    match operator {
        Operator::Eq | Operator::LtEq => Some(value),
        Operator::Lt => Some(value.saturating_sub(1)),
        _ => None,
    }
}

/// `plan` with a top-k below the window that computes `column`, if that is a rank.
fn limited(plan: &Plan, column: usize, limit: usize) -> Result<Option<Plan>> {
    let source = if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let source = projection.expr()[column].expr.downcast_ref::<Column>();
        source.map(Column::index)
    } else {
        plan.is::<RepartitionExec>().then_some(column)
    };
    let input = match source {
        Some(source) => limited(plan.children()[0], source, limit)?,
        None => match top_k(plan, column, limit) {
            Some(top_k) => below_sort(plan.children()[0], top_k, false)?,
            None => None,
        },
    };
    input.map(|it| with_inputs(plan, vec![it])).transpose()
}

fn top_k(plan: &Plan, column: usize, limit: usize) -> Option<PartitionTopK> {
    let window = Window::of(plan).filter(Window::has_plain_keys)?;
    // A rank depends only on the rows before it, which all stay. Another function may need the rest.
    let rankings = window.functions.iter().map(|function| match function {
        Some(Function::Ranking(ranking)) => Some(*ranking),
        _ => None,
    });
    let rankings = rankings.collect::<Option<Vec<_>>>()?;
    let ranking = *rankings.get(column.checked_sub(window.input_schema.fields().len())?)?;
    let key_types = (window.partition_by.iter())
        .map(|key| key.data_type(&window.input_schema).ok())
        .collect::<Option<Vec<DataType>>>()?;
    Numbering::new(&key_types).ok()?;
    Some(PartitionTopK {
        ranking,
        limit,
        partition_by: window.partition_by,
        key_types,
        order_by: window.order_by,
    })
}

/// A top-k holds its rows until its input ends, which costs nothing only if a sort does so anyway.
fn below_sort(plan: &Plan, top_k: PartitionTopK, is_below: bool) -> Result<Option<Plan>> {
    let is_sort = plan.is::<SortExec>();
    let only_moves_rows = is_sort
        || plan.is::<RepartitionExec>()
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<SortPreservingMergeExec>();
    if !only_moves_rows || plan.fetch().is_some() {
        return Ok(is_below.then(|| PassThrough::over(plan.clone(), top_k)));
    }
    let input = below_sort(plan.children()[0], top_k, is_below || is_sort)?;
    input.map(|it| with_inputs(plan, vec![it])).transpose()
}

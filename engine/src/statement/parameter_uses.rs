//! How a plan uses each of its parameters.

use std::collections::HashMap;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result, ScalarValue};
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, TableScan};
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};

/// What a server needs to know to choose a parameter's type for a driver that converts values itself.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum ParameterUse {
    /// `CAST(? AS type)`.
    Cast,
    /// It is compared with a column of exact numbers.
    Compared {
        /// By `=`, `<>` or `IN`.
        is_equality: bool,
        /// No value of the column is further from zero.
        largest: f64,
    },
    /// Any other use, or several.
    Other,
}

/// A use whose column has yet to be looked at.
enum PendingUse {
    Cast,
    Compared(bool, TableScan, String),
}

/// For the parameters `$1` to `$count`.
pub(super) async fn uses(
    plan: &LogicalPlan,
    count: usize,
    state: &SessionState,
) -> Result<Vec<ParameterUse>> {
    let (mut found, mut mentions) = (HashMap::new(), HashMap::<_, usize>::new());
    plan.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| {
            expr.apply(|expr| {
                if let Expr::Placeholder(parameter) = expr {
                    *mentions.entry(parameter.id.clone()).or_default() += 1;
                }
                found.extend(uses_in(expr, node));
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;

    let (mut uses, mut bounds) = (vec![], HashMap::new());
    for id in (1..=count).map(|number| format!("${number}")) {
        uses.push(match found.remove(&id).filter(|_| mentions[&id] == 1) {
            Some(PendingUse::Cast) => ParameterUse::Cast,
            Some(PendingUse::Compared(is_equality, scan, name)) => {
                let column = Column::new(Some(scan.table_name.clone()), &name);
                if !bounds.contains_key(&column) {
                    bounds.insert(column.clone(), largest(&scan, &name, state).await);
                }
                bounds[&column].map_or(ParameterUse::Other, |largest| ParameterUse::Compared {
                    is_equality,
                    largest,
                })
            }
            None => ParameterUse::Other,
        });
    }
    Ok(uses)
}

/// Of the parameters that are operands of `expr`.
fn uses_in(expr: &Expr, node: &LogicalPlan) -> Vec<(String, PendingUse)> {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    let id = |expr: &Expr| match expr {
        Expr::Placeholder(parameter) => Some(parameter.id.clone()),
        _ => None,
    };
    let (is_equality, pairs): (_, Vec<(&Expr, &Expr)>) = match expr {
        Expr::Cast(cast) => return Vec::from_iter(id(&cast.expr).map(|id| (id, PendingUse::Cast))),
        Expr::BinaryExpr(binary) => {
            let is_equality = matches!(binary.op, Eq | NotEq | IsDistinctFrom | IsNotDistinctFrom);
            if !is_equality && !matches!(binary.op, Lt | LtEq | Gt | GtEq) {
                return vec![];
            }
            let (left, right) = (&*binary.left, &*binary.right);
            (is_equality, vec![(left, right), (right, left)])
        }
        Expr::InList(list) => (
            true,
            list.list.iter().map(|item| (&*list.expr, item)).collect(),
        ),
        Expr::Between(range) => (
            false,
            vec![(&range.expr, &range.low), (&range.expr, &range.high)],
        ),
        _ => return vec![],
    };
    let compared = |(column, parameter): (&Expr, &Expr)| {
        let id = id(parameter)?;
        let (scan, name) = origin(column.try_as_col()?, node)?;
        Some((id, PendingUse::Compared(is_equality, scan.clone(), name)))
    };
    pairs.into_iter().filter_map(compared).collect()
}

/// The stored column that `column`, as an expression of `node`, passes on unchanged.
fn origin<'a>(column: &Column, node: &'a LogicalPlan) -> Option<(&'a TableScan, String)> {
    let (input, position) = node
        .inputs()
        .into_iter()
        .find_map(|input| Some((input, input.schema().maybe_index_of_column(column)?)))?;
    match input {
        LogicalPlan::TableScan(scan) => Some((scan, column.name.clone())),
        LogicalPlan::SubqueryAlias(alias) => origin(
            &alias.input.schema().qualified_field(position).into(),
            input,
        ),
        LogicalPlan::Projection(projection) => origin(
            projection.expr[position].clone().unalias().try_as_col()?,
            input,
        ),
        LogicalPlan::Filter(_)
        | LogicalPlan::Join(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_) => origin(column, input),
        _ => None,
    }
}

/// From the column's type if that is narrow, and otherwise from statistics.
async fn largest(scan: &TableScan, name: &str, state: &SessionState) -> Option<f64> {
    let schema = scan.source.schema();
    let (position, field) = schema.column_with_name(name)?;
    match field.data_type() {
        DataType::Int64 | DataType::UInt64 => {}
        narrow if narrow.is_integer() => return Some(u32::MAX.into()),
        DataType::Decimal32(digits @ ..=15, scale)
        | DataType::Decimal64(digits @ ..=15, scale)
        | DataType::Decimal128(digits @ ..=15, scale) => {
            return Some(10_f64.powi(i32::from(*digits) - i32::from(*scale)));
        }
        _ => return None,
    }
    let table = source_as_provider(&scan.source).ok()?;
    let rows = table
        .scan(state, Some(&vec![position]), &[], None)
        .await
        .ok()?;
    let statistics = StatisticsContext::new().compute(rows.as_ref(), &StatisticsArgs::new());
    let column = statistics.ok()?.column_statistics.first()?.clone();
    let size = |bound: &ScalarValue| match bound.cast_to(&DataType::Float64) {
        Ok(ScalarValue::Float64(bound)) => bound.map(f64::abs),
        _ => None,
    };
    Some(size(column.min_value.get_value()?)?.max(size(column.max_value.get_value()?)?))
}

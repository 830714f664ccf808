//! What DataFusion's own planner gets wrong in a query that has not been through the binder.
//!
//! Such queries come from data frames, and from the `sql` method of a bare `SessionContext`.

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, JoinConstraint, NullEquality, Result, not_impl_err};
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawBinaryExpr, RelationPlanner, RelationPlannerContext,
    RelationPlanning,
};
use datafusion::logical_expr::{Join, JoinType, LogicalPlan};
use datafusion::sql::sqlparser::ast::{BinaryOperator, TableFactor};

use crate::relations::sets;

const INSTEAD: &str = "in DataFusion's own SQL planner; run the statement with Nearside::sql";

pub(crate) fn correct_joins(node: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
    match &node {
        // The key would be the left side's, and NULL for a row that only the right has.
        LogicalPlan::Join(join)
            if join.join_constraint == JoinConstraint::Using
                && matches!(join.join_type, JoinType::Right | JoinType::Full) =>
        {
            not_impl_err!("USING in a RIGHT or FULL join {INSTEAD}")
        }
        LogicalPlan::Join(join) if is_set_operation_with_copies(join)? => {
            let (left, right) = (join.left.as_ref().clone(), join.right.as_ref().clone());
            sets::compared(left, right, join.join_type, true)
        }
        _ => Ok(node),
    }
}

/// DataFusion plans `INTERSECT ALL` and `EXCEPT ALL` as a plain join on every column.
fn is_set_operation_with_copies(join: &Join) -> Result<bool> {
    let keys = join
        .on
        .iter()
        .map(|(left, right)| (left.try_as_col().cloned(), right.try_as_col().cloned()));
    let columns = |side: &LogicalPlan| side.schema().columns().into_iter().map(Some);
    // The optimizer makes such joins too, and it always gives a scan a projection.
    let is_optimized = |node: &LogicalPlan| {
        Ok(matches!(node, LogicalPlan::TableScan(scan) if scan.projection.is_some()))
    };
    Ok(
        matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
            && join.null_equality == NullEquality::NullEqualsNull
            && join.filter.is_none()
            && keys.eq(columns(&join.left).zip(columns(&join.right)))
            && !matches!(*join.left, LogicalPlan::Distinct(_))
            && !join.left.exists(is_optimized)?,
    )
}

#[derive(Debug)]
pub(crate) struct Unbound;

impl ExprPlanner for Unbound {
    /// That parser also gives `^` the precedence of an exclusive or.
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        _: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        match expr.op {
            BinaryOperator::BitwiseXor => {
                not_impl_err!("^ in this dialect or {INSTEAD}, or use power")
            }
            _ => Ok(PlannerResult::Original(expr)),
        }
    }
}

/// The binder asks the other planners about a table without its sample, and not about one with a version.
impl RelationPlanner for Unbound {
    fn plan_relation(
        &self,
        relation: TableFactor,
        _: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        match relation {
            TableFactor::Table {
                sample: Some(_), ..
            }
            | TableFactor::Derived {
                sample: Some(_), ..
            } => not_impl_err!("TABLESAMPLE {INSTEAD}"),
            TableFactor::Table {
                version: Some(version),
                ..
            } => not_impl_err!("{version} {INSTEAD}"),
            other => Ok(RelationPlanning::Original(Box::new(other))),
        }
    }
}

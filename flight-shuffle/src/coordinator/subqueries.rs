//! Runs scalar subqueries ahead of their query. DataFusion passes their values
//! through shared memory, and its other way, a join, would not notice a second row.

use std::collections::HashMap;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, Subquery};
use futures::TryStreamExt;

/// Those that read nothing of the outer query, each once, and not those inside them.
pub(super) fn uncorrelated(plan: &LogicalPlan) -> Result<Vec<Subquery>> {
    let mut found = vec![];
    plan.apply(|node| {
        node.apply_expressions(|expr| {
            expr.apply(|expr| {
                if let Expr::ScalarSubquery(subquery) = expr
                    && subquery.outer_ref_columns.is_empty()
                    && !found.contains(subquery)
                {
                    found.push(subquery.clone());
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    Ok(found)
}

pub(super) async fn value_of(mut batches: SendableRecordBatchStream) -> Result<ScalarValue> {
    let mut row: Option<RecordBatch> = None;
    while let Some(batch) = batches.try_next().await? {
        match (batch.num_rows(), &row) {
            (0, _) => {}
            (1, None) => row = Some(batch),
            _ => return exec_err!("Scalar subquery returned more than one row"),
        }
    }
    match row {
        Some(row) => ScalarValue::try_from_array(row.column(0), 0),
        None => batches.schema().field(0).data_type().try_into(),
    }
}

pub(super) fn with_values(
    plan: LogicalPlan,
    values: &HashMap<Subquery, ScalarValue>,
) -> Result<LogicalPlan> {
    let replace = |expr: Expr| match &expr {
        Expr::ScalarSubquery(subquery) if let Some(value) = values.get(subquery) => {
            Ok(Transformed::yes(Expr::Literal(value.clone(), None)))
        }
        _ => Ok(Transformed::no(expr)),
    };
    let replaced = plan.transform_up(|node| {
        let names = NamePreserver::new(&node);
        node.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(expr
                .transform_up(replace)?
                .update_data(|expr| name.restore(expr)))
        })
    });
    Ok(replaced?.data)
}

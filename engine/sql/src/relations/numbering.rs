//! Numbers the rows of a plan.

use datafusion::common::Result;
use datafusion::logical_expr::{Expr, ExprFunctionExt, LogicalPlan, SortExpr, WindowFrame};

use crate::built_ins;
use crate::plans::{named, unused_column, window};

/// `input` with a column that numbers the rows of each partition from 1, and that column.
pub(crate) fn numbered(
    input: LogicalPlan,
    partition: Vec<Expr>,
    order: Vec<SortExpr>,
) -> Result<(LogicalPlan, Expr)> {
    let column = unused_column("row_number", &input);
    let call = built_ins::window("row_number")?
        .partition_by(partition)
        .order_by(order);
    let call = call.window_frame(WindowFrame::new(None)).build()?;
    Ok((
        window(input, vec![named(call, &column)])?,
        Expr::Column(column),
    ))
}

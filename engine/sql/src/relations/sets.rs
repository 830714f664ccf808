//! `INTERSECT` and `EXCEPT` as joins.

use datafusion::common::Result;
use datafusion::logical_expr::{JoinType, LogicalPlan};

use super::numbering::numbered;
use crate::plans;

/// The rows of `left` that `right` has, for a semi join, or lacks, for an anti join. NULL equals NULL.
pub(crate) fn compared(
    left: LogicalPlan,
    right: LogicalPlan,
    kind: JoinType,
    keeps_copies: bool,
) -> Result<LogicalPlan> {
    let names = left.schema().columns();
    // The third copy of a row on the left meets only a third copy on the right.
    let numbered = |side: LogicalPlan| {
        let columns = plans::columns(&side);
        numbered(side, columns, vec![]).map(|(side, _)| side)
    };
    let (left, right) = match keeps_copies {
        true => (numbered(left)?, numbered(right)?),
        false => (plans::distinct(left), right),
    };
    let (left, right) = (plans::alias(left, "left")?, plans::alias(right, "right")?);
    let columns = plans::columns(&left);
    let pairs = columns.iter().cloned().zip(plans::columns(&right));
    let conditions = pairs
        .map(|(left, right)| plans::not_distinct(left, right))
        .collect();
    plans::project_as(plans::join(left, right, kind, conditions)?, columns, &names)
}

//! One face for DataFusion's hash, nested-loop and cross joins.

use datafusion::common::{JoinType, NullEquality};
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, JoinOnRef, NestedLoopJoinExec,
};

use crate::plan_tree::Plan;

/// The left side is the one that is built.
pub(crate) struct JoinView<'a> {
    pub(crate) left: &'a Plan,
    pub(crate) right: &'a Plan,
    pub(crate) join_type: JoinType,
    pub(crate) on: JoinOnRef<'a>,
    pub(crate) filter: Option<&'a JoinFilter>,
    pub(crate) null_equality: NullEquality,
    /// `NOT IN`, whose result depends on whether the subquery has a NULL or any row at all.
    pub(crate) null_aware: bool,
    projection: Option<&'a [usize]>,
}

impl<'a> JoinView<'a> {
    pub(crate) fn of(plan: &'a Plan) -> Option<Self> {
        if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
            return Some(Self {
                join_type: join.join_type,
                on: join.on(),
                filter: join.filter(),
                null_equality: join.null_equality,
                null_aware: join.null_aware,
                projection: join.projection.as_deref(),
                ..Self::cross(join.left(), join.right())
            });
        }
        if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>() {
            return Some(Self {
                join_type: *join.join_type(),
                filter: join.filter(),
                projection: join.projection().as_deref(),
                ..Self::cross(join.left(), join.right())
            });
        }
        let join = plan.downcast_ref::<CrossJoinExec>()?;
        Some(Self::cross(join.left(), join.right()))
    }

    fn cross(left: &'a Plan, right: &'a Plan) -> Self {
        Self {
            left,
            right,
            join_type: JoinType::Inner,
            on: &[],
            filter: None,
            null_equality: NullEquality::NullEqualsNothing,
            null_aware: false,
            projection: None,
        }
    }

    /// The side and position that each output column comes from.
    pub(crate) fn outputs(&self) -> Vec<ColumnIndex> {
        let (_, all) =
            build_join_schema(&self.left.schema(), &self.right.schema(), &self.join_type);
        match self.projection {
            Some(projection) => projection
                .iter()
                .map(|&column| all[column].clone())
                .collect(),
            None => all,
        }
    }
}

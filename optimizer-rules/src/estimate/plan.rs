//! Expected rows, distinct values and cost of a physical plan.

use datafusion::common::{JoinSide, JoinType};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateOutputMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};
use nearside_operators::{FusedAggregateExec, SharedExec};
use nearside_physical_plans::ScanSource;

use super::cost::{Cost, cost_of_join};
use super::distinct::expected_distinct;
use super::selectivity::{ColumnValues, key_selectivity, reduction, selectivity, values_of};
use crate::join_view::JoinView;
use crate::plan_tree::{Plan, stated_rows};

/// For a source that says nothing of its size.
const UNKNOWN_ROWS: f64 = 1e6;
/// The cost of grouping one row, where yielding one from a scan costs 1.
const GROUPING_COST: f64 = 4.0;

#[derive(Debug, Clone)]
pub(crate) struct Estimate {
    pub(crate) rows: f64,
    pub(crate) cost: Cost,
    pub(crate) columns: Vec<ColumnValues>,
}

impl Estimate {
    pub(crate) fn of(plan: &Plan) -> Self {
        let width = plan.schema().fields().len();
        let mut estimate = Self::before_limit(plan);
        if let Some(fetch) = plan.fetch() {
            estimate = estimate.behind_barrier();
            estimate.rows = estimate.rows.min(fetch as f64);
        }
        let rows = estimate.rows.max(1.0);
        estimate.rows = rows;
        estimate.columns.resize(width, ColumnValues::unique(rows));
        estimate
            .columns
            .iter_mut()
            .for_each(|values| *values = values.within(rows));
        estimate
    }

    fn before_limit(plan: &Plan) -> Self {
        if let Some(scan) = ScanSource::of(plan.as_ref()).map(ScanSource::estimate) {
            let values = |&domain: &f64| ColumnValues {
                distinct: if domain * 2.0 > scan.table_rows {
                    domain * scan.rows / scan.table_rows.max(1.0)
                } else {
                    expected_distinct(domain, scan.rows)
                },
                domain,
                table_rows: scan.table_rows,
                filterable: true,
            };
            return Self::source(scan.rows, scan.distinct.iter().map(values).collect());
        }
        if let Some(shared) = plan.downcast_ref::<SharedExec>() {
            let held = Self::of(shared.subplan());
            return Self::source(held.rows, held.columns).behind_barrier();
        }
        if let Some(fused) = plan.downcast_ref::<FusedAggregateExec>() {
            return Self::before_limit(fused.first_stage());
        }
        if let Some(join) = JoinView::of(plan) {
            return Self::join(&join);
        }
        if let Some(subqueries) = plan.downcast_ref::<ScalarSubqueryExec>() {
            return Self::of(subqueries.input());
        }
        if plan.is::<UnionExec>() || plan.is::<InterleaveExec>() {
            return plan
                .children()
                .into_iter()
                .map(Self::of)
                .reduce(Self::union)
                .unwrap_or(Self::source(0.0, vec![]));
        }
        match plan.children().as_slice() {
            [input] => Self::of(input).through(plan),
            _ => Self::source(stated_rows(plan).unwrap_or(UNKNOWN_ROWS), vec![]),
        }
    }

    fn source(rows: f64, columns: Vec<ColumnValues>) -> Self {
        Self {
            rows,
            cost: Cost {
                fixed: 0.0,
                flow: rows,
            },
            columns,
        }
    }

    /// Key filters stop here.
    fn behind_barrier(mut self) -> Self {
        self.columns
            .iter_mut()
            .for_each(|values| values.filterable = false);
        self
    }

    /// The output of `plan`, whose only input this is.
    fn through(mut self, plan: &Plan) -> Self {
        let values = |expr| values_of(expr, &self.columns, self.rows);
        if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
            self.columns = projection
                .expr()
                .iter()
                .map(|item| values(&item.expr))
                .collect();
        } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
            self.rows *= selectivity(filter.predicate(), &self.columns);
            if let Some(projection) = filter.projection() {
                self.columns = projection
                    .iter()
                    .map(|&column| self.columns[column])
                    .collect();
            }
        } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
            let grouping = aggregate.group_expr();
            self.columns = grouping
                .expr()
                .iter()
                .map(|(expr, _)| values(expr))
                .collect();
            let combinations: f64 = self.columns.iter().map(|values| values.distinct).product();
            self.cost.flow += self.rows * GROUPING_COST;
            // The final stage of the same aggregate meets every group again.
            let is_partial = aggregate.mode().output_mode() == AggregateOutputMode::Partial;
            self.rows = combinations.min(self.rows);
            if grouping.has_grouping_set() && is_partial {
                self = self.behind_barrier();
            }
        }
        self
    }

    fn union(mut self, other: Self) -> Self {
        self.rows += other.rows;
        self.cost.fixed += other.cost.fixed;
        self.cost.flow += other.cost.flow;
        for (values, other) in self.columns.iter_mut().zip(other.columns) {
            values.domain = values.domain.max(other.domain);
            values.distinct = (values.distinct + other.distinct).min(values.domain);
            values.table_rows += other.table_rows;
            values.filterable |= other.filterable;
        }
        self
    }

    fn join(join: &JoinView<'_>) -> Self {
        let (mut left, mut right) = (Self::of(join.left), Self::of(join.right));
        let keys = join.key_values(&left, &right);
        let flipped: Vec<_> = keys.iter().map(|&(a, b)| (b, a)).collect();
        let filter = join
            .filter
            .map_or(1.0, |filter| selectivity(filter.expression(), &[]));
        let pairs = left.rows * right.rows * key_selectivity(&keys) * filter;
        let filtered = join.filter.is_some();
        let rows = match join.join_type {
            JoinType::Inner => pairs,
            JoinType::Left => pairs.max(left.rows),
            JoinType::Right => pairs.max(right.rows),
            JoinType::Full => pairs.max(left.rows).max(right.rows),
            JoinType::LeftSemi => left.rows * reduction(&keys, right.rows, filtered, false),
            JoinType::LeftAnti => left.rows * reduction(&keys, right.rows, filtered, true),
            JoinType::RightSemi => right.rows * reduction(&flipped, left.rows, filtered, false),
            JoinType::RightAnti => right.rows * reduction(&flipped, left.rows, filtered, true),
            JoinType::LeftMark => left.rows,
            JoinType::RightMark => right.rows,
        };
        let cost = cost_of_join(
            (left.rows, left.cost),
            (right.rows, right.cost),
            &keys,
            join.join_type,
            rows,
        );

        if matches!(
            join.join_type,
            JoinType::Inner | JoinType::LeftSemi | JoinType::RightSemi
        ) {
            for ((left_key, right_key), (a, b)) in join.on.iter().zip(keys) {
                for (key, side, values) in [
                    (left_key, &mut left, a.meet(b)),
                    (right_key, &mut right, b.meet(a)),
                ] {
                    if let Some(column) = key.downcast_ref::<Column>() {
                        side.columns[column.index()] = values;
                    }
                }
            }
        }
        let columns = join.outputs().into_iter().map(|output| match output.side {
            JoinSide::Left => left.columns[output.index],
            JoinSide::Right => right.columns[output.index],
            JoinSide::None => ColumnValues::unique(2.0),
        });
        Self {
            rows,
            cost,
            columns: columns.collect(),
        }
    }
}

impl JoinView<'_> {
    pub(crate) fn key_values(
        &self,
        left: &Estimate,
        right: &Estimate,
    ) -> Vec<(ColumnValues, ColumnValues)> {
        let values = |key, side: &Estimate| values_of(key, &side.columns, side.rows);
        self.on
            .iter()
            .map(|(a, b)| (values(a, left), values(b, right)))
            .collect()
    }
}

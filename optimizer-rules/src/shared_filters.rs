//! Keeps a materialized plan from computing rows that none of its readers wants.
//!
//! If one reader has `year = 2001` and the other `year = 2002`, the plan gets the `OR` of the two,
//! which filter pushdown takes on to the scans. The readers keep their own filters.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result};
use datafusion::logical_expr::utils::{conjunction, disjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Operator};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use crate::materialize::Materialize;

/// Runs on the whole plan, after filter pushdown has left each reader's filter on its copy.
#[derive(Debug)]
pub struct SharedFilters;

impl OptimizerRule for SharedFilters {
    fn name(&self) -> &str {
        "nearside_shared_filters"
    }

    fn rewrite(
        &self,
        mut plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let mut marks: Vec<Materialize> = vec![];
        plan.apply_with_subqueries(|node| {
            if let Some(mark) = Materialize::of(node)
                && !mark.is_narrowed()
                && !marks.iter().any(|known| known.is_copy_of(mark))
            {
                marks.push(mark.clone());
            }
            Ok(TreeNodeRecursion::Continue)
        })?;

        let mut is_changed = false;
        for mut mark in marks {
            // A mark inside this one may have been replaced since.
            plan.apply_with_subqueries(|node| match Materialize::of(node) {
                Some(copy) if copy.is_copy_of(&mark) => {
                    mark = copy.clone();
                    Ok(TreeNodeRecursion::Stop)
                }
                _ => Ok(TreeNodeRecursion::Continue),
            })?;
            let Some(wanted) = wanted_rows(&plan, &mark)? else {
                continue;
            };
            let input = Arc::new(mark.input().clone());
            let narrowed =
                Materialize::narrowed(LogicalPlan::Filter(Filter::try_new(wanted, input)?));
            let replace = |node: LogicalPlan| match is_copy(&node, &mark) {
                true => Ok(Transformed::yes(narrowed.clone())),
                false => Ok(Transformed::no(node)),
            };
            plan = plan.transform_down_with_subqueries(replace)?.data;
            is_changed = true;
        }
        Ok(Transformed::new_transformed(plan, is_changed))
    }
}

fn is_copy(node: &LogicalPlan, mark: &Materialize) -> bool {
    Materialize::of(node).is_some_and(|copy| copy.is_copy_of(mark))
}

/// A condition that every row meets which some reader of `mark` keeps.
fn wanted_rows(plan: &LogicalPlan, mark: &Materialize) -> Result<Option<Expr>> {
    let schema = mark.input().schema();
    let (mut copies, mut filters) = (0_usize, Vec::<Expr>::new());
    plan.apply_with_subqueries(|node| {
        copies += usize::from(is_copy(node, mark));
        if let LogicalPlan::Filter(filter) = node
            && is_copy(&filter.input, mark)
            && filter.input.schema().columns() == schema.columns()
        {
            filters.push(filter.predicate.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    if filters.len() < copies {
        return Ok(None);
    }

    let on_column = |column: &Column| -> Option<Expr> {
        let mut choices: Vec<Expr> = vec![];
        for filter in &filters {
            let tests = split_conjunction(filter).into_iter();
            let tests = tests.filter(|test| test.any_column_refs() && only_compares(test, column));
            let choice = conjunction(tests.cloned())?;
            if !choices.contains(&choice) {
                choices.push(choice);
            }
        }
        disjunction(choices)
    };
    let columns = schema.columns();
    let stored = columns.iter().filter(|it| is_stored(mark.input(), it));
    Ok(conjunction(stored.filter_map(on_column)))
}

/// Whether `test` compares `column` with constants, and so can neither fail nor vary.
fn only_compares(test: &Expr, column: &Column) -> bool {
    use Operator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
    let does_more = test.exists(|node| {
        Ok(match node {
            Expr::Column(other) => other != column,
            Expr::BinaryExpr(binary) => {
                !matches!(binary.op, And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq)
            }
            Expr::Literal(..) | Expr::InList(_) | Expr::Between(_) => false,
            Expr::IsNull(_) | Expr::IsNotNull(_) | Expr::Not(_) => false,
            _ => true,
        })
    });
    matches!(does_more, Ok(false))
}

/// Whether `column` comes straight from a table. Filter pushdown would evaluate a computed one
/// below the joins and filters that keep it from failing.
fn is_stored(plan: &LogicalPlan, column: &Column) -> bool {
    let Some(position) = plan.schema().maybe_index_of_column(column) else {
        return false;
    };
    match plan {
        LogicalPlan::TableScan(_) => true,
        LogicalPlan::Projection(node) => match node.expr[position].clone().unalias() {
            Expr::Column(source) => is_stored(&node.input, &source),
            _ => false,
        },
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
            plan.inputs().into_iter().all(|input| {
                let source = Column::from(input.schema().qualified_field(position));
                is_stored(input, &source)
            })
        }
        _ => plan
            .inputs()
            .into_iter()
            .any(|input| is_stored(input, column)),
    }
}

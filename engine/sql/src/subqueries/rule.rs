//! Finds the operators that have subqueries, and puts the joins below them.

use std::cell::Cell;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, Filter, Join, JoinType, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;

use super::attach::{Attacher, Attachment};
use super::domain::{FreshNames, Outer};
use super::{inline, join_conditions};
use crate::relations::repetition::repeatable;
use crate::relations::single_row::exactly_one;
use crate::{correlation, plans, stack};

#[derive(Debug)]
pub(crate) struct UnnestSubqueries;

impl AnalyzerRule for UnnestSubqueries {
    fn name(&self) -> &str {
        "nearside_unnest_subqueries"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        unnest(plan, &FreshNames::default())
    }
}

/// `plan` must have no outer reference.
fn unnest(plan: LogicalPlan, names: &FreshNames) -> Result<LogicalPlan> {
    stack::grow(|| {
        if let LogicalPlan::Join(join) = &plan {
            if let Some(right) = correlation::lateral(&join.right)? {
                return lateral(join, right, names);
            }
            if needs_joins(&plan)? {
                return unnest(join_conditions::without_subqueries(join, names)?, names);
            }
        }
        let plan = plan
            .map_children(|input| unnest(input, names).map(Transformed::yes))?
            .data;
        // A mark or a left join may have changed which columns can be NULL.
        let plan = plan.recompute_schema()?;
        match plan {
            plan if !needs_joins(&plan)? => rewrite_expressions(plan, |expr| within(expr, names)),
            LogicalPlan::Filter(filter) => self::filter(filter, names),
            plan => operator(plan, names),
        }
    })
}

fn needs_joins(plan: &LogicalPlan) -> Result<bool> {
    let mut needs = false;
    plan.apply_expressions(|expr| {
        needs = needs || needs_join(expr)?;
        Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
    })?;
    Ok(needs)
}

fn needs_join(expr: &Expr) -> Result<bool> {
    expr.exists(|expr| match expr {
        Expr::ScalarSubquery(subquery) => {
            Ok(!correlation::references(&subquery.subquery)?.is_empty())
        }
        other => Ok(correlation::subquery_of(other).is_some()),
    })
}

/// Unnests within the subqueries that stay.
fn within(expr: Expr, names: &FreshNames) -> Result<Expr> {
    let rewrite = |expr| {
        correlation::map_subquery(expr, |plan| {
            unnest(exactly_one(plan)?, names).map(Transformed::yes)
        })
    };
    Ok(expr.transform_up(rewrite)?.data)
}

/// Rewrites the expressions that have a subquery, and keeps their names.
fn rewrite_expressions(
    plan: LogicalPlan,
    mut rewrite: impl FnMut(Expr) -> Result<Expr>,
) -> Result<LogicalPlan> {
    let plan = plans::keeping_names(plan, |expr| match correlation::has_subquery(&expr) {
        true => rewrite(expr).map(Transformed::yes),
        false => Ok(Transformed::no(expr)),
    });
    Ok(plan?.data)
}

/// The rows to join with, the joins that `work` asks for, and what it returns.
fn attached<T>(
    input: LogicalPlan,
    names: &FreshNames,
    work: impl FnOnce(&mut Attacher) -> Result<T>,
) -> Result<(LogicalPlan, Vec<Attachment>, T)> {
    let copyable = repeatable(input.clone())?;
    let outer = Outer {
        plan: &copyable,
        names,
        is_copied: Cell::new(false),
    };
    let mut attacher = Attacher {
        outer: &outer,
        attachments: vec![],
    };
    let result = work(&mut attacher)?;
    let attachments = attacher.attachments;
    let rows = if outer.is_copied.get() {
        copyable
    } else {
        input
    };
    Ok((rows, attachments, result))
}

/// `input` with the joins that `work` asks for, and what `work` returns.
fn joined<T>(
    input: LogicalPlan,
    names: &FreshNames,
    work: impl FnOnce(&mut Attacher) -> Result<T>,
) -> Result<(LogicalPlan, T)> {
    let (mut plan, attachments, result) = attached(input, names, work)?;
    for attachment in attachments {
        let right = unnest(attachment.plan, names)?;
        let conditions = attachment
            .conditions
            .into_iter()
            .map(|condition| within(condition, names));
        plan = plans::join(
            plan,
            right,
            attachment.kind,
            conditions.collect::<Result<_>>()?,
        )?;
    }
    Ok((plan, result))
}

fn filter(filter: Filter, names: &FreshNames) -> Result<LogicalPlan> {
    let (mut plain, mut dependent) = (vec![], vec![]);
    for condition in split_conjunction_owned(filter.predicate) {
        match needs_join(&condition)? {
            true => dependent.push(condition),
            false => plain.push(within(condition, names)?),
        }
    }
    let input = plans::filter(filter.input.as_ref().clone(), plain)?;
    let (plan, rest) = joined(input, names, |attacher| {
        let rest = dependent
            .into_iter()
            .filter_map(|condition| attacher.condition(condition).transpose());
        rest.map(|condition| within(condition?, names)).collect()
    })?;
    plans::project(plans::filter(plan, rest)?, plans::columns(&filter.input))
}

fn operator(plan: LogicalPlan, names: &FreshNames) -> Result<LogicalPlan> {
    let columns = plans::columns(&plan);
    let [input] = plan.inputs()[..] else {
        return not_impl_err!("a subquery in {}", plan.display());
    };
    let (input, plan) = joined(input.clone(), names, |attacher| {
        rewrite_expressions(plan, |expr| within(attacher.value(expr)?, names))
    })?;
    let plan = plan
        .map_children(|_| Ok(Transformed::yes(input.clone())))?
        .data;
    plans::project(plan.recompute_schema()?, columns)
}

fn lateral(join: &Join, right: LogicalPlan, names: &FreshNames) -> Result<LogicalPlan> {
    let (left, conditions) = (join.left.as_ref().clone(), plans::join_conditions(join));
    if correlation::references(&right)?.is_empty() {
        return unnest(plans::join(left, right, join.join_type, conditions)?, names);
    }
    if join.join_type == JoinType::Inner
        && let Some(rows) = inline::inlined(&left, &right, names)?
    {
        return unnest(plans::filter(rows, conditions)?, names);
    }
    if !matches!(
        join.join_type,
        JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti
    ) {
        return plan_err!("the right side of a RIGHT or FULL join cannot refer to its left side");
    }

    let (left, mut attachments, ()) = attached(unnest(left, names)?, names, |attacher| {
        let (mut rows, _) = attacher.flatten(&right, plans::columns(&right))?;
        // The join's own conditions, and all above, know the columns by their first names.
        let mut columns = rows.plan.schema().columns();
        columns.splice(..right.schema().fields().len(), right.schema().columns());
        rows.plan = plans::rename(rows.plan, &columns)?;
        attacher.attach(rows, join.join_type);
        Ok(())
    })?;
    let attachment = attachments.remove(0);
    let joined = plans::join(
        left,
        attachment.plan,
        attachment.kind,
        [attachment.conditions, conditions].concat(),
    )?;
    plans::project(unnest(joined, names)?, plans::all_columns(&join.schema))
}

//! Sorts, groups and joins intervals by their lengths.
//!
//! ```text
//! Aggregate: groupBy=[wait], aggr=[count(*)]      Projection: any AS wait, count(*)
//!                                                   Aggregate: groupBy=[key(wait)], aggr=[count(*), max(wait) AS any]
//! ```

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result};
use datafusion::functions_aggregate::expr_fn::max;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, ExprSchemable, JoinConstraint, LogicalPlan, Projection, when,
};

use super::key::{key, needs_key, refuse_nested, use_keys};
use super::kind::has_fields;
use crate::exprs::sort_keys;
use crate::plans;

pub(super) fn by_keys(mut plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let is_changed = match &mut plan {
        LogicalPlan::Sort(sort) => use_keys(sort_keys(&mut sort.expr), sort.input.schema())?,
        LogicalPlan::Join(join) if join.join_constraint == JoinConstraint::On => {
            use_keys(join.on.iter_mut().map(|(left, _)| left), join.left.schema())?
                | use_keys(
                    join.on.iter_mut().map(|(_, right)| right),
                    join.right.schema(),
                )?
        }
        LogicalPlan::Distinct(Distinct::On(distinct)) => {
            let order = distinct
                .sort_expr
                .iter_mut()
                .flat_map(|order| sort_keys(order));
            use_keys(
                distinct.on_expr.iter_mut().chain(order),
                distinct.input.schema(),
            )?
        }
        LogicalPlan::Distinct(Distinct::All(input))
            if input
                .schema()
                .fields()
                .iter()
                .map(|field| field.data_type())
                .any(|data_type| has_fields(data_type) || refuse_nested(data_type).is_err()) =>
        {
            let columns = plans::all_columns(input.schema());
            return by_keys(LogicalPlan::Aggregate(Aggregate::try_new(
                input.clone(),
                columns,
                vec![],
            )?));
        }
        LogicalPlan::Aggregate(aggregate) => match regrouped(aggregate)? {
            Some(regrouped) => return Ok(Transformed::yes(regrouped)),
            None => false,
        },
        _ => false,
    };
    Ok(Transformed::new_transformed(plan, is_changed))
}

/// Groups by the keys, and shows one of each group's intervals.
fn regrouped(aggregate: &Aggregate) -> Result<Option<LogicalPlan>> {
    let schema = aggregate.input.schema();
    let mut intervals = vec![];
    for (position, group) in grouping_set_to_exprlist(&aggregate.group_expr)?
        .into_iter()
        .enumerate()
    {
        if needs_key(group, schema)? {
            intervals.push((position, group));
        }
    }
    if intervals.is_empty() {
        return Ok(None);
    }
    let keyed = |group: Expr| match intervals.iter().find(|(_, interval)| **interval == group) {
        Some((position, _)) => key(group.unalias()).alias(format!("__interval_key_{position}")),
        None => group,
    };
    let groups = aggregate
        .group_expr
        .iter()
        .cloned()
        .map(|group| match group {
            Expr::GroupingSet(_) => Ok(group
                .map_children(|member| Ok(Transformed::yes(keyed(member))))?
                .data),
            group => Ok(keyed(group)),
        });
    let shown = |position| format!("__interval_{position}");
    let members = intervals
        .iter()
        .map(|&(position, group)| max(group.clone().unalias()).alias(shown(position)));
    let calls = aggregate.aggr_expr.iter().cloned().chain(members).collect();
    let grouped = Aggregate::try_new(
        aggregate.input.clone(),
        groups.collect::<Result<_>>()?,
        calls,
    )?;

    let mut outputs = plans::all_columns(&grouped.schema);
    outputs.truncate(aggregate.schema.fields().len());
    for &(position, _) in &intervals {
        let (relation, field) = aggregate.schema.qualified_field(position);
        // A grouping set without this key has no interval.
        let member = Expr::Column(Column::new_unqualified(shown(position)));
        let member = when(outputs[position].clone().is_not_null(), member).end()?;
        outputs[position] = member
            .cast_to(field.data_type(), &grouped.schema)?
            .alias_qualified(relation.cloned(), field.name());
    }
    let projection = Projection::try_new(outputs, Arc::new(LogicalPlan::Aggregate(grouped)))?;
    Ok(Some(LogicalPlan::Projection(projection)))
}

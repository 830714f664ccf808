//! Correlated aggregates. One without groups has a row even for an outer row that matches nothing.

use datafusion::common::{Column, Result, ScalarValue, internal_err};
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{Aggregate, Expr, GroupingSet, JoinType, LogicalPlan, lit, when};

use super::domain::Flat;
use super::pull_up::PullUp;
use crate::correlation::{self, Reference};
use crate::{built_ins, plans};

/// An aggregate without groups, for the outer rows that match something.
pub(super) struct Grouped {
    pub(super) flat: Flat,
    /// The column of each call, and what the call gives for no rows.
    pub(super) results: Vec<(Column, ScalarValue)>,
}

/// A call's result after a left join.
pub(super) fn or_default((column, default): &(Column, ScalarValue)) -> Result<Expr> {
    let column = Expr::Column(column.clone());
    match default.is_null() {
        true => Ok(column),
        false => when(column.clone().is_not_null(), column).otherwise(lit(default.clone())),
    }
}

impl PullUp<'_> {
    pub(super) fn aggregate(
        &self,
        aggregate: &Aggregate,
        references: &[Reference],
    ) -> Result<Flat> {
        match &aggregate.group_expr[..] {
            [] => {}
            [Expr::GroupingSet(GroupingSet::GroupingSets(sets))] => {
                return self.flatten(&as_union(aggregate, sets)?);
            }
            _ => return self.by_keys(aggregate, self.flatten(&aggregate.input)?),
        }
        let Grouped { flat, results } = self.grouped(aggregate)?;
        let domain = self.outer.domain(references)?;
        let conditions = domain.substitute_all(flat.conditions)?;
        let joined = plans::join(domain.plan.clone(), flat.plan, JoinType::Left, conditions)?;
        let values = results.iter().map(or_default).collect::<Result<_>>()?;
        self.projected(domain.flat(joined), values, aggregate.schema.columns())
    }

    pub(super) fn grouped(&self, aggregate: &Aggregate) -> Result<Grouped> {
        let mut results = vec![];
        for (call, field) in aggregate.aggr_expr.iter().zip(aggregate.schema.fields()) {
            let Expr::AggregateFunction(call) = call.clone().unalias_nested().data else {
                return internal_err!("{call} is not an aggregate");
            };
            results.push((
                self.outer.names.column(),
                call.func.default_value(field.data_type())?,
            ));
        }
        let input = self.flatten(&aggregate.input)?;
        let (rows, calls) = match self.outer.deciding_row(aggregate, &input)? {
            Some(found) => found,
            None => (
                self.by_keys(aggregate, input)?,
                plans::all_columns(&aggregate.schema),
            ),
        };
        let names = results.iter().map(|(column, _)| column.clone()).collect();
        Ok(Grouped {
            flat: self.projected(rows, calls, names)?,
            results,
        })
    }

    fn by_keys(&self, aggregate: &Aggregate, input: Flat) -> Result<Flat> {
        let exprs = [&aggregate.group_expr[..], &aggregate.aggr_expr[..]].concat();
        let needed = correlation::references_in(&exprs, &[&aggregate.input])?;
        let keyed = self.outer.keyed(input, &needed)?;
        let exprs = keyed.substitute_all(exprs)?;
        let mut groups = plans::all_named(exprs, &aggregate.schema.columns());
        let calls = groups.split_off(aggregate.group_expr.len());
        groups.extend(keyed.columns());
        Ok(keyed.flat(plans::aggregate(keyed.plan.clone(), groups, calls)?))
    }
}

/// One aggregate for each set, since the empty set needs its row.
fn as_union(aggregate: &Aggregate, sets: &[Vec<Expr>]) -> Result<LogicalPlan> {
    let keys = grouping_set_to_exprlist(&aggregate.group_expr)?;
    let (mut names, fields) = (aggregate.schema.columns(), aggregate.schema.fields());
    // Only `grouping` reads the set's number, and it becomes a constant.
    names.remove(keys.len());
    let mut branches = vec![];
    for set in sets {
        let (mut groups, mut calls, mut outputs) = (vec![], vec![], vec![]);
        for (position, key) in keys.iter().enumerate() {
            outputs.push(if set.contains(key) {
                groups.push(plans::named((*key).clone(), &names[position]));
                Expr::Column(names[position].clone())
            } else {
                lit(ScalarValue::try_new_null(fields[position].data_type())?)
            });
        }
        for (call, name) in aggregate.aggr_expr.iter().zip(&names[keys.len()..]) {
            outputs.push(match call.clone().unalias_nested().data {
                Expr::AggregateFunction(call) if call.func.name() == "grouping" => {
                    let absent = call
                        .params
                        .args
                        .iter()
                        .map(|key| i32::from(!set.contains(key)));
                    lit(absent.fold(0, |bits, bit| bits << 1 | bit))
                }
                _ => {
                    calls.push(call.clone());
                    Expr::Column(name.clone())
                }
            });
        }
        if groups.is_empty() && calls.is_empty() {
            calls.push(built_ins::aggregate("count", lit(1))?);
        }
        let grouped = plans::aggregate(aggregate.input.as_ref().clone(), groups, calls)?;
        branches.push(plans::project_as(grouped, outputs, &names)?);
    }
    plans::rename(plans::union(branches)?, &names)
}

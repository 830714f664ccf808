//! Moves a subquery's correlation up through its operators, until it is a join's condition.

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, Result, not_impl_err};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Distinct, Expr, Limit, LogicalPlan, Projection, Window};

use super::as_of::takes_first_row;
use super::domain::{Flat, Keyed, Outer};
use crate::correlation::{self, Reference};
use crate::exprs::replace_columns;
use crate::relations::{order, repetition};
use crate::{plans, stack};

/// Where a subquery is flattened.
#[derive(Clone)]
pub(super) struct PullUp<'a> {
    pub(super) outer: &'a Outer<'a>,
    /// The work tables of the correlated recursive queries around, with the outer values that their rows carry.
    pub(super) work_tables: Vec<(String, LogicalPlan, Vec<Reference>)>,
}

impl<'a> PullUp<'a> {
    pub(super) fn new(outer: &'a Outer<'a>) -> Self {
        Self {
            outer,
            work_tables: vec![],
        }
    }

    /// The outer values that the rows of `plan` depend on.
    fn references(&self, plan: &LogicalPlan) -> Result<Vec<Reference>> {
        let mut references = correlation::references(plan)?;
        for (name, _, carried) in &self.work_tables {
            if plan.exists(|node| Ok(repetition::work_table(node).as_ref() == Some(name)))? {
                references.retain(|(column, _)| carried.iter().all(|(other, _)| other != column));
                references.extend(carried.iter().cloned());
            }
        }
        Ok(references)
    }

    pub(super) fn flatten(&self, plan: &LogicalPlan) -> Result<Flat> {
        let references = self.references(plan)?;
        if references.is_empty() {
            return Ok(Flat::new(plan.clone(), vec![]));
        }
        stack::grow(|| match plan {
            LogicalPlan::Filter(filter) => self.filtered(
                self.flatten(&filter.input)?,
                split_conjunction_owned(filter.predicate.clone()),
            ),
            LogicalPlan::Projection(projection) => self.projection(projection),
            LogicalPlan::SubqueryAlias(alias) => {
                let (rows, exprs) = (self.flatten(&alias.input)?, plans::columns(&alias.input));
                self.projected(rows, exprs, alias.schema.columns())
            }
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => self.flatten(&sort.input),
            LogicalPlan::Repartition(repartition) => self.flatten(&repartition.input),
            LogicalPlan::Limit(limit) => self.limit(limit),
            LogicalPlan::Window(window) => self.window(window),
            LogicalPlan::Distinct(Distinct::All(input)) => {
                let keyed = self.outer.keyed(self.flatten(input)?, &[])?;
                let rows = keyed.project(keyed.plan.clone(), input)?;
                Ok(keyed.flat(plans::distinct(rows)))
            }
            LogicalPlan::Unnest(unnest) => {
                let Flat { plan, conditions } = self.flatten(&unnest.input)?;
                let (lists, options) = (unnest.exec_columns.clone(), unnest.options.clone());
                Ok(Flat::new(plans::unnest(plan, lists, options)?, conditions))
            }
            LogicalPlan::Union(union) => {
                let inputs = union
                    .inputs
                    .iter()
                    .map(|input| self.with_values(input, &references));
                self.keyed_by_values(
                    plans::union(inputs.collect::<Result<_>>()?)?,
                    plan,
                    &references,
                )
            }
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate, &references),
            LogicalPlan::Join(join) => self.join(join, &references),
            LogicalPlan::RecursiveQuery(query) => self.recursion(query, plan, &references),
            LogicalPlan::TableScan(_) => self.work_table(plan),
            other => not_impl_err!("a reference to an outer query in {}", other.display()),
        })
    }

    /// `input`, with a key for each outer value that `exprs` use.
    pub(super) fn keyed_for(&self, input: &LogicalPlan, exprs: &[Expr]) -> Result<Keyed> {
        let needed = correlation::references_in(exprs, &[input])?;
        self.outer.keyed(self.flatten(input)?, &needed)
    }

    /// The columns of `plan`, and then the values of `references`.
    pub(super) fn with_values(
        &self,
        plan: &LogicalPlan,
        references: &[Reference],
    ) -> Result<LogicalPlan> {
        let (rows, values) = self.outer.with_values(self.flatten(plan)?, references)?;
        plans::project(rows, [plans::columns(plan), values].concat())
    }

    /// The reverse: `rows` have the columns of `original` by position, and then the values.
    pub(super) fn keyed_by_values(
        &self,
        rows: LogicalPlan,
        original: &LogicalPlan,
        references: &[Reference],
    ) -> Result<Flat> {
        let keys = self.outer.names.columns(references.len());
        let names = [original.schema().columns(), keys.clone()].concat();
        let keyed = Keyed::by(plans::rename(rows, &names)?, references, keys);
        Ok(keyed.flat(keyed.plan.clone()))
    }

    pub(super) fn filtered(&self, mut flat: Flat, conditions: Vec<Expr>) -> Result<Flat> {
        let (mut own, mut bound) = (vec![], vec![]);
        for condition in conditions {
            let is_correlated =
                !correlation::references_in(std::slice::from_ref(&condition), &[&flat.plan])?
                    .is_empty();
            match is_correlated {
                false => own.push(condition),
                true if condition.is_volatile() || correlation::has_subquery(&condition) => {
                    bound.push(condition)
                }
                true => flat.conditions.push(condition),
            }
        }
        flat.plan = plans::filter(flat.plan, own)?;
        if bound.is_empty() {
            return Ok(flat);
        }
        let needed = correlation::references_in(&bound, &[&flat.plan])?;
        let keyed = self.outer.keyed(flat, &needed)?;
        Ok(keyed.flat(plans::filter(
            keyed.plan.clone(),
            keyed.substitute_all(bound)?,
        )?))
    }

    fn projection(&self, projection: &Projection) -> Result<Flat> {
        let (input, mut exprs) = (&projection.input, projection.expr.clone());
        let flat = if correlation::references_in(&exprs, &[input])?.is_empty() {
            self.flatten(input)?
        } else {
            let keyed = self.keyed_for(input, &exprs)?;
            exprs = keyed.substitute_all(exprs)?;
            keyed.flat(keyed.plan.clone())
        };
        self.projected(flat, exprs, projection.schema.columns())
    }

    /// `exprs` under `names`, and then the columns that the conditions need.
    pub(super) fn projected(
        &self,
        flat: Flat,
        mut exprs: Vec<Expr>,
        mut names: Vec<Column>,
    ) -> Result<Flat> {
        let kept = exprs.len();
        let mut carried: Vec<Column> = vec![];
        let mut carry = |column: &Column| -> Result<Option<Expr>> {
            let known = carried.iter().position(|known| known == column);
            let position = known.unwrap_or_else(|| {
                carried.push(column.clone());
                names.push(self.outer.names.column());
                carried.len() - 1
            });
            Ok(Some(Expr::Column(names[kept + position].clone())))
        };
        let conditions = flat
            .conditions
            .into_iter()
            .map(|condition| replace_columns(condition, &mut carry));
        let conditions = conditions.collect::<Result<_>>()?;
        exprs.extend(carried.into_iter().map(Expr::Column));
        let plan = plans::project_as(flat.plan, exprs, &names)?;
        Ok(Flat { plan, conditions })
    }

    fn limit(&self, limit: &Limit) -> Result<Flat> {
        let (input, order) = order::exposed(limit.input.as_ref().clone())?;
        let rows = self.flatten(&input)?;
        if takes_first_row(limit)
            && let Some(nearest) = self.outer.nearest(&rows, &order)?
        {
            let names = limit.input.schema().columns();
            return self.projected(nearest, plans::columns(&limit.input), names);
        }
        let keyed = self.outer.keyed(rows, &[])?;
        let (skip, fetch) = (
            limit.skip.as_deref().cloned(),
            limit.fetch.as_deref().cloned(),
        );
        let page = order::page(keyed.plan.clone(), keyed.columns(), order, skip, fetch)?;
        Ok(keyed.flat(keyed.project(page, &limit.input)?))
    }

    fn window(&self, window: &Window) -> Result<Flat> {
        let keyed = self.keyed_for(&window.input, &window.window_expr)?;
        let names = plans::window_columns(window);
        let mut calls = vec![];
        for (call, name) in keyed
            .substitute_all(window.window_expr.clone())?
            .into_iter()
            .zip(&names)
        {
            let mut call = call.unalias_nested().data;
            if let Expr::WindowFunction(call) = &mut call {
                call.params.partition_by.splice(..0, keyed.columns());
            }
            calls.push(plans::named(call, name));
        }
        Ok(keyed.flat(plans::window(keyed.plan.clone(), calls)?))
    }
}

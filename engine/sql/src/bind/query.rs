//! A query: `WITH`, a body, `ORDER BY` and `LIMIT`.

use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast::{self, Fetch, LimitClause, OrderBy, Query, SetExpr};

use super::binder::{Binder, refuse};
use super::insert::check_loses_no_field;
use super::scope::{BoundQuery, Clause, Scope};
use super::select::Clauses;
use crate::relations::order;
use crate::{correlation, plans, stack, syntax};

impl Binder<'_> {
    pub(super) fn statement(&mut self, query: Query, target: &[FieldRef]) -> Result<LogicalPlan> {
        let is_plain = query.with.is_none()
            && query.order_by.is_none()
            && query.limit_clause.is_none()
            && query.fetch.is_none()
            && query.pipe_operators.is_empty();
        match *query.body {
            SetExpr::Values(values) if is_plain && !target.is_empty() => {
                Ok(self.values(values, Some(target))?.plan)
            }
            _ => {
                let plan = self.query(query)?.plan;
                for (given, column) in plan.schema().fields().iter().zip(target) {
                    check_loses_no_field(given.data_type(), column)?;
                }
                Ok(plan)
            }
        }
    }

    pub(super) fn query(&mut self, mut query: Query) -> Result<BoundQuery> {
        let outside = self.common_tables.len();
        let rows = stack::grow(|| {
            self.define_tables(&mut query)?;
            self.query_without_with(query)
        });
        self.common_tables.truncate(outside);
        rows
    }

    fn query_without_with(&mut self, query: Query) -> Result<BoundQuery> {
        let Query {
            with: _,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        refuse([
            (!locks.is_empty(), "FOR UPDATE and FOR SHARE"),
            (for_clause.is_some(), "FOR XML, FOR JSON and FOR BROWSE"),
            (settings.is_some(), "SETTINGS; use SET"),
            (format_clause.is_some(), "FORMAT"),
        ])?;
        let (skip, mut count) = match limit_clause {
            Some(LimitClause::LimitOffset {
                limit,
                offset,
                limit_by,
            }) => {
                refuse([(!limit_by.is_empty(), "LIMIT BY")])?;
                (offset.map(|offset| offset.value), limit)
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(offset), Some(limit)),
            None => (None, None),
        };
        if let Some(Fetch {
            with_ties,
            percent,
            quantity,
        }) = fetch
        {
            refuse([
                (with_ties, "WITH TIES"),
                (percent, "FETCH ... PERCENT"),
                (count.is_some(), "LIMIT together with FETCH"),
            ])?;
            count = quantity.or_else(|| Some(syntax::number(1)));
        }
        let rows = self.body(*body, order_by)?;
        let rows = self.limited(rows, skip, count)?;
        let mut operators = pipe_operators.into_iter();
        operators.try_fold(rows, |rows, operator| self.pipe(rows, operator))
    }

    pub(super) fn body(&mut self, body: SetExpr, order_by: Option<OrderBy>) -> Result<BoundQuery> {
        let rows = match body {
            SetExpr::Select(select) => return self.select(*select, order_by),
            SetExpr::Query(query) => self.query(*query)?,
            SetExpr::Values(values) => self.values(values, None)?,
            SetExpr::SetOperation {
                left,
                op,
                set_quantifier,
                right,
            } => {
                let left = stack::grow(|| self.body(*left, None))?;
                let right = self.body(*right, None)?;
                self.set_operation(left, op, set_quantifier, right)?
            }
            other => return not_impl_err!("{other} as a query"),
        };
        if order_by.is_none() {
            return Ok(rows);
        }
        let input = self.relation(rows, None)?;
        self.clauses(
            input,
            Clauses {
                order_by,
                ..Clauses::default()
            },
        )
    }

    pub(super) fn limited(
        &mut self,
        rows: BoundQuery,
        skip: Option<ast::Expr>,
        fetch: Option<ast::Expr>,
    ) -> Result<BoundQuery> {
        if skip.is_none() && fetch.is_none() {
            return Ok(rows);
        }
        let (skip, fetch) = (self.row_count(skip)?, self.row_count(fetch)?);
        let varies = |count: &Expr| count.contains_outer() || correlation::has_subquery(count);
        if !skip.iter().chain(&fetch).any(varies) {
            return Ok(BoundQuery {
                plan: plans::limit(rows.plan, skip, fetch),
                ..rows
            });
        }
        // The alias keeps a subquery in the count from seeing these rows.
        let columns = rows.plan.schema().columns();
        let (plan, order) = order::exposed(plans::alias(rows.plan, &self.unused_table("page"))?)?;
        let exprs = plans::columns(&plan);
        let plan = plans::sort(
            order::page(plan, vec![], order.clone(), skip, fetch)?,
            order,
        );
        Ok(BoundQuery {
            plan: plans::project_as(plan, exprs, &columns)?,
            names: rows.names,
        })
    }

    fn row_count(&mut self, count: Option<ast::Expr>) -> Result<Option<Expr>> {
        let Some(count) = count else {
            return Ok(None);
        };
        let scope = Scope {
            clause: Clause::Limit,
            ..Scope::default()
        };
        let mut count = self.within(scope, |binder| binder.value(count))?;
        let data_type = count.data_type()?;
        if !data_type.is_integer() && !data_type.is_null() {
            if !data_type.is_numeric() && !data_type.is_string() {
                return plan_err!("LIMIT and OFFSET take a number, and not {data_type}");
            }
            count = self.converted(count, &datafusion::arrow::datatypes::DataType::Int64)?;
        }
        count.with_own(|_| false).map(Some)
    }
}

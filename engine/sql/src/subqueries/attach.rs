//! Replaces each kind of subquery by joins to the rows that it is evaluated for.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result, ScalarValue, internal_err, plan_err};
use datafusion::logical_expr::expr::SetQuantifier;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::utils::{disjunction, split_conjunction};
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Expr, ExprSchemable, FetchType, JoinType, LogicalPlan, Operator,
    SkipType, binary_expr, lit, not, when,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

use super::aggregates::{Grouped, or_default};
use super::domain::{Flat, Outer};
use super::pull_up::PullUp;
use crate::exprs::{replace_columns, replace_parts};
use crate::functions::only_value;
use crate::relations::repetition::repeatable;
use crate::relations::single_row::exactly_one;
use crate::{built_ins, correlation, plans};

/// A relation to join with the outer rows. Its own subqueries are not yet unnested.
pub(super) struct Attachment {
    pub(super) plan: LogicalPlan,
    pub(super) kind: JoinType,
    pub(super) conditions: Vec<Expr>,
}

/// Collects the joins for the subqueries of one operator.
pub(super) struct Attacher<'a> {
    pub(super) outer: &'a Outer<'a>,
    pub(super) attachments: Vec<Attachment>,
}

/// `operand op ANY (subquery)`, or its negation. `IN` and `ALL` are forms of it.
struct Any<'a> {
    operand: &'a Expr,
    op: Operator,
    subquery: &'a LogicalPlan,
    negated: bool,
}

impl<'a> Any<'a> {
    fn of(expr: &'a Expr) -> Option<Self> {
        let (operand, op, subquery, negated) = match expr {
            Expr::InSubquery(test) => (&test.expr, Operator::Eq, &test.subquery, test.negated),
            Expr::SetComparison(test) => match test.quantifier {
                SetQuantifier::Any => (&test.expr, test.op, &test.subquery, false),
                SetQuantifier::All => (&test.expr, test.op.negate()?, &test.subquery, true),
            },
            _ => return None,
        };
        Some(Self {
            operand,
            op,
            subquery: &subquery.subquery,
            negated,
        })
    }
}

impl Attacher<'_> {
    /// `expr` over the joined rows.
    pub(super) fn value(&mut self, expr: Expr) -> Result<Expr> {
        replace_parts(expr, |part| {
            Ok(Some(match part {
                Expr::ScalarSubquery(subquery) => self.scalar(&subquery.subquery)?.0,
                Expr::Exists(test) => {
                    let rows = self.rows_of(&test.subquery.subquery)?;
                    let found = match self.by_null_side(&rows)? {
                        Some([inner, outer]) => self.exists(inner)?.or(self.exists(outer)?),
                        None => self.exists(rows)?,
                    };
                    negated_if(test.negated, found)
                }
                _ => match Any::of(part) {
                    Some(any) => negated_if(any.negated, self.any(&any)?),
                    None => return Ok(None),
                },
            }))
        })
    }

    /// What remains of a filter's condition. There NULL is as good as false, so joins can drop the rows.
    pub(super) fn condition(&mut self, condition: Expr) -> Result<Option<Expr>> {
        let (mut test, mut negated) = (&condition, false);
        while let Expr::Not(inner) = test {
            (test, negated) = (inner, !negated);
        }
        let kind = |negated| {
            if negated {
                JoinType::LeftAnti
            } else {
                JoinType::LeftSemi
            }
        };
        if let Expr::Exists(exists) = test {
            let rows = self.rows_of(&exists.subquery.subquery)?;
            let negated = negated != exists.negated;
            if rows.conditions.is_empty() {
                return Ok(Some(negated_if(negated, self.exists(rows)?)));
            }
            self.attach(rows, kind(negated));
            return Ok(None);
        }
        if let Some(any) = Any::of(test).filter(|any| any.op == Operator::Eq) {
            let operand = self.value(any.operand.clone())?;
            let (mut rows, value) = self.values_of(any.subquery)?;
            let mut unknown = None;
            if negated != any.negated {
                rows.plan = repeatable(rows.plan)?;
                unknown = self.unknown(&operand, &rows, &value)?;
            }
            rows.conditions.push(operand.eq(value));
            self.attach(rows, kind(negated != any.negated));
            return Ok(unknown.map(not));
        }
        self.comparison(condition).map(Some)
    }

    /// A comparison with a scalar subquery that is NULL where nothing matches needs only an inner join.
    fn comparison(&mut self, condition: Expr) -> Result<Expr> {
        use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
        let Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Eq | NotEq | Lt | LtEq | Gt | GtEq),
            right,
        }) = condition
        else {
            return self.value(condition);
        };
        let mut operand = |expr: Expr| {
            let mut unmatched = expr.clone();
            let before = self.attachments.len();
            let mut scalars = 0;
            let value = replace_parts(expr, |scalar| {
                let Expr::ScalarSubquery(subquery) = scalar else {
                    return Ok(None);
                };
                let (value, default) = self.scalar(&subquery.subquery)?;
                scalars += 1;
                unmatched = replace_parts(std::mem::take(&mut unmatched), |part| {
                    Ok(default.as_ref().filter(|_| part == scalar).cloned())
                })?;
                Ok(Some(value))
            })?;
            if scalars == 1 && self.attachments.len() == before + 1 && self.is_null(unmatched) {
                self.attachments[before].kind = JoinType::Inner;
            }
            self.value(value)
        };
        Ok(binary_expr(operand(*left)?, op, operand(*right)?))
    }

    fn is_null(&self, expr: Expr) -> bool {
        let context = SimplifyContext::builder()
            .with_schema(self.outer.plan.schema().clone())
            .build();
        !correlation::has_subquery(&expr)
            && matches!(ExprSimplifier::new(context).simplify(expr), Ok(Expr::Literal(value, _)) if value.is_null())
    }

    /// The value, and what it is for an outer row that the join does not match, if that is worth knowing.
    fn scalar(&mut self, subquery: &LogicalPlan) -> Result<(Expr, Option<Expr>)> {
        let subquery = exactly_one(subquery.clone())?;
        if correlation::references(&subquery)?.is_empty() {
            return Ok((Expr::ScalarSubquery(correlation::subquery(subquery)?), None));
        }
        let subquery = self.with_outer_types(subquery)?;
        let Some((value, aggregate)) = over_aggregate(&subquery)? else {
            let (rows, value) = self.values_of(&subquery)?;
            self.attach(rows, JoinType::Left);
            return Ok((value, None));
        };
        let Grouped { flat, results } = PullUp::new(self.outer).grouped(aggregate)?;
        self.attach(flat, JoinType::Left);
        let with = |result: &dyn Fn(&(Column, ScalarValue)) -> Result<Expr>| {
            let value = replace_columns(value.clone(), |column| {
                result(&results[aggregate.schema.index_of_column(column)?]).map(Some)
            });
            value.map(from_outside)
        };
        // Below an inner join the check for a second row could fail for a group that no outer row has.
        let checks_rows = value.exists(|expr| {
            Ok(matches!(expr, Expr::ScalarFunction(call) if call.func == only_value::function()))
        })?;
        let default = with(&|(_, default)| Ok(lit(default.clone())))?;
        Ok((with(&or_default)?, (!checks_rows).then_some(default)))
    }

    /// `(a, b) IN (...)` asks for rows whose comparison is NULL, which no key finds. They are those
    /// with a NULL of their own, and those of an outer row with a NULL: few pairs, as a rule.
    fn by_null_side(&self, rows: &Flat) -> Result<Option<[Flat; 2]>> {
        let Some(Expr::IsNull(comparison)) = rows.conditions.last() else {
            return Ok(None);
        };
        let (mut inner, mut outer) = (vec![], vec![]);
        for member in split_conjunction(comparison) {
            let Expr::BinaryExpr(BinaryExpr {
                left,
                op: Operator::Eq,
                right,
            }) = member
            else {
                return Ok(None);
            };
            for operand in [left.as_ref(), right.as_ref()] {
                let is_null = operand.clone().is_null();
                let is_nested = operand.get_type(rows.plan.schema())?.is_nested();
                match (
                    is_nested,
                    operand.contains_outer(),
                    operand.any_column_refs(),
                ) {
                    (false, false, _) => inner.push(is_null),
                    (false, true, false) => outer.push(is_null),
                    _ => return Ok(None),
                }
            }
        }
        let (Some(inner), Some(outer)) = (disjunction(inner), disjunction(outer)) else {
            return Ok(None);
        };
        let plan = repeatable(rows.plan.clone())?;
        let with_null = plans::filter(plan.clone(), vec![inner])?;
        Ok(Some([
            Flat::new(with_null, rows.conditions.clone()),
            Flat::new(plan, [&rows.conditions[..], &[outer]].concat()),
        ]))
    }

    /// Whether an outer row has any of `rows`. Never NULL.
    fn exists(&mut self, rows: Flat) -> Result<Expr> {
        let (inner, outer): (Vec<_>, Vec<_>) = rows
            .conditions
            .iter()
            .cloned()
            .partition(Expr::any_column_refs);
        if inner.is_empty() {
            let first = plans::limit(
                plans::project(rows.plan, vec![lit(1)])?,
                None,
                Some(lit(1_i64)),
            );
            let found = scalar_aggregate(first, "count", lit(1))?.gt(lit(0_i64));
            return Ok(outer.into_iter().fold(found, |found, condition| {
                found.and(from_outside(condition).is_true())
            }));
        }
        // The mark has the qualifier of the right side.
        let (name, old) = (
            self.outer.names.next("subquery"),
            rows.plan.schema().clone(),
        );
        let plan = plans::alias(rows.plan, &name)?;
        let new = plans::columns(&plan);
        let conditions = rows.conditions.into_iter().map(|condition| {
            replace_columns(condition, |column| {
                Ok(old.maybe_index_of_column(column).map(|at| new[at].clone()))
            })
        });
        let rows = Flat::new(plan, conditions.collect::<Result<_>>()?);
        self.attach(rows, JoinType::LeftMark);
        Ok(Expr::Column(Column::new(Some(name), "mark")))
    }

    /// True if the comparison holds for some row, else NULL if it is NULL for some, else false.
    fn any(&mut self, any: &Any) -> Result<Expr> {
        use Operator::{Gt, GtEq, Lt, LtEq, NotEq};
        let (mut rows, value) = self.values_of(any.subquery)?;
        rows.plan = repeatable(rows.plan)?;
        let unknown = self.unknown(any.operand, &rows, &value)?;
        let compare = |value| binary_expr(any.operand.clone(), any.op, value);
        let extreme = |name| {
            Result::<_>::Ok(
                compare(scalar_aggregate(rows.plan.clone(), name, value.clone())?).is_true(),
            )
        };
        let has_extremes =
            rows.conditions.is_empty() && !value.get_type(rows.plan.schema())?.is_nested();
        let holds = match any.op {
            Gt | GtEq if has_extremes => extreme("min")?,
            Lt | LtEq if has_extremes => extreme("max")?,
            NotEq if has_extremes => extreme("min")?.or(extreme("max")?),
            _ => {
                rows.conditions.push(compare(value));
                self.exists(rows)?
            }
        };
        match unknown {
            Some(unknown) => when(holds, lit(true))
                .when(unknown, lit(ScalarValue::Boolean(None)))
                .otherwise(lit(false)),
            None => Ok(holds),
        }
    }

    /// Whether some comparison of `operand` with `value` meets a NULL. `None` if none can.
    fn unknown(&mut self, operand: &Expr, rows: &Flat, value: &Expr) -> Result<Option<Expr>> {
        let some = |plan| Flat::new(plan, rows.conditions.clone());
        let mut causes = vec![];
        if value.nullable(rows.plan.schema())? {
            causes.push(self.exists(some(plans::filter(
                rows.plan.clone(),
                vec![value.clone().is_null()],
            )?))?);
        }
        // An operand that is the result of another subquery is not among the outer columns.
        if operand.nullable(self.outer.plan.schema()).unwrap_or(true) {
            causes.push(
                operand
                    .clone()
                    .is_null()
                    .and(self.exists(some(rows.plan.clone()))?),
            );
        }
        Ok(causes.into_iter().reduce(Expr::or))
    }

    /// The rows of a subquery whose columns do not matter.
    fn rows_of(&self, subquery: &LogicalPlan) -> Result<Flat> {
        Ok(self.flatten(&rows_only(subquery), vec![])?.0)
    }

    /// The rows of a subquery with one column, and that column.
    fn values_of(&self, subquery: &LogicalPlan) -> Result<(Flat, Expr)> {
        let (rows, mut values) = self.flatten(subquery, plans::columns(subquery))?;
        match (values.pop(), values.is_empty()) {
            (Some(value), true) => Ok((rows, value)),
            _ => plan_err!("a subquery that is used as a value must have one column"),
        }
    }

    /// `subquery` with `kept` as its only columns besides those of its conditions, all under new names.
    pub(super) fn flatten(
        &self,
        subquery: &LogicalPlan,
        kept: Vec<Expr>,
    ) -> Result<(Flat, Vec<Expr>)> {
        let pull_up = PullUp::new(self.outer);
        let flat = pull_up.flatten(&self.with_outer_types(subquery.clone())?)?;
        let names = self.outer.names.columns(kept.len());
        let values = names.iter().cloned().map(Expr::Column).collect();
        Ok((pull_up.projected(flat, kept, names)?, values))
    }

    /// A reference keeps the type that its column had when it was made, before any parameter had a value.
    fn with_outer_types(&self, subquery: LogicalPlan) -> Result<LogicalPlan> {
        correlation::replace_in_plan(subquery, &mut |field, column, _| {
            let Ok((_, actual)) = self.outer.plan.schema().qualified_field_from_column(column)
            else {
                return internal_err!(
                    "a subquery refers to {column}, which the query around it lacks"
                );
            };
            let actual = Arc::new(actual.as_ref().clone().with_nullable(true));
            Ok((actual != *field).then(|| Expr::OuterReferenceColumn(actual, column.clone())))
        })
    }

    pub(super) fn attach(&mut self, rows: Flat, kind: JoinType) {
        let conditions = rows.conditions.into_iter().map(from_outside).collect();
        self.attachments.push(Attachment {
            plan: rows.plan,
            kind,
            conditions,
        });
    }
}

/// `expr` as the outer query would write it.
fn from_outside(expr: Expr) -> Expr {
    let plain = expr.transform_up(|expr| match expr {
        Expr::OuterReferenceColumn(_, column) => Ok(Transformed::yes(Expr::Column(column))),
        other => Ok(Transformed::no(other)),
    });
    plain.map(|plain| plain.data).unwrap_or_default()
}

fn negated_if(negated: bool, expr: Expr) -> Expr {
    if negated { not(expr) } else { expr }
}

fn scalar_aggregate(rows: LogicalPlan, function: &str, argument: Expr) -> Result<Expr> {
    let plan = plans::aggregate(
        rows,
        vec![],
        vec![built_ins::aggregate(function, argument)?],
    )?;
    Ok(Expr::ScalarSubquery(correlation::subquery(plan)?))
}

/// `plan` without the last steps that cannot change whether it has a row.
fn rows_only(plan: &LogicalPlan) -> LogicalPlan {
    let keeps_a_row = match plan {
        LogicalPlan::Projection(_)
        | LogicalPlan::Distinct(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Window(_) => true,
        LogicalPlan::Sort(sort) => sort.fetch.is_none(),
        LogicalPlan::Limit(limit) => matches!(
            (limit.get_skip_type(), limit.get_fetch_type()),
            (
                Ok(SkipType::Literal(0)),
                Ok(FetchType::Literal(None | Some(1..)))
            )
        ),
        _ => false,
    };
    if keeps_a_row {
        rows_only(plan.inputs()[0])
    } else {
        plan.clone()
    }
}

/// The first column of `plan` as an expression over an aggregate without groups.
fn over_aggregate(mut plan: &LogicalPlan) -> Result<Option<(Expr, &Aggregate)>> {
    let Some(mut value) = plans::columns(plan).into_iter().next() else {
        return Ok(None);
    };
    loop {
        let exprs = match plan {
            LogicalPlan::Aggregate(aggregate) => return Ok(Some((value, aggregate))),
            LogicalPlan::Projection(projection)
                if !projection.expr.iter().any(correlation::has_subquery) =>
            {
                projection.expr.clone()
            }
            LogicalPlan::SubqueryAlias(alias) => plans::columns(&alias.input),
            _ => return Ok(None),
        };
        value = replace_columns(value, |column| {
            let position = plan.schema().index_of_column(column)?;
            Ok(Some(exprs[position].clone().unalias()))
        })?;
        plan = plan.inputs()[0];
    }
}

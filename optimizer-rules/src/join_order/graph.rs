//! Takes a tree of joins apart into its inputs and the conditions between them.
//!
//! Every column of every input gets a number, and expressions here refer to those numbers.

use std::sync::Arc;

use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinSide, JoinType, NullEquality, Result};
use datafusion::physical_expr::expressions::{Column, LambdaExpr};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::utils::ColumnIndex;
use datafusion::physical_plan::projection::ProjectionExec;
use nearside_physical_plans::can_fail;

use crate::estimate::{ColumnValues, Cost, Estimate, selectivity, values_of};
use crate::join_view::JoinView;
use crate::plan_tree::Plan;

pub(super) type Expr = Arc<dyn PhysicalExpr>;

/// A set of inputs, one bit each.
pub(super) type Set = u128;

#[derive(Default)]
pub(super) struct Graph {
    pub(super) inputs: Vec<JoinInput>,
    /// For each column: its input and its field.
    pub(super) columns: Vec<(Set, FieldRef)>,
    pub(super) values: Vec<ColumnValues>,
    /// Keys that are all equal to each other.
    pub(super) classes: Vec<Vec<JoinKey>>,
    pub(super) predicates: Vec<Predicate>,
    /// What the plan yields, and so which columns the joins have to carry.
    pub(super) output: Vec<Expr>,
}

pub(super) struct JoinInput {
    pub(super) plan: Plan,
    pub(super) rows: f64,
    pub(super) cost: Cost,
    pub(super) columns: Vec<usize>,
    /// Set if it is the subquery side of a semi or anti join.
    pub(super) reducer: Option<Reducer>,
}

pub(super) struct Reducer {
    pub(super) anti: bool,
    /// The kept side's key first.
    pub(super) on: Vec<(JoinKey, JoinKey)>,
    pub(super) filter: Option<Expr>,
    pub(super) null_equality: NullEquality,
    /// The inputs that must be joined before it.
    pub(super) needs: Set,
}

#[derive(Clone)]
pub(super) struct JoinKey {
    pub(super) expr: Expr,
    pub(super) inputs: Set,
    pub(super) values: ColumnValues,
}

pub(super) struct Predicate {
    pub(super) expr: Expr,
    /// The inputs that it reads or, if it can fail, all that were joined before it as written.
    pub(super) needs: Set,
    pub(super) can_fail: bool,
    pub(super) selectivity: f64,
}

/// A subtree that has been taken apart: its output columns and its inputs.
type Part = (Vec<usize>, Set);

impl Graph {
    /// `None` unless `plan` is a join that may be reordered, or a projection of one.
    /// `prepare` is applied to each input.
    pub(super) fn of(plan: &Plan, prepare: impl Fn(Plan) -> Result<Plan>) -> Result<Option<Self>> {
        let projection = plan.downcast_ref::<ProjectionExec>();
        let top = projection.map_or(plan, ProjectionExec::input);
        let has_lambda =
            projection.is_some_and(|p| p.expr().iter().any(|item| has_lambda(&item.expr)));
        if has_lambda || !leads_to_join(top) || input_count(top) > Set::BITS as usize {
            return Ok(None);
        }
        let mut graph = Self::default();
        let (columns, _) = graph.take_apart(top, &prepare)?;
        graph.output = match projection {
            Some(projection) => {
                let items = projection.expr().iter();
                items
                    .map(|item| renumber(&item.expr, &columns))
                    .collect::<Result<_>>()?
            }
            None => {
                let column = |&number: &usize| {
                    Arc::new(Column::new(graph.columns[number].1.name(), number)) as Expr
                };
                columns.iter().map(column).collect()
            }
        };
        Ok(Some(graph))
    }

    fn take_apart(&mut self, plan: &Plan, prepare: &impl Fn(Plan) -> Result<Plan>) -> Result<Part> {
        if let Some(join) = movable_join(plan) {
            return self.take_join_apart(&join, prepare);
        }
        let Some((input, picked)) = passes_join_through(plan) else {
            return self.add_input(plan, prepare);
        };
        let (columns, inputs) = self.take_apart(input, prepare)?;
        if let Some(filter) = plan.downcast_ref::<FilterExec>() {
            for conjunct in split_conjunction(filter.predicate()) {
                self.add_predicate(
                    renumber(conjunct, &columns)?,
                    can_fail(conjunct, &input.schema()),
                    inputs,
                );
            }
        }
        Ok((
            picked.into_iter().map(|column| columns[column]).collect(),
            inputs,
        ))
    }

    fn take_join_apart(
        &mut self,
        join: &JoinView<'_>,
        prepare: &impl Fn(Plan) -> Result<Plan>,
    ) -> Result<Part> {
        let subquery = subquery_side(join.join_type);
        let mut side = |plan, side| match subquery == Some(side) {
            true => self.add_input(plan, prepare),
            false => self.take_apart(plan, prepare),
        };
        let (left, right) = (
            side(join.left, JoinSide::Left)?,
            side(join.right, JoinSide::Right)?,
        );
        let both = left.1 | right.1;
        let column = |at: &ColumnIndex| if at.side == JoinSide::Left { &left.0 } else { &right.0 }[at.index];

        let mut on = vec![];
        for (a, b) in join.on {
            on.push((
                self.key(renumber(a, &left.0)?),
                self.key(renumber(b, &right.0)?),
            ));
        }
        let mut conjuncts = vec![];
        if let Some(filter) = join.filter {
            let columns: Vec<usize> = filter.column_indices().iter().map(column).collect();
            for conjunct in split_conjunction(filter.expression()) {
                conjuncts.push((
                    renumber(conjunct, &columns)?,
                    can_fail(conjunct, filter.schema()),
                ));
            }
        }

        match subquery {
            None => {
                on.into_iter().for_each(|(a, b)| self.equate(a, b));
                conjuncts
                    .into_iter()
                    .for_each(|(expr, can_fail)| self.add_predicate(expr, can_fail, both));
            }
            Some(side) => {
                let (kept, subquery) = if side == JoinSide::Right {
                    (left.1, right.1)
                } else {
                    (right.1, left.1)
                };
                if side == JoinSide::Left {
                    on.iter_mut().for_each(|(a, b)| std::mem::swap(a, b));
                }
                let mut needs = on.iter().fold(0, |needs, (key, _)| needs | key.inputs);
                for (expr, can_fail) in &conjuncts {
                    needs |= if *can_fail {
                        kept
                    } else {
                        self.inputs_of(expr) & kept
                    };
                }
                self.inputs[subquery.trailing_zeros() as usize].reducer = Some(Reducer {
                    anti: matches!(join.join_type, JoinType::LeftAnti | JoinType::RightAnti),
                    on,
                    filter: datafusion::physical_expr::conjunction_opt(
                        conjuncts.into_iter().map(|(expr, _)| expr),
                    ),
                    null_equality: join.null_equality,
                    needs,
                });
            }
        }
        Ok((join.outputs().iter().map(column).collect(), both))
    }

    fn add_input(&mut self, plan: &Plan, prepare: &impl Fn(Plan) -> Result<Plan>) -> Result<Part> {
        let plan = prepare(plan.clone())?;
        let Estimate {
            rows,
            cost,
            columns: values,
        } = Estimate::of(&plan);
        let bit = 1 << self.inputs.len();
        let columns: Vec<usize> = (self.columns.len()..).take(values.len()).collect();
        self.columns.extend(
            plan.schema()
                .fields()
                .iter()
                .map(|field| (bit, field.clone())),
        );
        self.values.extend(values);
        self.inputs.push(JoinInput {
            plan,
            rows,
            cost,
            columns: columns.clone(),
            reducer: None,
        });
        Ok((columns, bit))
    }

    fn inputs_of(&self, expr: &Expr) -> Set {
        collect_columns(expr)
            .iter()
            .fold(0, |inputs, column| inputs | self.columns[column.index()].0)
    }

    fn key(&self, expr: Expr) -> JoinKey {
        JoinKey {
            inputs: self.inputs_of(&expr),
            values: values_of(&expr, &self.values, f64::MAX),
            expr,
        }
    }

    fn add_predicate(&mut self, expr: Expr, can_fail: bool, beneath: Set) {
        let needs = if can_fail {
            beneath
        } else {
            self.inputs_of(&expr)
        };
        let selectivity = selectivity(&expr, &self.values);
        self.predicates.push(Predicate {
            expr,
            needs,
            can_fail,
            selectivity,
        });
    }

    fn equate(&mut self, a: JoinKey, b: JoinKey) {
        let mut merged: Vec<JoinKey> = vec![];
        for key in [a, b] {
            let holds_key =
                |class: &Vec<JoinKey>| class.iter().any(|other| other.expr.eq(&key.expr));
            match self.classes.iter().position(holds_key) {
                Some(class) => merged.extend(self.classes.remove(class)),
                None if holds_key(&merged) => {}
                None => merged.push(key),
            }
        }
        self.classes.push(merged);
    }
}

/// `expr` with each column `i` replaced by column `columns[i]`.
pub(super) fn renumber(expr: &Expr, columns: &[usize]) -> Result<Expr> {
    map_columns(expr, |column| {
        Ok(Column::new(column.name(), columns[column.index()]))
    })
}

pub(crate) fn map_columns(expr: &Expr, map: impl Fn(&Column) -> Result<Column>) -> Result<Expr> {
    let mapped = expr
        .clone()
        .transform(|expr| match expr.downcast_ref::<Column>() {
            Some(column) => Ok(Transformed::yes(Arc::new(map(column)?) as Expr)),
            None => Ok(Transformed::no(expr)),
        });
    Ok(mapped?.data)
}

/// A lambda's variables are numbered after its input's columns, so it fits no other input.
fn has_lambda(expr: &Expr) -> bool {
    expr.is::<LambdaExpr>() || expr.children().into_iter().any(has_lambda)
}

pub(crate) fn must_stay(expr: &Expr) -> bool {
    is_volatile(expr) || has_lambda(expr)
}

fn subquery_side(join_type: JoinType) -> Option<JoinSide> {
    match join_type {
        JoinType::LeftSemi | JoinType::LeftAnti => Some(JoinSide::Right),
        JoinType::RightSemi | JoinType::RightAnti => Some(JoinSide::Left),
        _ => None,
    }
}

/// The join, if it gives the same rows and raises no new error anywhere else in its graph.
fn movable_join(plan: &Plan) -> Option<JoinView<'_>> {
    let join = JoinView::of(plan)?;
    let kind_moves = match join.join_type {
        JoinType::Inner => {
            join.on.is_empty() || join.null_equality == NullEquality::NullEqualsNothing
        }
        other => subquery_side(other).is_some() && !join.on.is_empty() && !join.null_aware,
    };
    // A key belongs to one input. One that can fail must not meet rows that a join beneath it removed.
    let key_moves = |key: &Expr, side: &Plan| {
        let simple = collect_columns(key).len() == 1 && !can_fail(key, &side.schema());
        simple || (!collect_columns(key).is_empty() && !must_stay(key) && input_count(side) == 1)
    };
    let keys_move = join.on.iter().all(|(a, b)| {
        let same_type =
            a.data_type(&join.left.schema()).ok() == b.data_type(&join.right.schema()).ok();
        same_type && key_moves(a, join.left) && key_moves(b, join.right)
    });
    let filter_moves = join
        .filter
        .is_none_or(|filter| !must_stay(filter.expression()));
    (kind_moves && keys_move && filter_moves && plan.fetch().is_none()).then_some(join)
}

/// For a filter or a choice of columns above a movable join: its input, and the columns that it yields.
fn passes_join_through(plan: &Plan) -> Option<(&Plan, Vec<usize>)> {
    let (input, picked) = match plan.downcast_ref::<FilterExec>() {
        Some(filter) if must_stay(filter.predicate()) || plan.fetch().is_some() => return None,
        Some(filter) => {
            let all = || (0..filter.input().schema().fields().len()).collect();
            (
                filter.input(),
                filter
                    .projection()
                    .as_deref()
                    .map_or_else(all, <[usize]>::to_vec),
            )
        }
        None => {
            let projection = plan.downcast_ref::<ProjectionExec>()?;
            let columns = projection
                .expr()
                .iter()
                .map(|item| Some(item.expr.downcast_ref::<Column>()?.index()));
            (projection.input(), columns.collect::<Option<_>>()?)
        }
    };
    leads_to_join(input).then_some((input, picked))
}

fn leads_to_join(plan: &Plan) -> bool {
    movable_join(plan).is_some() || passes_join_through(plan).is_some()
}

/// At least as many inputs as the graph under `plan` has.
fn input_count(plan: &Plan) -> usize {
    let is_glue =
        JoinView::of(plan).is_some() || plan.is::<FilterExec>() || plan.is::<ProjectionExec>();
    if is_glue {
        plan.children().into_iter().map(input_count).sum()
    } else {
        1
    }
}

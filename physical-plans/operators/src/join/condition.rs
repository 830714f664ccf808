//! A join's condition besides its keys, and the parts of it that rule out pairs unseen.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{JoinSide, Result};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, CaseExpr, Column, LambdaExpr};
use datafusion::physical_expr::split_conjunction;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};

use super::differences::implied_bounds;
use crate::batch_of;
use crate::fast_path::Expression;

/// A key, over the columns of the join's inputs.
pub(super) struct Equality {
    pub(super) build: Expression,
    pub(super) probe: Expression,
    /// `IS NOT DISTINCT FROM`
    pub(super) nulls_are_equal: bool,
}

/// All its expressions are over the filter's columns.
#[derive(Clone)]
pub(super) struct Condition {
    /// The whole of it.
    pub(super) filter: JoinFilter,
    /// At most two.
    pub(super) bounds: Vec<Bound>,
    /// The conjuncts that read only the build side.
    pub(super) build_tests: Vec<Expression>,
    pub(super) probe_tests: Vec<Expression>,
    /// Whether the filter says no more than the keys, the bounds and the tests.
    pub(super) is_covered: bool,
}

/// An inequality between a value of each side.
#[derive(Clone)]
pub(super) struct Bound {
    pub(super) build: Operand,
    pub(super) probe: Operand,
    /// Whether the build side's value must be the lesser.
    pub(super) is_upper: bool,
    pub(super) is_strict: bool,
}

#[derive(Clone)]
pub(super) struct Operand {
    pub(super) value: Expression,
    /// A row for which one of these holds meets the bound anyway, as in `hi IS NULL OR t < hi`.
    pub(super) unless: Vec<Expression>,
}

impl Bound {
    pub(super) fn has_exceptions(&self) -> bool {
        !self.build.unless.is_empty() || !self.probe.unless.is_empty()
    }
}

impl Condition {
    /// What is left of `filter` once its equalities have been added to `keys`, if those are given.
    pub(super) fn of(
        filter: &JoinFilter,
        mut keys: Option<&mut Vec<Equality>>,
        renumbered: impl FnMut(&ColumnIndex) -> ColumnIndex,
    ) -> Option<Self> {
        let (mut bounds, mut build_tests, mut probe_tests) = (vec![], vec![], vec![]);
        let mut others = 0_usize;
        for conjunct in conjuncts(filter.expression()) {
            if let (Some(keys), Some(key)) = (&mut keys, key(conjunct, filter)) {
                keys.push(key);
                continue;
            }
            match (side_of(conjunct, filter), bound(conjunct, filter)) {
                (Some(JoinSide::Left), _) => build_tests.push(conjunct.clone()),
                (Some(_), _) => probe_tests.push(conjunct.clone()),
                (None, Some(bound)) => bounds.push(bound),
                (None, None) => {
                    let implied = implied_bounds(conjunct, filter.schema());
                    bounds.extend(implied.iter().filter_map(|it| bound(it, filter)));
                    others += 1;
                }
            }
        }
        if others + bounds.len() + build_tests.len() + probe_tests.len() == 0 {
            return None;
        }
        let columns = filter.column_indices().iter().map(renumbered).collect();
        let (expression, schema) = (filter.expression().clone(), filter.schema().clone());
        Some(Self {
            filter: JoinFilter::new(expression, columns, schema),
            is_covered: others == 0 && bounds.len() <= 2,
            bounds: narrowest(bounds),
            build_tests,
            probe_tests,
        })
    }

    pub(super) fn narrows(&self) -> bool {
        self.bounds.len() + self.build_tests.len() + self.probe_tests.len() > 0
    }

    /// The filter's columns for the rows of one side. Those of the other side are NULL.
    pub(super) fn one_side(
        &self,
        side: JoinSide,
        columns: &[ArrayRef],
        rows: usize,
    ) -> Result<RecordBatch> {
        let array = |column: &ColumnIndex| match column.side == side {
            true => columns[column.index].clone(),
            false => new_null_array(&DataType::Null, rows),
        };
        let arrays: Vec<ArrayRef> = self.filter.column_indices().iter().map(array).collect();
        let fields = self.filter.schema().fields().iter().zip(&arrays);
        let fields: Vec<Field> = fields
            .map(|(field, array)| Field::new(field.name(), array.data_type().clone(), true))
            .collect();
        batch_of(Arc::new(Schema::new(fields)), arrays, rows)
    }
}

/// `CASE WHEN a THEN b END` is an `AND` that keeps `b` from the rows that fail `a`.
fn conjuncts(expr: &Expression) -> Vec<&Expression> {
    let mut all = vec![];
    for conjunct in split_conjunction(expr) {
        let case = conjunct.downcast_ref::<CaseExpr>();
        let case = case.filter(|case| case.expr().is_none() && case.else_expr().is_none());
        match case.map(CaseExpr::when_then_expr) {
            Some([(when, then)]) => all.extend([conjuncts(when), conjuncts(then)].concat()),
            _ => all.push(conjunct),
        }
    }
    all
}

/// The one side that `expr` reads, if it may be evaluated once for each row of that side.
fn side_of(expr: &Expression, filter: &JoinFilter) -> Option<JoinSide> {
    fn must_stay(expr: &Expression) -> bool {
        let children = expr.children();
        expr.is_volatile_node() || expr.is::<LambdaExpr>() || children.into_iter().any(must_stay)
    }
    if must_stay(expr) {
        return None;
    }
    let columns = collect_columns(expr);
    let side_at = |column: &Column| filter.column_indices()[column.index()].side;
    let side = side_at(columns.iter().next()?);
    columns.iter().all(|it| side_at(it) == side).then_some(side)
}

/// A comparison of one type between the sides, turned so that the build side comes first.
fn comparison<'a>(
    expr: &'a Expression,
    filter: &JoinFilter,
) -> Option<(&'a Expression, Operator, &'a Expression)> {
    let binary = expr.downcast_ref::<BinaryExpr>()?;
    let (left, op, right) = (binary.left(), *binary.op(), binary.right());
    let type_of = |operand: &Expression| operand.data_type(filter.schema()).ok();
    (type_of(left)? == type_of(right)?).then_some(())?;
    match (side_of(left, filter)?, side_of(right, filter)?) {
        (JoinSide::Left, JoinSide::Right) => Some((left, op, right)),
        (JoinSide::Right, JoinSide::Left) => Some((right, op.swap()?, left)),
        _ => None,
    }
}

/// DataFusion's join has one rule for NULL in all its keys, and leaves the other kind in the
/// filter. Only columns are taken from there, since they cannot raise an error.
fn key(expr: &Expression, filter: &JoinFilter) -> Option<Equality> {
    let (build, op, probe) = comparison(expr, filter)?;
    matches!(op, Operator::Eq | Operator::IsNotDistinctFrom).then_some(())?;
    let of_input = |operand: &Expression| {
        let column = operand.downcast_ref::<Column>()?;
        let index = filter.column_indices()[column.index()].index;
        Some(Arc::new(Column::new(column.name(), index)) as Expression)
    };
    Some(Equality {
        build: of_input(build)?,
        probe: of_input(probe)?,
        nulls_are_equal: op == Operator::IsNotDistinctFrom,
    })
}

fn bound(expr: &Expression, filter: &JoinFilter) -> Option<Bound> {
    use Operator::{Gt, GtEq, Lt, LtEq, Or};
    let binary = expr.downcast_ref::<BinaryExpr>()?;
    if *binary.op() == Or {
        let (test, rest) = match side_of(binary.left(), filter) {
            Some(_) => (binary.left(), binary.right()),
            None => (binary.right(), binary.left()),
        };
        let (side, mut found) = (side_of(test, filter)?, bound(rest, filter)?);
        match side {
            JoinSide::Left => found.build.unless.push(test.clone()),
            _ => found.probe.unless.push(test.clone()),
        }
        return Some(found);
    }
    let (build, op, probe) = comparison(expr, filter)?;
    let is_flat = !build.data_type(filter.schema()).ok()?.is_nested();
    let operand = |value: &Expression| Operand {
        value: value.clone(),
        unless: vec![],
    };
    (is_flat && matches!(op, Lt | LtEq | Gt | GtEq)).then(|| Bound {
        build: operand(build),
        probe: operand(probe),
        is_upper: matches!(op, Lt | LtEq),
        is_strict: matches!(op, Lt | Gt),
    })
}

/// The two that most look like the ends of one range.
fn narrowest(bounds: Vec<Bound>) -> Vec<Bound> {
    let pairs = (0..bounds.len()).flat_map(|a| (a + 1..bounds.len()).map(move |b| (a, b)));
    let best = pairs.min_by_key(|&(a, b)| {
        let (a, b) = (&bounds[a], &bounds[b]);
        let share_a_value = a.build.value.eq(&b.build.value) || a.probe.value.eq(&b.probe.value);
        (a.is_upper == b.is_upper, !share_a_value)
    });
    match best {
        Some((a, b)) => vec![bounds[a].clone(), bounds[b].clone()],
        None => bounds,
    }
}

//! What the join matches and yields.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{JoinSide, JoinType, NullEquality, Result};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::joins::utils::{ColumnIndex, build_join_schema};
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use super::condition::{Condition, Equality};
use super::keys::Key;
use super::values::is_integer;
use crate::fast_path::Expression;
use crate::{Plan, batch_of};

/// Each batch is first [`narrowed`] to `build` or `probe`, whose places number all other columns.
#[derive(Clone)]
pub(super) struct JoinSpec {
    pub(super) kind: JoinType,
    pub(super) build: Vec<Expression>,
    pub(super) probe: Vec<Expression>,
    /// Without any, all rows have the same key.
    pub(super) keys: Vec<Key>,
    /// The types of the first of `build`, which the output or the condition has. The rest are keys.
    pub(super) kept: Vec<DataType>,
    pub(super) columns: Vec<ColumnIndex>,
    pub(super) condition: Option<Condition>,
    /// `NOT IN` as a left anti join: a NULL key may be equal to any key of the other side.
    pub(super) is_null_aware: bool,
    /// Whether the plan may count on the order of the rows.
    pub(super) keeps_order: bool,
    /// Whether it may also count on a probe row's matches coming in the build side's order.
    pub(super) keeps_build_order: bool,
    /// Whether a column after `probe` numbers the probe rows. The output ends with it too.
    pub(super) is_numbered: bool,
    pub(super) schema: SchemaRef,
    pub(super) fetch: Option<usize>,
}

/// The `values` of the rows of `batch`.
pub(super) fn narrowed(values: &[Expression], batch: &RecordBatch) -> Result<RecordBatch> {
    let rows = batch.num_rows();
    let columns = values.iter().map(|it| it.evaluate(batch)?.into_array(rows));
    unnamed(columns.collect::<Result<_>>()?, rows)
}

/// A batch whose columns are known only by their places.
pub(super) fn unnamed(columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let field = |column: &ArrayRef| Field::new("", column.data_type().clone(), true);
    let schema = Schema::new(columns.iter().map(field).collect::<Vec<_>>());
    batch_of(Arc::new(schema), columns, rows)
}

/// The place of `value` among `values`, to which it is added unless it is one of their columns.
fn place_of(value: Expression, values: &mut Vec<Expression>) -> usize {
    let index = |value: &Expression| value.downcast_ref::<Column>().map(Column::index);
    let own = index(&value);
    let known = values
        .iter()
        .position(|it| own.is_some() && index(it) == own);
    known.unwrap_or_else(|| {
        values.push(value);
        values.len() - 1
    })
}

/// Also if a projection has dropped the columns that it is ordered by.
fn is_ordered(plan: &Plan) -> bool {
    let mut inputs = plan
        .children()
        .into_iter()
        .zip(plan.maintains_input_order());
    plan.output_ordering().is_some() || inputs.any(|(input, keeps)| keeps && is_ordered(input))
}

fn equalities_of(join: &HashJoinExec) -> Vec<Equality> {
    let equality = |(build, probe): &(Expression, Expression)| Equality {
        build: build.clone(),
        probe: probe.clone(),
        nulls_are_equal: join.null_equality == NullEquality::NullEqualsNull && !join.null_aware,
    };
    join.on().iter().map(equality).collect()
}

impl JoinSpec {
    /// `None` if it is no join, or has keys that cannot be compared, which DataFusion reports.
    pub(super) fn of(builtin: &Plan) -> Option<Self> {
        let hash = builtin.downcast_ref::<HashJoinExec>();
        let (kind, filter, projection) = match (hash, builtin.downcast_ref::<NestedLoopJoinExec>())
        {
            (Some(join), _) => (join.join_type, join.filter(), join.projection.as_deref()),
            (_, Some(join)) => (
                *join.join_type(),
                join.filter(),
                join.projection().as_deref(),
            ),
            _ if builtin.is::<CrossJoinExec>() => (JoinType::Inner, None, None),
            _ => return None,
        };
        let inputs = builtin.children();
        let (left, right) = (inputs[0].schema(), inputs[1].schema());

        let (mut build, mut probe) = (vec![], vec![]);
        let mut renumbered = |column: &ColumnIndex| {
            let (schema, values) = match column.side {
                JoinSide::Left => (&left, &mut build),
                JoinSide::Right => (&right, &mut probe),
                JoinSide::None => return column.clone(),
            };
            let value = Column::new(schema.field(column.index).name(), column.index);
            ColumnIndex {
                index: place_of(Arc::new(value), values),
                side: column.side,
            }
        };
        let (_, all) = build_join_schema(&left, &right, &kind);
        let columns = match projection {
            Some(projection) => projection.iter().map(|&n| renumbered(&all[n])).collect(),
            None => all.iter().map(&mut renumbered).collect(),
        };
        let is_null_aware = hash.is_some_and(|join| join.null_aware);
        let mut equalities = hash.map(equalities_of).unwrap_or_default();
        let more = (!is_null_aware).then_some(&mut equalities);
        let condition = filter.and_then(|filter| Condition::of(filter, more, renumbered));
        let kept = build.iter().map(|value| value.data_type(&left).ok());
        let kept = kept.collect::<Option<_>>()?;

        let mut keys = vec![];
        for equality in equalities {
            let a = equality.build.data_type(&left).ok()?;
            let b = equality.probe.data_type(&right).ok()?;
            (a.equals_datatype(&b) || (a.is_string() && b.is_string())).then_some(())?;
            keys.push(Key {
                build: place_of(equality.build, &mut build),
                probe: place_of(equality.probe, &mut probe),
                nulls_are_equal: equality.nulls_are_equal,
                is_integer: is_integer(&a),
            });
        }
        let keeps_build_order = hash.is_some()
            && matches!(kind, JoinType::Inner | JoinType::Right)
            && inputs[0].output_ordering().is_some();
        Some(Self {
            kind,
            build,
            probe,
            keys,
            kept,
            columns,
            condition,
            is_null_aware,
            keeps_order: is_ordered(builtin) && builtin.maintains_input_order()[1],
            keeps_build_order,
            is_numbered: false,
            schema: builtin.schema(),
            fetch: hash.and_then(|join| join.fetch()),
        })
    }

    /// The same join, whose rows end with the number of their probe row.
    pub(super) fn numbered(&self) -> Self {
        let mut join = self.clone();
        let mut fields = self.schema.fields().to_vec();
        fields.push(Arc::new(Field::new("", DataType::UInt64, false)));
        join.schema = Arc::new(Schema::new(fields));
        join.columns.push(ColumnIndex {
            index: self.probe.len(),
            side: JoinSide::Right,
        });
        join.is_numbered = true;
        join
    }

    pub(super) fn is_cross(&self) -> bool {
        self.kind == JoinType::Inner && self.keys.is_empty() && self.condition.is_none()
    }

    /// Whether the output has build rows by whether they ever matched, which is known at the end.
    pub(super) fn marks_build_rows(&self) -> bool {
        self.tests_build_rows() || matches!(self.kind, JoinType::Left | JoinType::Full)
    }

    /// Whether it asks only if each build row has a match.
    pub(super) fn tests_build_rows(&self) -> bool {
        use JoinType::*;
        matches!(self.kind, LeftSemi | LeftAnti | LeftMark)
    }

    /// Whether it asks only if each probe row has a match.
    pub(super) fn tests_probe_rows(&self) -> bool {
        use JoinType::*;
        matches!(self.kind, RightSemi | RightAnti | RightMark)
    }

    /// Whether the output has probe rows by whether they match any build row at all.
    pub(super) fn marks_probe_rows(&self) -> bool {
        self.tests_probe_rows() || matches!(self.kind, JoinType::Right | JoinType::Full)
    }

    pub(super) fn needs_unmatched_probe_rows(&self) -> bool {
        self.is_null_aware || (self.marks_probe_rows() && self.kind != JoinType::RightSemi)
    }
}

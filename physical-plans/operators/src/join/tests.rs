//! The join gives the rows of DataFusion's operators, on generated batches.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch, StringViewArray, StructArray,
};
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{DataType, Field, Int64Type, Schema};
use arrow::row::{RowConverter, SortField};
use datafusion::common::{JoinType, NullEquality};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::Operator::{self, *};
use datafusion::physical_expr::expressions::{BinaryExpr, CaseExpr, Column, IsNullExpr, lit};
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExecBuilder, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{ExecutionPlanProperties, collect};
use datafusion::prelude::SessionConfig;
use futures::TryStreamExt;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::Plan;
use crate::fast_path::Expression;

pub(super) const KINDS: [JoinType; 10] = {
    use JoinType::*;
    [
        Inner, Left, Right, Full, LeftSemi, LeftAnti, LeftMark, RightSemi, RightAnti, RightMark,
    ]
};
const NAMES: [&str; 4] = ["id", "k", "x", "y"];
const BUILD_ROWS: usize = 200;

/// `k` has two values and NULL. `x` and `y` have many, and `y` is a little above `x`.
pub(super) fn rows(seed: u64, count: usize, data_type: &DataType) -> RecordBatch {
    let mut random = StdRng::seed_from_u64(seed);
    let mut holed = |value: &mut dyn FnMut(&mut StdRng, usize) -> i64| -> Int64Array {
        let holed = |row| Some(value(&mut random, row)).filter(|_| random.random_range(0..12) > 0);
        (0..count).map(holed).collect()
    };
    let k = holed(&mut |random, _| random.random_range(0..2));
    let x = holed(&mut |random, _| random.random_range(-40..40));
    let y = holed(&mut |random, row| x.values()[row] + random.random_range(0..6_i64));
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..count as i64));
    let arrays = [ids, Arc::new(k), typed(x, data_type), typed(y, data_type)];
    let columns = NAMES.into_iter().zip(arrays);
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, it)| (name, it, true))).unwrap()
}

fn typed(values: Int64Array, data_type: &DataType) -> ArrayRef {
    let text = |value: i64| format!("{}{value}", "a long start ".repeat(value as usize % 2));
    let float = |value: i64| match value {
        0..=3 => -0.0,
        4..=7 => 0.0,
        8..=11 => f64::NAN,
        _ => value as f64 / 4.0,
    };
    let plain: ArrayRef = match data_type {
        DataType::Struct(fields) => {
            let nulls = values.nulls().cloned();
            let member: ArrayRef = Arc::new(values);
            return Arc::new(StructArray::new(fields.clone(), vec![member], nulls));
        }
        DataType::Float32 | DataType::Float64 => Arc::new(Float64Array::from_iter(
            values.iter().map(|it| it.map(float)),
        )),
        DataType::Utf8 | DataType::Utf8View | DataType::BinaryView => Arc::new(
            StringViewArray::from_iter(values.iter().map(|it| it.map(text))),
        ),
        _ => Arc::new(values),
    };
    cast(&plain, data_type).unwrap()
}

/// A build side of three batches in the order of `id`, and a probe side of two partitions.
fn sides(data_type: &DataType, build_rows: usize, probe_rows: usize) -> (Plan, Plan) {
    let (build, probe) = (
        rows(1, build_rows, data_type),
        rows(2, probe_rows, data_type),
    );
    let cut = |rows: &RecordBatch, from: usize, to: usize| {
        let (from, to) = (rows.num_rows() * from / 10, rows.num_rows() * to / 10);
        rows.slice(from, to - from)
    };
    let batches = vec![cut(&build, 0, 1), cut(&build, 1, 9), cut(&build, 9, 10)];
    let by_id = PhysicalSortExpr::new(column("id", 0), SortOptions::default());
    let source = MemorySourceConfig::try_new(&[batches], build.schema(), None).unwrap();
    let source = source.try_with_sort_information(vec![LexOrdering::new([by_id]).unwrap()]);
    let partitions = [vec![cut(&probe, 0, 9)], vec![cut(&probe, 9, 10)]];
    let probe: Plan = MemorySourceConfig::try_new_exec(&partitions, probe.schema(), None).unwrap();
    let build: Plan = DataSourceExec::from_data_source(source.unwrap());
    (build, probe)
}

fn column(name: &str, first: usize) -> Expression {
    let place = NAMES.iter().position(|it| *it == name).unwrap();
    Arc::new(Column::new(name, first + place))
}

/// A column of the build side, in a filter.
pub(super) fn a(name: &str) -> Expression {
    column(name, 0)
}

/// A column of the probe side, in a filter.
pub(super) fn b(name: &str) -> Expression {
    column(name, NAMES.len())
}

pub(super) fn op(left: Expression, op: Operator, right: Expression) -> Expression {
    Arc::new(BinaryExpr::new(left, op, right))
}

fn is_null(value: Expression) -> Expression {
    Arc::new(IsNullExpr::new(value))
}

fn guarded(when: Expression, then: Expression) -> Expression {
    Arc::new(CaseExpr::try_new(None, vec![(when, then)], None).unwrap())
}

pub(super) fn filter_of(condition: &Expression, (build, probe): &(Plan, Plan)) -> JoinFilter {
    let fields = [
        build.schema().fields().to_vec(),
        probe.schema().fields().to_vec(),
    ];
    let columns = JoinFilter::build_column_indices(vec![0, 1, 2, 3], vec![0, 1, 2, 3]);
    JoinFilter::new(
        condition.clone(),
        columns,
        Arc::new(Schema::new(fields.concat())),
    )
}

pub(super) fn hash_join(
    sides: &(Plan, Plan),
    keys: &[&str],
    kind: JoinType,
) -> HashJoinExecBuilder {
    let on = keys.iter().map(|key| (a(key), a(key))).collect();
    HashJoinExecBuilder::new(sides.0.clone(), sides.1.clone(), on, kind)
        .with_partition_mode(PartitionMode::CollectLeft)
}

fn context() -> Arc<TaskContext> {
    Arc::new(TaskContext::default().with_session_config(SessionConfig::new().with_batch_size(300)))
}

pub(super) async fn ours(join: &Plan) -> Vec<RecordBatch> {
    run(join, context(), &ExecutionPlanMetricsSet::new()).await
}

pub(super) async fn run(
    join: &Plan,
    context: Arc<TaskContext>,
    metrics: &ExecutionPlanMetricsSet,
) -> Vec<RecordBatch> {
    let fast_path = super::fast_path(join).unwrap();
    let mut batches = vec![];
    for partition in 0..join.output_partitioning().partition_count() {
        let output = fast_path.execute(join, partition, context.clone(), metrics);
        batches.extend(output.unwrap().try_collect::<Vec<_>>().await.unwrap());
    }
    batches
}

/// Each row's ids and mark, which say all about it.
pub(super) fn sorted(batches: &[RecordBatch]) -> Vec<Vec<u8>> {
    let mut all = vec![];
    for batch in batches {
        let mut telling: Vec<ArrayRef> = vec![];
        for (field, array) in batch.schema().fields().iter().zip(batch.columns()) {
            if field.name() == "id" || field.name() == "mark" {
                telling.push(array.clone());
            }
        }
        let fields = telling
            .iter()
            .map(|it| SortField::new(it.data_type().clone()));
        let converter = RowConverter::new(fields.collect()).unwrap();
        let rows = converter.convert_columns(&telling).unwrap();
        all.extend(rows.iter().map(|row| row.data().to_vec()));
    }
    all.sort();
    all
}

async fn check(join: Plan) {
    let found = sorted(&ours(&join).await);
    let expected = sorted(&collect(join.clone(), context()).await.unwrap());
    let shown = datafusion::physical_plan::displayable(join.as_ref());
    assert!(
        found == expected,
        "{} of {}",
        shown.one_line(),
        join.schema()
    );
}

/// With `k` as a key, and with no key.
async fn check_condition(condition: &Expression, sides: &(Plan, Plan), kind: JoinType) {
    let filter = Some(filter_of(condition, sides));
    let keyed = hash_join(sides, &["k"], kind).with_filter(filter.clone());
    check(keyed.build_exec().unwrap()).await;
    let (build, probe) = sides.clone();
    let keyless = NestedLoopJoinExec::try_new(build, probe, filter, &kind, None);
    check(Arc::new(keyless.unwrap())).await;
}

pub(super) fn flat_types() -> Vec<DataType> {
    use DataType::*;
    let wide = Decimal128(38, 20);
    vec![
        Int64, UInt64, Boolean, Float32, Float64, Utf8View, Utf8, BinaryView, wide,
    ]
}

#[tokio::test]
async fn keys_of_every_type() {
    let nested = DataType::Struct(vec![Field::new("member", DataType::Int64, true)].into());
    let types = flat_types().into_iter().chain([nested]);
    let mut kinds = KINDS.into_iter().cycle();
    for data_type in types {
        let sides = sides(&data_type, BUILD_ROWS, 150);
        for keys in [&["x"][..], &["k", "x", "y"][..]] {
            for nulls in [
                NullEquality::NullEqualsNothing,
                NullEquality::NullEqualsNull,
            ] {
                for kind in [JoinType::Full, kinds.next().unwrap()] {
                    let join = hash_join(&sides, keys, kind).with_null_equality(nulls);
                    check(join.build_exec().unwrap()).await;
                }
            }
        }
    }
}

#[tokio::test]
async fn a_dictionary_that_outgrows_the_cache() {
    let side = |step: usize| -> Plan {
        let keys = (0..9000).map(|row| format!("{:036}", row * step));
        let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..9000));
        let keys: ArrayRef = Arc::new(StringViewArray::from_iter_values(keys));
        let batch = RecordBatch::try_from_iter([("id", ids), ("k", keys)]).unwrap();
        let schema = batch.schema();
        MemorySourceConfig::try_new_exec(&[vec![batch]], schema, None).unwrap()
    };
    let join = hash_join(&(side(2), side(3)), &["k"], JoinType::Inner);
    let batches = ours(&join.build_exec().unwrap()).await;
    assert_eq!(
        batches.iter().map(RecordBatch::num_rows).sum::<usize>(),
        3000
    );
    assert!(
        batches
            .iter()
            .all(|it| it.column(1).to_data() == it.column(3).to_data())
    );
}

#[tokio::test]
async fn not_in_and_empty_sides() {
    for (build_rows, probe_rows) in [(50, 50), (50, 2), (50, 0), (0, 50)] {
        let sides = sides(&DataType::Utf8View, build_rows, probe_rows);
        for key in ["id", "x"] {
            let join = hash_join(&sides, &[key], JoinType::LeftAnti).with_null_aware(true);
            check(join.build_exec().unwrap()).await;
        }
        for kind in KINDS {
            check(hash_join(&sides, &["x"], kind).build_exec().unwrap()).await;
        }
    }
}

#[tokio::test]
async fn ranges_in_every_kind_of_join() {
    let sides = sides(&DataType::Int64, BUILD_ROWS, 12);
    let both = |first, second| op(first, And, second);
    let band = || both(op(a("x"), GtEq, b("x")), op(b("y"), Gt, a("x")));
    let conditions = [
        op(a("x"), Lt, b("x")),
        band(),
        both(op(a("x"), LtEq, b("y")), op(a("y"), GtEq, b("x"))),
        both(
            op(a("x"), LtEq, b("x")),
            op(is_null(a("y")), Or, op(b("x"), Lt, a("y"))),
        ),
        both(
            op(a("x"), GtEq, b("x")),
            op(op(a("x"), Lt, b("y")), Or, is_null(b("y"))),
        ),
        both(
            op(a("id"), Gt, b("id")),
            both(band(), op(a("y"), NotEq, b("y"))),
        ),
        both(
            is_null(a("x")),
            both(op(b("y"), Gt, lit(0_i64)), op(a("y"), NotEq, b("y"))),
        ),
        both(op(a("k"), IsNotDistinctFrom, b("k")), band()),
    ];
    for condition in &conditions {
        for kind in KINDS {
            check_condition(condition, &sides, kind).await;
        }
    }
}

#[tokio::test]
async fn a_cross_join_has_the_rows_of_datafusions() {
    for (build_rows, probe_rows) in [(0, 5), (1, 700), (10, 200), (90, 10)] {
        let (build, probe) = sides(&DataType::Utf8View, build_rows, probe_rows);
        check(Arc::new(CrossJoinExec::new(build, probe))).await;
    }
}

#[tokio::test]
async fn ranges_of_every_type() {
    let condition = op(op(a("x"), LtEq, b("x")), And, op(a("y"), Gt, b("x")));
    for data_type in flat_types() {
        let sides = sides(&data_type, BUILD_ROWS, 20);
        check_condition(&condition, &sides, JoinType::Full).await;
    }
}

#[tokio::test]
async fn a_bound_raises_no_error_for_rows_that_are_never_compared() {
    let sides = sides(&DataType::Int64, BUILD_ROWS, 12);
    for (own, other) in [(a("id"), b("x")), (b("id"), a("x"))] {
        let bound = op(op(lit(40_i64), Divide, own.clone()), Lt, other);
        let condition = guarded(op(own, NotEq, lit(0_i64)), bound);
        check_condition(&condition, &sides, JoinType::Full).await;
    }
}

#[tokio::test]
async fn matches_keep_the_order_of_the_build_side() {
    let sides = sides(&DataType::Int64, BUILD_ROWS, 10);
    let filter = filter_of(&op(a("x"), Lt, b("x")), &sides);
    let join = hash_join(&sides, &["k"], JoinType::Inner).with_filter(Some(filter));
    let batches = ours(&join.build_exec().unwrap()).await;
    let mut pairs: Vec<(i64, i64)> = vec![];
    for batch in &batches {
        let ids = |column: usize| {
            batch
                .column(column)
                .as_primitive::<Int64Type>()
                .values()
                .to_vec()
        };
        pairs.extend(ids(NAMES.len()).into_iter().zip(ids(0)));
    }
    assert!(pairs.len() > 100 && pairs.is_sorted());
}

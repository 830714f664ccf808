//! A join that is refused memory gives the rows of one that is not.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::compute::{SortOptions, cast, concat_batches};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{JoinType, NullEquality, Result, resources_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Operator::*;
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::joins::{CrossJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use futures::{FutureExt, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::tests::{KINDS, a, b, filter_of, flat_types, hash_join, op, ours, rows, run, sorted};
use crate::fast_path::Expression;
use crate::{Plan, joined};

/// Grants a request by chance.
#[derive(Debug)]
struct FicklePool {
    chance: f64,
    random: Mutex<StdRng>,
    reserved: AtomicUsize,
}

impl fmt::Display for FicklePool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl MemoryPool for FicklePool {
    fn name(&self) -> &str {
        "fickle"
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        self.reserved.fetch_add(bytes, Relaxed);
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        self.reserved.fetch_sub(bytes, Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        if !self.random.lock().random_bool(self.chance) {
            return resources_err!("not this time");
        }
        self.grow(reservation, bytes);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.reserved.load(Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(0)
    }
}

fn limited(chance: f64) -> Arc<TaskContext> {
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(FicklePool {
        chance,
        random: Mutex::new(StdRng::seed_from_u64(7)),
        reserved: AtomicUsize::new(0),
    }));
    Arc::new(TaskContext::default().with_runtime(runtime.build_arc().unwrap()))
}

fn assert_nothing_is_left(context: &TaskContext) {
    assert_eq!(context.memory_pool().reserved(), 0);
    assert_eq!(context.runtime_env().disk_manager.used_disk_space(), 0);
}

/// Batches of 500 rows, dealt to so many `partitions`.
fn source(rows: &RecordBatch, partitions: usize, is_sorted: bool) -> Plan {
    let mut dealt = vec![vec![]; partitions];
    for (nth, start) in (0..rows.num_rows()).step_by(500).enumerate() {
        dealt[nth % partitions].push(rows.slice(start, 500.min(rows.num_rows() - start)));
    }
    let source = MemorySourceConfig::try_new(&dealt, rows.schema(), None).unwrap();
    let by_id = LexOrdering::new([PhysicalSortExpr::new(a("id"), SortOptions::default())]);
    let orders = by_id.into_iter().filter(|_| is_sorted).collect();
    DataSourceExec::from_data_source(source.try_with_sort_information(orders).unwrap())
}

/// Rows whose `k` is given by their `id`.
fn keyed(seed: u64, count: usize, key: impl Fn(i64) -> Option<i64>) -> RecordBatch {
    let rows = rows(seed, count, &DataType::Int64);
    let mut columns = rows.columns().to_vec();
    columns[1] = Arc::new((0..count as i64).map(key).collect::<Int64Array>());
    RecordBatch::try_new(rows.schema(), columns).unwrap()
}

/// Half of the build rows have the key 0, which few probe rows have, and some keys are NULL.
fn skewed(is_sorted: bool) -> (Plan, Plan) {
    let build = keyed(1, 4000, |id| (id % 21 > 0).then_some(id % 2 * id));
    let probe = keyed(2, 1100, |id| (id % 50 != 1).then_some(id % 600 * 7));
    (source(&build, 1, is_sorted), source(&probe, 3, is_sorted))
}

/// Runs one partition after another, so it would hang if one waited for the next.
async fn spilling(join: &Plan, chance: f64) -> Vec<RecordBatch> {
    let (context, metrics) = (limited(chance), ExecutionPlanMetricsSet::new());
    let batches = run(join, context.clone(), &metrics).await;
    assert!(chance > 0.0 || metrics.clone_inner().spill_count() > Some(0));
    assert_nothing_is_left(&context);
    batches
}

/// The output of each partition.
fn streams(join: &Plan, context: &Arc<TaskContext>) -> Vec<SendableRecordBatchStream> {
    let (ours, metrics) = (
        super::fast_path(join).unwrap(),
        ExecutionPlanMetricsSet::new(),
    );
    let execute = |partition| {
        ours.execute(join, partition, context.clone(), &metrics)
            .unwrap()
    };
    (0..join.output_partitioning().partition_count())
        .map(execute)
        .collect()
}

async fn side_by_side(join: &Plan, context: &Arc<TaskContext>) -> Vec<Vec<RecordBatch>> {
    let read = |rows: SendableRecordBatchStream| joined(SpawnedTask::spawn(rows.try_collect()));
    let partitions = streams(join, context).into_iter().map(read);
    futures::future::try_join_all(partitions).await.unwrap()
}

async fn check(join: Plan, chance: f64) {
    let found = sorted(&spilling(&join, chance).await);
    let shown = datafusion::physical_plan::displayable(join.as_ref());
    assert!(found == sorted(&ours(&join).await), "{}", shown.one_line());
}

#[tokio::test]
async fn every_kind_of_join_with_a_key_that_has_half_the_rows() {
    let sides = skewed(false);
    for (kind, chance) in KINDS.into_iter().zip([0.0, 0.0, 0.5].into_iter().cycle()) {
        check(
            hash_join(&sides, &["k"], kind).build_exec().unwrap(),
            chance,
        )
        .await;
    }
}

#[tokio::test]
async fn conditions_with_and_without_keys() {
    let (build, probe) = (keyed(1, 1500, |id| Some(id % 2)), keyed(2, 40, Some));
    let sides = (source(&build, 1, false), source(&probe, 2, false));
    let times = |name: &str, factor: i64| op(b(name), Multiply, lit(factor));
    let (from, to) = (
        op(a("id"), GtEq, times("x", 30)),
        op(a("id"), Lt, times("y", 30)),
    );
    let filter = Some(filter_of(&op(from, And, to), &sides));
    for kind in KINDS {
        let (build, probe) = sides.clone();
        let keyless = NestedLoopJoinExec::try_new(build, probe, filter.clone(), &kind, None);
        check(Arc::new(keyless.unwrap()), 0.0).await;
        let keyed = hash_join(&sides, &["k"], kind).with_filter(filter.clone());
        check(keyed.build_exec().unwrap(), 0.0).await;
    }
    let few = source(&probe.slice(0, 3), 2, false);
    check(Arc::new(CrossJoinExec::new(sides.0, few)), 0.0).await;
}

#[tokio::test]
async fn sides_of_no_columns_are_counted() {
    let side = |count: usize| -> Plan {
        let none: [(Expression, String); 0] = [];
        Arc::new(ProjectionExec::try_new(none, source(&keyed(1, count, Some), 2, false)).unwrap())
    };
    let join: Plan = Arc::new(CrossJoinExec::new(side(3000), side(700)));
    let found = spilling(&join, 0.0).await;
    let rows: usize = found.iter().map(RecordBatch::num_rows).sum();
    assert_eq!(rows, 2_100_000);
}

#[tokio::test]
async fn equal_keys_of_every_type_meet() {
    let coded = DataType::Dictionary(DataType::Int32.into(), DataType::Int64.into());
    let same = flat_types().into_iter().chain([coded]);
    let pairs = same.map(|it| (it.clone(), it));
    for (left, right) in pairs.chain([(DataType::Utf8, DataType::Utf8View)]) {
        let (build, probe) = (rows(1, 1500, &left), rows(2, 60, &right));
        let sides = (source(&build, 1, false), source(&probe, 2, false));
        let join = hash_join(&sides, &["x", "k"], JoinType::LeftMark);
        let join = join.with_null_equality(NullEquality::NullEqualsNull);
        check(join.build_exec().unwrap(), 0.0).await;
    }
}

#[tokio::test]
async fn not_in_sees_a_null_in_any_partition() {
    let build = source(&keyed(1, 2100, |id| (id % 7 > 0).then_some(id)), 1, false);
    for (count, null, expected) in [(0, 0, 2100), (700, 700, 1200), (700, 699, 0)] {
        let probe = keyed(2, count, |id| (id != null).then_some(id));
        let sides = (build.clone(), source(&probe, 3, false));
        let join = hash_join(&sides, &["k"], JoinType::LeftAnti).with_null_aware(true);
        let found = spilling(&join.build_exec().unwrap(), 0.0).await;
        assert_eq!(sorted(&found).len(), expected);
    }
}

#[tokio::test]
async fn partitions_are_split_again_and_again() {
    let side = |step: i64| {
        let ids: ArrayRef = Arc::new(Int64Array::from_iter_values((0..12_000).map(|n| n * step)));
        let text = cast(&ids, &DataType::Utf8).unwrap();
        let wide = cast(&ids, &DataType::Decimal256(70, 0)).unwrap();
        let columns = [("id", ids), ("k", text), ("x", wide)];
        RecordBatch::try_from_iter(columns).unwrap()
    };
    let sides = (source(&side(2), 1, false), source(&side(3), 1, true));
    let join = hash_join(&sides, &["k", "x"], JoinType::Inner).with_projection(Some(vec![0]));
    let (context, metrics) = (limited(0.0), ExecutionPlanMetricsSet::new());
    let found = run(&join.build_exec().unwrap(), context, &metrics).await;
    assert!(ids(&found, 0).into_iter().eq((0..4000).map(|n| n * 6)));
    assert!(metrics.clone_inner().spill_count() > Some(8));
}

fn ids(batches: &[RecordBatch], column: usize) -> Vec<i64> {
    let arrays = batches.iter().map(|it| it.column(column));
    let ids = arrays.flat_map(|it| it.as_primitive::<Int64Type>().values().to_vec());
    ids.collect()
}

#[tokio::test]
async fn the_claimed_order_is_kept() {
    use JoinType::*;
    let whole = |batches: Vec<RecordBatch>| concat_batches(&batches[0].schema(), &batches).unwrap();
    for kind in [Inner, Right, RightSemi, RightAnti, RightMark] {
        let join = hash_join(&skewed(true), &["k"], kind).build_exec().unwrap();
        assert!(
            whole(spilling(&join, 0.0).await) == whole(ours(&join).await),
            "{kind}"
        );
    }
    // A sort has moved below the join, and a projection has dropped its key.
    let (build, probe) = skewed(true);
    let renamed = [(a("x"), "id".to_string()), (a("k"), "k".to_string())];
    let probe: Plan = Arc::new(ProjectionExec::try_new(renamed, probe).unwrap());
    let join = hash_join(&(build, probe), &["k"], RightSemi).with_fetch(Some(90));
    let join = join.build_exec().unwrap();
    assert!(whole(spilling(&join, 0.0).await) == whole(ours(&join).await));
}

#[tokio::test]
async fn the_claimed_partitioning_is_kept() {
    let hashed = |input: Plan| -> Plan {
        Arc::new(RepartitionExec::try_new(input, Partitioning::Hash(vec![a("k")], 2)).unwrap())
    };
    for (mode, kind) in [
        (PartitionMode::CollectLeft, JoinType::Right),
        (PartitionMode::Partitioned, JoinType::Left),
    ] {
        let mut outcomes = vec![];
        for context in [limited(0.0), Arc::default()] {
            let (mut build, probe) = skewed(false);
            if mode == PartitionMode::Partitioned {
                build = hashed(build);
            }
            let join = hash_join(&(build, hashed(probe)), &["k"], kind).with_partition_mode(mode);
            let join = join.build_exec().unwrap();
            let partitions = side_by_side(&join, &context).await;
            outcomes.push(partitions.iter().map(|it| sorted(it)).collect::<Vec<_>>());
        }
        assert!(outcomes[0] == outcomes[1], "{mode:?}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn partitions_share_the_work_and_none_waits_for_a_stalled_one() {
    let join = hash_join(&skewed(false), &["k"], JoinType::Full);
    let join = join.build_exec().unwrap();
    let (expected, context) = (sorted(&ours(&join).await), limited(0.0));
    assert!(sorted(&side_by_side(&join, &context).await.concat()) == expected);
    assert_nothing_is_left(&context);

    let mut others = streams(&join, &context);
    let mut stalled = others.remove(0);
    let mut found = Vec::from_iter(stalled.try_next().await.unwrap());
    for rows in others {
        found.extend(rows.try_collect::<Vec<_>>().await.unwrap());
    }
    found.extend(stalled.try_collect::<Vec<_>>().await.unwrap());
    assert!(sorted(&found) == expected);
}

#[tokio::test]
async fn an_error_on_the_probe_side_reaches_every_partition() {
    let (build, probe) = skewed(false);
    let failing = op(lit(1_i64), Divide, op(a("id"), Minus, lit(700_i64)));
    let columns = [(a("id"), "id".to_string()), (failing, "k".to_string())];
    let probe: Plan = Arc::new(ProjectionExec::try_new(columns, probe).unwrap());
    let join = hash_join(&(build, probe), &["k"], JoinType::Left).build_exec();
    for rows in streams(&join.unwrap(), &limited(0.0)) {
        let error = rows.try_collect::<Vec<_>>().await.unwrap_err();
        assert!(error.to_string().contains("Divide by zero"), "{error}");
    }
}

#[tokio::test]
async fn a_join_that_yields_no_row_can_be_cancelled() {
    let side = |count| source(&keyed(1, count, Some), 1, false);
    let sides = (side(20_000), side(20_000));
    let filter = filter_of(&op(op(a("id"), Plus, b("id")), Lt, lit(0_i64)), &sides);
    let join = NestedLoopJoinExec::try_new(sides.0, sides.1, Some(filter), &JoinType::Inner, None);
    let join = Arc::new(join.unwrap()) as Plan;
    for context in [limited(1.0), limited(0.0)] {
        let mut rows = streams(&join, &context).remove(0);
        for _ in 0..60 {
            assert!(rows.next().now_or_never().is_none());
            tokio::task::yield_now().await;
        }
        drop(rows);
        assert_nothing_is_left(&context);
    }
}

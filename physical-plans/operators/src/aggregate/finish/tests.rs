//! With no memory to spare, the aggregate gives the rows that DataFusion's gives with plenty.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringViewArray};
use arrow::datatypes::Int64Type;
use datafusion::datasource::MemTable;
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::{collect, displayable};
use datafusion::prelude::{SessionConfig, SessionContext, col};
use futures::TryStreamExt;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::aggregate::tests::{batch, fused, plan, session, sorted_rows};
use crate::{FastPathExec, FusedAggregateExec, Plan, rewrite_up};

fn limited(bytes: usize) -> Arc<TaskContext> {
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(bytes, 1.0);
    let config = SessionConfig::new().with_target_partitions(2);
    let context = TaskContext::default().with_session_config(config);
    Arc::new(context.with_runtime(runtime.build_arc().unwrap()))
}

fn assert_nothing_is_left(context: &TaskContext) {
    assert_eq!(context.memory_pool().reserved(), 0);
    assert_eq!(context.runtime_env().disk_manager.used_disk_space(), 0);
}

fn spilled_bytes(plan: &Plan) -> usize {
    let own = plan.metrics().and_then(|it| it.spilled_bytes());
    own.unwrap_or(0)
        + plan
            .children()
            .into_iter()
            .map(spilled_bytes)
            .sum::<usize>()
}

/// Half the rows have the `k` 0. `day` ascends, and `word` has so many bytes.
fn rows(count: usize, word_bytes: usize) -> Vec<RecordBatch> {
    let mut random = StdRng::seed_from_u64(20);
    let mut draw = |most: usize| -> Vec<Option<i64>> {
        let value = |_| (random.random_bool(0.95)).then(|| random.random_range(0..most as i64));
        (0..count).map(value).collect()
    };
    let k: Int64Array = draw(60)
        .iter()
        .map(|k| k.map(|k| (k - 30).max(0)))
        .collect();
    let word = |at: &Option<i64>| at.map(|at| at.to_string() + &"x".repeat(word_bytes));
    let words: StringViewArray = match word_bytes {
        0 => StringViewArray::new_null(count),
        _ => draw(count).iter().map(word).collect(),
    };
    let day = Int64Array::from_iter_values((0..count).map(|row| (row.max(count / 2) / 7) as i64));
    let all = batch(vec![
        ("k", Arc::new(k) as ArrayRef),
        ("day", Arc::new(day) as ArrayRef),
        ("v", Arc::new(Int64Array::from(draw(count))) as ArrayRef),
        ("word", Arc::new(words) as ArrayRef),
    ]);
    let step = count / 20;
    (0..20).map(|at| all.slice(at * step, step)).collect()
}

async fn check(batches: &[RecordBatch], sql: &str) {
    check_under(1, batches, sql).await;
}

const PLENTY: usize = 1 << 30;

/// In one stage, in two, and fused.
async fn check_under(limit: usize, batches: &[RecordBatch], sql: &str) {
    let (one, two) = (session(batches, 1), session(batches, 2));
    let (single, stages) = (plan(&one, sql).await, plan(&two, sql).await);
    let expected = sorted_rows(&single, one.task_ctx()).await;
    let fused = rewrite_up(plan(&two, sql).await, |it| {
        Ok(FusedAggregateExec::of(it, None))
    });
    for plan in [single, stages, fused.unwrap()] {
        let (plan, context) = (FastPathExec::throughout(plan).unwrap(), limited(limit));
        let shown = displayable(plan.as_ref()).indent(false).to_string();
        let rows = sorted_rows(&plan, context.clone()).await;
        assert!(rows == expected, "{shown}");
        assert_eq!(spilled_bytes(&plan) > 0, limit < PLENTY, "{shown}");
        drop(plan);
        assert_nothing_is_left(&context);
    }
}

#[tokio::test]
async fn partitions_spill_and_are_split_again() {
    let sql = "SELECT word, count(*), max(v) FROM t GROUP BY 1";
    check(&rows(1000, 3000), sql).await;
}

#[tokio::test]
async fn grouping_sets_spill() {
    let sql = "SELECT k, word, sum(v), count(DISTINCT day) FROM t GROUP BY CUBE (k, word)";
    check(&rows(400, 2000), sql).await;
}

const DISTINCT_CALLS: &str = "count(DISTINCT word), sum(DISTINCT v) FILTER (WHERE k < 9), \
    median(DISTINCT v), sum(v), first_value(v ORDER BY v)";

#[tokio::test]
async fn distinct_calls_spill_with_a_group_of_half_the_rows() {
    let sql = format!("SELECT k, {DISTINCT_CALLS} FROM t GROUP BY 1");
    check(&rows(600, 2000), &sql).await;
}

#[tokio::test]
async fn distinct_calls_spill_without_keys() {
    check(&rows(600, 2000), &format!("SELECT {DISTINCT_CALLS} FROM t")).await;
}

#[tokio::test]
async fn long_lists_of_distinct_values_and_large_tables_are_passed_on_in_steps() {
    let batches = rows(24_000, 0);
    for sql in [
        "SELECT count(DISTINCT v * day), sum(DISTINCT v) FROM t",
        "SELECT sum(n), count(*) FROM (SELECT count(*) AS n FROM t GROUP BY ROLLUP (k, v * day))",
    ] {
        check_under(PLENTY, &batches, sql).await;
    }
}

#[tokio::test]
async fn lists_and_joined_strings_spill() {
    let calls = "array_sort(array_agg(word)), length(string_agg(word, ','))";
    check(
        &rows(600, 2000),
        &format!("SELECT k, {calls} FROM t GROUP BY 1"),
    )
    .await;
}

#[tokio::test]
async fn percentiles_are_selected_from_spilled_values() {
    let calls = "median(v), percentile_cont(0.25) WITHIN GROUP (ORDER BY v DESC), count(*)";
    check(&rows(40_000, 0), &format!("SELECT {calls} FROM t")).await;
}

#[tokio::test]
async fn medians_of_large_groups_with_repeated_values() {
    let calls = "median(arrow_cast(v % 3, 'Decimal256(50, 1)')), max(v)";
    let sql = format!("SELECT k > 0, {calls} FROM t GROUP BY 1");
    check(&rows(20_000, 0), &sql).await;
}

#[tokio::test]
async fn sorted_input_gives_sorted_groups_and_a_long_segment_spills() {
    let batches = rows(800, 2000);
    for (partitions, keys) in [(1, "day"), (1, "day, word"), (2, "day, word")] {
        let config = SessionConfig::new().with_target_partitions(partitions);
        let config = config.set_bool("datafusion.optimizer.prefer_existing_sort", true);
        let session = SessionContext::new_with_config(config);
        let table = MemTable::try_new(batches[0].schema(), vec![batches.clone(); partitions]);
        let order = vec![vec![col("day").sort(true, false)]];
        let table = table.unwrap().with_sort_order(order);
        session.register_table("t", Arc::new(table)).unwrap();
        let calls = "count(DISTINCT word), count(*), median(v)";
        let sql = format!("SELECT {keys}, {calls} FROM t GROUP BY {keys} ORDER BY day");
        let expected = sorted_rows(&plan(&session, &sql).await, session.task_ctx()).await;

        let plan = FastPathExec::throughout(plan(&session, &sql).await).unwrap();
        let shown = displayable(plan.as_ref()).indent(false).to_string();
        assert!(
            shown.contains("Sorted") && !shown.contains("SortExec"),
            "{shown}"
        );
        // DataFusion's merges need memory of their own.
        let context = match partitions {
            1 => limited(1),
            _ => session.task_ctx(),
        };
        assert!(
            sorted_rows(&plan, context.clone()).await == expected,
            "{shown}"
        );
        if partitions == 1 {
            assert!(spilled_bytes(&plan) > 0, "{shown}");
            let groups = collect(plan, context).await.unwrap();
            let days = groups
                .iter()
                .map(|it| it.column(0).as_primitive::<Int64Type>());
            assert!(days.flat_map(|days| days.values()).is_sorted());
        }
    }
}

const WORDS: &str = "SELECT word, count(*) FROM t GROUP BY 1";

#[tokio::test]
async fn only_a_part_spills_when_most_fits() {
    let session = session(&rows(2000, 2000), 2);
    let mut spilled = vec![];
    for limit in [1, 3 << 20, 64 << 20] {
        let plan = fused(&plan(&session, WORDS).await, None);
        collect(plan.clone(), limited(limit)).await.unwrap();
        spilled.push(spilled_bytes(&plan));
    }
    assert!(spilled[0] > spilled[1] && spilled[1] > 0, "{spilled:?}");
    assert_eq!(spilled[2], 0);
}

#[tokio::test]
async fn a_dropped_stream_frees_everything_though_other_partitions_never_came() {
    let session = session(&rows(600, 2000), 2);
    let (plan, context) = (fused(&plan(&session, WORDS).await, None), limited(1));
    let mut groups = plan.execute(0, context.clone()).unwrap();
    groups.try_next().await.unwrap().unwrap();
    assert!(context.runtime_env().disk_manager.used_disk_space() > 0);
    drop(groups);
    assert_nothing_is_left(&context);
    let again = sorted_rows(&plan, context).await;
    assert!(again == sorted_rows(&plan, session.task_ctx()).await && again.len() > 300);
}

#[tokio::test]
async fn one_result_that_is_larger_than_the_limit_is_refused() {
    let word = StringViewArray::from_iter_values(["x".repeat(1 << 20)]);
    let session = session(&vec![batch(vec![("word", Arc::new(word))]); 40], 1);
    let plan = plan(&session, "SELECT array_agg(word) FROM t").await;
    let plan = FastPathExec::throughout(plan).unwrap();
    let error = collect(plan, limited(1 << 20))
        .await
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("single group in array_agg(t.word)"),
        "{error}"
    );
}

#[tokio::test]
async fn distinct_keys_with_a_limit_stop_reading_early() {
    let session = session(&rows(2000, 1), 1);
    let plan = plan(&session, "SELECT DISTINCT v FROM t LIMIT 150").await;
    let plan = FastPathExec::throughout(plan).unwrap();
    let mut rows = sorted_rows(&plan, limited(1)).await;
    rows.dedup();
    assert_eq!(rows.len(), 150);
    let mut aggregate = &plan;
    while aggregate.name() != "AggregateExec" {
        aggregate = aggregate.children()[0];
    }
    let groups = aggregate.metrics().unwrap().output_rows().unwrap();
    assert!((150..300).contains(&groups), "{groups}");
}

//! The aggregate gives the rows of DataFusion's operators.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, Float64Array, Int32Array, Int64Array, RecordBatch,
    StringViewArray,
};
use arrow::datatypes::Int64Type;
use arrow::row::{RowConverter, SortField};
use datafusion::datasource::MemTable;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::collect;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::TryStreamExt;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::block::{Block, STATES};
use super::hashed::HashedKeys;
use crate::{FastPathExec, FusedAggregateExec, Plan, rewrite_up};

pub(super) fn batch(columns: Vec<(&str, ArrayRef)>) -> RecordBatch {
    let columns = columns.into_iter().map(|(name, it)| (name, it, true));
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

/// Numbers below `count`, and a few NULLs.
fn draw(random: &mut StdRng, count: i64) -> Vec<Option<i64>> {
    let value = |_| (random.random_bool(0.9)).then_some(random.random_range(0..count));
    (0..100).map(value).collect()
}

/// `turning` is dense in the first batches only.
fn mixed() -> Vec<RecordBatch> {
    let (mut random, mut batches) = (StdRng::seed_from_u64(19), vec![]);
    for at in 0..6 {
        let step: i64 = if at < 3 { 1 } else { 1 << 40 };
        let mut column = |count| draw(&mut random, count).into_iter();
        let small: Int32Array = column(5).map(|it| it.map(|it| it as i32)).collect();
        let turning: Int64Array = column(40).map(|it| it.map(|it| it * step)).collect();
        let float: Float64Array = column(4).map(|it| it.map(|it| 1.0 / it as f64)).collect();
        let flag: BooleanArray = column(2).map(|it| it.map(|it| it == 1)).collect();
        let text = |it: i64| "ab".repeat(it as usize / 3) + ["", "x", "y"][it as usize % 3];
        let text: StringViewArray = column(30).map(|it| it.map(text)).collect();
        let v: Int64Array = column(50).collect();
        batches.push(batch(vec![
            ("small", Arc::new(small) as ArrayRef),
            ("turning", Arc::new(turning) as ArrayRef),
            ("ratio", Arc::new(float) as ArrayRef),
            ("flag", Arc::new(flag) as ArrayRef),
            ("word", Arc::new(text) as ArrayRef),
            ("v", Arc::new(v) as ArrayRef),
        ]));
    }
    batches
}

/// With `batches` as the table `t`.
pub(super) fn session(batches: &[RecordBatch], partitions: usize) -> SessionContext {
    let mut parts = vec![vec![]; partitions];
    for (at, batch) in batches.iter().enumerate() {
        parts[at % partitions].push(batch.clone());
    }
    let config = SessionConfig::new().with_target_partitions(partitions);
    let session = SessionContext::new_with_config(config.with_round_robin_repartition(false));
    let table = MemTable::try_new(batches[0].schema(), parts).unwrap();
    session.register_table("t", Arc::new(table)).unwrap();
    session
}

pub(super) async fn plan(session: &SessionContext, sql: &str) -> Plan {
    let frame = session.sql(sql).await.unwrap();
    frame.create_physical_plan().await.unwrap()
}

/// The plan's last aggregate, fused.
pub(super) fn fused(plan: &Plan, limit: Option<usize>) -> Plan {
    FusedAggregateExec::of(plan, limit).unwrap_or_else(|| fused(plan.children()[0], limit))
}

pub(super) async fn sorted_rows(plan: &Plan, context: Arc<TaskContext>) -> Vec<Vec<u8>> {
    let schema = plan.schema();
    let types = schema.fields().iter().map(|it| it.data_type().clone());
    let converter = RowConverter::new(types.map(SortField::new).collect()).unwrap();
    let mut all = vec![];
    for batch in collect(plan.clone(), context).await.unwrap() {
        assert_eq!(batch.schema(), schema);
        let rows = converter.convert_columns(batch.columns()).unwrap();
        all.extend(rows.iter().map(|row| row.as_ref().to_vec()));
    }
    all.sort();
    all
}

/// In one stage, in two, and fused.
async fn check(queries: &[String]) {
    let batches = mixed();
    let (one, three) = (session(&batches, 1), session(&batches, 3));
    for sql in queries {
        let (single, stages) = (plan(&one, sql).await, plan(&three, sql).await);
        let expected = sorted_rows(&single, one.task_ctx()).await;
        let fused = rewrite_up(stages.clone(), |it| Ok(FusedAggregateExec::of(it, None)));
        for plan in [single, stages, fused.unwrap()] {
            let plan = FastPathExec::throughout(plan).unwrap();
            assert!(
                sorted_rows(&plan, one.task_ctx()).await == expected,
                "{sql}"
            );
        }
    }
}

async fn check_keys(keys: &[&str]) {
    let query = |keys: &&str| format!("SELECT {keys}, count(*), sum(v) FROM t GROUP BY {keys}");
    check(&keys.iter().map(query).collect::<Vec<_>>()).await;
}

#[tokio::test]
async fn keys_of_fixed_width_and_strings() {
    check_keys(&["small", "turning", "ratio", "word", "small, word, flag"]).await;
}

#[tokio::test]
async fn keys_that_are_converted() {
    check_keys(&[
        "arrow_cast(word, 'LargeUtf8')",
        "arrow_cast(v, 'Decimal256(50, 2)')",
        "arrow_cast(arrow_cast(word, 'Utf8'), 'Dictionary(Int32, Utf8)')",
        "struct(small, word)",
    ])
    .await;
}

#[tokio::test]
async fn filters_distinct_calls_and_ordered_calls() {
    let calls = "count(DISTINCT word), sum(DISTINCT v) FILTER (WHERE flag), sum(v), min(word)";
    check(&[
        format!("SELECT small, {calls} FROM t GROUP BY 1"),
        format!("SELECT {calls} FROM t"),
        format!("SELECT {calls} FROM t WHERE v % 2 = 5"),
        "SELECT word, median(v), first_value(v ORDER BY v) FROM t GROUP BY 1".into(),
    ])
    .await;
}

#[tokio::test]
async fn extremes_of_strings_and_medians() {
    let calls = "min(word), max(word), max(word) FILTER (WHERE flag), \
        min(arrow_cast(word, 'BinaryView')), median(ratio), median(v) FILTER (WHERE flag)";
    check(&[
        format!("SELECT small, {calls} FROM t GROUP BY 1"),
        format!("SELECT turning, {calls} FROM t GROUP BY 1"),
    ])
    .await;
}

#[tokio::test]
async fn grouping_sets() {
    let select = "SELECT small, word, count(*) FILTER (WHERE flag), median(v), count(DISTINCT v)";
    check(&[
        format!("{select} FROM t GROUP BY CUBE (small, word)"),
        format!("{select} FROM t GROUP BY GROUPING SETS ((small), (word), (small), ())"),
        format!("{select} FROM t WHERE v % 2 = 5 GROUP BY ROLLUP (small, word)"),
    ])
    .await;
}

#[test]
fn keys_with_one_tag_get_their_own_groups() {
    let words = ["a long string, 1", "a long string, 2", "", "short"].map(Some);
    let rows: [usize; 10] = [0, 1, 4, 0, 2, 3, 4, 1, 3, 2];
    let key: StringViewArray = rows
        .iter()
        .map(|&at| words.get(at).copied().flatten())
        .collect();
    let mut block = Block::new(STATES, rows.len(), vec![Arc::new(key)], vec![]);
    block.tags = Some(vec![0_u32; rows.len()].into());
    let (mut table, mut groups) = (HashedKeys::new(&block.keys, 0), vec![]);
    for _ in 0..2 {
        table.assign(&block, &mut groups).unwrap();
        assert_eq!(groups, [0, 1, 2, 0, 3, 4, 2, 1, 4, 3]);
    }
}

#[test]
fn strings_that_differ_in_one_byte_get_their_own_groups() {
    for length in 12..40 {
        let word = |at: usize| "a".repeat(at) + "b" + &"a".repeat(length - at - 1);
        let words = std::iter::once("a".repeat(length)).chain((0..length).map(word));
        let words: Vec<String> = words.collect();
        let key = StringViewArray::from_iter_values(words.iter().chain(&words));
        let rows = 2 * words.len();
        let expected: Vec<usize> = (0..rows).map(|row| row % words.len()).collect();
        let mut block = Block::new(STATES, rows, vec![Arc::new(key)], vec![]);
        for tags in [None, Some(vec![0_u32; rows])] {
            block.tags = tags.map(Into::into);
            let (mut table, mut groups) = (HashedKeys::new(&block.keys, 0), vec![]);
            table.assign(&block, &mut groups).unwrap();
            assert_eq!(groups, expected, "{length}");
        }
    }
}

#[test]
fn a_run_ends_where_any_key_changes_or_becomes_null() {
    // A NULL has the bytes of the empty string, or of 0.
    let word = |row: usize| [Some(""), None, Some("a string of some length")][row / 10 % 3];
    let number = |row: usize| [Some(0_i64), None, Some(1)][row / 25 % 3];
    // As after a join, equal strings have equal views.
    let words: StringViewArray = (0..3).map(|at| word(at * 10)).collect();
    let places = Int32Array::from_iter_values((0..400).map(|row| row / 10 % 3));
    let words = arrow::compute::take(&words, &places, None).unwrap();
    let numbers: Int64Array = (0..400).map(number).collect();
    let keys: Vec<ArrayRef> = vec![words, Arc::new(numbers)];
    let block = Block::new(STATES, 400, keys, vec![]);
    let (mut table, mut groups) = (HashedKeys::new(&block.keys, 0), vec![]);
    let mut known = std::collections::HashMap::new();
    for (start, rows) in [(3, 390), (9, 2), (0, 0), (17, 100)] {
        let mut expected = vec![];
        for row in start..start + rows {
            let next = known.len();
            expected.push(*known.entry((word(row), number(row))).or_insert(next));
        }
        let part = block.slice(start, rows);
        table.assign(&part, &mut groups).unwrap();
        assert_eq!(groups, expected);
    }
}

#[test]
fn many_keys_with_one_tag_do_not_take_a_round_each() {
    let key = Int64Array::from_iter_values((0..20_000).map(|row| row % 10_000));
    let mut block = Block::new(STATES, 20_000, vec![Arc::new(key.clone())], vec![]);
    block.tags = Some(vec![7_u32; block.rows].into());
    let (mut table, mut groups) = (HashedKeys::new(&block.keys, 0), vec![]);
    table.assign(&block, &mut groups).unwrap();
    assert_eq!(table.count(), 10_000);
    let kept = table.take_keys().unwrap();
    let kept = kept[0].as_primitive::<Int64Type>();
    let found = groups.iter().map(|&group| kept.value(group));
    assert_eq!(Int64Array::from_iter_values(found), key);
}

/// Keys that are far apart, each of which comes twice.
fn sparse(groups: i64) -> Vec<RecordBatch> {
    let keys = (0..2 * groups).map(|row| row % groups * 1_000_003);
    let keys = Int64Array::from_iter_values(keys);
    let rows = batch(vec![("k", Arc::new(keys) as ArrayRef)]);
    let step = rows.num_rows() / 20;
    (0..20).map(|at| rows.slice(at * step, step)).collect()
}

const COUNTS: &str = "SELECT k, count(*) FROM t GROUP BY k";

/// How many groups there are, each of which must have two rows.
fn count_pairs(batches: &[RecordBatch]) -> usize {
    for batch in batches {
        let counts = batch.column(1).as_primitive::<Int64Type>();
        assert!(counts.values().iter().all(|&count| count == 2));
    }
    batches.iter().map(RecordBatch::num_rows).sum()
}

#[tokio::test]
async fn states_and_rows_that_passed_the_table_meet_in_their_partition() {
    let session = session(&sparse(130_000), 1);
    let plan = FastPathExec::throughout(plan(&session, COUNTS).await).unwrap();
    let batches = collect(plan, session.task_ctx()).await.unwrap();
    assert_eq!(count_pairs(&batches), 130_000);
}

#[tokio::test]
async fn one_output_partition_can_take_all_groups_in_each_run() {
    let session = session(&sparse(1000), 3);
    let plan = fused(&plan(&session, COUNTS).await, None);
    for _ in 0..2 {
        let _never_polled = plan.execute(0, session.task_ctx()).unwrap();
        let batches = plan.execute(1, session.task_ctx()).unwrap();
        let batches: Vec<_> = batches.try_collect().await.unwrap();
        assert_eq!(count_pairs(&batches), 1000);
    }
}

#[tokio::test]
async fn a_limit_keeps_few_groups_and_all_their_rows() {
    let session = session(&sparse(1000), 3);
    let plan = fused(&plan(&session, COUNTS).await, Some(7));
    let batches = collect(plan, session.task_ctx()).await.unwrap();
    assert!((7..100).contains(&count_pairs(&batches)));
}

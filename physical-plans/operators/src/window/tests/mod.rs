//! Our windows against DataFusion's, on generated rows.

mod large;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringViewArray,
};
use arrow::compute::concat_batches;
use arrow::util::display::array_value_to_string;
use datafusion::common::{Result, resources_err};
use datafusion::datasource::MemTable;
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::{collect, displayable};
use datafusion::prelude::{SessionConfig, SessionContext};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::batches::columns;
use super::partitions::{Partitions, runs};
use super::placement::place_windows;
use super::spec::Window;
use crate::Plan;

const ROWS: usize = 240;

/// Refuses all memory to our operators, if it is tight, once its grants are used up.
#[derive(Debug, Default)]
struct Pool {
    is_tight: bool,
    grants: AtomicUsize,
    reserved: AtomicUsize,
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "test"
    }
    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        self.reserved.fetch_add(bytes, Relaxed);
    }
    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        self.reserved.fetch_sub(bytes, Relaxed);
    }
    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let name = reservation.consumer().name();
        let grant = || {
            self.grants
                .fetch_update(Relaxed, Relaxed, |it| it.checked_sub(1))
        };
        if self.is_tight && ["WindowExec", "PartitionTopKExec"].contains(&name) && grant().is_err()
        {
            return resources_err!("the pool is tight");
        }
        self.grow(reservation, bytes);
        Ok(())
    }
    fn reserved(&self) -> usize {
        self.reserved.load(Relaxed)
    }
    fn memory_limit(&self) -> MemoryLimit {
        match self.is_tight {
            true => MemoryLimit::Finite(256 << 10),
            false => MemoryLimit::Infinite,
        }
    }
}

fn session(partitions: usize, is_tight: bool) -> SessionContext {
    session_of(ROWS, 8, partitions, is_tight)
}

/// A table `t`. Only `id` is unique, and the floats add up exactly.
fn session_of(rows: usize, batch_size: usize, partitions: usize, is_tight: bool) -> SessionContext {
    let mut random = StdRng::seed_from_u64(7);
    let mut numbers = |count: i64| -> Vec<Option<i64>> {
        let number = |_| Some(random.random_range(-2..count)).filter(|&it| it != 0);
        (0..rows).map(number).collect()
    };
    let integers = |values: Vec<Option<i64>>| -> ArrayRef { Arc::new(Int64Array::from(values)) };
    let strings = |values: Vec<Option<i64>>| -> ArrayRef {
        let text = |it: i64| format!("{}{it}", "a long prefix ".repeat(it as usize % 2));
        let values = values.into_iter().map(|it| it.map(text));
        Arc::new(values.collect::<StringViewArray>())
    };
    let quarters = (numbers(40).into_iter()).map(|it| it.map(|it| it as f64 / 4.0));
    let floats: ArrayRef = Arc::new(quarters.collect::<Float64Array>());
    let flags = (numbers(4).into_iter()).map(|it| it.map(|it| it > 0));
    let ids = (0..rows as i64).map(|row| Some(row * 77 % rows as i64));
    let all = RecordBatch::try_from_iter([
        ("id", integers(ids.collect())),
        ("g", strings(numbers(6))),
        ("h", integers(numbers(2))),
        ("k", integers(numbers(9))),
        ("x", integers(numbers(20))),
        ("s", strings(numbers(12))),
        ("f", floats),
        ("b", Arc::new(BooleanArray::from_iter(flags))),
    ])
    .unwrap();
    let batches = (0..rows)
        .step_by(batch_size)
        .map(|start| all.slice(start, batch_size));
    let table = MemTable::try_new(all.schema(), vec![batches.collect()]).unwrap();
    let config = SessionConfig::new()
        .with_target_partitions(partitions)
        .with_batch_size(batch_size);
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(Pool {
        is_tight,
        ..Pool::default()
    }));
    let session = SessionContext::new_with_config_rt(config, runtime.build_arc().unwrap());
    session.register_table("t", Arc::new(table)).unwrap();
    session
}

async fn plan(session: &SessionContext, sql: &str) -> Plan {
    let query = session.sql(sql).await.unwrap();
    query.create_physical_plan().await.unwrap()
}

async fn rows(session: &SessionContext, plan: Plan) -> Vec<Vec<String>> {
    let mut rows = vec![];
    for batch in collect(plan, session.task_ctx()).await.unwrap() {
        for row in 0..batch.num_rows() {
            let text = |column: &ArrayRef| array_value_to_string(column.as_ref(), row).unwrap();
            rows.push(batch.columns().iter().map(text).collect());
        }
    }
    rows
}

/// Our plan for `sql` mentions `expected`, and gives DataFusion's rows.
async fn check(session: &SessionContext, sql: &str, expected: &str, is_ordered: bool) {
    let ours = place_windows(plan(session, sql).await, false).unwrap();
    let text = displayable(ours.as_ref()).indent(false).to_string();
    assert!(text.contains(expected), "{text}");
    let mut ours = rows(session, ours).await;
    let mut builtin = rows(session, plan(session, sql).await).await;
    if !is_ordered {
        ours.sort();
        builtin.sort();
    }
    assert!(!ours.is_empty(), "{sql}");
    assert_eq!(ours, builtin, "{sql}");
}

fn over(calls: &[&str], window: &str) -> String {
    let call = |(at, call): (usize, &&str)| format!("{call} OVER ({window}) AS c{at}");
    let calls: Vec<String> = calls.iter().enumerate().map(call).collect();
    format!("SELECT id, {} FROM t", calls.join(", "))
}

const RANKS: [&str; 4] = ["rank()", "dense_rank()", "percent_rank()", "cume_dist()"];
const AGGREGATES: [&str; 5] = ["sum(x)", "avg(f)", "count(x)", "max(f)", "max(s)"];
const FILTERED: [&str; 5] = [
    "sum(x) FILTER (WHERE b)",
    "count(*) FILTER (WHERE b)",
    "min(s) FILTER (WHERE b)",
    "count(DISTINCT s) FILTER (WHERE b)",
    "median(f) FILTER (WHERE b)",
];
const POSITIONS: [&str; 7] = [
    "row_number()",
    "ntile(4)",
    "lag(s)",
    "lead(x, 2, 99)",
    "first_value(s)",
    "last_value(x) IGNORE NULLS",
    "nth_value(f, 2)",
];

fn hashed_queries() -> [String; 7] {
    let by_id = "PARTITION BY g ORDER BY k DESC, id ROWS BETWEEN 3 PRECEDING AND 1 FOLLOWING";
    [
        over(&RANKS, "PARTITION BY g, h ORDER BY s DESC, f"),
        over(&POSITIONS, by_id),
        over(&AGGREGATES, by_id),
        over(&AGGREGATES, "PARTITION BY h, g"),
        over(&AGGREGATES, "PARTITION BY h ORDER BY f NULLS FIRST"),
        over(
            &AGGREGATES,
            "PARTITION BY g ORDER BY k GROUPS BETWEEN 2 PRECEDING AND 1 FOLLOWING",
        ),
        over(
            &AGGREGATES,
            "PARTITION BY g ORDER BY k DESC RANGE BETWEEN 1 PRECEDING AND 2 FOLLOWING",
        ),
    ]
}

#[tokio::test]
async fn hashed_windows_give_the_same_rows() {
    let session = session(3, false);
    for sql in hashed_queries() {
        check(&session, &sql, "mode=Hashed", false).await;
    }
    let others = ["sum(x) FILTER (WHERE k > 2)", "bit_or(x)"];
    let sql = over(&others, "PARTITION BY g ORDER BY id");
    check(&session, &sql, "mode=Hashed", false).await;
    for window in [
        "PARTITION BY g",
        "PARTITION BY g ORDER BY k GROUPS 1 PRECEDING",
    ] {
        check(&session, &over(&FILTERED, window), "mode=Hashed", false).await;
    }
}

/// `FILTER`, `IGNORE NULLS` and reversal are read from the end of a call's `Debug` text.
#[tokio::test]
async fn a_literal_does_not_pass_for_a_clause() {
    let calls = [
        "sum(x) FILTER (WHERE s > 'a filter: None }')",
        "lag(s, 1, 'is_reversed: true, ignore_nulls: false }')",
        "last_value(s > 'a is_reversed: false, ignore_nulls: false }') IGNORE NULLS",
        "last_value(s > 'a is_reversed: false, ignore_nulls: true }')",
    ];
    let sql = over(&calls, "PARTITION BY g ORDER BY id");
    check(&session(2, false), &sql, "mode=Hashed", false).await;
}

/// A function that fails is evaluated again by DataFusion, so the answers would not show it.
#[tokio::test]
async fn the_common_functions_are_vectorized() {
    let session = session(1, false);
    for sql in hashed_queries() {
        let mut node = plan(&session, &sql).await;
        let window = loop {
            match Window::of(&node) {
                Some(window) => break window,
                None => node = Arc::clone(node.children()[0]),
            }
        };
        let input = Arc::clone(node.children()[0]);
        let batches = collect(input, session.task_ctx()).await.unwrap();
        let batch = concat_batches(&window.input_schema, &batches).unwrap();
        let bounds = runs(&columns(&window.partition_by, &batch).unwrap(), ROWS).unwrap();
        let partitions = Partitions {
            batch: &batch,
            bounds: &bounds,
            order_by: &window.order_by,
        };
        for (expr, function) in window.exprs.iter().zip(&window.functions) {
            let function = function.as_ref().expect(&sql);
            let column = function.evaluate(expr.as_ref(), &partitions);
            let column = column.unwrap().expect(&sql);
            assert_eq!(column.data_type(), expr.field().unwrap().data_type());
        }
    }
}

#[tokio::test]
async fn an_order_that_is_relied_on_stays() {
    let sql = over(&["lead(x)", "avg(f)"], "PARTITION BY g ORDER BY id");
    let with_key = sql.replace("SELECT id", "SELECT g");
    let grouped = format!("SELECT g, max(c0), max(c1) FROM ({with_key}) GROUP BY g");
    for partitions in [1, 2] {
        let session = session(partitions, false);
        let sorted = format!("{sql} ORDER BY g, id");
        check(&session, &sorted, "WindowExec: mode=Sorted", true).await;
        let page = format!("{sorted} LIMIT 5 OFFSET 2");
        check(&session, &page, "WindowExec", true).await;
        let ordered = format!("{grouped} ORDER BY g");
        check(&session, &ordered, "WindowExec", true).await;
    }
    check(&session(2, false), &grouped, "mode=Hashed", false).await;
}

#[tokio::test]
async fn windows_in_opposite_orders_share_a_sort() {
    let down = "OVER (PARTITION BY g ORDER BY id DESC)";
    let sql = format!(
        "SELECT id, lag(x) OVER (PARTITION BY g ORDER BY id) AS a, lag(x) {down} AS b, \
         first_value(x) {down} AS c, sum(x) {down} AS d FROM t"
    );
    check(&session(2, false), &sql, "mode=Hashed", false).await;
}

fn first_ranks(call: &str, window: &str, condition: &str) -> String {
    format!(
        "SELECT * FROM ({}) WHERE {condition}",
        over(&[call], window)
    )
}

#[tokio::test]
async fn a_top_k_keeps_the_first_ranks_with_their_ties() {
    let session = session(2, false);
    for (call, window, condition) in [
        ("row_number()", "PARTITION BY g ORDER BY id DESC", "c0 = 1"),
        ("row_number()", "PARTITION BY h ORDER BY s, id", "c0 < 4"),
        ("rank()", "PARTITION BY g ORDER BY k DESC", "c0 = 1"),
        ("rank()", "PARTITION BY g, h ORDER BY f", "c0 <= 2"),
        ("rank()", "ORDER BY k NULLS FIRST", "c0 <= 30"),
        ("dense_rank()", "ORDER BY s DESC", "c0 BETWEEN 2 AND 3"),
        ("dense_rank()", "PARTITION BY g ORDER BY x", "c0 = 3"),
    ] {
        let sql = first_ranks(call, window, condition);
        check(&session, &sql, "PartitionTopKExec", false).await;
    }
}

#[tokio::test]
async fn a_top_k_drops_rows_only_where_no_function_needs_them() {
    let (session, window) = (session(1, false), "PARTITION BY h ORDER BY id");
    let sql = first_ranks("row_number()", window, "c0 <= 2");
    let mut node = place_windows(plan(&session, &sql).await, false).unwrap();
    while node.name() != "PartitionTopKExec" {
        node = Arc::clone(node.children()[0]);
    }
    assert_eq!(rows(&session, node).await.len(), 2 * 4);

    let both = over(&["row_number()", "lead(x, 3)"], window);
    let sql = format!("SELECT * FROM ({both}) WHERE c0 <= 2");
    check(&session, &sql, "WindowExec", false).await;
}

#[tokio::test]
async fn without_memory_the_rows_are_the_same() {
    let session = session(2, true);
    let window = "PARTITION BY h ORDER BY id ROWS 2 PRECEDING";
    check(&session, &over(&AGGREGATES, window), "mode=Hashed", false).await;
    check(&session, &over(&RANKS, "ORDER BY k"), "mode=Sorted", false).await;
    let sql = first_ranks("rank()", "PARTITION BY g ORDER BY k", "c0 <= 2");
    check(&session, &sql, "PartitionTopKExec", false).await;
}

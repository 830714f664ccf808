//! Modules that go wrong. Each ends its query, and nothing else.

use std::time::Duration;

use nearside::{ErrorKind, ProgramLimits, Task};

use super::{Bench, module, write_module};
use crate::lake::{Lake, MIB, url_of, without_cache};
use crate::query::{assert_mentions, collect, expect, failure, open, rows};

const MAIN: &str = "task main() -> (word text)";
const FOREVER: &str = "(loop $again (br $again))";
const HOG: &str = "(loop $again (drop (memory.grow (i32.const 16))) (br $again))";
/// A column at 0 with offsets at 12 and values at 20, and then a name.
const ONE_WORD: &str =
    r"\00\00\00\00\0c\00\00\00\14\00\00\00\00\00\00\00\02\00\00\00ok../secret.txt";
const EMIT: &str = "(call $emit (i32.const 0) (i32.const 1) (i32.const 0))";

async fn bench() -> Bench {
    let lake = Lake::with_events().await;
    lake.write_bytes("_open/a.txt", b"a");
    lake.write_bytes("secret.txt", b"s");
    let limits = ProgramLimits::default().with_time(Duration::from_secs(2));
    Bench::new(lake, limits.with_memory(32 * MIB).with_output(MIB)).await
}

async fn assert_still_serves(bench: &Bench) {
    let sound = bench.program("_open", &module(&bench.lake, &[(MAIN, EMIT)], ONE_WORD), "");
    expect(&bench.pushing, &format!("SELECT * FROM {sound}"), &["ok"]).await;
    let read = expect(
        &bench.pushing,
        "SELECT count(noise) FROM events WHERE kind = 7",
        &["200"],
    )
    .await;
    assert_eq!(read.pushed_row_groups, 10);
    bench.wait_for("node_tasks_running", 0).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_task_that_goes_wrong_ends_its_query() {
    let bench = bench().await;
    let store = |address: u32, value: i32| {
        format!("(i32.store (i32.const {address}) (i32.const {value})) {EMIT}")
    };
    for (body, cause) in [
        (
            FOREVER,
            "the task main ran for more than 2 s; raise --program-timeout",
        ),
        (&format!("{EMIT} unreachable"), "the task main trapped"),
        ("(call 6 (i32.const 0))", "call stack exhausted"),
        ("(drop (i32.load (i32.const -8)))", "out of bounds"),
        (
            HOG,
            "needs more than 32 MiB of memory; raise --program-memory",
        ),
        (
            "(drop (call $open (i32.const 22) (i32.const 13)))",
            r#"tried to open "../secret.txt", outside its path"#,
        ),
        (
            "(drop (call $read (i32.const 1) (i64.const 0) (i32.const 0) (i32.const 1)))",
            "outside its path",
        ),
        (
            "(drop (call $read (i32.const 0) (i64.const 0) (i32.const -1) (i32.const 9)))",
            "outside its memory",
        ),
        (
            "(call $fail (i32.const 20) (i32.const 2))",
            r#"the task main failed with "ok""#,
        ),
        (
            "(call $take (i32.const 64)) (call $take (i32.const 64))",
            "none was offered",
        ),
        (
            "(call $emit (i32.const 1) (i32.const 1) (i32.const 0))",
            "port 1",
        ),
        (
            "(call $emit (i32.const 0) (i32.const -1) (i32.const 0))",
            "outside its memory",
        ),
        (&store(20, -1), "malformed column of text"),
        (&store(12, 5), "malformed column of text"),
        (&store(16, -2), "malformed column of text"),
        (&store(8, -2), "outside its memory"),
        (
            &format!("(loop $again {} (br $again))", store(16, 100_000)),
            "raise --program-output",
        ),
    ] {
        let program = bench.program("_open", &module(&bench.lake, &[(MAIN, body)], ONE_WORD), "");
        for session in bench.sessions() {
            assert_mentions(
                failure(session, &format!("SELECT * FROM {program}")).await,
                cause,
            );
        }
    }
    assert_still_serves(&bench).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_function_that_goes_wrong_ends_its_query() {
    let bench = bench().await;
    for (body, cause) in [
        (FOREVER, "the function f ran for more than 0.2 s"),
        ("unreachable", "the function f trapped"),
        (HOG, "--program-memory"),
        (
            "(drop (call $read (i32.const 0) (i64.const 0) (i32.const 0) (i32.const 1)))",
            "only a task",
        ),
        (EMIT, "fewer values"),
        (
            "(call $emit (i32.const 0) (i32.const 9000) (i32.const 0))",
            "more values",
        ),
    ] {
        let path = module(&bench.lake, &[("function f(bigint) -> boolean", body)], "");
        let create = format!(
            "CREATE OR REPLACE FUNCTION f(BIGINT) RETURNS BOOLEAN LANGUAGE wasm AS '{path}'"
        );
        for session in bench.sessions() {
            rows(session, &create).await;
            assert_mentions(
                failure(session, "SELECT noise FROM events WHERE f(id)").await,
                cause,
            );
        }
    }
    assert_still_serves(&bench).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn what_does_not_fit_is_refused_before_it_runs() {
    let bench = bench().await;
    let (lake, session) = (&bench.lake, &bench.pushing);
    let of = |text: &str| write_module(lake, &wat::parse_str(text).unwrap());
    let clock = r#"(module (import "wasi_snapshot_preview1" "clock_time_get" (func)) (memory (export "memory") 1))"#;
    let sound = module(lake, &[(MAIN, EMIT)], ONE_WORD);
    for (path, arguments, cause) in [
        (write_module(lake, b"int main"), "", "not WebAssembly"),
        (
            write_module(lake, b"\0asm\x01\0\0\0\xff"),
            "",
            "not valid WebAssembly",
        ),
        (
            write_module(lake, &vec![0; 9 << 20]),
            "",
            "larger than 8 MiB",
        ),
        (of(clock), "", "may import only"),
        (of("(module)"), "", "memory"),
        (
            of(r#"(module (func (export "nearside/2 task")))"#),
            "",
            "this release has nearside/1",
        ),
        (module(lake, &[], ""), "", "has no task"),
        (
            sound.clone(),
            ", 1",
            "takes the arguments (), and was given (bigint)",
        ),
        (sound.clone(), ", random()", "constants"),
    ] {
        let sql = format!("SELECT * FROM {}", bench.program("_open", &path, arguments));
        assert_mentions(session.plan(&sql).await.unwrap_err(), cause);
    }

    let tasks = [
        (MAIN, "unreachable"),
        ("task sum() from (n int) -> (n int)", "unreachable"),
    ];
    let main = Task::new(module(lake, &tasks, ""));
    let sum = main.clone().named("sum");
    for (chain, cause) in [
        (
            vec![main.clone(), sum.clone()],
            "the task sum receives (n int), but the task main emits (word text)",
        ),
        (vec![sum], "no task comes before it"),
        (vec![main.clone(), main.clone()], "receives nothing"),
        (
            vec![main.clone().named("other")],
            "no task other, but (main, sum)",
        ),
        (vec![main.with_copies(0)], "copies"),
        (vec![], "a chain has"),
    ] {
        assert_mentions(
            session
                .run_tasks(&bench.url("_open"), chain)
                .await
                .unwrap_err(),
            cause,
        );
    }
    assert_eq!(bench.metric("node_modules_received_total"), 0);

    for session in bench.sessions() {
        let missing = failure(
            session,
            &format!("SELECT * FROM {}", bench.program("none", &sound, "")),
        )
        .await;
        assert_eq!(missing.kind(), ErrorKind::NotFound, "{missing}");
    }
    let plain = lake.node().await;
    let sql = format!(
        "SELECT * FROM run_program('{}_open', '{sound}')",
        url_of(&plain)
    );
    assert_mentions(
        failure(&open(without_cache()).await, &sql).await,
        "--allow-programs",
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_failure_early_in_a_chain_is_not_taken_for_the_end_of_its_rows() {
    let bench = bench().await;
    let drain = format!("(loop $more (br_if $more (call $receive))) {EMIT}");
    let tasks = [
        (MAIN, &*format!("{EMIT} unreachable")),
        ("task last() from (word text) -> (word text)", &drain),
    ];
    let main = Task::new(module(&bench.lake, &tasks, ONE_WORD));
    for session in bench.sessions().repeat(20) {
        let chain = [main.clone(), main.clone().named("last").with_copies(3)];
        let frame = session.run_tasks(&bench.url("_open"), chain).await.unwrap();
        let error = collect(frame.limit(0, Some(1)).unwrap()).await.unwrap_err();
        assert_mentions(error, "the task main trapped");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_limit_or_a_cancel_stops_the_task() {
    let limits = ProgramLimits::default().with_time(Duration::MAX);
    let bench = Bench::new(Lake::with_events().await, limits).await;
    let query = |body: &str| {
        let program = bench.program("", &module(&bench.lake, &[(MAIN, body)], ONE_WORD), "");
        format!("SELECT * FROM {program} LIMIT 2")
    };
    expect(
        &bench.pushing,
        &query(&format!("(loop $again {EMIT} (br $again))")),
        &["ok", "ok"],
    )
    .await;
    bench.wait_for("node_tasks_running", 0).await;

    let running = tokio::spawn(collect(bench.pushing.sql(&query(FOREVER)).await.unwrap()));
    bench.wait_for("node_tasks_running", 1).await;
    running.abort();
    bench.wait_for("node_tasks_running", 0).await;
}

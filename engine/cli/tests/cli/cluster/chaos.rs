//! Kills or freezes one of three workers at seeded moments. `NEARSIDE_TEST_SEED` gives other runs.

use std::collections::BTreeSet;
use std::env;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use super::{EVERY_QUERY, Worker, shell, worker};
use crate::harness::{Home, Run, Running};

const ROWS: usize = 24_000;

/// Small batches spread a task's output over time.
const SETUP: &str = "SET nearside.worker_timeout_ms = 300; \
    SET datafusion.execution.batch_size = 1000; \
    SET datafusion.optimizer.repartition_file_min_size = 1000;";
const ALONE: &str = "SET nearside.min_distributed_bytes = 1000000000000;";

/// What workers have to recover from: nothing, all their output (twice as often), and a part of it.
const FLEETS: [&[&str]; 4] = [
    &[],
    &["--spool-dir", "spool"],
    &["--spool-dir", "spool"],
    &["--spool-dir", "spool", "--spool-size", "128KiB"],
];

#[derive(Clone, Copy)]
enum Rows {
    InOrder,
    InAnyOrder,
    /// So many different rows of the query without its `LIMIT`.
    Any(usize),
}

/// Where a stage's rows are left to chance, the query's answer is not. `{out}` is a new name.
const QUERIES: [(Rows, &str); 17] = [
    (Rows::InAnyOrder, "SELECT id, name FROM t"),
    (
        Rows::InOrder,
        "SELECT id FROM t ORDER BY tie, name DESC, id",
    ),
    (
        Rows::InOrder,
        "SELECT id FROM t ORDER BY name, id LIMIT 40 OFFSET 3",
    ),
    (Rows::Any(15_000), "SELECT id, name FROM t LIMIT 15000"),
    (
        Rows::InAnyOrder,
        "SELECT name, count(*), sum(id) FROM t GROUP BY name",
    ),
    (
        Rows::InOrder,
        "SELECT label, count(*), sum(id), max(name) FROM t JOIN u USING (k) GROUP BY 1 ORDER BY 1",
    ),
    (
        Rows::InAnyOrder,
        "SELECT a.tie, count(*), sum(a.id), sum(b.id) FROM t a \
         FULL JOIN (SELECT * FROM t WHERE k < 70) b ON a.name = b.name GROUP BY 1",
    ),
    (
        Rows::InAnyOrder,
        "SELECT n, count(*), sum(s) FROM (SELECT name, count(*) AS n, sum(id) AS s FROM t \
         WHERE k IN (SELECT k FROM u WHERE label <> 'l1') AND id > (SELECT avg(id) FROM t) \
         GROUP BY 1) GROUP BY 1",
    ),
    (
        Rows::InOrder,
        "SELECT sum(n), sum(s) FROM \
         (SELECT floor(random() * 5000) AS g, count(*) AS n, sum(id) AS s FROM t GROUP BY 1)",
    ),
    (
        Rows::InOrder,
        "SELECT sum(n), sum(s) FROM (SELECT place, count(*) AS n, sum(id) AS s FROM \
         (SELECT id, row_number() OVER (PARTITION BY k ORDER BY tie) AS place FROM t) GROUP BY 1)",
    ),
    (
        Rows::InOrder,
        "SELECT sum(n) FROM (SELECT f, sum(n) AS n FROM \
         (SELECT k, sum(1 / (id + 1)::float8) AS f, count(*) AS n FROM t GROUP BY 1) GROUP BY 1)",
    ),
    (
        Rows::InOrder,
        "SELECT count(*), count(DISTINCT t.name || t.id) FROM \
         (SELECT id FROM t WHERE name <> '' LIMIT 5000) s JOIN t USING (id)",
    ),
    (
        Rows::InOrder,
        "SELECT sum(n) FROM (SELECT name, count(*) AS n FROM \
         (SELECT name FROM t ORDER BY tie LIMIT 7000) GROUP BY 1)",
    ),
    (
        Rows::InAnyOrder,
        "SELECT label, count(*), sum(id), max(name) FROM text JOIN u USING (k) GROUP BY 1",
    ),
    (
        Rows::InAnyOrder,
        "WITH s AS (SELECT k, sum(id) AS total FROM t GROUP BY 1) SELECT tie, count(*), sum(b.total) \
         FROM t JOIN s a USING (k) JOIN s b ON b.k = a.k + 1 WHERE a.total > 0 GROUP BY 1",
    ),
    (
        Rows::InAnyOrder,
        "COPY (SELECT id, label FROM t JOIN u USING (k)) TO '{out}.parquet'; \
         {alone} SELECT * FROM '{out}.parquet'",
    ),
    (
        Rows::InAnyOrder,
        "CREATE EXTERNAL TABLE {out} (id BIGINT, k BIGINT) STORED AS PARQUET LOCATION '{out}/'; \
         INSERT INTO {out} SELECT id, k FROM t WHERE name <> ''; {alone} SELECT * FROM {out}",
    ),
];

fn home() -> Home {
    let home = Home::new();
    let tables = format!(
        "COPY (SELECT value AS id, value % 100 AS k, value % 7 AS tie, \
         md5((value % 9000)::text) AS name FROM range({ROWS})) \
         TO 'data/t.parquet' OPTIONS (max_row_group_size 1000); \
         COPY (SELECT value AS k, 'l' || value % 5 AS label FROM range(60)) \
         TO 'data/u.parquet' OPTIONS (max_row_group_size 10); \
         COPY (FROM 'data/t.parquet') TO 'data/text.csv'"
    );
    home.command(&["--no-cache", "-c", &tables]).run().output();
    home
}

fn statements(sql: &str, out: &str) -> String {
    sql.replace("{out}", out).replace("{alone}", ALONE) + ";\n"
}

/// A shell that is ready, so that the time from now is the query's.
fn start(home: &Home, workers: &[Worker], sql: &str) -> Running {
    let mut client = shell(home, workers, "data").start();
    client.send(&format!("{EVERY_QUERY} {SETUP} SELECT 1 AS ready;\n"));
    assert_eq!(client.read_lines(2), "ready\n1\n");
    client.send(sql);
    client
}

fn is_right(rows: Rows, output: &str, expected: &str) -> bool {
    let [mut found, mut expected] = [output, expected].map(|text| Vec::from_iter(text.lines()));
    match rows {
        Rows::InOrder => found == expected,
        Rows::InAnyOrder => {
            found.sort_unstable();
            expected.sort_unstable();
            found == expected
        }
        Rows::Any(count) => {
            let different = BTreeSet::from_iter(&found);
            [found.len(), different.len()] == [count + 1; 2]
                && different.is_subset(&BTreeSet::from_iter(&expected))
        }
    }
}

#[test]
fn no_row_is_lost_or_repeated_whenever_a_worker_dies_or_freezes() {
    let runs = match env::var_os("NEARSIDE_TEST_THOROUGH") {
        Some(_) => 200,
        None => 2 * QUERIES.len(),
    };
    let (home, seed) = (home(), env::var("NEARSIDE_TEST_SEED").unwrap_or_default());
    let new_worker = |options| Worker::start(&mut worker(&home, "127.0.0.1:0", options));
    let mut fleets = FLEETS.map(|options| Worker::three(&home, options));
    let answers = QUERIES.map(|(rows, sql)| {
        let whole = match rows {
            Rows::Any(count) => sql.replace(&format!("LIMIT {count}"), ""),
            _ => sql.to_owned(),
        };
        let mut alone = home.sql(&["--no-cache", "--data", "data"], &statements(&whole, "a"));
        let answer = alone.run().output();
        let client = start(&home, &fleets[1], &statements(sql, "b"));
        let started = Instant::now();
        let output = client.finish().output_despite_warnings();
        let time = started.elapsed();
        assert!(is_right(rows, &output, &answer), "{sql}");
        (answer, time)
    });

    let (mut resumed, mut restarted) = (0, 0);
    for run in 0..runs {
        let below = |what: &str, count: usize| {
            let mut hasher = DefaultHasher::new();
            (&seed, run, what).hash(&mut hasher);
            hasher.finish() as usize % count
        };
        let ((rows, sql), (answer, time)) =
            (QUERIES[run % QUERIES.len()], &answers[run % QUERIES.len()]);
        let (fleet, victim) = (below("fleet", FLEETS.len()), below("victim", 3));
        let signal = [libc::SIGKILL, libc::SIGSTOP][below("signal", 2)];
        let workers = &mut fleets[fleet];

        let mut client = start(&home, workers, &statements(sql, &format!("out{run}")));
        let mut output = String::new();
        // Of a large result, one moment in five is after its first row.
        match answer.len() > 100_000 && below("after a row", 5) == 0 {
            true => output = client.read_lines(2),
            false => {
                std::thread::sleep(Duration::mul_f64(*time, below("moment", 1000) as f64 / 1e3))
            }
        }
        workers[victim].signal(signal);
        let outcome = client.finish();
        let told = format!(
            "run {run}, fleet {fleet}, signal {signal}: {sql}\n{}",
            outcome.stderr
        );
        assert_eq!(outcome.code, Some(0), "{told}");
        resumed += usize::from(outcome.stderr.contains("on the other workers"));
        restarted += usize::from(outcome.stderr.contains("running the query again"));
        assert!(
            is_right(rows, &(output + &outcome.stdout), answer),
            "{told}"
        );
        match signal {
            libc::SIGSTOP => workers[victim].signal(libc::SIGCONT),
            _ => workers[victim] = new_worker(FLEETS[fleet]),
        }
    }
    println!("of {runs} runs, {resumed} were resumed and {restarted} started anew");
    assert!(resumed > 0 && restarted > 0);
    fleets.iter().flatten().for_each(Worker::is_left_empty);
}

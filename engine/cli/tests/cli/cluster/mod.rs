//! Workers as processes.

mod chaos;
mod failures;
mod hardware;

use std::path::Path;
use std::process::Command;

use nearside_tpch_data::{QUERY_NUMBERS, generate, query};

use crate::harness::{Home, Run, Running, http_get, wait_until};

const EVERY_QUERY: &str = "SET nearside.min_distributed_bytes = 0;";
/// Rows leave the coordinator as they come, so that a client that stalls holds up the workers.
const STREAMED: &str = "SET nearside.max_held_result_bytes = 0;";

struct Worker {
    process: Running,
    address: String,
}

fn worker(home: &Home, address: &str, options: &[&str]) -> Command {
    let mut command = home.command(&[
        "worker",
        "--no-cache",
        "--threads",
        "1",
        "--listen",
        address,
    ]);
    command.args(options);
    command
}

impl Worker {
    fn start(command: &mut Command) -> Self {
        let mut process = command.start();
        let address = process.address();
        Self { process, address }
    }

    fn three(home: &Home, options: &[&str]) -> Vec<Self> {
        (0..3)
            .map(|_| Self::start(&mut worker(home, "127.0.0.1:0", options)))
            .collect()
    }

    fn signal(&self, signal: libc::c_int) {
        // SAFETY: a plain system call, on a child of ours that has not been waited for.
        let sent = unsafe { libc::kill(self.process.child.id() as libc::pid_t, signal) };
        assert_eq!(sent, 0);
    }

    fn metric(&self, name: &str) -> u64 {
        let (page, start) = (
            http_get(&self.address, "/metrics"),
            format!("nearside_{name} "),
        );
        page.lines()
            .find_map(|line| line.strip_prefix(&start))
            .unwrap()
            .parse()
            .unwrap()
    }

    #[track_caller]
    fn is_left_empty(&self) {
        for name in [
            "worker_tasks",
            "shuffle_calls",
            "shuffle_waiting_bytes",
            "spool_bytes",
            "memory_reserved_bytes",
        ] {
            println!("waiting for {name} of {}", self.address);
            wait_until(|| self.metric(name) == 0);
        }
    }
}

/// The shell, with CSV output and statistics, over the tables in `data`.
fn shell(home: &Home, workers: &[Worker], data: &str) -> Command {
    let addresses: Vec<_> = workers
        .iter()
        .map(|worker| worker.address.as_str())
        .collect();
    home.command(&[
        "--no-cache",
        "--format",
        "csv",
        "--stats",
        "stats.jsonl",
        "--data",
        data,
        "--workers",
        &addresses.join(","),
    ])
}

#[test]
#[ignore = "slow"]
fn three_workers_give_the_official_tpch_answers() {
    let (home, tables) = (
        Home::new(),
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("tpch-sf1"),
    );
    generate(&tables, 1.0).unwrap();
    let workers = Worker::three(&home, &[]);
    for number in QUERY_NUMBERS {
        let mut command = shell(&home, &workers, tables.to_str().unwrap());
        let output = command
            .args(["-c", EVERY_QUERY, "-c", &query(number).unwrap()])
            .run()
            .output();
        let records = csv::Reader::from_reader(output.as_bytes()).into_records();
        let rows: Vec<Vec<String>> = records
            .map(|row| row.unwrap().iter().map(str::to_owned).collect())
            .collect();
        if let Err(wrong) = nearside_tpc::check_answer(number, &rows) {
            panic!("Q{number} is wrong: {wrong}");
        }
        assert!(home.last_statistic("shuffle_bytes") > 0, "Q{number}");
    }
    for worker in workers {
        assert!(worker.metric("storage_bytes_total") > 100 << 20);
        worker.is_left_empty();
        assert_eq!(worker.process.stop(libc::SIGTERM).output(), "");
    }
}

#[test]
fn a_server_sends_its_queries_to_the_workers() {
    let home = Home::with_table();
    let workers = Worker::three(&home, &[]);
    let mut serve = home.command(&[
        "serve",
        "--no-cache",
        "--data",
        "data",
        "--listen",
        "127.0.0.1:0",
    ]);
    let addresses: Vec<_> = workers
        .iter()
        .map(|worker| worker.address.as_str())
        .collect();
    let mut server = serve.env("NEARSIDE_WORKERS", addresses.join(",")).start();
    let url = format!("grpc://{}", server.address());
    let sql = format!("{EVERY_QUERY} {}", crate::harness::QUERY);
    assert_eq!(
        home.sql(&["--connect", &url], &sql).run().output(),
        crate::harness::ANSWER
    );
    assert!(
        workers
            .iter()
            .any(|worker| worker.metric("storage_bytes_total") > 0)
    );
}

#[test]
fn wrong_settings_are_named() {
    let home = Home::with_table();
    let query = |options: &[&str]| {
        home.sql(
            &["--data", "data"],
            &format!("{EVERY_QUERY} SELECT sum(id) FROM t"),
        )
        .args(options)
        .run()
    };
    query(&["--workers", "nowhere"]).fails_with(&["nowhere", "HOST:PORT"]);
    worker(&home, "0.0.0.0:0", &[])
        .run()
        .fails_with(&["NEARSIDE_TOKEN", "--insecure"]);
    worker(&home, "127.0.0.1:0", &["--spool-dir", "data/t.parquet"])
        .run()
        .fails_with(&["spool", "t.parquet"]);

    let secured = Worker::start(worker(&home, "127.0.0.1:0", &[]).env("NEARSIDE_TOKEN", "sesame"));
    let node =
        Worker::start(&mut home.command(&["storage", "--root", "data", "--listen", "127.0.0.1:0"]));
    for (address, cause) in [
        (&secured.address, "a token is required"),
        (&node.address, "is not a Nearside worker"),
    ] {
        let outcome = query(&["--workers", address]);
        let last = outcome.stderr.lines().last().unwrap();
        assert!(
            outcome.code == Some(1) && last.starts_with("error: no worker") && last.contains(cause),
            "{outcome:?}"
        );
    }
}

//! Workers that die or are cut off, and clients that stall or leave.

use std::collections::HashSet;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::{EVERY_QUERY, STREAMED, Worker, shell, worker};
use crate::harness::{Home, Run, Running, wait_until};

/// Shuffles every row, and yields nothing until its end. An unoptimized build needs less work for that.
const SLOW: &str = if cfg!(debug_assertions) {
    "SELECT count(*) AS n, sum(copies) AS total FROM \
    (SELECT md5(repeat(name, 4)), count(*) AS copies FROM t GROUP BY 1);"
} else {
    "SELECT count(*) AS n, sum(copies) AS total FROM \
    (SELECT md5(repeat(name, 200)), count(*) AS copies FROM t GROUP BY 1);"
};
const SLOW_ANSWER: &str = "n,total\n100000,200000\n";
/// About 100 MB, far more than pipes and credit hold.
const LARGE: &str =
    "SET datafusion.execution.batch_size = 1000; SELECT id, repeat(name, 16) FROM t;";

/// `t` has 200,000 rows in 20 row groups.
fn home() -> Home {
    let home = Home::new();
    let copy = "COPY (SELECT value AS id, md5((value / 2)::text) AS name FROM range(200000)) \
        TO 'data/t.parquet' OPTIONS (max_row_group_size 10000)";
    home.command(&["--no-cache", "-c", copy]).run().output();
    home
}

fn start(home: &Home, workers: &[Worker], options: &[&str], sql: &str) -> Running {
    let mut client = shell(home, workers, "data").args(options).start();
    client.send(&format!("{EVERY_QUERY}\n{sql}\n"));
    client
}

#[test]
fn a_killed_worker_costs_a_retry_and_is_used_again_when_it_returns() {
    let home = home();
    let mut workers = Worker::three(&home, &[]);
    let mut client = start(&home, &workers, &[], SLOW);
    let victim = workers.remove(1);
    wait_until(|| victim.metric("storage_bytes_total") > 0);
    victim.process.stop(libc::SIGKILL);
    assert_eq!(client.read_lines(2), SLOW_ANSWER);
    workers.iter().for_each(Worker::is_left_empty);

    let returned = Worker::start(&mut worker(&home, &victim.address, &[]));
    let client = std::cell::RefCell::new(client);
    wait_until(|| {
        client
            .borrow_mut()
            .send("SELECT count(DISTINCT name) AS n FROM t;\n");
        assert_eq!(client.borrow_mut().read_lines(2), "n\n100000\n");
        returned.metric("storage_bytes_total") > 0
    });
    let outcome = client.into_inner().finish();
    assert!(
        outcome
            .stderr
            .contains("running the query again without it"),
        "{outcome:?}"
    );
    assert_eq!(outcome.output_despite_warnings(), "");
}

#[test]
fn with_spools_the_survivors_share_a_lost_task_and_repeat_none_of_their_own() {
    let home = home();
    let workers = Worker::three(&home, &["--spool-dir", "spool"]);
    let read = || [0, 1].map(|at| workers[at].metric("storage_bytes_total"));
    let sql = "SELECT count(DISTINCT md5(repeat(name, 40)) < '8') AS n, count(*) AS total FROM t;";
    let answer = "n,total\n2,200000\n";
    assert_eq!(start(&home, &workers, &[], sql).finish().output(), answer);
    let (own, lost) = (read(), workers[2].metric("storage_bytes_total"));

    let client = start(&home, &workers, &[], sql);
    wait_until(|| workers[2].metric("storage_bytes_total") > lost);
    workers[2].signal(libc::SIGSTOP);
    wait_until(|| (0..2).all(|at| read()[at] > own[at] * 19 / 10));
    workers[2].signal(libc::SIGKILL);
    let outcome = client.finish();
    assert!(
        outcome
            .stderr
            .contains("running its tasks on the other workers"),
        "{outcome:?}"
    );
    assert_eq!(outcome.output_despite_warnings(), answer);
    for at in 0..2 {
        let more = read()[at] - 2 * own[at];
        assert!(more > lost / 4 && more < lost * 3 / 4, "{more} of {lost}");
        assert!(workers[at].metric("worker_resumed_tasks_total") > 0);
        workers[at].is_left_empty();
    }
}

#[test]
fn a_result_larger_than_memory_needs_no_worker_once_its_first_row_is_out() {
    let home = home();
    let workers = Worker::three(&home, &[]);
    let mut client = start(&home, &workers, &["--memory-limit", "64MiB"], LARGE);
    let first = client.read_lines(2);
    drop(workers);
    assert_has_every_id(&(first + &client.finish().output()));
}

fn assert_has_every_id(output: &str) {
    let ids = output
        .lines()
        .skip(1)
        .map(|row| row.split_once(',').unwrap().0.parse::<u64>().unwrap());
    let mut ids: Vec<u64> = ids.collect();
    ids.sort_unstable();
    assert!(ids.into_iter().eq(0..200_000));
}

#[test]
fn a_worker_killed_after_more_than_is_held_back_is_an_error_and_no_row_comes_twice() {
    let home = home();
    let mut workers = Worker::three(&home, &[]);
    let sql = format!("SET nearside.max_held_result_bytes = 2000000; {LARGE}");
    let mut client = start(&home, &workers, &[], &sql);
    let first = client.read_lines(2);
    let victim = workers.remove(0);
    victim.process.stop(libc::SIGKILL);
    let outcome = client.finish();
    outcome.fails_with(&[&victim.address, "the result is incomplete"]);
    let rows: Vec<&str> = first.lines().chain(outcome.stdout.lines()).collect();
    assert_eq!(HashSet::<&&str>::from_iter(&rows).len(), rows.len());
    workers.iter().for_each(Worker::is_left_empty);
}

#[test]
fn a_stalled_client_fills_the_spool_and_then_gets_every_row() {
    let home = home();
    let workers = Worker::three(&home, &["--spool-dir", "spool"]);
    let client = start(&home, &workers, &[], &format!("{STREAMED} {LARGE}"));
    wait_until(|| {
        workers
            .iter()
            .all(|worker| worker.metric("spool_bytes") > 1 << 20)
    });
    assert_has_every_id(&client.finish().output());
    workers.iter().for_each(Worker::is_left_empty);
}

#[test]
fn a_cancelled_or_dead_client_leaves_nothing_behind() {
    let home = home();
    let workers = Worker::three(&home, &["--spool-dir", "spool"]);
    // Small batches, so that every producer gets far enough ahead to spool. So many rows that
    // none has finished its join, and freed its memory, before the last has begun.
    let joined = "SET datafusion.execution.batch_size = 1000; \
        SELECT a.id, repeat(b.name, 16), unnest(range(a.id, a.id + 100)) FROM t a JOIN t b USING (name);";
    for signal in [libc::SIGINT, libc::SIGKILL] {
        let client = start(&home, &workers, &[], &format!("{STREAMED} {joined}"));
        wait_until(|| {
            workers
                .iter()
                .all(|worker| worker.metric("spool_bytes") > 0)
        });
        assert!(workers[0].metric("memory_reserved_bytes") > 0);
        assert_ne!(client.stop(signal).code, Some(0));
        workers.iter().for_each(Worker::is_left_empty);
    }
    drop(workers);
    assert_eq!(std::fs::read_dir(home.path("spool")).unwrap().count(), 0);
}

fn leave_the_network() -> io::Result<()> {
    // SAFETY: a plain system call, which moves only the calling thread.
    match unsafe { libc::unshare(libc::CLONE_NEWNET) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn run(command: &str) {
    let words: Vec<&str> = command.split(' ').collect();
    assert_eq!(Command::new(words[0]).args(&words[1..]).run().output(), "");
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn root_a_worker_that_is_cut_off_is_noticed_and_the_query_retried() {
    leave_the_network().unwrap();
    let home = home();
    let mut far = worker(&home, "0.0.0.0:7412", &["--insecure"]);
    // SAFETY: the hook makes one system call.
    let mut far = Worker::start(unsafe { far.pre_exec(leave_the_network) });
    far.address = "198.51.100.2:7412".to_owned();
    let process = far.process.child.id();
    let over_there = |command: &str| run(&format!("nsenter -t {process} -n {command}"));
    run("ip link set lo up");
    run(&format!(
        "ip link add near type veth peer name far netns {process}"
    ));
    run("ip address add 198.51.100.1/24 dev near");
    run("ip link set near up");
    over_there("ip address add 198.51.100.2/24 dev far");
    over_there("ip link set far up");
    let near = || Worker::start(&mut worker(&home, "198.51.100.1:0", &["--insecure"]));
    let workers = [near(), near(), far];

    let client = start(&home, &workers, &["--insecure"], SLOW);
    wait_until(|| workers[2].metric("storage_bytes_total") > 0);
    // Packets now vanish, and no connection is closed.
    over_there("ip address flush dev far");
    let outcome = client.finish();
    assert!(
        outcome.stderr.contains("198.51.100.2:7412 was lost"),
        "{outcome:?}"
    );
    assert_eq!(outcome.output_despite_warnings(), SLOW_ANSWER);
    over_there("ip address add 198.51.100.2/24 dev far");
    run("ip neighbour flush dev near");
    workers.iter().for_each(Worker::is_left_empty);
}

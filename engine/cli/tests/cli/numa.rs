//! A cache with several pools, and scans that follow them from node to node.

use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{Home, Run};

const QUERY: &str = "SELECT count(*) AS n, sum(id) AS total FROM t WHERE digit = 7";
const ANSWER: &str = "n,total\n4000,80008000\n";
const READS: &str = "SELECT local_bytes, remote_bytes FROM system.numa ORDER BY node";
const TWO_POOLS: [&str; 4] = ["--data", "data", "--extra-cache-dir", "other"];

/// `t` has eight row groups.
fn home() -> Home {
    let home = Home::new();
    let copy = "COPY (SELECT value AS id, value % 10 AS digit FROM range(40000)) \
        TO 'data/t.parquet' OPTIONS (max_row_group_size 5000)";
    home.command(&["--no-cache", "-c", copy]).run().output();
    home
}

fn cache(home: &Home, action: &str, pools: &[&str]) -> Value {
    let mut command = home.command(&["cache", action, "--format", "json"]);
    serde_json::from_str(&command.args(pools).run().output()).unwrap()
}

fn entries(status: &Value, column: &str) -> u64 {
    let columns = status["columns"].as_array().unwrap().iter();
    let named: Vec<_> = columns.filter(|it| it["column"] == column).collect();
    assert_eq!(named.len(), 1, "{status}");
    named[0]["entries"].as_u64().unwrap()
}

#[test]
fn two_pools_share_the_row_groups_and_act_as_one_cache() {
    let (home, both) = (home(), &TWO_POOLS[2..]);
    for _ in 0..2 {
        assert_eq!(home.sql(&TWO_POOLS, QUERY).run().output(), ANSWER);
    }
    assert_eq!(home.last_statistic("storage_bytes"), 0);
    for (pools, chunks) in [(both, 8), (&[], 4), (&["--cache-dir", "other"], 4)] {
        let status = cache(&home, "status", pools);
        assert_eq!(["id", "digit"].map(|it| entries(&status, it)), [chunks; 2]);
    }
    let status = cache(&home, "status", both);
    assert_eq!(status["capacity"], 64 << 20);
    assert_eq!(cache(&home, "verify", both)["entries"], status["entries"]);

    // Ordinary files are on no node.
    assert_eq!(status["pools"][1]["node"], Value::Null);
    let nodes = "SELECT count(*) AS n FROM system.numa";
    assert_eq!(home.sql(&TWO_POOLS, nodes).run().output(), "n\n0\n");

    assert_eq!(cache(&home, "clear", both)["removed_bytes"], status["used"]);
    assert_eq!(cache(&home, "status", both)["entries"], 0);
}

#[test]
fn parsed_files_are_served_from_several_pools() {
    let home = Home::new();
    for file in 0..8 {
        home.write(&format!("data/t/{file}.csv"), format!("id\n{file}\n"));
    }
    for _ in 0..2 {
        let mut sum = home.sql(&TWO_POOLS, "SELECT sum(id) AS total FROM t");
        assert_eq!(sum.run().output(), "total\n28\n");
    }
    assert_eq!(home.last_statistic("storage_bytes"), 0);
}

#[test]
fn results_outlive_the_adding_and_removing_of_a_pool() {
    let home = Home::new();
    let names = ["a", "b", "c", "d", "e", "f"];
    let keep = names.map(|name| format!("CACHE TABLE {name} AS SELECT 1 AS n;"));
    let read = names.map(|name| format!("SELECT n FROM {name};")).concat();
    home.sql(&[], &keep[..3].concat()).run().output();
    home.sql(&TWO_POOLS[2..], &keep[3..].concat())
        .run()
        .output();
    for pools in [&TWO_POOLS[2..], &[]] {
        let rows = home.sql(pools, &read).run().output();
        assert_eq!(rows.lines().filter(|line| *line == "1").count(), 6);
    }
}

#[test]
fn a_pool_with_results_must_be_the_first() {
    let home = Home::new();
    let other = ["--cache-dir", "other"];
    home.sql(&other, "CACHE TABLE r AS SELECT 1").run().output();
    let status = ["cache", "status", "--extra-cache-dir", "other"];
    let outcome = home.command(&status).run();
    outcome.fails_with(&["other", "name it first"]);
    home.sql(&other, "UNCACHE TABLE r").run().output();
    home.command(&status).run().output();
}

#[test]
fn a_pool_that_is_named_twice_is_refused() {
    let arguments = ["cache", "status", "--extra-cache-dir", "./cache"];
    let outcome = Home::new().command(&arguments).run();
    outcome.fails_with(&["named twice"]);
}

/// The local and the remote bytes of each node, after the query.
fn reads(command: &mut Command) -> Vec<[u64; 2]> {
    let output = command.run().output();
    let counts = output.strip_prefix(ANSWER).unwrap().lines();
    let counts = counts.filter_map(|line| {
        let (local, remote) = line.split_once(',')?;
        Some([local.parse().ok()?, remote.parse().ok()?])
    });
    counts.collect()
}

#[test]
#[ignore = "needs two NUMA nodes with persistent memory, and CPU 0 on the first, as in .ci/guest"]
fn dax_cached_bytes_are_read_on_their_own_node() {
    let dirs = ["TEST_DAX_DIR", "TEST_OTHER_DAX_DIR"]
        .map(|name| TempDir::new_in(std::env::var_os(name).expect(name)).unwrap());
    let [first, second] = dirs.each_ref().map(|dir| dir.path().to_str().unwrap());
    let (home, pools) = (home(), ["--cache-dir", first, "--extra-cache-dir", second]);
    let sql = |sql: &str| {
        let mut command = home.sql(&pools, sql);
        command.args(["--data", "data", "--threads", "2"]);
        command
    };
    sql("CACHE TABLE t").run().output();
    let status = cache(&home, "status", &pools);
    assert_eq!([0, 1].map(|pool| &status["pools"][pool]["node"]), [0, 1]);

    let script = format!("{QUERY}; {READS}");
    let free = reads(&mut sql(&script));
    let served = &home.statistics()[1]["cache_bytes"];
    println!("local and remote bytes by node: {free:?}, of {served}");
    assert_eq!(free.len(), 2);
    let local = free[0][0] + free[1][0];
    assert!(local * 100 >= served.as_u64().unwrap() * 95);
    for [local, remote] in free {
        assert!(local > 0 && local >= 19 * remote);
    }

    // A process that may not leave the first node shows that the counts tell the nodes apart.
    let mut confined = sql(&script);
    // SAFETY: the hook makes one system call, with a set that it owns.
    unsafe {
        confined.pre_exec(|| {
            let mut cpus: libc::cpu_set_t = std::mem::zeroed();
            libc::CPU_SET(0, &mut cpus);
            libc::sched_setaffinity(0, size_of_val(&cpus), &cpus);
            Ok(())
        })
    };
    let confined = reads(&mut confined);
    println!("the same on CPU 0 alone: {confined:?}");
    assert!(matches!(confined[..], [[(1..), 0], [0, (1..)]]));
}

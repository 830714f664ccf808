//! The `.slt` files on each path, and the runner itself.

use std::fs;

use nearside_conformance::Path;
use nearside_conformance::slt::{self, Report};

/// A quick run plays only every `step`th file from the `first`.
fn play_all(path: Path, first: usize, step: usize) {
    let is_thorough = std::env::var_os("NEARSIDE_TEST_THOROUGH").is_some();
    let (first, step) = if is_thorough { (0, 1) } else { (first, step) };
    let (files, mut total) = (slt::files(slt::FOLDER.as_ref()).unwrap(), Report::default());
    for file in files.into_iter().skip(first).step_by(step) {
        let report = slt::play(&file, path).unwrap();
        total.records += report.records;
        total.failures.extend(report.failures);
    }
    assert!(total.records > 0);
    assert!(total.failures.is_empty(), "{}", total.failures.join("\n"));
}

#[test]
fn plain() {
    play_all(Path::Plain, 0, 1);
}

#[test]
fn cached() {
    play_all(Path::Cached, 0, 3);
}

#[test]
fn pushed() {
    play_all(Path::Pushed, 1, 3);
}

#[test]
fn workers() {
    play_all(Path::Workers, 2, 3);
}

#[test]
fn every_query_of_the_clusters_file_runs_on_workers() {
    let file = std::path::Path::new(slt::FOLDER).join("cluster/stages.slt");
    let queries = fs::read_to_string(&file)
        .unwrap()
        .matches("\nquery ")
        .count();
    let report = slt::play(&file, Path::Workers).unwrap();
    assert_eq!(report.failures, [""; 0]);
    assert_eq!(report.took_path, queries);
}

#[test]
fn stock() {
    play_all(Path::Stock, 0, 1);
}

fn play_text(text: &str, path: Path) -> Report {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("case.slt");
    fs::write(&file, text).unwrap();
    slt::play(&file, path).unwrap()
}

#[test]
fn the_checked_rows_come_along_the_path() {
    let text = "
statement ok
CREATE TABLE t AS SELECT value AS id, value % 3 AS kind FROM range(12)

query I rowsort
SELECT id FROM t WHERE kind = 1 AND id < 8
----
1
4
7

query II
SELECT a.kind, sum(b.id) FROM t a JOIN t b ON a.id = b.kind GROUP BY 1 ORDER BY 1
----
0 18
1 22
2 26

query I
SELECT 1
----
1
";
    for path in Path::NEARSIDE {
        let report = play_text(text, path);
        assert_eq!(report.failures, [""; 0], "{path}");
        assert_eq!((report.records, report.took_path), (4, 2), "{path}");
    }
}

#[test]
fn every_failing_record_is_reported() {
    let text = "
query I
SELECT 1
----
2

query I
SELECT 1, 2
----
1 2

query error division
SELECT 1

statement ok
SELECT * FROM missing

onlyif stock
query I
SELECT 3
----
4
";
    let lines = |path| {
        let failures = play_text(text, path).failures;
        let line = |failure: &String| failure.trim().rsplit(':').next().unwrap().to_owned();
        failures.iter().map(line).collect::<Vec<_>>()
    };
    assert_eq!(lines(Path::Plain), ["2", "7", "12", "15"]);
    assert_eq!(lines(Path::Stock), ["19"]);
}

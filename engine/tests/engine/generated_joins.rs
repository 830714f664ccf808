//! Generated joins give the same rows with our rules as without them.

use std::collections::BTreeMap;

use nearside::{Nearside, Pushdown};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::lake::{Lake, Workers, groups_of, quick_or_thorough, url_of, without_cache};
use crate::query::{explain, open, rows, run, sorted_lines};

/// Rows, and the types of the integer and the decimal key.
const TABLES: [(usize, &str, &str); 7] = [
    (0, "BIGINT", "DECIMAL(9, 2)"),
    (6, "INT", "DECIMAL(9, 2)"),
    (25, "BIGINT", "DECIMAL(30, 4)"),
    (60, "SMALLINT", "DECIMAL(9, 2)"),
    (90, "INT UNSIGNED", "DECIMAL(12, 1)"),
    (150, "BIGINT", "DECIMAL(9, 2)"),
    (240, "INT", "DECIMAL(9, 2)"),
];

const RULES_OFF: [&str; 5] = [
    "join_order = false",
    "key_filters = false",
    "common_subplans = false",
    "sample_row_groups = 0",
    "pushdown = never",
];

/// Every table has a unique `id`, keys `k`, `s` and `d` with NULLs and duplicates, and a small `v`.
async fn tables() -> Lake {
    let (lake, mut random) = (Lake::new(), StdRng::seed_from_u64(1));
    for (number, (count, integer, decimal)) in TABLES.into_iter().enumerate() {
        let row = |id| {
            let key = random.random_range(0..50);
            let values = [
                format!("{key}"),
                format!("'the key is {key}'"),
                format!("{key}"),
                format!("{}", id % 5),
            ];
            let or_null = |value| {
                if random.random_ratio(1, 12) {
                    "NULL".to_owned()
                } else {
                    value
                }
            };
            format!("({id}, {})", values.map(or_null).join(", "))
        };
        let values: Vec<String> = (0..=count).map(row).collect();
        let query = format!(
            "SELECT id, k::{integer} AS k, s::VARCHAR AS s, d::{decimal} AS d, v::BIGINT AS v \
             FROM (VALUES {}) t(id, k, s, d, v) WHERE id < {count}",
            values.join(", ")
        );
        lake.create_with(&format!("t{number}.parquet"), &query, groups_of(40))
            .await;
    }
    lake
}

struct Generator(StdRng);

impl Generator {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices.choose(&mut self.0).unwrap()
    }

    fn below(&mut self, bound: usize) -> usize {
        self.0.random_range(0..bound)
    }

    fn table(&mut self) -> String {
        let is_empty = self.below(40) == 0;
        format!("t{}", if is_empty { 0 } else { 1 + self.below(6) })
    }

    fn filter(&mut self, of: &str) -> String {
        let n = self.below(50);
        match self.below(8) {
            0 => format!("{of}.k < {n}"),
            1 => format!("{of}.id >= {n}"),
            2 => format!("{of}.v IN (0, 3)"),
            3 => format!("{of}.s LIKE '%{}%'", n % 5),
            4 => format!("({of}.k IS NULL OR {of}.d > {n})"),
            5 => format!("{of}.id % 3 = 1"),
            6 => format!("coalesce({of}.v, 1) = 1"),
            _ => format!("{of}.v <> 2"),
        }
    }

    /// Something with the columns of a table.
    fn relation(&mut self) -> String {
        let (t, u, key) = (self.table(), self.table(), self.pick(&["k", "s", "d"]));
        match self.below(21) {
            0 => format!(
                "(SELECT min(id) id, k, min(s) s, max(d) d, count(*) v FROM {t} GROUP BY k)"
            ),
            1 => format!(
                "(SELECT min(id) id, k, s, max(d) d, count(*) v FROM {t} GROUP BY ROLLUP (k, s))"
            ),
            2 => format!(
                "(SELECT id, k, s, d, count(*) OVER (PARTITION BY {key} ORDER BY id) v FROM {t})"
            ),
            3 => format!("(SELECT id, k, s, d, sum(v) OVER (PARTITION BY v) v FROM {t})"),
            4 => format!("(SELECT * FROM {t} UNION ALL SELECT k, id, s, d, v FROM {u})"),
            5 => format!(
                "(SELECT * FROM {t} ORDER BY {key}, id LIMIT 20 OFFSET {})",
                self.below(3)
            ),
            6 => format!(
                "(SELECT k AS id, k, s, k AS d, 1 AS v FROM (SELECT k, s FROM {t} {} SELECT k, s FROM {u}))",
                self.pick(&["INTERSECT", "EXCEPT", "UNION"])
            ),
            7 => format!(
                "(SELECT x.id, y.k, x.s, y.d, y.v FROM {t} x {} JOIN {u} y ON x.k = y.id)",
                self.pick(&["INNER", "LEFT", "RIGHT", "FULL"])
            ),
            8..=12 => "repeated".to_owned(),
            13..=15 => format!("(SELECT * FROM {t} WHERE {})", self.filter(&t)),
            _ => t,
        }
    }

    fn condition(&mut self, a: &str, b: &str) -> String {
        let key = self.pick(&["k", "k", "s", "d", "id"]);
        let equal = format!("{a}.{key} = {b}.{key}");
        match self.below(16) {
            0 | 1 => format!("{a}.{key} IS NOT DISTINCT FROM {b}.{key}"),
            2 => format!("{a}.k = {b}.{}", self.pick(&["id", "d"])),
            3 => format!("{a}.k = {b}.k AND {a}.s = {b}.s"),
            4 => format!("{a}.k = {b}.k AND {a}.d = {b}.k"),
            5 => format!("{equal} AND {a}.v <= {b}.v"),
            6 => format!("{equal} AND {a}.id / nullif({b}.v, 0) > 3"),
            7 => format!("{a}.k + 1 = {b}.id"),
            8 => format!("{a}.id > {b}.id AND {a}.id < {b}.id + 3"),
            9 => format!("{equal} AND {}", self.filter(b)),
            _ => equal,
        }
    }

    fn subquery(&mut self, outer: &str) -> String {
        let (inner, not) = (self.relation(), self.pick(&["", "", "NOT"]));
        let key = self.pick(&["k", "s", "d", "id"]);
        let test = match self.below(7) {
            0..=2 => format!(
                "{outer}.{key} {not} IN (SELECT {key} FROM {inner} q WHERE {})",
                self.filter("q")
            ),
            3..=5 => format!(
                "{not} EXISTS (SELECT 1 FROM {inner} q WHERE {})",
                self.condition(outer, "q")
            ),
            _ => {
                return format!(
                    "{outer}.v <= (SELECT max(v) FROM {inner} q WHERE q.k = {outer}.k)"
                );
            }
        };
        match self.below(4) {
            0 => format!("({test} OR {})", self.filter(outer)),
            _ => test,
        }
    }

    fn query(&mut self, tables: usize) -> String {
        let is_long = tables > 6;
        let mut visible = vec!["r0".to_owned()];
        let mut from = format!("{} r0", self.relation());
        for number in 1..tables {
            let (new, old) = (
                format!("r{number}"),
                visible.choose(&mut self.0).unwrap().clone(),
            );
            let (kind, relation, condition) = if is_long {
                // Joins to a unique key keep the result small.
                let on = format!("{old}.{} = {new}.id", self.pick(&["k", "id"]));
                ("INNER", format!("t{}", 3 + self.below(4)), on)
            } else {
                let kind = match self.below(2) {
                    0 => "INNER",
                    _ => self.pick(&[
                        "LEFT",
                        "LEFT",
                        "RIGHT",
                        "FULL",
                        "LEFT SEMI",
                        "LEFT ANTI",
                        "RIGHT SEMI",
                        "RIGHT ANTI",
                    ]),
                };
                (kind, self.relation(), self.condition(&old, &new))
            };
            from += &format!(" {kind} JOIN {relation} {new} ON {condition}");
            match kind {
                "LEFT SEMI" | "LEFT ANTI" => {}
                "RIGHT SEMI" | "RIGHT ANTI" => visible = vec![new],
                _ => visible.push(new),
            }
        }
        let mut filters = vec!["true".to_owned()];
        for _ in 0..self.below(3) {
            let [a, b] = [(); 2].map(|()| visible.choose(&mut self.0).unwrap().clone());
            filters.push(match self.below(6) {
                0 | 1 => self.filter(&a),
                2 => format!("({} OR {})", self.filter(&a), self.filter(&b)),
                _ => self.subquery(&a),
            });
        }
        let sums: Vec<_> = visible
            .iter()
            .map(|r| format!("sum({r}.id), count({r}.s)"))
            .collect();
        let (first, last) = (&visible[0], visible.last().unwrap());
        let (columns, grouping) = match self.below(3) {
            0 if tables < 4 => (
                format!("{first}.id AS a, {first}.s AS b, {last}.d AS c, {last}.v AS e"),
                "",
            ),
            1 => (
                format!("{last}.k, count(*), {}", sums.join(", ")),
                "GROUP BY 1",
            ),
            _ => (format!("count(*), {}", sums.join(", ")), ""),
        };
        format!(
            "WITH repeated AS (SELECT min(id) id, k, max(s) s, min(d) d, sum(v) v FROM t6 GROUP BY k) \
             SELECT {columns} FROM {from} WHERE {} {grouping}",
            filters.join(" AND ")
        )
    }
}

async fn set(session: &Nearside, prefix: &str, settings: &[&str]) {
    for setting in settings {
        rows(session, &format!("SET {prefix}.{setting}")).await;
    }
}

/// `NEARSIDE_TEST_QUERIES` makes the search longer.
async fn compare(seed: u64, threads: usize, workers: Option<Workers>) {
    let queries = std::env::var("NEARSIDE_TEST_QUERIES")
        .map_or(quick_or_thorough(25, 100), |n| n.parse().unwrap());
    let lake = tables().await;
    let node = lake.node().await;
    let reference = open(lake.uncached().with_threads(threads)).await;
    set(&reference, "nearside", &RULES_OFF).await;
    let pushing = without_cache()
        .with_data(url_of(&node))
        .with_pushdown(Pushdown::Always);
    let mut sessions = vec![];
    for settings in [lake.uncached(), lake.caching(), pushing, lake.caching()] {
        sessions.push(match &workers {
            Some(workers) => workers.session(settings).await,
            None => open(settings.with_threads(threads)).await,
        });
    }
    // Small batches, and DataFusion's partitioned joins where we keep its choice.
    let partitioned = [
        "execution.batch_size = 16",
        "optimizer.hash_join_single_partition_threshold = 0",
        "optimizer.hash_join_single_partition_threshold_rows = 0",
    ];
    set(&sessions[3], "datafusion", &partitioned).await;
    set(&sessions[3], "nearside", &["join_order = false"]).await;

    let mut generator = Generator(StdRng::seed_from_u64(seed));
    let mut seen = BTreeMap::<&str, usize>::new();
    let mut differences = vec![];
    for number in 0..queries {
        let tables = if number % 25 == 0 {
            12 + generator.below(4)
        } else {
            2 + generator.below(5)
        };
        let sql = generator.query(tables);
        // DataFusion does not plan every correlated subquery.
        let Ok(expected) = run(&reference, &sql).await.as_ref().map(sorted_lines) else {
            continue;
        };
        let session = number % sessions.len();
        let found = run(&sessions[session], &sql)
            .await
            .map(|batch| sorted_lines(&batch));
        if found.as_ref().ok() != Some(&expected) {
            differences.push(format!(
                "session {session}: {sql}\n{:.300}\n{:.300}",
                format!("{found:?}"),
                format!("{expected:?}")
            ));
            continue;
        }
        let plan = explain(&sessions[session], &sql).await;
        let is_trivial = expected.first().is_none_or(|row| row.starts_with("0|NULL"));
        for (what, happened) in [
            ("compared", true),
            ("rows", !is_trivial),
            ("key filters", plan.contains("KeyFilterExec")),
            ("shared", plan.contains("SharedExec")),
            ("distributed", plan.contains("DistributedExec")),
            (
                "reordered",
                joins(&plan) != joins(&explain(&reference, &sql).await),
            ),
        ] {
            *seen.entry(what).or_default() += usize::from(happened);
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
    for (what, percent) in [
        ("compared", 90),
        ("rows", 50),
        ("key filters", 50),
        if workers.is_some() {
            ("distributed", 70)
        } else {
            ("shared", 3)
        },
        ("reordered", 25),
    ] {
        assert!(
            seen[what] * 100 >= queries * percent,
            "too few {what}: {seen:?}"
        );
    }
    assert!(sessions[1].statistics().cache_bytes > 0);
    assert!(sessions[2].statistics().pushed_row_groups > 0);
}

/// The shape of a plan's joins: the type of each, and the tables in order.
fn joins(plan: &str) -> Vec<&str> {
    let words = plan.split([' ', '/', ',', ':']);
    words
        .filter(|word| word.starts_with("join_type=") || word.ends_with(".parquet"))
        .collect()
}

#[tokio::test]
#[ignore = "slow"]
async fn in_one_partition() {
    compare(1, 1, None).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn in_four_partitions() {
    compare(2, 4, None).await;
}

/// Unoptimized, a plan with many stages needs more stack than a test's thread has.
#[test]
#[ignore = "slow"]
fn on_three_workers() {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_stack_size(16 << 20)
        .enable_all()
        .build()
        .unwrap();
    let comparison = runtime.spawn(async {
        let caches = [(); 3].map(|()| Lake::new());
        let workers = Workers::start(3, |number| caches[number].pool()).await;
        compare(3, 2, Some(workers)).await;
    });
    runtime.block_on(comparison).unwrap();
}

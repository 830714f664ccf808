//! The modules of `ndp-pushdown/programs`, beside the same computations in Rust.

use std::collections::BTreeMap;
use std::process::Command;

use nearside::{ProgramLimits, Task};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::Bench;
use crate::lake::Lake;
use crate::query::{assert_mentions, collect, failure, rows, run, sorted_lines};

/// With the path of the example `name`.
async fn bench_with(name: &str) -> (Bench, String) {
    let lake = Lake::with_events().await;
    let build = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../ndp-pushdown/programs/build"
    );
    assert!(
        Command::new(build)
            .arg(lake.path("_built"))
            .status()
            .unwrap()
            .success()
    );
    let module = lake
        .path(&format!("_built/{name}.wasm"))
        .display()
        .to_string();
    (Bench::new(lake, ProgramLimits::default()).await, module)
}

/// Several reads long. One word is longer than a read, and the last has nothing after it.
fn write_texts(lake: &Lake) -> [(&'static str, String); 3] {
    let mut random = StdRng::seed_from_u64(10);
    let mut words = |count| -> String {
        let word = |_| {
            let space = [" ", "\n", "\r\n", "\t", "  "][random.random_range(0..5)];
            format!("é{:x}aa{space}", random.random_range(0..20_000))
        };
        (0..count).map(word).collect()
    };
    let texts = [
        (
            "a.txt",
            format!(
                "{}{} {}last",
                words(250_000),
                "x".repeat(1_200_000),
                words(100_000)
            ),
        ),
        ("empty.txt", String::new()),
        ("sub/b.txt", format!("\u{feff}first {}", words(50))),
    ];
    for (name, text) in &texts {
        lake.write_bytes(&format!("_texts/{name}"), text.as_bytes());
    }
    lake.write_bytes("_texts/_SUCCESS", b"hidden aaa");
    lake.write_bytes("_texts-beside.txt", b"beside aaa");
    texts
}

fn sorted(lines: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut lines = Vec::from_iter(lines);
    lines.sort();
    lines
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs clang and lld"]
async fn word_count_is_right_alone_and_as_a_chain() {
    let (bench, module) = bench_with("wordcount").await;
    let (texts, mut counts) = (write_texts(&bench.lake), BTreeMap::<&str, u64>::new());
    for (_, text) in &texts {
        for word in text.trim_start_matches('\u{feff}').split_whitespace() {
            *counts.entry(word).or_default() += 1;
        }
    }
    let expected = sorted(counts.iter().map(|(word, count)| format!("{word}|{count}")));
    for session in bench.sessions() {
        let sql = format!(
            "SELECT word, count FROM {}",
            bench.program("_texts", &module, "")
        );
        assert!(sorted_lines(&run(session, &sql).await.unwrap()) == expected);
        for copies in [[1, 1, 1], [7, 2, 3]] {
            let names = ["map", "shuffle", "reduce"].into_iter().zip(copies);
            let chain =
                names.map(|(name, copies)| Task::new(&module).named(name).with_copies(copies));
            let frame = session
                .run_tasks(&bench.url("_texts"), chain)
                .await
                .unwrap();
            assert!(
                sorted_lines(&collect(frame).await.unwrap()) == expected,
                "{copies:?}"
            );
        }
    }
    assert_eq!(bench.metric("node_modules_received_total"), 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs clang and lld"]
async fn search_is_right_as_a_task_and_as_a_function() {
    let (bench, module) = bench_with("search").await;
    let texts = write_texts(&bench.lake);
    let across_reads = &texts[0].1[texts[0].1.floor_char_boundary((1 << 20) - 9)..];
    let across_reads: String = across_reads.chars().take(20).collect();
    for session in bench.sessions() {
        for needle in ["aaa", "7", "last", "none", &across_reads] {
            let expected = sorted(texts.iter().flat_map(|(name, text)| {
                let places = text.as_bytes().windows(needle.len()).enumerate();
                let matches = places.filter(|(_, bytes)| *bytes == needle.as_bytes());
                matches.map(move |(place, _)| format!("{name}|{place}"))
            }));
            let sql = format!(
                "SELECT * FROM {}",
                bench.program("_texts", &module, &format!(", '{needle}'"))
            );
            assert!(sorted(rows(session, &sql).await) == expected, "{needle}");
        }

        rows(
            session,
            &format!(
                "CREATE FUNCTION occurs(TEXT, TEXT) RETURNS BOOLEAN LANGUAGE wasm AS '{module}'"
            ),
        )
        .await;
        for filter in [
            "occurs(noise, 'abc')",
            "occurs(nullif(substr(noise, 1, 2), 'ab'), '') IS NULL",
        ] {
            let sql = format!("SELECT id FROM events WHERE {filter} ORDER BY id");
            let expected = rows(session, &sql.replace("occurs", "contains")).await;
            assert!(!expected.is_empty());
            assert_eq!(rows(session, &sql).await, expected);
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs clang and lld"]
async fn pointer_chasing_follows_the_graph() {
    let (bench, module) = bench_with("chase").await;
    let mut random = StdRng::seed_from_u64(10);
    let degrees: Vec<usize> = (0..500).map(|_| random.random_range(1..50)).collect();
    let position = |vertex: usize| {
        degrees[..vertex]
            .iter()
            .map(|edges| 16 + 8 * edges)
            .sum::<usize>()
    };
    let mut edges_of = |degree: &usize| (0..*degree).map(|_| random.random_range(0..500)).collect();
    let edges: Vec<Vec<usize>> = degrees.iter().map(&mut edges_of).collect();
    let mut words = vec![];
    for (vertex, edges) in edges.iter().enumerate() {
        words.extend([vertex * 3, edges.len()]);
        words.extend(edges.iter().map(|target| position(*target)));
    }
    let dead_end = 8 * words.len();
    words.extend([42, 0]);
    let file: Vec<u8> = words
        .iter()
        .flat_map(|word| (*word as u64).to_le_bytes())
        .collect();
    bench.lake.write_bytes("_graph", &file);

    let (mut vertex, mut expected) = (0, vec![]);
    for step in 0..5000 {
        expected.push(format!("{step}|{}|{}", position(vertex), vertex * 3));
        vertex = edges[vertex][step % edges[vertex].len()];
    }
    let walk = |start| {
        format!(
            "SELECT * FROM {}",
            bench.program("_graph", &module, &format!(", {start}, 5000"))
        )
    };
    for session in bench.sessions() {
        assert!(rows(session, &walk(0)).await == expected);
        assert_eq!(
            rows(session, &walk(dead_end)).await,
            [format!("0|{dead_end}|42")]
        );
        assert_mentions(
            failure(session, &walk(dead_end + 9)).await,
            "outside the file",
        );
    }
}

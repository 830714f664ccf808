//! Damaged files give an error that names them, and never a panic.

use datafusion::parquet::basic::Compression;
use nearside::{Nearside, Pushdown};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::lake::{Lake, groups_of, parquet, stock_rows, url_of, without_cache};
use crate::query::{assert_mentions, failure, open, run};

async fn sound_file(compression: Compression) -> Vec<u8> {
    let query = "SELECT value % 50 AS n, 'word ' || (value % 7) AS s, [value % 3] AS list, \
                 CAST(value % 9 AS DECIMAL(20, 2)) AS d FROM range(9000)";
    let layout = groups_of(8500)
        .set_compression(compression)
        .set_data_page_row_count_limit(3000)
        .set_column_bloom_filter_enabled("s".into(), true);
    parquet(&stock_rows(query).await, layout)
}

async fn sessions(lake: &Lake, node: String) -> [Nearside; 3] {
    let pushing = without_cache()
        .with_data(node)
        .with_pushdown(Pushdown::Always);
    [
        open(lake.uncached()).await,
        open(lake.caching()).await,
        open(pushing).await,
    ]
}

#[tokio::test]
async fn a_truncated_file_is_an_error() {
    let (lake, file) = (Lake::new(), sound_file(Compression::SNAPPY).await);
    let node = lake.node().await;
    let sessions = sessions(&lake, url_of(&node)).await;
    let (middle, end) = (file.len() / 2, file.len());
    for kept in [
        0..0,
        0..3,
        0..12,
        0..middle,
        0..end - 1,
        middle..end,
        end - 8..end,
    ] {
        lake.write_bytes("t.parquet", &file[kept]);
        for session in &sessions {
            assert_mentions(failure(session, "SELECT * FROM t").await, "t.parquet");
        }
    }
}

#[tokio::test]
async fn random_damage_never_panics() {
    let (lake, mut random) = (Lake::new(), StdRng::seed_from_u64(1));
    let node = lake.node().await;
    let sessions = sessions(&lake, url_of(&node)).await;
    let mut named = 0;
    for compression in [Compression::UNCOMPRESSED, Compression::SNAPPY] {
        let sound = sound_file(compression).await;
        for round in 0..150 {
            let mut file = sound.clone();
            // The footer and the page index are at the end.
            let start = if round % 2 == 0 {
                file.len().saturating_sub(2500)
            } else {
                0
            };
            for _ in 0..3 {
                file[random.random_range(start..sound.len())] = random.random();
            }
            lake.write_bytes("t.parquet", &file);
            for sql in [
                "SELECT * FROM t",
                "SELECT list, d FROM t WHERE n = 7 AND s = 'word 3'",
            ] {
                // Parquet has no checksums here, so some damage reads as other values.
                if let Err(error) = run(&sessions[round % 3], sql).await {
                    let message = error.to_string();
                    assert!(!message.contains("panic"), "round {round}: {message}");
                    named += usize::from(message.contains("t.parquet"));
                }
            }
        }
    }
    assert!(named > 100, "{named}");
}

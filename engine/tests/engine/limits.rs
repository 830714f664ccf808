//! Input past a stated limit is refused, and overflows no stack.

use std::os::unix::fs::FileExt;

use crate::lake::{Lake, without_cache};
use crate::query::{assert_mentions, failure, open};

#[tokio::test]
async fn long_and_deep_statements() {
    let session = open(without_cache()).await;
    let deep = |open: &str, close: &str| {
        format!("SELECT {}1{}", open.repeat(100_000), close.repeat(100_000))
    };
    for (sql, reason) in [
        (
            format!("SELECT '{}'", "x".repeat(17 << 20)),
            "longer than 16 MiB",
        ),
        (deep("(", ")"), "the statement"),
        (deep("(SELECT ", ")"), "the statement"),
        (deep("[", "]"), "the statement"),
        (deep("NOT ", ""), "the statement"),
        (deep("CASE WHEN true THEN ", " END"), "the statement"),
        (
            format!("SELECT {}1{}", "(".repeat(200), ")".repeat(200)),
            "nested too deeply",
        ),
    ] {
        assert_mentions(failure(&session, &sql).await, reason);
    }
}

fn file_with(footer: &[u8]) -> Vec<u8> {
    [
        b"PAR1",
        footer,
        &(footer.len() as u32).to_le_bytes(),
        b"PAR1",
    ]
    .concat()
}

#[tokio::test]
async fn deep_and_huge_footers() {
    // In Thrift: the version, and a list of 100,002 schema elements, each the only child of the last.
    let (start, root) = (b"\x15\x02\x19\xfc\xa2\x8d\x06", b"\x48\x01r\x15\x02\x00");
    let (group, leaf) = (
        b"\x35\x00\x18\x01g\x15\x02\x00",
        b"\x15\x02\x25\x00\x18\x01x\x00",
    );
    let no_rows = b"\x16\x00\x19\x0c\x00";
    let lake = Lake::new();
    lake.write_bytes(
        "deep.parquet",
        &file_with(&[&start[..], root, &group.repeat(100_000), leaf, no_rows].concat()),
    );
    let sparse = std::fs::File::create(lake.path("huge.parquet")).unwrap();
    sparse
        .write_all_at(
            &[&(1u32 << 30).to_le_bytes()[..], b"PAR1"].concat(),
            2 << 30,
        )
        .unwrap();
    let session = open(lake.uncached()).await;
    assert_mentions(
        failure(&session, "SELECT * FROM deep").await,
        "nested more than 128 deep",
    );
    assert_mentions(
        failure(&session, "SELECT * FROM huge").await,
        "larger than 512 MiB",
    );
}

#[tokio::test]
async fn a_page_that_declares_gigabytes() {
    let lake = Lake::new();
    let layout = crate::lake::groups_of(1000)
        .set_dictionary_enabled(false)
        .set_write_batch_size(100)
        .set_data_page_row_count_limit(100)
        .set_compression(datafusion::parquet::basic::Compression::SNAPPY);
    let mut file = crate::lake::parquet(
        &crate::lake::stock_rows("SELECT value FROM range(1000)").await,
        layout,
    );
    // The first header's size takes two bytes. Five take their place, and the page loses three.
    assert_eq!(file[4..7], [0x15, 0x00, 0x15]);
    file.splice(7..9, [0xfe, 0xff, 0xff, 0xff, 0x0f]);
    file.drain(100..103);
    lake.write_bytes("t.parquet", &file);
    assert_mentions(
        failure(&open(lake.uncached()).await, "SELECT sum(value) FROM t").await,
        "larger than 1 GiB",
    );
}

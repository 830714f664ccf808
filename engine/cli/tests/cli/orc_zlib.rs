//! ORC's zlib streams through QATzip.

use std::sync::Arc;

use nearside::datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use orc_rust::ArrowWriterBuilder;
use orc_rust::compression::CompressionType;

use crate::harness::{Home, Outcome, Run};

const ROWS: i64 = 20_000;
const QUERY: &str = "SELECT count(id) AS n, sum(id) AS total, \
    count(*) FILTER (name = 'the name of ' || id) AS named FROM 't.orc'";
const ANSWER: &str = "n,total,named\n18000,180000000,18000\n";

/// Two stripes, whose streams have several blocks of `block_bytes`.
fn file(compression: CompressionType, block_bytes: usize) -> Vec<u8> {
    let ids: Int64Array = (0..ROWS).map(|id| (id % 10 != 0).then_some(id)).collect();
    let names = StringArray::from_iter_values((0..ROWS).map(|id| format!("the name of {id}")));
    let columns: [(_, ArrayRef); 2] = [("id", Arc::new(ids)), ("name", Arc::new(names))];
    let (batch, mut file) = (RecordBatch::try_from_iter(columns).unwrap(), vec![]);
    let mut writer = ArrowWriterBuilder::new(&mut file, batch.schema())
        .with_compression(compression)
        .with_compression_block_size(block_bytes)
        .try_build()
        .unwrap();
    let half = batch.num_rows() / 2;
    for start in [0, half] {
        writer.write(&batch.slice(start, half)).unwrap();
        writer.flush_stripe().unwrap();
    }
    writer.close().unwrap();
    file
}

fn query(file: &[u8], codec: &str, sql: &str) -> Outcome {
    let home = Home::new();
    home.write("t.orc", file);
    let mut command = home.sql(&["--no-cache", "--codec", codec], sql);
    command.envs(std::env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH"));
    command.run()
}

#[test]
#[ignore = "needs QATzip: run under .ci/with-qatzip"]
fn qatzip_inflates_the_blocks_that_a_device_would_take() {
    let busy = "SELECT engine, fallbacks FROM system.codec WHERE inflated_bytes > 300000";
    for (compression, block_bytes, engine) in [
        (CompressionType::Zlib, 16 << 10, Some("qat-software,0")),
        (CompressionType::Zlib, 256 << 10, Some("qat-software,0")),
        (CompressionType::Zlib, 1 << 20, Some("software,0")),
        (CompressionType::Snappy, 16 << 10, None),
    ] {
        let output = query(
            &file(compression, block_bytes),
            "qat-software",
            &format!("{QUERY}; {busy}"),
        )
        .output();
        let usage = output.strip_prefix(ANSWER).expect(&output).lines();
        let engines: Vec<_> = usage.filter(|line| line.contains("software")).collect();
        assert_eq!(engines, engine.as_slice(), "{compression} {block_bytes}");
    }
}

fn fails_on_a_damaged_block(codec: &str) {
    let mut damaged = file(CompressionType::Zlib, 16 << 10);
    let quarter = damaged.len() / 4;
    damaged[quarter..][..4000].fill(0xfe);
    query(&damaged, codec, QUERY).fails_with(&["t.orc", "ORC"]);
}

#[test]
fn a_damaged_block_is_one_plain_error() {
    fails_on_a_damaged_block("software");
}

#[test]
#[ignore = "needs QATzip: run under .ci/with-qatzip"]
fn qatzip_leaves_a_damaged_block_an_error() {
    fails_on_a_damaged_block("qat-software");
}

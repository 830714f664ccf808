//! Wrong answers that engines like this one have shipped, each on every path.

use std::fs::{self, File};
use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::parquet::basic::{Compression, Encoding};
use datafusion::parquet::column::page::{CompressedPage, Page, PageWriter};
use datafusion::parquet::column::writer::ColumnCloseResult;
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use datafusion::parquet::file::properties::EnabledStatistics;
use datafusion::parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use datafusion::parquet::schema::parser::parse_message_type;
use flate2::write::GzEncoder;
use futures::StreamExt;
use nearside::Pushdown;
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;

use crate::lake::{Lake, groups_of, parquet, stock_rows, url_of};
use crate::paths::Paths;
use crate::query::{expect, open, rows};

#[tokio::test]
async fn nested_folders_belong_to_the_table() {
    let lake = Lake::new();
    lake.create_column("events/2024/01/a", "x", "1, 2").await;
    lake.create_column("events/b", "x", "3").await;
    Paths::of(&lake)
        .check("SELECT x FROM events", &["1", "2", "3"])
        .await;
}

#[tokio::test]
async fn a_file_without_statistics_may_hold_anything() {
    let lake = Lake::new();
    let bare = groups_of(10).set_statistics_enabled(EnabledStatistics::None);
    lake.create_with("t.parquet", "SELECT unnest([10, 20, NULL]) AS v", bare)
        .await;
    let paths = Paths::of(&lake);
    paths
        .check("SELECT count(*) FROM t WHERE v IS NULL", &["1"])
        .await;
    paths
        .check("SELECT count(v), min(v), max(v) FROM t", &["2|10|20"])
        .await;
}

#[tokio::test]
async fn a_bloom_filter_is_asked_in_the_stored_width() {
    for precision in [5, 12, 19, 38] {
        let lake = Lake::new();
        let table = format!("SELECT CAST(value AS DECIMAL({precision}, 2)) AS d FROM range(1, 7)");
        let bloom = groups_of(100).set_bloom_filter_enabled(true);
        lake.create_with("t.parquet", &table, bloom).await;
        Paths::of(&lake)
            .check("SELECT count(*) FROM t WHERE d = 5", &["1"])
            .await;
    }
}

#[tokio::test]
async fn files_may_differ_in_schema() {
    let lake = Lake::new();
    lake.create(
        "t/a.parquet",
        "SELECT 1 AS id, {x: 100::INT} AS s, 7::INT AS n",
    )
    .await;
    lake.create(
        "t/b.parquet",
        "SELECT 5000000000 AS n, {x: 200::BIGINT} AS s, 2 AS id",
    )
    .await;
    lake.create("t/c.parquet", "SELECT 3 AS id").await;
    let paths = Paths::of(&lake);
    paths
        .check("SELECT id FROM t WHERE s.x = 200", &["2"])
        .await;
    paths
        .check("SELECT id FROM t WHERE n IS NULL", &["3"])
        .await;
    paths.check("SELECT id FROM t WHERE n = 7", &["1"]).await;
    paths
        .check_rows("SELECT count(n), max(n) FROM t", &["2|5000000000"])
        .await;
    let all = ["1|100|7", "2|200|5000000000", "3|NULL|NULL"];
    paths.check("SELECT id, s.x, n FROM t", &all).await;
}

#[tokio::test]
async fn a_page_may_hold_several_gzip_members() {
    let lake = Lake::new();
    lake.write_bytes("t.parquet", &file_of_two_gzip_members());
    Paths::of(&lake)
        .check("SELECT count(v), sum(v) FROM t", &["513|131841"])
        .await;
}

fn file_of_two_gzip_members() -> Vec<u8> {
    let gzip = |bytes: &[u8]| {
        let mut encoder = GzEncoder::new(vec![], flate2::Compression::default());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    let plain: Vec<u8> = (1..=513_i64).flat_map(i64::to_le_bytes).collect();
    let page = Page::DataPage {
        buf: [gzip(&plain[..4096]), gzip(&plain[4096..])].concat().into(),
        num_values: 513,
        encoding: Encoding::PLAIN,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    };
    let mut chunk = TrackedWrite::new(vec![]);
    let page = CompressedPage::new(page, plain.len());
    SerializedPageWriter::new(&mut chunk)
        .write_page(page)
        .unwrap();
    let chunk = Bytes::from(chunk.into_inner().unwrap());

    let schema = parse_message_type("message m { required int64 v; }").unwrap();
    let mut file = SerializedFileWriter::new(vec![], Arc::new(schema), Arc::default()).unwrap();
    let metadata = ColumnChunkMetaData::builder(file.schema_descr().column(0))
        .set_compression(Compression::GZIP(Default::default()))
        .set_total_compressed_size(chunk.len() as i64)
        .set_total_uncompressed_size(plain.len() as i64)
        .set_num_values(513);
    let closed = ColumnCloseResult {
        bytes_written: chunk.len() as u64,
        rows_written: 513,
        metadata: metadata.build().unwrap(),
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    };
    let mut group = file.next_row_group().unwrap();
    group.append_column(&chunk, closed).unwrap();
    group.close().unwrap();
    file.into_inner().unwrap()
}

#[tokio::test]
async fn an_overwrite_with_the_same_size_and_time_is_seen() {
    let (lake, node_cache) = (Lake::new(), Lake::new());
    lake.create_column("t", "x", "1, 2, 3").await;
    let (file, root) = (lake.path("t.parquet"), lake.root());
    let first = fs::metadata(&file).unwrap();
    let node = node_cache
        .pool()
        .storage_node(&root, "127.0.0.1:0")
        .await
        .unwrap();
    let remote = lake.pool().with_data(url_of(&node));
    let pushing = remote.clone().with_pushdown(Pushdown::Always);

    for settings in [lake.uncached(), lake.caching(), remote, pushing] {
        let session = open(settings.clone()).await;
        for values in [["1", "2", "3"], ["7", "8", "9"]] {
            lake.create_column("t", "x", &values.join(", ")).await;
            let written = File::options().write(true).open(&file).unwrap();
            written.set_modified(first.modified().unwrap()).unwrap();
            assert_eq!(written.metadata().unwrap().len(), first.len());
            expect(&open(settings.clone()).await, "SELECT x FROM t", &values).await;
            for _ in 0..2 {
                expect(&session, "SELECT x FROM t", &values).await;
                session.flush_cache().await;
            }
        }
    }
}

#[tokio::test]
async fn one_key_in_two_buckets_is_two_objects() {
    let lake = Lake::new();
    // Every new store in memory gives its first object the same ETag.
    for buckets in [[("a", "1"), ("b", "7")], [("a", "7"), ("b", "1")]] {
        let session = open(lake.pool()).await;
        for (bucket, value) in buckets {
            let file = parquet(
                &stock_rows(&format!("SELECT {value} AS x")).await,
                groups_of(10),
            );
            let store = InMemory::new();
            store.put(&"t.parquet".into(), file.into()).await.unwrap();
            let url = format!("memory://{bucket}").parse().unwrap();
            session
                .context()
                .register_object_store(&url, Arc::new(store));
            let sql = format!("SELECT x FROM 'memory://{bucket}/t.parquet'");
            expect(&session, &sql, &[value]).await;
            assert!(expect(&session, &sql, &[value]).await.cache_bytes > 0);
        }
        session.flush_cache().await;
    }
}

#[tokio::test]
async fn a_partial_read_is_not_cached_as_whole() {
    let lake = Lake::new();
    let table = "SELECT value AS id, value % 10 AS v FROM range(60000)";
    let small_pages = groups_of(30_000).set_data_page_row_count_limit(1000);
    lake.create_with("t.parquet", table, small_pages).await;
    lake.create_column("few", "id", "5, 40000").await;
    let node = lake.node().await;
    let whole = "SELECT sum(id), sum(v) FROM t";

    for settings in [lake.caching(), lake.pool().with_data(url_of(&node))] {
        for partial in [
            "EXPLAIN SELECT * FROM t JOIN few USING (id) WHERE v = 3",
            "SELECT * FROM t LIMIT 3",
            "SELECT * FROM t WHERE id = 20000",
            "SELECT * FROM t JOIN few USING (id)",
            "SELECT * FROM t",
        ] {
            lake.pool().open_cache().unwrap().clear().unwrap();
            let session = open(settings.clone()).await;
            rows(&session, "SET nearside.min_table_bytes = 0").await;
            for _ in 0..2 {
                let frame = session.sql(partial).await.unwrap();
                // Dropping the stream after one batch cancels the query.
                frame
                    .execute_stream()
                    .await
                    .unwrap()
                    .next()
                    .await
                    .unwrap()
                    .unwrap();
            }
            session.flush_cache().await;
            expect(&session, whole, &["1799970000|270000"]).await;
            expect(&open(settings.clone()).await, whole, &["1799970000|270000"]).await;
        }
    }
}

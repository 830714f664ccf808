//! The query after a change in the bucket sees it, however well the old objects were cached.

use std::sync::Arc;

use nearside::datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use nearside::datafusion::parquet::arrow::ArrowWriter;
use nearside::{Builder, Nearside, Pushdown};
use object_store::ObjectStoreExt;
use object_store::path::Path;

use crate::minio;
use crate::support::{self, LOOPBACK};

/// Statistics cannot answer it, but stale ones would prune a row away.
const QUERY: &str = "select n from numbers where n > 5 order by n";

/// The table `numbers`, alone in a folder of the bucket.
struct Numbers {
    folder: &'static str,
}

impl Numbers {
    fn path(&self, file: &str) -> Path {
        format!("{}/numbers/{file}.parquet", self.folder).into()
    }

    /// Every file has the same size, so only its version tells it from the one it replaces.
    async fn put(&self, file: &str, number: i64) {
        self.put_padded(file, number, 0).await;
    }

    /// With so many more rows, which `QUERY` does not find.
    async fn put_padded(&self, file: &str, number: i64, padding: i64) {
        let numbers = std::iter::once(number).chain(-padding..0);
        let column: ArrayRef = Arc::new(Int64Array::from_iter_values(numbers));
        let batch = RecordBatch::try_from_iter([("n", column)]).unwrap();
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
        writer.write(&batch).unwrap();
        let bytes = writer.into_inner().unwrap();
        minio::bucket()
            .put(&self.path(file), bytes.into())
            .await
            .unwrap();
    }

    /// Overwrites, adds and deletes files, and hands `expect` the rows of `QUERY` after each change.
    async fn change(&self, expect: impl AsyncFn(&[&str])) {
        self.put("a", 20).await;
        expect(&["20"]).await;
        self.put("b", 30).await;
        expect(&["20", "30"]).await;
        self.put("pruned", 10).await;
        expect(&["10", "20", "30"]).await;
        minio::bucket().delete(&self.path("a")).await.unwrap();
        expect(&["10", "30"]).await;
    }

    /// Starts with files in which `QUERY` finds only 9.
    async fn create(folder: &'static str) -> Self {
        let numbers = Self { folder };
        numbers.put("a", 9).await;
        numbers.put("pruned", 1).await;
        numbers
    }

    fn builder(&self) -> Builder {
        minio::builder().with_data(minio::url(self.folder))
    }
}

async fn expect_rows(nearside: &Nearside, expected: &[&str]) {
    assert_eq!(
        support::rows(nearside, QUERY).await.unwrap().concat(),
        expected
    );
}

/// Also leaves the rows cached, so that the next change has something to make stale.
async fn expect_rows_and_cache_them(nearside: &Nearside, expected: &[&str]) {
    for _ in 0..2 {
        expect_rows(nearside, expected).await;
        nearside.flush_cache().await;
    }
    let before = nearside.statistics();
    expect_rows(nearside, expected).await;
    let query = nearside.statistics().since(&before);
    assert!(
        query.cache_bytes > 0 && query.storage_bytes == 0,
        "{query:?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO"]
async fn minio_changes_are_seen_by_a_running_engine() {
    let numbers = Numbers::create("running").await;
    let dir = support::cache_dir();
    let nearside = numbers
        .builder()
        .with_cache_dir(dir.path())
        .build()
        .await
        .unwrap();
    let expect = async |rows: &[&str]| expect_rows_and_cache_them(&nearside, rows).await;
    expect(&["9"]).await;
    numbers.change(expect).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO"]
async fn minio_changes_are_seen_across_restarts() {
    let numbers = Numbers::create("restarted").await;
    let dir = support::cache_dir();
    let expect = async |rows: &[&str]| {
        let restarted = numbers
            .builder()
            .with_cache_dir(dir.path())
            .build()
            .await
            .unwrap();
        expect_rows_and_cache_them(&restarted, rows).await;
    };
    expect(&["9"]).await;
    numbers.change(expect).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO"]
async fn minio_changes_are_seen_through_a_caching_node() {
    let numbers = Numbers::create("pushed").await;
    let (root, dir) = (minio::url(numbers.folder), support::cache_dir());
    let node = minio::builder().with_cache_dir(dir.path());
    let node = node.storage_node(root.as_str(), LOOPBACK).await.unwrap();
    let builder = numbers
        .builder()
        .without_cache()
        .with_pushdown(Pushdown::Always);
    let nearside = builder
        .with_ndp(root.as_str(), node.address().to_string())
        .build()
        .await
        .unwrap();
    let expect = async |rows: &[&str]| {
        for _ in 0..3 {
            let before = nearside.statistics();
            expect_rows(&nearside, rows).await;
            assert!(nearside.statistics().since(&before).pushed_row_groups > 0);
        }
    };
    expect(&["9"]).await;
    numbers.change(expect).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO"]
async fn minio_an_object_replaced_after_planning_is_an_error() {
    // Over 8 MiB, so that it is never read whole with its footer.
    const PADDING: i64 = 1_200_000;
    let numbers = Numbers::create("replaced").await;
    numbers.put_padded("a", 9, PADDING).await;
    let nearside = numbers.builder().without_cache().build().await.unwrap();
    let planned = nearside.sql(QUERY).await.unwrap();
    numbers.put_padded("a", 20, PADDING).await;
    let error = nearside::Error::from(planned.collect().await.unwrap_err());
    assert_eq!(error.kind(), nearside::ErrorKind::Changed, "{error}");
    expect_rows(&nearside, &["20"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO"]
async fn minio_a_small_object_replaced_after_planning_gives_its_old_rows() {
    let numbers = Numbers::create("replaced-small").await;
    let nearside = numbers.builder().without_cache().build().await.unwrap();
    let planned = nearside.sql(QUERY).await.unwrap();
    numbers.put("a", 20).await;
    let old: ArrayRef = Arc::new(Int64Array::from(vec![9]));
    assert_eq!(planned.collect().await.unwrap()[0].columns(), [old]);
    expect_rows(&nearside, &["20"]).await;
}

//! Row groups that are decoded a batch at a time, with and without the cache.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringViewArray,
};
use arrow::compute::{concat_batches, filter_record_batch};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::prelude::{SessionContext, col, lit};
use nearside_pmem_cache::{Cache, Options};
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use super::{Footers, PlannedScan, ScanContext, Snapshot, SnapshotFile};
use crate::Store;

const ROWS: i64 = 20_000;

fn table() -> RecordBatch {
    let words = (0..ROWS).map(|row| (row % 7 > 0).then(|| format!("the word number {row}")));
    let columns: [(_, ArrayRef, _); 3] = [
        (
            "kind",
            Arc::new(Int64Array::from_iter_values((0..ROWS).map(|row| row % 10))),
            false,
        ),
        ("word", Arc::new(StringViewArray::from_iter(words)), true),
        (
            "real",
            Arc::new(Float64Array::from_iter_values(
                (0..ROWS).map(|row| row as f64),
            )),
            true,
        ),
    ];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

fn file() -> Vec<u8> {
    let how = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_write_batch_size(1000)
        .set_data_page_row_count_limit(5000);
    let table = table();
    let mut writer = ArrowWriter::try_new(vec![], table.schema(), Some(how.build())).unwrap();
    writer.write(&table).unwrap();
    writer.into_inner().unwrap()
}

/// Checks the rows whose kind is not 3, and returns the bytes that were fetched for them.
async fn check_scan(file: &[u8], context: &Arc<ScanContext>) -> usize {
    let (objects, path) = (Arc::new(InMemory::new()), "t.parquet".into());
    objects.put(&path, file.to_vec().into()).await.unwrap();
    let files = vec![SnapshotFile {
        meta: objects.head(&path).await.unwrap(),
        partition: vec![],
        node: None,
        logged: None,
    }];
    let store = Store::new(
        ObjectStoreUrl::parse("memory://m").unwrap(),
        "m".to_owned(),
        objects,
    );
    let snapshot = Snapshot::new("t".to_owned(), Arc::new(store), files);
    let snapshot = snapshot.open(context).await.unwrap();
    let (table, session) = (table(), SessionContext::new().state());
    let (schema, filters) = (table.schema(), [col("kind").not_eq(lit(3_i64))]);
    let scan = PlannedScan::new(
        &schema,
        snapshot,
        None,
        &filters,
        Footers::WhenNeeded,
        &session,
    );
    let scan = scan.await.unwrap();
    let prepared = scan.prepare(scan.fragment.clone(), vec![]);
    let batches = prepared.run(&scan.groups[0]).await.unwrap();
    let batches: Vec<_> = batches.map(Result::unwrap).collect();
    let kept: BooleanArray = (0..ROWS).map(|row| Some(row % 10 != 3)).collect();
    let expected = filter_record_batch(&table, &kept).unwrap();
    assert!(concat_batches(&schema, &batches).unwrap() == expected);
    prepared.counters.store_bytes.value()
}

#[tokio::test]
async fn the_parquet_reader_goes_on_where_our_decoder_gives_up() {
    // The levels of the last page: their length, and a run of 5,000 times 1. Only we refuse a 2.
    let (mut file, levels) = (file(), [3, 0, 0, 0, 0x90, 0x4e, 1]);
    let at = memchr::memmem::rfind(&file, &levels).unwrap();
    file[at + 6] = 2;
    check_scan(&file, &Arc::new(ScanContext::new(None))).await;
}

#[tokio::test]
async fn a_miss_is_fetched_once_and_cached_whether_or_not_it_can_wait() {
    let file = file();
    let uncached = check_scan(&file, &Arc::new(ScanContext::new(None))).await;
    // Half of the smaller queue is less than the words.
    for queue_bytes in [800 << 10, 8 << 20] {
        let folder = tempfile::tempdir().unwrap();
        let options = Options::new(folder.path()).with_size(16 << 20);
        let cache = Cache::open(options.with_queue_size(queue_bytes)).unwrap();
        let context = Arc::new(ScanContext::new(Some(cache)));
        assert_eq!(check_scan(&file, &context).await, uncached);
        if queue_bytes < 1 << 20 {
            context.flush().await;
        }
        assert_eq!(check_scan(&file, &context).await, 0);
    }
}

//! The requests that scans make of a remote store, and the memory that they count.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use datafusion::common::Result;
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryPool};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, col, lit};
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::{StreamExt, TryStreamExt};
use nearside_pmem_cache::{Cache, Options};
use nearside_stores::{Traffic, counted};
use object_store::memory::InMemory;
use object_store::throttle::{ThrottleConfig, ThrottledStore};
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use super::{Footers, PlannedScan, ScanContext, ScanSource, Snapshot, SnapshotFile};
use crate::key_filter::KeyFilter;
use crate::{KeySlot, Store};

const PLENTY: usize = 1 << 30;

struct Bucket {
    objects: Arc<InMemory>,
    store: Arc<Store>,
    traffic: Arc<Traffic>,
    pool: Arc<dyn MemoryPool>,
    scans: Arc<ScanContext>,
    session: SessionContext,
    reads_small_files: bool,
}

impl Bucket {
    fn new(memory: usize, cache: Option<Cache>) -> Self {
        let (objects, traffic) = (Arc::new(InMemory::new()), Arc::<Traffic>::default());
        let latency = ThrottleConfig {
            wait_get_per_call: Duration::from_millis(3),
            ..Default::default()
        };
        let slow = Arc::new(ThrottledStore::new(objects.clone(), latency));
        let url = ObjectStoreUrl::parse("s3://b").unwrap();
        let pool: Arc<dyn MemoryPool> = Arc::new(GreedyMemoryPool::new(memory));
        let config = SessionConfig::new().with_target_partitions(2);
        let session = SessionContext::new_with_config(config);
        session.register_object_store(url.as_ref(), objects.clone());
        Self {
            store: Arc::new(Store::new(url, "b".into(), counted(slow, traffic.clone()))),
            scans: Arc::new(ScanContext::new(cache).with_memory(&pool, PLENTY)),
            reads_small_files: false,
            objects,
            traffic,
            pool,
            session,
        }
    }

    /// The columns `c0`, `c1` and so on hold the row's number plus their own.
    async fn put(&self, name: &str, columns: i64, rows: i64, group_rows: usize) {
        let column = |n: i64| {
            let values = Int64Array::from_iter_values(n..n + rows);
            (format!("c{n}"), Arc::new(values) as ArrayRef)
        };
        let batch = RecordBatch::try_from_iter((0..columns).map(column)).unwrap();
        let properties = WriterProperties::builder()
            .set_dictionary_enabled(false)
            .set_data_page_row_count_limit(8192)
            .set_max_row_group_row_count(Some(group_rows));
        let mut writer =
            ArrowWriter::try_new(vec![], batch.schema(), Some(properties.build())).unwrap();
        writer.write(&batch).unwrap();
        let bytes = writer.into_inner().unwrap();
        self.objects.put(&name.into(), bytes.into()).await.unwrap();
    }

    async fn scan(&self, columns: &[usize], filters: &[Expr]) -> PlannedScan {
        let files = self.objects.list(None).map_ok(|meta| SnapshotFile {
            meta,
            partition: vec![],
            node: None,
            logged: None,
        });
        let files = files.try_collect().await.unwrap();
        let snapshot = Snapshot::new("t".into(), self.store.clone(), files);
        let opened = snapshot.open_for(&self.scans, self.reads_small_files);
        let (opened, state) = (opened.await.unwrap(), self.session.state());
        let (schema, columns) = (opened.files[0].data.schema().clone(), columns.to_vec());
        let scan = PlannedScan::new(
            &schema,
            opened,
            Some(&columns),
            filters,
            Footers::Now,
            &state,
        );
        scan.await.unwrap()
    }

    async fn plan(&self, columns: &[usize], filters: &[Expr]) -> Arc<dyn ExecutionPlan> {
        (self.scan(columns, filters).await).execution_plan(&self.session.state(), None)
    }

    /// The sum of the last column.
    async fn sum(&self, plan: &Arc<dyn ExecutionPlan>) -> Result<i64> {
        let batches = collect(plan.clone(), self.session.task_ctx()).await?;
        let columns = batches.iter().filter_map(|batch| batch.columns().last());
        Ok((columns.flat_map(|it| it.as_primitive::<Int64Type>().values())).sum())
    }
}

fn with_keys(plan: &Arc<dyn ExecutionPlan>, keys: &[i64]) -> Arc<dyn ExecutionPlan> {
    let (slot, filter) = (KeySlot::new(1), KeyFilter::new(&[keys.to_vec()], false));
    slot.receive(Some(&filter.to_bytes())).unwrap();
    ScanSource::with_key_filter(plan.as_ref(), 0, &slot).unwrap()
}

#[tokio::test]
async fn neighbouring_row_groups_come_in_one_request_before_they_are_asked_for() {
    let bucket = Bucket::new(PLENTY, None);
    bucket.put("a", 2, 4000, 200).await;
    let plan = bucket.plan(&[1], &[]).await;
    let unread = plan.execute(0, bucket.session.task_ctx()).unwrap();
    assert!(bucket.pool.reserved() >= 32_000);
    drop(unread);
    assert_eq!(bucket.pool.reserved(), 0);

    let plan = bucket.plan(&[1], &[]).await;
    assert_eq!(bucket.sum(&plan).await.unwrap(), (1..=4000).sum::<i64>());
    let requests = plan.metrics().unwrap().sum_by_name("store_requests");
    assert_eq!(requests.unwrap().as_usize(), 1);
    assert_eq!(bucket.pool.reserved(), 0);
}

#[tokio::test]
async fn partitions_can_be_read_one_after_another_with_no_memory() {
    let bucket = Bucket::new(0, None);
    bucket.put("a", 2, 1000, 200).await;
    let plan = bucket.plan(&[0, 1], &[]).await;
    let streams = [0, 1].map(|it| plan.execute(it, bucket.session.task_ctx()).unwrap());
    let batches = futures::stream::iter(streams).flatten();
    let batches: Vec<_> = batches.try_collect().await.unwrap();
    assert_eq!(
        batches.iter().map(RecordBatch::num_rows).sum::<usize>(),
        1000
    );
    assert_eq!((bucket.traffic.requests(), bucket.pool.reserved()), (6, 0));
}

#[tokio::test]
async fn a_small_file_costs_one_request_for_all_its_queries() {
    let dir = tempfile::tempdir().unwrap();
    let cache = Cache::open(Options::new(dir.path()).with_size(64 << 20)).unwrap();
    for (cache, columns) in [(None, &[0][..]), (Some(cache), &[0, 2])] {
        let mut bucket = Bucket::new(PLENTY, cache);
        bucket.reads_small_files = true;
        for name in ["a", "b", "c"] {
            bucket.put(name, 3, 3000, 1000).await;
        }
        for &column in columns {
            let plan = bucket.plan(&[column], &[]).await;
            let expected = 3 * (0..3000).map(|n| n + column as i64).sum::<i64>();
            assert_eq!(bucket.sum(&plan).await.unwrap(), expected);
            assert_eq!((bucket.traffic.requests(), bucket.pool.reserved()), (3, 0));
        }
    }
}

#[tokio::test]
async fn a_small_file_whose_footer_is_known_costs_one_more_request() {
    let dir = tempfile::tempdir().unwrap();
    let cache = Cache::open(Options::new(dir.path()).with_size(64 << 20)).unwrap();
    let bucket = Bucket::new(PLENTY, Some(cache));
    bucket.put("a", 3, 3000, 1000).await;
    for column in 0..3 {
        let plan = bucket.plan(&[column], &[]).await;
        let expected = (0..3000).map(|n| n + column as i64).sum::<i64>();
        assert_eq!(bucket.sum(&plan).await.unwrap(), expected);
        assert_eq!(bucket.traffic.requests(), 2);
    }
}

#[tokio::test]
async fn the_scan_uses_the_bytes_of_its_sample() {
    let bucket = Bucket::new(PLENTY, None);
    bucket.put("a", 1, 10_000, 10_000).await;
    let scan = bucket.scan(&[0], &[col("c0").gt_eq(lit(5000_i64))]).await;
    assert_eq!(scan.sample_ratio(3, false).await.unwrap(), 0.5);
    let plan = scan.execution_plan(&bucket.session.state(), None);
    assert_eq!(
        bucket.sum(&plan).await.unwrap(),
        (5000..10_000).sum::<i64>()
    );
    assert_eq!((bucket.traffic.requests(), bucket.pool.reserved()), (2, 0));
}

#[tokio::test]
async fn key_filters_decide_which_row_groups_and_pages_are_fetched() {
    let bucket = Bucket::new(PLENTY, None);
    bucket.put("a", 2, 3 * 65_536, 65_536).await;
    let plan = with_keys(&bucket.plan(&[0, 1], &[]).await, &[8191, 8192]);
    assert_eq!(bucket.sum(&plan).await.unwrap(), 8192 + 8193);
    // Two pages of each column, the page index and the footer.
    assert!(bucket.traffic.bytes() < 310_000, "{:?}", bucket.traffic);
}

#[tokio::test]
async fn a_limit_fetches_nothing_ahead() {
    let bucket = Bucket::new(PLENTY, None);
    bucket.put("a", 1, 4000, 200).await;
    let scan = bucket.scan(&[0], &[col("c0").gt(lit(0_i64))]).await;
    let plan = scan.execution_plan(&bucket.session.state(), Some(1));
    let rows = plan.execute(0, bucket.session.task_ctx()).unwrap();
    assert_eq!((rows.count().await, bucket.traffic.requests()), (1, 2));
}

#[tokio::test]
async fn a_large_row_group_is_fetched_once_and_decoded_in_passes() {
    const ROWS: i64 = 100_000;
    let bucket = Bucket::new(1 << 20, None);
    bucket.put("a", 8, ROWS, ROWS as usize).await;
    let columns: Vec<_> = (0..8).collect();
    let is_odd = (col("c0") % lit(2_i64)).eq(lit(1_i64));
    let plan = bucket.plan(&columns, &[is_odd]).await;
    let (mut rows, mut last) = (plan.execute(0, bucket.session.task_ctx()).unwrap(), vec![]);
    while let Some(batch) = rows.try_next().await.unwrap() {
        assert!((1..=8 << 20).contains(&bucket.pool.reserved()));
        last.extend_from_slice(batch.column(7).as_primitive::<Int64Type>().values());
    }
    assert!(last.into_iter().eq((8..ROWS + 7).step_by(2)));
    assert!(bucket.traffic.bytes() < 6_600_000, "{:?}", bucket.traffic);
    let counted = plan.metrics().unwrap().sum_by_name("store_bytes");
    assert!((6_400_000..6_600_000).contains(&counted.unwrap().as_usize()));
    let passes = plan.metrics().unwrap().sum_by_name("row_groups_read");
    assert_eq!((passes.unwrap().as_usize(), bucket.pool.reserved()), (2, 0));
}

#[tokio::test]
async fn a_file_that_is_replaced_after_planning_is_an_error() {
    let bucket = Bucket::new(PLENTY, None);
    bucket.put("a", 1, 1000, 200).await;
    let plan = bucket.plan(&[0], &[]).await;
    bucket.put("a", 1, 1000, 200).await;
    let error = bucket.sum(&plan).await.unwrap_err().to_string();
    assert!(error.contains("precondition"), "{error}");
}

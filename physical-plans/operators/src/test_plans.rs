//! Inputs and pools for the tests of sorts, repartitions and shared rows.

use std::fmt;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, DictionaryArray, Float64Array, Int64Array, ListArray, RecordBatch, StringArray,
    StringViewArray,
};
use arrow::datatypes::{Int32Type, Int64Type};
use datafusion::common::{Result, resources_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{
    MemoryLimit, MemoryPool, MemoryReservation, UnboundedMemoryPool,
};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::SessionConfig;
use parking_lot::Mutex;
use rand::prelude::*;

use crate::Plan;

/// Refuses a share of the requests, and leaves operators the least working memory.
#[derive(Debug)]
struct Refusing(UnboundedMemoryPool, f64, Mutex<StdRng>);

impl fmt::Display for Refusing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl MemoryPool for Refusing {
    fn name(&self) -> &str {
        "refusing"
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.0.grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.0.shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        match self.2.lock().random_bool(self.1) {
            true => resources_err!("refused"),
            false => self.0.try_grow(reservation, bytes),
        }
    }

    fn reserved(&self) -> usize {
        self.0.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(1 << 20)
    }
}

pub(crate) fn refusing(share: f64) -> Arc<TaskContext> {
    let pool = Refusing(Default::default(), share, StdRng::seed_from_u64(1).into());
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(pool));
    let context = TaskContext::default()
        .with_session_config(SessionConfig::new().with_batch_size(200))
        .with_runtime(runtime.build_arc().unwrap());
    Arc::new(context)
}

/// The bytes in memory and on disk, once aborted tasks have had their turn.
pub(crate) async fn held(context: &TaskContext) -> (usize, u64) {
    for _ in 0..20 {
        tokio::task::yield_now().await;
    }
    let disk = context.runtime_env().disk_manager.used_disk_space();
    (context.memory_pool().reserved(), disk)
}

pub(crate) fn spilled_rows(plan: &Plan) -> usize {
    plan.metrics().unwrap().spilled_rows().unwrap_or(0)
}

/// `id` counts the rows. The other columns have ties and NULLs.
pub(crate) fn table(rows: usize) -> RecordBatch {
    let mut random = StdRng::seed_from_u64(7);
    let mut numbers = |values: i64| -> Vec<Option<i64>> {
        let number = |_| Some(random.random_range(0..values)).filter(|it| it % 7 != 3);
        (0..rows).map(number).collect()
    };
    let (few, many, texts) = (numbers(6), numbers(i64::MAX), numbers(500));
    let floats = [0.0, -0.0, f64::NAN, 0.0, f64::NEG_INFINITY, 1.5];
    let float = |it: &Option<i64>| Some(floats[(*it)? as usize]);
    let text = |it: &Option<i64>| it.map(|n| format!("{}{n}", "ab".repeat(n as usize % 50)));
    let texts: Vec<_> = texts.iter().map(text).collect();
    let texts = || texts.iter().map(Option::as_deref);
    let list = |it: &Option<i64>| it.map(|n| vec![Some(n % 2); n as usize]);
    let lists = ListArray::from_iter_primitive::<Int64Type, _, _>(few.iter().map(list));
    let columns: [(&str, ArrayRef); 8] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..rows as i64))),
        (
            "float",
            Arc::new(Float64Array::from_iter(few.iter().map(float))),
        ),
        ("few", Arc::new(Int64Array::from(few))),
        ("many", Arc::new(Int64Array::from(many))),
        ("view", Arc::new(StringViewArray::from_iter(texts()))),
        ("text", Arc::new(StringArray::from_iter(texts().rev()))),
        (
            "coded",
            Arc::new(DictionaryArray::<Int32Type>::from_iter(texts())),
        ),
        ("list", Arc::new(lists)),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, it)| (name, it, true))).unwrap()
}

/// Slices of 100 rows, dealt to the partitions in turn, and an empty batch in each.
pub(crate) fn source(table: &RecordBatch, partitions: usize) -> Plan {
    let mut batches = vec![vec![table.slice(0, 0)]; partitions];
    for (nth, start) in (0..table.num_rows()).step_by(100).enumerate() {
        batches[nth % partitions].push(table.slice(start, 100.min(table.num_rows() - start)));
    }
    MemorySourceConfig::try_new_exec(&batches, table.schema(), None).unwrap()
}

pub(crate) fn ids(batches: &[RecordBatch]) -> Vec<i64> {
    use arrow::array::AsArray;
    let ids = batches
        .iter()
        .map(|it| it.column(0).as_primitive::<Int64Type>());
    ids.flat_map(|it| it.values().to_vec()).collect()
}

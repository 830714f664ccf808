//! The operator that watches a join's build side go by and publishes its key filters.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use bytes::Bytes;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{StreamExt, stream};
use nearside_columns::keys_of;
use nearside_operators::{Memory, Stage};
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;

use super::{KeyLists, KeySlot};

/// Past this many keys in one partition a filter is unlikely to repay its memory.
const MAX_KEYS: usize = 1 << 25;

/// A filter stays with its plan and is not counted, so it takes only this part of what it could have.
const BITMAP_PARTS: usize = 4;

/// Takes a slot's number and a task's part of its keys, for [`KeySlot::add_part`].
pub type KeyOutlet = UnboundedSender<(usize, Option<Bytes>)>;

/// One join key to make a filter of.
#[derive(Debug, Clone)]
pub struct KeySource {
    /// The key, over the build side's columns.
    pub key: Arc<dyn PhysicalExpr>,
    /// Whether NULL equals NULL in this join.
    pub null_matches: bool,
    /// Where the filter goes.
    pub slot: Arc<KeySlot>,
}

/// When every partition of its input has ended, it fills the slot of each of its keys.
///
/// All of its partitions must be driven without waiting for the scans that use
/// the filters. A filter is good for one run: a plan that runs again has none.
#[derive(Debug)]
pub struct KeyCollector {
    sources: Vec<KeySource>,
    /// On a worker, where the keys go in place of the slots.
    pub(crate) outlet: Option<KeyOutlet>,
    is_for_own_task: bool,
    progress: Mutex<CollectorProgress>,
}

#[derive(Debug, Default)]
struct CollectorProgress {
    started: Vec<usize>,
    finished: Vec<Vec<Collected>>,
    reservations: Vec<Memory>,
    abandoned: bool,
}

#[derive(Debug, Default, Clone)]
struct Collected {
    /// One for each batch, so that none has to grow.
    lists: Vec<Vec<i64>>,
    count: usize,
    saw_null: bool,
}

impl KeyCollector {
    /// Makes a filter of each of `sources`.
    pub fn new(sources: Vec<KeySource>) -> Self {
        Self {
            sources,
            outlet: None,
            is_for_own_task: false,
            progress: Mutex::default(),
        }
    }

    /// The same in a task that sees all the keys, and whose own scans alone use the filters.
    pub fn for_own_task(sources: Vec<KeySource>) -> Self {
        Self {
            is_for_own_task: true,
            ..Self::new(sources)
        }
    }

    /// Whether it was made by [`Self::for_own_task`].
    pub fn is_for_own_task(&self) -> bool {
        self.is_for_own_task
    }

    /// The keys that it makes filters of.
    pub fn sources(&self) -> &[KeySource] {
        &self.sources
    }

    fn publish(&self, slot: &KeySlot, keys: Option<KeyLists>, admits: impl Fn(usize) -> bool) {
        match &self.outlet {
            // It is closed only once the query has ended.
            Some(outlet) => {
                drop(outlet.send((slot.number(), keys.and_then(|keys| keys.to_part()))))
            }
            None => slot.fill(keys.map(|keys| keys.filter_within(admits))),
        }
    }

    /// Lets the scans go on without filters.
    fn abandon(&self) {
        let mut progress = self.progress.lock();
        *progress = CollectorProgress {
            abandoned: true,
            ..CollectorProgress::default()
        };
        for source in &self.sources {
            self.publish(&source.slot, None, |_| false);
        }
    }

    fn finish(&self, collected: Vec<Collected>, memory: Memory, partitions: usize) {
        let mut progress = self.progress.lock();
        if progress.abandoned {
            return;
        }
        progress.finished.push(collected);
        if progress.finished.len() < partitions {
            progress.reservations.push(memory);
            return;
        }
        let mut finished = std::mem::take(&mut progress.finished);
        for (index, source) in self.sources.iter().enumerate() {
            let saw_null = finished.iter().any(|partition| partition[index].saw_null);
            let lists = finished
                .iter_mut()
                .flat_map(|p| std::mem::take(&mut p[index].lists));
            let keys = KeyLists {
                lists: lists.collect(),
                keeps_null: saw_null && source.null_matches,
            };
            self.publish(&source.slot, Some(keys), |bytes| {
                memory.try_grow(BITMAP_PARTS * bytes)
            });
        }
        progress.reservations.clear();
    }
}

/// One partition's keys so far. Dropped before the end, it abandons the filters.
struct Watcher {
    collector: Arc<KeyCollector>,
    partitions: usize,
    open: Option<(Vec<Collected>, Memory)>,
}

impl Watcher {
    fn observe(&mut self, batch: &RecordBatch) -> Result<()> {
        let Some((collected, memory)) = &mut self.open else {
            return Ok(());
        };
        for (source, collected) in self.collector.sources.iter().zip(collected) {
            let array = source.key.evaluate(batch)?.into_array(batch.num_rows())?;
            let keys = keys_of(array.as_ref()).filter(|keys| {
                collected.count < MAX_KEYS && memory.try_grow(size_of_val(keys.as_slice()))
            });
            let mut keys =
                keys.ok_or_else(|| internal_datafusion_err!("no key filter can be built"))?;
            if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
                collected.saw_null = true;
                let mut valid = nulls.iter();
                keys.retain(|_| valid.next() == Some(true));
            }
            collected.count += keys.len();
            collected.lists.push(keys);
        }
        Ok(())
    }

    fn abandon(&mut self) {
        if self.open.take().is_some() {
            self.collector.abandon();
        }
    }

    fn finish(&mut self) {
        if let Some((collected, memory)) = self.open.take() {
            self.collector.finish(collected, memory, self.partitions);
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.abandon();
    }
}

impl fmt::Display for KeyCollector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe =
            |source: &KeySource| format!("#{} from {}", source.slot.number(), source.key);
        let keys: Vec<String> = self.sources.iter().map(describe).collect();
        write!(f, "keys=[{}]", keys.join(", "))?;
        match self.is_for_own_task {
            true => f.write_str(", in each task"),
            false => Ok(()),
        }
    }
}

impl Stage for KeyCollector {
    const NAME: &'static str = "KeyFilterExec";

    fn reset(&self) {
        self.abandon();
    }

    fn execute(
        self: Arc<Self>,
        input: &Arc<dyn ExecutionPlan>,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let rerun = {
            let mut progress = self.progress.lock();
            let rerun = progress.abandoned || progress.started.contains(&partition);
            progress.started.push(partition);
            rerun
        };
        let memory = Memory::new(Self::NAME, &context);
        let mut watcher = Watcher {
            partitions: input.output_partitioning().partition_count(),
            open: Some((vec![Collected::default(); self.sources.len()], memory)),
            collector: self,
        };
        if rerun {
            watcher.abandon();
        }

        let mut rows = input.execute(partition, context)?;
        let batches = stream::poll_fn(move |cx| {
            rows.poll_next_unpin(cx).map(|item| {
                match &item {
                    Some(Ok(batch)) if watcher.observe(batch).is_ok() => {}
                    Some(_) => watcher.abandon(),
                    None => watcher.finish(),
                }
                item
            })
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            input.schema(),
            batches,
        )))
    }
}

//! What one task does with its input: it aggregates what pays, and partitions what leaves.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;

use super::block::{Block, STATES};
use super::calls::Call;
use super::collector::Policy;
use super::levels::Levels;
use super::limit::AnyGroups;
use super::resources::Resources;
use super::spec::AggregateSpec;
use super::store::Store;
use super::table::Table;
use super::writer::Writer;
use crate::yield_if_due;

/// Tables in front of a store.
pub(super) struct Sink {
    levels: Levels,
    writer: Writer,
}

impl Sink {
    pub(super) fn new(levels: Levels, store: &Arc<Store>) -> Self {
        let writer = Writer::new(store);
        Self { levels, writer }
    }

    pub(super) async fn add(&mut self, block: Block) -> Result<()> {
        self.levels.add(&block)?;
        drop(block);
        self.drain().await
    }

    async fn drain(&mut self) -> Result<()> {
        yield_if_due().await;
        while let Some(block) = self.levels.next()? {
            self.writer.add(block).await?;
        }
        Ok(())
    }

    pub(super) async fn close(mut self) -> Result<()> {
        self.levels.end()?;
        self.drain().await?;
        self.writer.close().await
    }
}

/// Where the readers of one run leave their rows.
#[derive(Clone)]
pub(super) struct Stores {
    pub(super) groups: Arc<Store>,
    /// One for each of the spec's `distincts`.
    pub(super) distincts: Vec<Arc<Store>>,
}

impl Stores {
    pub(super) fn new(spec: &AggregateSpec, resources: &Arc<Resources>) -> Self {
        let distincts = spec.distincts.iter().map(|_| Store::new(resources, 0));
        Self {
            groups: Store::new(resources, 0),
            distincts: distincts.collect(),
        }
    }
}

/// For an aggregate that gives results.
pub(super) struct Reader {
    spec: Arc<AggregateSpec>,
    resources: Arc<Resources>,
    limit: Option<Arc<AnyGroups>>,
    groups: Sink,
    distincts: Vec<Sink>,
    /// Its table may hold the whole result.
    is_alone: bool,
}

impl Reader {
    /// It `is_alone` if its run has no other reader and one output.
    pub(super) fn new(
        spec: &Arc<AggregateSpec>,
        limit: Option<Arc<AnyGroups>>,
        stores: &Stores,
        is_alone: bool,
    ) -> Self {
        let resources = stores.groups.resources.clone();
        let is_alone = is_alone && spec.is_simple();
        let levels = Levels::new(spec, Policy::of(spec, is_alone), &resources);
        let no_calls: Arc<[Call]> = Arc::new([]);
        let sink = |store| Sink::new(Levels::one(&no_calls, Policy::FREE, &resources), store);
        Self {
            spec: spec.clone(),
            limit,
            groups: Sink::new(levels, &stores.groups),
            distincts: stores.distincts.iter().map(sink).collect(),
            is_alone,
            resources,
        }
    }

    pub(super) fn group_count(&self) -> usize {
        self.groups.levels.group_count()
    }

    pub(super) async fn add(&mut self, batch: RecordBatch) -> Result<()> {
        self.add_last(batch).await?;
        self.groups.drain().await
    }

    /// Keeps the table whatever the pool says, so only [`Self::close`] may follow.
    pub(super) async fn add_last(&mut self, batch: RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let (spec, resources) = (&self.spec, &self.resources);
        let keys = resources.timed(|| spec.keys_of(&batch))?;
        if let Some(mut block) = resources.timed(|| spec.plain_block(&batch, &keys))? {
            if let Some(limit) = &self.limit {
                block = resources.timed(|| limit.admit(block))?;
            }
            if block.rows > 0 {
                self.groups.levels.add(&block)?;
            }
        }
        for (distinct, sink) in spec.distincts.iter().zip(&mut self.distincts) {
            let mut rows = resources.timed(|| distinct.rows_of(&batch, &keys))?;
            while let Some(block) = resources.timed(|| rows.next())? {
                for set in &spec.sets {
                    let mut all = spec.widened(set, &set.pick(&block.keys), block.rows)?;
                    all.extend_from_slice(&block.values);
                    sink.add(Block::new(STATES, block.rows, all, vec![]))
                        .await?;
                }
            }
        }
        Ok(())
    }

    /// Returns the table if it is alone and has all groups.
    pub(super) async fn close(mut self) -> Result<Option<Table>> {
        if self.is_alone
            && !self.groups.writer.is_used()
            && let Some(table) = self.groups.levels.take_table()
        {
            return Ok(Some(table));
        }
        self.groups.close().await?;
        for sink in self.distincts {
            sink.close().await?;
        }
        Ok(None)
    }
}

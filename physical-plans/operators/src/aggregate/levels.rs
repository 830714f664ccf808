//! A collector for each grouping set. What leaves one also goes to the coarser sets made from it.

use std::sync::Arc;

use datafusion::common::Result;

use super::block::{Block, NOTHING};
use super::calls::Call;
use super::collector::{Collector, Policy};
use super::resources::{Resources, SMALL_BYTES, hold};
use super::spec::AggregateSpec;
use super::table::Table;
use crate::Memory;

/// The coarser sets take so many states between two looks at the memory.
const STEP_ROWS: usize = 16 << 10;

/// What has left a collector, and has yet to be passed on.
struct Leaving {
    set: usize,
    block: Block,
    bytes: usize,
}

pub(super) struct Levels {
    /// `None` for one collector that takes blocks with the keys that they have.
    spec: Option<Arc<AggregateSpec>>,
    resources: Arc<Resources>,
    memory: Memory,
    collectors: Vec<Collector>,
    has_rows: bool,
    leaving: Vec<Leaving>,
    /// Once the input has ended, the next set to empty.
    next_to_end: Option<usize>,
}

impl Levels {
    pub(super) fn new(
        spec: &Arc<AggregateSpec>,
        policy: Policy,
        resources: &Arc<Resources>,
    ) -> Self {
        let sets = spec.sets.iter();
        Self {
            spec: Some(spec.clone()),
            collectors: sets.map(|_| Collector::new(&spec.calls, policy)).collect(),
            ..Self::one(&spec.calls, policy, resources)
        }
    }

    pub(super) fn one(calls: &Arc<[Call]>, policy: Policy, resources: &Arc<Resources>) -> Self {
        Self {
            spec: None,
            resources: resources.clone(),
            memory: resources.memory(),
            collectors: vec![Collector::new(calls, policy)],
            has_rows: false,
            leaving: vec![],
            next_to_end: None,
        }
    }

    /// [`Self::next`] must have given all it has before the next block.
    pub(super) fn add(&mut self, block: &Block) -> Result<()> {
        self.has_rows = true;
        let resources = self.resources.clone();
        resources.timed(|| self.distribute(None, block))
    }

    /// Has [`Self::next`] empty all tables.
    pub(super) fn end(&mut self) -> Result<()> {
        self.next_to_end = Some(0);
        // A set of no keys has its group even if there was no row.
        if let Some(spec) = self.spec.clone().filter(|_| !self.has_rows) {
            for at in (0..spec.sets.len()).filter(|&at| spec.sets[at].keys.is_empty()) {
                let left = self.collectors[at].add(Block::new(NOTHING, 1, vec![], vec![]))?;
                self.note(at, left);
            }
        }
        Ok(())
    }

    /// The next block that leaves, with the output's keys. It is counted until the next call.
    pub(super) fn next(&mut self) -> Result<Option<Block>> {
        let resources = self.resources.clone();
        resources.timed(|| {
            self.make_room()?;
            while self.leaving.is_empty()
                && let Some(at) = self.next_to_end.filter(|&at| at < self.collectors.len())
            {
                self.next_to_end = Some(at + 1);
                let states = self.collectors[at].flush()?;
                self.note(at, states);
            }
            self.leaving.pop().map(|it| self.pass_on(it)).transpose()
        })
    }

    fn distribute(&mut self, source: Option<usize>, block: &Block) -> Result<()> {
        for at in source.map_or(0, |source| source + 1)..self.collectors.len() {
            let own = match self.spec.as_ref().map(|spec| &spec.sets[at]) {
                Some(set) if set.source != source => continue,
                Some(set) => block.with_keys(set.pick(&block.keys)),
                None => block.clone(),
            };
            let left = self.collectors[at].add(own)?;
            self.note(at, left);
        }
        Ok(())
    }

    fn note(&mut self, set: usize, block: Option<Block>) {
        if let Some(block) = block {
            let bytes = block.used_bytes();
            self.leaving.push(Leaving { set, block, bytes });
        }
    }

    fn pass_on(&mut self, leaving: Leaving) -> Result<Block> {
        let Leaving {
            set,
            mut block,
            bytes,
        } = leaving;
        let Some(spec) = self.spec.clone() else {
            return Ok(block);
        };
        if spec.sets.len() > 1 && block.rows > STEP_ROWS {
            let rest = block.slice(STEP_ROWS, block.rows - STEP_ROWS);
            self.leaving.push(Leaving {
                set,
                block: rest,
                bytes,
            });
            block = block.slice(0, STEP_ROWS);
        }
        block.keys = spec.widened(&spec.sets[set], &block.keys, block.rows)?;
        self.distribute(Some(set), &block)?;
        Ok(block)
    }

    /// Gives up the largest table if the pool refuses, or if its states would be unwieldy.
    fn make_room(&mut self) -> Result<()> {
        let mut total: usize = self.leaving.iter().map(|it| it.bytes).sum();
        let mut largest = (0, 0);
        for (at, collector) in self.collectors.iter().enumerate() {
            let bytes = collector.table().map_or(0, Table::peak_bytes);
            total += bytes;
            largest = largest.max((bytes, at));
        }
        let (bytes, at) = largest;
        let is_refused = !hold(&self.memory, total);
        if is_refused {
            // It is there already, and the reservation shrinks once it has been passed on.
            self.memory.resize(total);
        }
        let collector = &mut self.collectors[at];
        let is_long = |table: &Table| table.has_long_states(bytes, self.resources.chunk_bytes);
        // Many small tables add up, but emptying one gains nothing while a larger block leaves.
        let gains = self.leaving.is_empty() || bytes > SMALL_BYTES;
        if (is_refused && gains) || collector.table().is_some_and(is_long) {
            let states = collector.give_up()?;
            self.note(at, states);
        }
        Ok(())
    }

    /// The groups in the first set's table.
    pub(super) fn group_count(&self) -> usize {
        self.collectors[0].table().map_or(0, Table::count)
    }

    /// The table of an aggregate that has one set, unless something is leaving it.
    pub(super) fn take_table(&mut self) -> Option<Table> {
        self.leaving.is_empty().then_some(())?;
        self.collectors[0].take_table()
    }
}

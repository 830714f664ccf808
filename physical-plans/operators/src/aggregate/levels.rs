//! A collector for each grouping set. What leaves one also goes to the coarser sets made from it.

use std::sync::Arc;

use datafusion::common::Result;

use super::block::{Block, NOTHING};
use super::collector::{Collector, Policy};
use super::spec::AggregateSpec;
use super::table::Table;

pub(super) struct Levels {
    spec: Arc<AggregateSpec>,
    collectors: Vec<Collector>,
    has_rows: bool,
    /// What has left the collectors, with the output's keys.
    output: Vec<Block>,
}

impl Levels {
    pub(super) fn new(spec: &Arc<AggregateSpec>, policy: Policy) -> Self {
        let sets = spec.sets.iter();
        Self {
            spec: spec.clone(),
            collectors: sets.map(|_| Collector::new(&spec.calls, policy)).collect(),
            has_rows: false,
            output: vec![],
        }
    }

    pub(super) fn add(&mut self, block: &Block) -> Result<()> {
        self.has_rows = true;
        self.distribute(None, block)
    }

    fn distribute(&mut self, source: Option<usize>, block: &Block) -> Result<()> {
        for at in source.map_or(0, |source| source + 1)..self.collectors.len() {
            let set = &self.spec.sets[at];
            if set.source == source {
                let left = self.collectors[at].add(block.with_keys(set.pick(&block.keys)))?;
                self.pass_on(at, left)?;
            }
        }
        Ok(())
    }

    fn pass_on(&mut self, at: usize, block: Option<Block>) -> Result<()> {
        if let Some(mut block) = block {
            block.keys = (self.spec).widened(&self.spec.sets[at], &block.keys, block.rows)?;
            self.distribute(Some(at), &block)?;
            self.output.push(block);
        }
        Ok(())
    }

    /// Empties all tables.
    pub(super) fn flush(&mut self) -> Result<()> {
        for at in 0..self.collectors.len() {
            let states = self.collectors[at].flush()?;
            self.pass_on(at, states)?;
        }
        Ok(())
    }

    /// The last flush. A set of no keys has its group even if there was no row.
    pub(super) fn finish(&mut self) -> Result<()> {
        for at in 0..self.collectors.len() {
            if !self.has_rows && self.spec.sets[at].keys.is_empty() {
                let left = self.collectors[at].add(Block::new(NOTHING, 1, vec![], vec![]))?;
                self.pass_on(at, left)?;
            }
        }
        self.flush()
    }

    pub(super) fn take_output(&mut self) -> Vec<Block> {
        std::mem::take(&mut self.output)
    }

    /// The table of an aggregate that has one set.
    pub(super) fn take_table(&mut self) -> Option<Table> {
        self.collectors.first_mut()?.take_table()
    }

    pub(super) fn bytes(&self) -> usize {
        self.collectors.iter().map(Collector::bytes).sum()
    }
}

//! Aggregates blocks in one table for as long as that pays.

use std::sync::Arc;

use datafusion::common::Result;

use super::block::Block;
use super::calls::Call;
use super::sizes::is_flat;
use super::spec::AggregateSpec;
use super::table::Table;

/// A hash table is measured at this many groups, and judged each time that they have doubled.
const FIRST_CHECK: usize = 48 << 10;
const MAX_GROUPS: usize = 768 << 10;
/// A table may double again if the last doubling raised its rows for each group by this factor.
const MIN_GAIN: f64 = 1.125;
/// With fewer rows for each group it is cheaper to partition the rows themselves.
const MIN_ROWS_PER_GROUP: f64 = 2.0;
const FIRST_PAUSE_ROWS: usize = 1 << 20;
const MAX_PAUSE_ROWS: usize = 1 << 24;
/// Input in key order gives up its groups from here on.
const ORDERED_GROUPS: usize = 4096;
/// An array that takes more for each group is mostly empty.
const MAX_DENSE_GROUP_BYTES: usize = 128;

/// What a collector may do besides keeping all groups.
#[derive(Clone, Copy)]
pub(super) struct Policy {
    /// Gives up a hash table that has outgrown the processor's cache.
    flushes: bool,
    /// Gives up the groups that input in key order has passed.
    follows_order: bool,
    /// Lets rows pass while few of them share a group.
    passes_rows: bool,
}

/// Whether each call has one accumulator for all groups.
fn all_are_grouped(calls: &[Call]) -> bool {
    (calls.iter()).all(|call| call.function.groups_accumulator_supported())
}

impl Policy {
    pub(super) const FREE: Self = Self {
        flushes: true,
        follows_order: true,
        passes_rows: true,
    };

    /// For a table that may hold the whole result if it `is_alone`.
    pub(super) fn of(spec: &AggregateSpec, is_alone: bool) -> Self {
        let is_free = (spec.calls.iter()).all(|call| call.function.order_bys().is_empty());
        let is_grouped = all_are_grouped(&spec.calls);
        Self {
            // A large table with an accumulator for each group takes seconds to empty.
            flushes: is_free || !is_grouped,
            follows_order: is_free && !is_alone,
            // Only those are sure to take rows after states.
            passes_rows: is_free && spec.gives_results && is_grouped,
        }
    }
}

pub(super) struct Collector {
    calls: Arc<[Call]>,
    policy: Policy,
    table: Option<Table>,
    /// The size of the next hash table. `None` while the keys may be dense.
    expected: Option<usize>,
    /// Those in the table.
    rows: usize,
    next_check: usize,
    /// At the last check.
    rows_per_group: f64,
    rows_to_pass: usize,
    next_pause: usize,
}

impl Collector {
    pub(super) fn new(calls: &Arc<[Call]>, policy: Policy) -> Self {
        Self {
            calls: calls.clone(),
            policy,
            table: None,
            // Only a hash table is judged.
            expected: (!all_are_grouped(calls)).then_some(0),
            rows: 0,
            next_check: FIRST_CHECK,
            rows_per_group: 0.0,
            rows_to_pass: 0,
            next_pause: FIRST_PAUSE_ROWS,
        }
    }

    /// Returns what leaves: the states so far, or `block` itself.
    pub(super) fn add(&mut self, block: Block) -> Result<Option<Block>> {
        if self.rows_to_pass > 0 && block.values.iter().all(is_flat) {
            self.rows_to_pass = self.rows_to_pass.saturating_sub(block.rows);
            return Ok(Some(block));
        }
        // A later table joins a group that is cut here.
        let dense = self.table.as_ref().and_then(Table::dense);
        let is_behind = self.policy.follows_order
            && dense.is_some_and(|it| it.count() >= ORDERED_GROUPS && it.is_behind(&block.keys));
        let passed = if is_behind { self.flush()? } else { None };

        if self.table.is_none() {
            self.table = Some(Table::new(&self.calls, &block.keys, self.expected)?);
        }
        let mut hashed_groups = 0;
        if let Some(table) = &mut self.table {
            table.add(&block)?;
            self.rows += block.rows;
            if table.dense().is_none() {
                hashed_groups = table.count();
            }
        }
        match passed.is_none() && self.policy.flushes && hashed_groups >= self.next_check {
            true => self.judge(hashed_groups),
            false => Ok(passed),
        }
    }

    fn judge(&mut self, groups: usize) -> Result<Option<Block>> {
        let rows_per_group = self.rows as f64 / groups as f64;
        if groups < MAX_GROUPS && rows_per_group >= self.rows_per_group * MIN_GAIN {
            (self.rows_per_group, self.next_check) = (rows_per_group, groups * 2);
            return Ok(None);
        }
        let states = self.give_up();
        self.expected = Some(2 * FIRST_CHECK);
        states
    }

    /// Empties a table that may grow no further, and learns from it.
    pub(super) fn give_up(&mut self) -> Result<Option<Block>> {
        let groups = self.table.as_ref().map_or(0, Table::count);
        if self.policy.passes_rows && (self.rows as f64) < groups as f64 * MIN_ROWS_PER_GROUP {
            self.rows_to_pass = self.next_pause;
            self.next_pause = (self.next_pause * 4).min(MAX_PAUSE_ROWS);
        }
        let dense = self.table.as_ref().and_then(Table::dense);
        let is_sparse = dense.is_some_and(|it| it.bytes() > groups * MAX_DENSE_GROUP_BYTES);
        let states = self.flush();
        if is_sparse {
            self.expected = Some(0);
        }
        states
    }

    pub(super) fn table(&self) -> Option<&Table> {
        self.table.as_ref()
    }

    pub(super) fn take_table(&mut self) -> Option<Table> {
        (self.rows, self.next_check, self.rows_per_group) = (0, FIRST_CHECK, 0.0);
        let table = self.table.take()?;
        self.expected = table.dense().is_none().then_some(0);
        Some(table)
    }

    /// Empties the table, and returns its states.
    pub(super) fn flush(&mut self) -> Result<Option<Block>> {
        let table = self.take_table();
        table.map(|table| table.into_block(false)).transpose()
    }
}

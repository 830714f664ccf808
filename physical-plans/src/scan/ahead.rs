//! Fetches the chunks of a scan's next row groups from a remote store. They wait compressed.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use datafusion::physical_plan::metrics::Count;
use nearside_stores::Queue;
use parking_lot::Mutex;

use super::RowGroup;
use crate::fetch::{Allowance, Held, total_bytes};

/// A partition fetches so many row groups ahead, whatever their size, if there is memory for them.
const MIN_ROW_GROUPS: usize = 2;
const MAX_ROW_GROUPS: usize = 128;

/// The chunks of a row group that are to be fetched. `None` if that has to wait for its filters.
pub(super) type Wanted = Option<Vec<Range<u64>>>;

/// One run of a scan, in all its partitions. Each has its part of the window, so one that is never
/// read holds up no other.
#[derive(Debug)]
pub(super) struct ReadAhead {
    memory: Arc<Allowance>,
    queue: Queue,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    partitions: Vec<PartitionWindow>,
    /// The row groups whose turn has not come, by their file's address and their index.
    slots: HashMap<(usize, usize), Slot>,
}

#[derive(Debug, Default)]
struct PartitionWindow {
    upcoming: VecDeque<RowGroup>,
    row_groups: usize,
    bytes: u64,
}

#[derive(Debug)]
struct Slot {
    partition: usize,
    /// With the bytes of its own chunks.
    fetched: Option<(Held, u64)>,
}

fn place(group: &RowGroup) -> (usize, usize) {
    (Arc::as_ptr(&group.file).addr(), group.index)
}

impl State {
    fn is_waiting(&self, group: &RowGroup) -> bool {
        let slot = self.slots.get(&place(group));
        slot.is_some_and(|slot| slot.fetched.is_none())
    }

    fn next_of(&mut self, partition: usize) -> Option<RowGroup> {
        loop {
            let next = self.partitions[partition].upcoming.front()?;
            if self.is_waiting(next) {
                return Some(next.clone());
            }
            self.partitions[partition].upcoming.pop_front();
        }
    }
}

impl ReadAhead {
    pub(super) fn new(memory: Arc<Allowance>) -> Self {
        Self {
            memory,
            queue: Queue::default(),
            state: Mutex::default(),
        }
    }

    /// Says that `partition` will read `groups`, in that order.
    pub(super) fn extend<'a>(&self, partition: usize, groups: impl Iterator<Item = &'a RowGroup>) {
        let mut state = self.state.lock();
        let count = state.partitions.len().max(partition + 1);
        state.partitions.resize_with(count, Default::default);
        for group in groups.filter(|group| group.data().is_remote()) {
            let fetched = None;
            let slot = Slot { partition, fetched };
            state.slots.entry(place(group)).or_insert(slot);
            let upcoming = &mut state.partitions[partition].upcoming;
            upcoming.push_back(group.clone());
        }
    }

    /// Fetches what is `wanted` of the next row groups of `partition`, until its window is full.
    pub(super) fn fill(
        &self,
        partition: usize,
        wanted: impl Fn(&RowGroup) -> Wanted,
        requests: &Count,
    ) {
        let mut state = self.state.lock();
        if partition < state.partitions.len() {
            while self
                .fetch_next(&mut state, partition, &wanted, requests)
                .is_some()
            {}
        }
    }

    fn fetch_next(
        &self,
        state: &mut State,
        partition: usize,
        wanted: impl Fn(&RowGroup) -> Wanted,
        requests: &Count,
    ) -> Option<()> {
        let first = state.next_of(partition)?;
        let (file, window) = (first.data(), &state.partitions[partition]);
        let sizes = file.object.store.sizes()?;
        let is_full = window.bytes >= sizes.window / state.partitions.len() as u64;
        if window.row_groups >= MAX_ROW_GROUPS || (is_full && window.row_groups >= MIN_ROW_GROUPS) {
            return None;
        }

        // A small row group takes its neighbours along, whichever partitions they belong to.
        let mut all = wanted(&first)?;
        let mut run = vec![(place(&first), all.clone())];
        for index in first.index + 1..file.metadata.num_row_groups() {
            let file = first.file.clone();
            let (next, end) = (RowGroup { file, index }, all.iter().map(|it| it.end).max());
            let is_short = total_bytes(&all) < sizes.min_request && run.len() < MAX_ROW_GROUPS;
            let Some(end) = end.filter(|_| is_short && state.is_waiting(&next)) else {
                break;
            };
            let follows = |ranges: &Vec<Range<u64>>| {
                let mut starts = ranges.iter().map(|range| range.start);
                starts.any(|start| (end..=end + sizes.gap).contains(&start))
            };
            let Some(ranges) = wanted(&next).filter(follows) else {
                break;
            };
            all.extend(ranges.clone());
            run.push((place(&next), ranges));
        }

        let (memory, queue) = (Some(&self.memory), Some(&self.queue));
        let _held = file.fetches.take_held(&mut all);
        let _started = (file.fetches).start(&file.object, all, memory, queue, requests)?;
        for (place, mut ranges) in run {
            let (slot, bytes) = (state.slots.get_mut(&place)?, total_bytes(&ranges));
            slot.fetched = Some((file.fetches.take_held(&mut ranges), bytes));
            state.partitions[slot.partition].row_groups += 1;
            state.partitions[slot.partition].bytes += bytes;
        }
        Some(())
    }

    pub(super) fn has(&self, group: &RowGroup) -> bool {
        let state = self.state.lock();
        let slot = state.slots.get(&place(group));
        slot.is_some_and(|slot| slot.fetched.is_some())
    }

    /// Takes `group` out of the window. Its bytes stay while the result is held.
    pub(super) fn claim(&self, group: &RowGroup) -> Held {
        let mut state = self.state.lock();
        let slot = state.slots.remove(&place(group));
        let Some((partition, (held, bytes))) =
            slot.and_then(|it| Some((it.partition, it.fetched?)))
        else {
            return vec![];
        };
        state.partitions[partition].row_groups -= 1;
        state.partitions[partition].bytes -= bytes;
        held
    }

    /// Drops what has been fetched for `partition`, which reads no more.
    pub(super) fn leave(&self, partition: usize) {
        let mut state = self.state.lock();
        state.slots.retain(|_, slot| slot.partition != partition);
        if let Some(window) = state.partitions.get_mut(partition) {
            *window = PartitionWindow::default();
        }
    }
}

//! What a scan learns about its own reading: how many bytes it needs, and how long it waits.

use std::time::Instant;

use datafusion::physical_plan::metrics::Time;
use parking_lot::Mutex;

/// One row group may be the only one with a match.
const MIN_ROW_GROUPS: u64 = 3;
/// Whole chunks are fetched while at most this part of them goes unused.
const UNUSED_PART: u64 = 3;

/// How much of their missing chunks the row groups so far have needed.
#[derive(Debug, Default)]
pub(super) struct ChunkUsage(Mutex<Totals>);

#[derive(Debug, Default)]
struct Totals {
    row_groups: u64,
    bytes: u64,
    unused: u64,
}

impl ChunkUsage {
    pub(super) fn add(&self, missing: u64, asked: u64) {
        let mut totals = self.0.lock();
        totals.row_groups += 1;
        totals.bytes += missing;
        totals.unused += missing.saturating_sub(asked);
    }

    /// Whether whole chunks waste little, where a request costs `gap` bytes. `None` until it knows.
    pub(super) fn is_dense(&self, gap: u64) -> Option<bool> {
        let totals = self.0.lock();
        let affordable = (totals.bytes / UNUSED_PART).max(totals.row_groups * gap);
        (totals.row_groups >= MIN_ROW_GROUPS).then(|| totals.unused <= affordable)
    }
}

/// The time in which a partition has no rows to give and one of its reads is unanswered.
#[derive(Debug, Default)]
pub(super) struct StoreWait {
    /// Of the partition, and of the process.
    totals: [Time; 2],
    state: Mutex<WaitState>,
}

#[derive(Debug, Default)]
struct WaitState {
    /// How many of each kind of [`Waiting`] there are.
    counts: [usize; 2],
    since: Option<Instant>,
}

pub(super) struct Waiting<'a>(&'a StoreWait, usize);

impl StoreWait {
    pub(super) fn new(totals: [Time; 2]) -> Self {
        let state = Mutex::default();
        Self { totals, state }
    }

    /// Lasts while a store or a node is asked for something.
    pub(super) fn reading(&self) -> Waiting<'_> {
        self.begin(0)
    }

    /// Lasts while the partition waits for a row group.
    pub(super) fn blocked(&self) -> Waiting<'_> {
        self.begin(1)
    }

    fn begin(&self, kind: usize) -> Waiting<'_> {
        let mut state = self.state.lock();
        state.counts[kind] += 1;
        if !state.counts.contains(&0) {
            state.since.get_or_insert_with(Instant::now);
        }
        Waiting(self, kind)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.counts[self.1] -= 1;
        if state.counts[self.1] == 0
            && let Some(since) = state.since.take()
        {
            self.0.totals.iter().for_each(|it| it.add_elapsed(since));
        }
    }
}

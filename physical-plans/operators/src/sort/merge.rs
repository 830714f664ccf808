//! Merges sorted streams with a tree of losers. Rows that tie come in the order of their streams.

use std::collections::VecDeque;
use std::hint::select_unpredictable;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::row::Rows;
use datafusion::common::Result;
use datafusion::physical_plan::metrics::Time;
use futures::{StreamExt, TryStreamExt, stream};

use super::gather::{Gather, Pick};
use super::keys::{SortKeys, prefix};
use crate::leaf::BatchStream;
use crate::{Memory, row_bytes, yield_if_due};

/// The first `fetch` rows of `inputs`. It needs a batch of each, so `memory` counts those by force.
pub(crate) fn merged(
    inputs: Vec<BatchStream>,
    keys: Arc<SortKeys>,
    fetch: Option<usize>,
    gather: Gather,
    memory: Memory,
    time: Time,
) -> BatchStream {
    let cursor = |input| Cursor {
        input: Some(input),
        keys: keys.empty(),
        row: 0,
        batch: 0,
        bytes: 0,
    };
    let merge = Merge {
        prefixes: vec![0; inputs.len()],
        cursors: inputs.into_iter().map(cursor).collect(),
        tree: vec![],
        batches: vec![],
        picks: vec![],
        ready: VecDeque::new(),
        spent_bytes: 0,
        wanted: fetch.unwrap_or(usize::MAX),
        keys,
        gather,
        memory,
        time,
    };
    stream::try_unfold(merge, Merge::next).boxed()
}

struct Cursor {
    /// `None` after its end.
    input: Option<BatchStream>,
    keys: Rows,
    row: usize,
    /// Where its batch is among the merge's.
    batch: usize,
    bytes: usize,
}

impl Cursor {
    #[inline]
    fn key(&self) -> &[u8] {
        self.keys.row(self.row).data()
    }

    fn is_spent(&self) -> bool {
        self.row == self.keys.num_rows()
    }
}

struct Merge {
    keys: Arc<SortKeys>,
    cursors: Vec<Cursor>,
    /// Of each cursor's key.
    prefixes: Vec<u128>,
    /// The winning cursor, and then the loser of each match.
    tree: Vec<usize>,
    batches: Vec<RecordBatch>,
    picks: Vec<Pick>,
    ready: VecDeque<RecordBatch>,
    /// Of the batches that are held only for `picks`.
    spent_bytes: usize,
    wanted: usize,
    gather: Gather,
    memory: Memory,
    time: Time,
}

impl Merge {
    async fn next(mut self) -> Result<Option<(RecordBatch, Self)>> {
        while self.ready.is_empty() && self.wanted > 0 && !self.cursors.is_empty() {
            if self.tree.is_empty() {
                for cursor in 0..self.cursors.len() {
                    self.refill(cursor).await?;
                }
                self.play_all();
            }
            let winner = self.tree[0];
            if self.cursors[winner].is_spent() {
                self.refill(winner).await?;
                self.replay(winner);
            }
            let time = self.time.clone();
            let timer = time.timer();
            match self.cursors[self.tree[0]].input {
                Some(_) => self.pick(),
                None => self.wanted = 0,
            }
            let is_full =
                self.picks.len() >= self.gather.rows || self.spent_bytes > self.gather.bytes;
            if is_full || self.wanted == 0 {
                self.flush()?;
            }
            timer.done();
            yield_if_due().await;
        }
        Ok(self.ready.pop_front().map(|batch| (batch, self)))
    }

    async fn refill(&mut self, at: usize) -> Result<()> {
        let cursor = &mut self.cursors[at];
        let mut held = self.memory.size() - cursor.keys.size().min(self.memory.size());
        self.spent_bytes += std::mem::take(&mut cursor.bytes);
        (cursor.keys, cursor.row) = (self.keys.empty(), 0);
        self.prefixes[at] = u128::MAX;
        while let Some(input) = &mut cursor.input {
            yield_if_due().await;
            match input.try_next().await? {
                None => cursor.input = None,
                Some(batch) if batch.num_rows() == 0 => {}
                Some(batch) => {
                    let _timer = self.time.timer();
                    self.keys.append(&mut cursor.keys, &batch)?;
                    self.prefixes[at] = prefix(cursor.key());
                    (cursor.batch, cursor.bytes) = (self.batches.len(), row_bytes(&batch));
                    held += cursor.bytes + cursor.keys.size();
                    self.batches.push(batch);
                    break;
                }
            }
        }
        self.memory.resize(held);
        Ok(())
    }

    /// Takes rows until there are enough, or the winner's batch is spent.
    fn pick(&mut self) {
        let room = (self.gather.rows.saturating_sub(self.picks.len())).min(self.wanted);
        for _ in 0..room {
            let winner = self.tree[0];
            let cursor = &mut self.cursors[winner];
            self.picks.push((cursor.batch, cursor.row));
            self.wanted -= 1;
            cursor.row += 1;
            if cursor.is_spent() {
                return;
            }
            let next = prefix(cursor.key());
            let is_same = next == self.prefixes[winner]
                && cursor.key() == cursor.keys.row(cursor.row - 1).data();
            if !is_same {
                self.prefixes[winner] = next;
                self.replay(winner);
            }
        }
    }

    fn flush(&mut self) -> Result<()> {
        let mut picks = &self.picks[..];
        while !picks.is_empty() {
            self.ready
                .push_back(self.gather.next(&self.batches, &mut picks)?);
        }
        self.picks.clear();
        let mut old: Vec<_> = self.batches.drain(..).map(Some).collect();
        let mut held = 0;
        for cursor in self.cursors.iter_mut().filter(|it| it.input.is_some()) {
            let batch = old[std::mem::replace(&mut cursor.batch, self.batches.len())].take();
            self.batches.extend(batch);
            held += cursor.bytes + cursor.keys.size();
        }
        self.spent_bytes = 0;
        self.memory.resize(held);
        Ok(())
    }

    #[inline]
    fn precedes(&self, a: usize, b: usize) -> bool {
        match self.prefixes[a] == self.prefixes[b] {
            true => self.breaks_tie(a, b),
            false => self.prefixes[a] < self.prefixes[b],
        }
    }

    fn breaks_tie(&self, a: usize, b: usize) -> bool {
        let (first, second) = (&self.cursors[a], &self.cursors[b]);
        match (first.input.is_some(), second.input.is_some()) {
            (true, true) => first.key().cmp(second.key()).then(a.cmp(&b)).is_lt(),
            (has_rows, _) => has_rows,
        }
    }

    fn play_all(&mut self) {
        let leaves = self.cursors.len();
        let mut winners: Vec<usize> = (0..leaves).chain(0..leaves).collect();
        self.tree = vec![0; leaves];
        for node in (1..leaves).rev() {
            let (a, b) = (winners[2 * node], winners[2 * node + 1]);
            (winners[node], self.tree[node]) = if self.precedes(a, b) { (a, b) } else { (b, a) };
        }
        self.tree[0] = winners[1];
    }

    #[inline]
    fn replay(&mut self, mut winner: usize) {
        let mut node = (self.cursors.len() + winner) / 2;
        while node > 0 {
            let other = self.tree[node];
            let has_lost = self.precedes(other, winner);
            self.tree[node] = select_unpredictable(has_lost, winner, other);
            winner = select_unpredictable(has_lost, other, winner);
            node /= 2;
        }
        self.tree[0] = winner;
    }
}

//! Where tasks run once a worker is lost. Plans go on naming that worker, so
//! the coordinator and every task work out its stand-ins alike.

use std::ops::Range;

use datafusion::common::Result;
use futures::StreamExt;
use futures::stream::SelectAll;
use url::Url;

use crate::protocol::{Detour, TaskId};
use crate::{Batches, Fault};

impl Detour {
    /// Into how many pieces a lost worker's task of `stage` is divided.
    pub(crate) fn pieces_of(&self, stage: u32) -> u32 {
        self.pieces.get(&stage).copied().unwrap_or(1).max(1)
    }

    /// What runs for the `task` that the plan gives to `worker`, and where.
    pub(crate) fn places(&self, worker: &Url, task: TaskId) -> Result<Vec<(Url, TaskId)>, Fault> {
        let task = TaskId {
            round: self.round,
            ..task
        };
        if self.stand_ins.is_empty() || self.survivors.iter().any(|url| url == worker.as_str()) {
            return Ok(vec![(worker.clone(), task)]);
        }
        let pieces = self.pieces_of(task.stage);
        let place = |piece: u32| {
            // Each stage starts at another seat, so that undivided tasks are spread too.
            let seat = task.stage as usize + task.number as usize + piece as usize;
            let url = self.stand_ins[seat % self.stand_ins.len()].parse();
            let url = url.map_err(|_| Fault::malformed("a worker's URL"))?;
            let task = TaskId {
                piece,
                pieces,
                ..task.clone()
            };
            Ok((url, task))
        };
        (0..pieces).map(place).collect()
    }

    /// The partitions of a task, each with the rows of all its pieces.
    pub(crate) fn gather(
        &self,
        worker: &Url,
        task: TaskId,
        fetch: impl Fn(Url, TaskId) -> Vec<Batches>,
    ) -> Result<Vec<Batches>> {
        let places = self.places(worker, task)?.into_iter();
        let mut pieces: Vec<_> = places.map(|(url, task)| fetch(url, task)).collect();
        if pieces.len() == 1 {
            return Ok(pieces.remove(0));
        }
        let mut merged: Vec<SelectAll<Batches>> = vec![];
        for partitions in pieces {
            merged.resize_with(partitions.len(), SelectAll::new);
            for (all, partition) in merged.iter_mut().zip(partitions) {
                all.push(partition);
            }
        }
        Ok(merged.into_iter().map(StreamExt::boxed).collect())
    }
}

impl TaskId {
    /// Those of a task's hashed input `partitions` that fall to this piece of it.
    pub(crate) fn share_of(&self, partitions: &Range<usize>) -> Range<usize> {
        let (piece, pieces) = (self.piece as usize, self.pieces.max(1) as usize);
        let start = |piece: usize| partitions.start + partitions.len() * piece.min(pieces) / pieces;
        start(piece)..start(piece + 1)
    }
}

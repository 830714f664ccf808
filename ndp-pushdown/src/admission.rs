//! Bounds the work that a node has in hand, and hands back the rest.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tonic::Status;

use crate::protocol::BUSY;

/// Enough to overlap reading with filtering.
const RUNNING_PER_THREAD: usize = 4;
/// In front of a store, most of them are waiting for their bytes.
const RUNNING_PER_THREAD_IF_REMOTE: usize = 32;
const ADMITTED_PER_THREAD: usize = 128;
/// By then the engine would have read the row group itself.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// Memory is counted in these, so that any amount fits a semaphore.
const UNIT_BYTES: u64 = 1 << 10;

#[derive(Debug)]
pub(crate) struct Admission {
    admitted: Semaphore,
    places: usize,
    running: Semaphore,
    memory: Arc<Semaphore>,
    memory_units: u32,
}

/// The right to work on one row group.
pub(crate) struct Turn<'a> {
    _running: SemaphorePermit<'a>,
    memory: OwnedSemaphorePermit,
}

fn units(bytes: u64) -> u32 {
    u32::try_from(bytes.div_ceil(UNIT_BYTES)).unwrap_or(u32::MAX)
}

fn busy(why: &str) -> Status {
    Status::new(BUSY, why)
}

impl Admission {
    pub(crate) fn new(threads: usize, memory_bytes: u64, is_remote: bool) -> Self {
        let running = match is_remote {
            true => RUNNING_PER_THREAD_IF_REMOTE,
            false => RUNNING_PER_THREAD,
        };
        let memory_units = units(memory_bytes);
        Self {
            admitted: Semaphore::new(threads * ADMITTED_PER_THREAD),
            places: threads * ADMITTED_PER_THREAD,
            running: Semaphore::new(threads * running),
            memory: Arc::new(Semaphore::new(memory_units as usize)),
            memory_units,
        }
    }

    pub(crate) fn in_hand(&self) -> usize {
        self.places - self.admitted.available_permits()
    }

    /// A place among the requests that run or wait.
    pub(crate) fn enter(&self) -> Result<SemaphorePermit<'_>, Status> {
        self.admitted
            .try_acquire()
            .map_err(|_| busy("the node's queue is full"))
    }

    pub(crate) async fn turn(&self, bytes: u64) -> Result<Turn<'_>, Status> {
        if units(bytes) > self.memory_units {
            return Err(busy(
                "the row group needs more than the node's memory limit",
            ));
        }
        let waiting = async {
            Some(Turn {
                memory: self
                    .memory
                    .clone()
                    .acquire_many_owned(units(bytes))
                    .await
                    .ok()?,
                _running: self.running.acquire().await.ok()?,
            })
        };
        let turn = tokio::time::timeout(LONGEST_WAIT, waiting).await;
        turn.ok().flatten().ok_or_else(|| busy("the node is busy"))
    }
}

impl Turn<'_> {
    /// Ends the turn. An answer of `bytes` counts against the memory until the result is dropped.
    pub(crate) fn finish(mut self, bytes: u64) -> OwnedSemaphorePermit {
        self.memory
            .split(units(bytes) as usize)
            .unwrap_or(self.memory)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    #[tokio::test]
    async fn work_past_the_bounds_is_handed_back_until_there_is_room() {
        let admission = Admission::new(1, 10 * MIB, false);
        let places: Vec<_> = std::iter::from_fn(|| admission.enter().ok()).collect();
        assert_eq!(places.len(), ADMITTED_PER_THREAD);
        drop(places);
        assert!(admission.enter().is_ok());

        let refusal = async |bytes| {
            admission
                .turn(bytes)
                .await
                .err()
                .map(|status| status.code())
        };
        assert_eq!(refusal(11 * MIB).await, Some(BUSY));
        let unsent = admission.turn(9 * MIB).await.unwrap().finish(4 * MIB);
        assert_eq!(refusal(6 * MIB).await, None);
        assert_eq!(refusal(7 * MIB).await, Some(BUSY));
        drop(unsent);
        assert_eq!(refusal(10 * MIB).await, None);
    }
}

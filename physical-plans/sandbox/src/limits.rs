//! What a program may take, and the count of its memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::{Error, Result};

/// The size of the largest module.
pub const MAX_MODULE_BYTES: usize = 8 << 20;
pub(crate) const MAX_BATCH_BYTES: u64 = 64 << 20;

/// What one copy of a task, or one call of a function, may take.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct ProgramLimits {
    pub(crate) memory_bytes: u64,
    pub(crate) time: Duration,
    pub(crate) output_bytes: u64,
    pub(crate) idle: Duration,
}

impl Default for ProgramLimits {
    fn default() -> Self {
        Self {
            memory_bytes: 256 << 20,
            time: Duration::from_secs(60),
            output_bytes: 4 << 30,
            idle: Duration::from_secs(300),
        }
    }
}

impl ProgramLimits {
    /// 256 MiB by default.
    pub fn with_memory(mut self, bytes: u64) -> Self {
        self.memory_bytes = bytes;
        self
    }

    /// A minute by default, without a task's waits at its ports. A function has a tenth for each batch.
    /// Compiling a module may take as long, or ten seconds if that is more.
    pub fn with_time(mut self, time: Duration) -> Self {
        self.time = time;
        self
    }

    /// The bytes of all the batches that it emits, 4 GiB by default.
    pub fn with_output(mut self, bytes: u64) -> Self {
        self.output_bytes = bytes;
        self
    }

    /// How long an unused module stays loaded, five minutes by default.
    pub fn with_idle_time(mut self, idle: Duration) -> Self {
        self.idle = idle;
        self
    }
}

pub(crate) fn mebibytes(bytes: u64) -> String {
    format!("{} MiB", bytes.div_ceil(1 << 20))
}

/// One instance's memory, which it takes from what all instances share.
#[derive(Debug)]
pub(crate) struct Allowance {
    shared: Arc<AtomicU64>,
    most: u64,
    taken: u64,
}

impl Allowance {
    pub(crate) fn new(shared: Arc<AtomicU64>, most: u64) -> Self {
        Self {
            shared,
            most,
            taken: 0,
        }
    }

    pub(crate) fn grow(&mut self, bytes: u64) -> Result<()> {
        if self.taken.saturating_add(bytes) > self.most {
            let most = mebibytes(self.most);
            return Err(Error::Limit(format!(
                "needs more than {most} of memory; raise --program-memory"
            )));
        }
        let take = |free: u64| free.checked_sub(bytes);
        if self.shared.fetch_update(Relaxed, Relaxed, take).is_err() {
            return Err(Error::Limit(
                "needs more memory than programs have left; raise --memory-limit".to_owned(),
            ));
        }
        self.taken += bytes;
        Ok(())
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        self.shared.fetch_add(self.taken, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instances_have_their_own_limit_and_a_shared_one() {
        let shared = Arc::new(AtomicU64::new(10));
        let [mut first, mut second] = [(); 2].map(|()| Allowance::new(shared.clone(), 8));
        first.grow(8).unwrap();
        let refusal = |allowance: &mut Allowance| allowance.grow(3).unwrap_err().to_string();
        assert!(refusal(&mut first).contains("--program-memory"));
        assert!(refusal(&mut second).contains("--memory-limit"));
        drop(first);
        second.grow(8).unwrap();
    }
}

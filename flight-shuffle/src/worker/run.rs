//! One run of a task's plan. If its output is kept, it can outlive the call that started it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Result, exec_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlanProperties;
use nearside_operators::Plan;
use nearside_physical_plans::KeySlot;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::exchange::{KeptOutput, Output};
use crate::protocol::{CollectedKeys, Control};

pub(super) struct TaskRun {
    pub(super) plan: Plan,
    pub(super) context: Arc<TaskContext>,
    pub(super) kept: Option<Arc<KeptOutput>>,
    pub(super) reading: Arc<Mutex<Reading>>,
    /// The key filters that have yet to come.
    pub(super) awaited: Mutex<BTreeMap<usize, Arc<KeySlot>>>,
    /// All that it has had to tell the coordinator. A later call tells it again.
    pub(super) news: watch::Sender<Vec<Control>>,
    pub(super) _collecting: SpawnedTask<()>,
}

/// How far a run has come with its inputs.
#[derive(Default)]
pub(super) struct Reading {
    /// Tasks that it has not yet asked for their rows.
    pub(super) unasked: usize,
    /// Partitions that it is reading.
    pub(super) open: usize,
    pub(super) has_failed: bool,
}

impl TaskRun {
    pub(super) fn output(&self, partition: usize) -> Result<Output> {
        if partition >= self.plan.output_partitioning().partition_count() {
            return exec_err!("the task has no partition {partition}");
        }
        match &self.kept {
            Some(kept) => Ok(kept.read(partition)),
            None => (self.plan.execute(partition, self.context.clone())).map(Output::from),
        }
    }

    /// A filter comes again when the run is resumed.
    pub(super) fn receive(&self, keys: &CollectedKeys) -> Result<()> {
        let slot = self.awaited.lock().remove(&(keys.slot as usize));
        slot.map_or(Ok(()), |slot| slot.receive(keys.bytes.as_deref()))
    }

    /// Whether it needs nothing more of any other task, and can give all its rows again. A run
    /// that has read a part of a lost task's rows cannot tell which of them it lacks.
    pub(super) fn stands_alone(&self) -> bool {
        let Some(kept) = self.kept.as_ref().filter(|kept| kept.is_whole()) else {
            return false;
        };
        let (is_complete, has_filters) = (kept.is_complete(), self.awaited.lock().is_empty());
        let reading = self.reading.lock();
        !reading.has_failed && (is_complete || has_filters && reading.unasked + reading.open == 0)
    }
}

impl fmt::Debug for TaskRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskRun").finish_non_exhaustive()
    }
}

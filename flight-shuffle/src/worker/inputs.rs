//! Where a task finds its inputs, and whether it has read them all.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_distributed::{NetworkBoundaryExt, NetworkShuffleExec};
use futures::{StreamExt, TryStreamExt, stream};
use nearside_operators::Plan;
use parking_lot::Mutex;
use tokio::sync::watch;
use url::Url;

use super::registry::TaskRegistry;
use super::run::Reading;
use crate::channel::Ends;
use crate::protocol::{Assignment, Control, Detour, TaskId};
use crate::{Batches, Exchange, Fault};

pub(super) struct Inputs {
    exchange: Arc<Exchange>,
    tasks: Arc<TaskRegistry>,
    url: Url,
    task: TaskId,
    gzip: bool,
    detour: Detour,
    /// The stages whose rows come divided by a hash.
    shuffles: Mutex<HashSet<u32>>,
    pub(super) reading: Arc<Mutex<Reading>>,
    /// For the coordinator.
    pub(super) news: watch::Sender<Vec<Control>>,
}

impl Inputs {
    pub(super) fn new(
        exchange: Arc<Exchange>,
        tasks: Arc<TaskRegistry>,
        assignment: &Assignment,
    ) -> Result<Arc<Self>> {
        let url = assignment.worker.parse();
        Ok(Arc::new(Self {
            exchange,
            tasks,
            url: url.map_err(|_| Fault::malformed("a worker's URL"))?,
            task: assignment.task.clone(),
            gzip: assignment.gzip,
            detour: assignment.detour.clone(),
            shuffles: Mutex::default(),
            reading: Arc::default(),
            news: watch::Sender::default(),
        }))
    }

    /// Notes what the task's `plan` is going to fetch.
    pub(super) fn expect(&self, plan: &Plan) -> Result<()> {
        plan.apply(|node| {
            if let Some(stage) = node.as_network_boundary().map(|it| it.input_stage()) {
                self.reading.lock().unasked += stage.task_count();
                if node.is::<NetworkShuffleExec>() {
                    self.shuffles.lock().insert(stage.num() as u32);
                }
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(())
    }

    fn local(&self, task: TaskId, partition: usize) -> Batches {
        let (exchange, tasks) = (self.exchange.clone(), self.tasks.clone());
        let batches =
            async move { exchange.hand_over(tasks.find(&task).await?.run.output(partition)?) };
        stream::once(batches).try_flatten().boxed()
    }

    fn followed(&self, batches: Batches) -> Batches {
        self.reading.lock().open += 1;
        let state = (batches, Open(self.reading.clone()), self.news.clone());
        let followed = stream::unfold(state, async |(mut batches, open, news)| {
            let batch = batches.next().await?;
            if let Err(error) = &batch {
                open.0.lock().has_failed = true;
                // Ahead of the key filters that the error makes the task give up.
                let loss = Fault::within(error).filter(|fault| fault.lost_worker().is_some());
                if let Some(loss) = loss {
                    news.send_modify(|news| news.push(Control::loss(loss.clone())));
                }
            }
            Some((batch, (batches, open, news)))
        });
        followed.fuse().boxed()
    }
}

/// A partition that has neither ended nor been dropped.
struct Open(Arc<Mutex<Reading>>);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.lock().open -= 1;
    }
}

impl Ends for Inputs {
    fn fetch(
        &self,
        producer: &Url,
        task: TaskId,
        partitions: Range<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Vec<Batches>> {
        let ours = match self.shuffles.lock().contains(&task.stage) {
            true => self.task.share_of(&partitions),
            false => partitions.clone(),
        };
        let fetched = self.detour.gather(producer, task, |url, task| {
            if url == self.url {
                let local = |partition| self.local(task.clone(), partition);
                return ours.clone().map(local).collect();
            }
            (self.exchange).receive(url, task, ours.clone(), self.gzip, metrics)
        })?;
        let nothing = |range: Range<usize>| range.map(|_| stream::empty().boxed());
        let all = nothing(partitions.start..ours.start)
            .chain(fetched.into_iter().map(|batches| self.followed(batches)))
            .chain(nothing(ours.end..partitions.end))
            .collect();
        let mut reading = self.reading.lock();
        reading.unasked = reading.unasked.saturating_sub(1);
        Ok(all)
    }
}

//! A worker's tasks. `datafusion-distributed` keeps its own in a cache that lets
//! go of them late, and with them of their hash tables; here a task ends with its call.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{BroadcastExec, DistributedExt, DistributedTaskContext};
use datafusion_proto::bytes::physical_plan_from_bytes_with_extension_codec;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use nearside_operators::{FastPathExec, rewrite_up};
use nearside_physical_plans::{OperatorCodec, PlanPart, ScanHost, with_our_operators};
use tokio::sync::mpsc::unbounded_channel;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::Worker;
use super::metrics::readings_of;
use super::registry::WorkerTask;
use crate::channel::{Channels, Ends, plan_codec};
use crate::exchange::{Answers, Inbound};
use crate::protocol::{Assignment, Control, Fetch, Metadata, TaskId, TaskReport};
use crate::{Fault, settings};

impl Worker {
    pub(super) async fn run_task(
        self: &Arc<Self>,
        assignment: Assignment,
        mut inbound: Inbound,
        answers: Answers,
    ) -> Result<()> {
        let ends = WorkerEnds {
            worker: self.clone(),
            gzip: assignment.gzip,
            url: assignment
                .worker
                .parse()
                .map_err(|_| Fault::malformed("a worker's URL"))?,
        };
        let config = SessionConfig::new()
            .with_extension(Arc::new(self.host.clone() as Arc<dyn ScanHost>))
            .with_extension(Arc::new(DistributedTaskContext {
                task_index: assignment.task.number as usize,
                task_count: assignment.task_count as usize,
            }))
            .with_distributed_channel_resolver(Channels(Arc::new(ends)));
        let context = Arc::new(settings::task_context(
            config,
            &assignment.settings,
            self.runtime.clone(),
        )?);
        let (outlet, mut parts) = unbounded_channel();
        let operators = Arc::new(OperatorCodec::sending_keys_to(outlet));
        let plan = physical_plan_from_bytes_with_extension_codec(
            &assignment.plan,
            &context,
            &plan_codec(&operators),
        )?;
        let plan = with_our_operators(plan, PlanPart::Stage, assignment.fast_paths)?;
        // The library's broadcast holds all its rows, and takes a panic for their end.
        let plan = rewrite_up(plan, |node| {
            Ok((node.is::<BroadcastExec>()).then(|| FastPathExec::broadcast(node)))
        })?;
        let (awaited, ended) = (operators.awaited(), CancellationToken::new());
        let task = Arc::new(WorkerTask {
            plan,
            context,
            ended,
        });
        let _registered = self.tasks.register(assignment.task, task.clone());

        loop {
            let control: Option<Control> = tokio::select! {
                control = inbound.next() => control?,
                Some((slot, part)) = parts.recv() => {
                    answers.send(Control::keys(slot, part).to_flight());
                    continue;
                }
            };
            match control {
                None => return Ok(()),
                Some(Control { finish: true, .. }) => break,
                Some(Control { keys, .. }) => {
                    let keys = keys.unwrap_or_default();
                    let slot = awaited
                        .get(&(keys.slot as usize))
                        .ok_or_else(|| Fault::malformed("a key filter"))?;
                    slot.receive(keys.bytes.as_deref())?;
                }
            }
        }
        let usage = {
            let (mut reported, usage) = (self.reported.lock(), self.usage());
            usage.combine(
                std::mem::replace(&mut *reported, usage),
                u64::saturating_sub,
            )
        };
        let operators = match assignment.wants_metrics {
            true => readings_of(&task.plan),
            false => Default::default(),
        };
        let report = Some(TaskReport { usage, operators });
        answers.send(
            Control {
                report,
                ..Control::default()
            }
            .to_flight(),
        );
        Ok(())
    }

    pub(super) async fn serve_fetch(
        &self,
        fetch: Fetch,
        mut inbound: Inbound,
        answers: Answers,
    ) -> Result<()> {
        let task = tokio::select! {
            task = self.tasks.find(&fetch.task) => task?,
            // The consumer says nothing before the first frame, unless it hangs up.
            _ = inbound.next::<()>() => return Ok(()),
        };
        let partitions = (fetch.first_partition as usize..).take(fetch.partitions as usize);
        let partitions = partitions
            .map(|partition| task.execute(partition))
            .collect::<Result<_>>()?;
        tokio::select! {
            sent = self.exchange.send(partitions, &fetch, inbound, answers.clone()) => sent?,
            () = task.ended.cancelled() => answers.unavailable("its coordinator is gone"),
        }
        Ok(())
    }
}

/// Where a task finds its inputs.
struct WorkerEnds {
    worker: Arc<Worker>,
    url: Url,
    gzip: bool,
}

impl Ends for WorkerEnds {
    fn fetch(
        &self,
        producer: &Url,
        task: TaskId,
        partitions: Range<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Vec<BoxStream<'static, Result<RecordBatch>>> {
        if *producer != self.url {
            return self.worker.exchange.receive(
                producer.clone(),
                task,
                partitions,
                self.gzip,
                metrics,
            );
        }
        let local = |partition| {
            let (worker, task) = (self.worker.clone(), task.clone());
            let batches = async move {
                worker
                    .exchange
                    .hand_over(worker.tasks.find(&task).await?.execute(partition)?)
            };
            stream::once(batches).try_flatten().boxed()
        };
        partitions.map(local).collect()
    }
}

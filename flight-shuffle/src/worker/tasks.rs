//! A worker's tasks. `datafusion-distributed` keeps its own in a cache that lets
//! go of them late, and with them of their hash tables; here a task ends with its query.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arrow_flight::FlightData;
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{BroadcastExec, DistributedExt, DistributedTaskContext};
use datafusion_proto::bytes::physical_plan_from_bytes_with_extension_codec;
use nearside_operators::{FastPathExec, rewrite_up};
use nearside_physical_plans::{OperatorCodec, PlanPart, ScanHost, with_our_operators};
use parking_lot::Mutex;
use tokio::sync::mpsc::unbounded_channel;
use tokio_util::sync::CancellationToken;

use super::Worker;
use super::inputs::Inputs;
use super::metrics::readings_of;
use super::registry::WorkerTask;
use super::run::TaskRun;
use crate::channel::{Channels, plan_codec};
use crate::exchange::{Answers, Inbound, KeptOutput};
use crate::protocol::{Assignment, Control, Fetch, Metadata, TaskReport, Watch};
use crate::settings;

/// The largest part of a key filter that is worth sending. The coordinator gets one from each task
/// and sends the whole filter to each, while what the filter saves is spread over them all.
fn most_key_bytes(tasks: u32) -> u64 {
    (64 << 30) / u64::from(tasks.max(1)).saturating_pow(3)
}

impl Worker {
    fn prepare(&self, assignment: &Assignment) -> Result<Arc<TaskRun>> {
        let inputs = Inputs::new(self.exchange.clone(), self.tasks.clone(), assignment)?;
        let config = SessionConfig::new()
            .with_extension(Arc::new(self.host.clone() as Arc<dyn ScanHost>))
            .with_extension(Arc::new(DistributedTaskContext {
                task_index: assignment.task.number as usize,
                task_count: assignment.task_count as usize,
            }))
            .with_distributed_channel_resolver(Channels(inputs.clone()));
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
        inputs.expect(&plan)?;
        let plan = with_our_operators(plan, PlanPart::Stage, assignment.fast_paths)?;
        // The library's broadcast holds all its rows, and takes a panic for their end.
        let plan = rewrite_up(plan, |node| {
            Ok((node.is::<BroadcastExec>()).then(|| FastPathExec::broadcast(node)))
        })?;
        let (news, most) = (inputs.news.clone(), most_key_bytes(assignment.task_count));
        let collecting = SpawnedTask::spawn(async move {
            while let Some((slot, part)) = parts.recv().await {
                let part = part.filter(|part| part.len() as u64 <= most);
                news.send_modify(|news| news.push(Control::keys(slot, part)));
            }
        });
        let kept =
            (assignment.keeps_output).then(|| KeptOutput::of(&self.exchange, &plan, &context));
        Ok(Arc::new(TaskRun {
            plan,
            context,
            kept: kept.flatten(),
            reading: inputs.reading.clone(),
            awaited: Mutex::new(operators.awaited()),
            news: inputs.news.clone(),
            _collecting: collecting,
        }))
    }

    pub(super) async fn run_task(
        &self,
        assignment: Assignment,
        mut inbound: Inbound,
        answers: Answers,
    ) -> Result<()> {
        let lease = self.leases.of(&assignment.task.query);
        let earlier = lease.take(&assignment.task);
        let run = match earlier.filter(|run| assignment.may_resume && run.stands_alone()) {
            Some(run) => {
                self.resumed.fetch_add(1, Relaxed);
                run
            }
            None => self.prepare(&assignment)?,
        };
        if run.kept.is_some() {
            lease.keep(&assignment.task, run.clone());
        }
        let task = WorkerTask {
            run: run.clone(),
            ended: CancellationToken::new(),
        };
        let _registered = self.tasks.register(assignment.task, Arc::new(task));

        let (mut news, mut told) = (run.news.subscribe(), 0);
        loop {
            for control in &news.borrow_and_update()[told..] {
                answers.send(control.to_flight());
                told += 1;
            }
            let control: Option<Control> = tokio::select! {
                control = inbound.next() => control?,
                _ = news.changed() => continue,
            };
            match control {
                None => return Ok(()),
                Some(Control { finish: true, .. }) => break,
                Some(Control { keys, .. }) => run.receive(&keys.unwrap_or_default())?,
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
            true => readings_of(&run.plan),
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
            .map(|partition| task.run.output(partition))
            .collect::<Result<_>>()?;
        tokio::select! {
            sent = self.exchange.send(partitions, &fetch, inbound, answers.clone()) => sent?,
            () = task.ended.cancelled() => answers.unavailable("its coordinator is gone"),
        }
        Ok(())
    }

    /// Shows that this worker lives, and keeps the query's runs from one round to the next.
    pub(super) async fn beat(&self, watch: Watch, mut inbound: Inbound, answers: Answers) {
        let _lease = self.leases.of(&watch.query);
        let pause = Duration::from_millis(watch.beat_ms.max(1).into());
        loop {
            answers.send(FlightData::new());
            tokio::select! {
                _ = inbound.next::<()>() => return,
                () = tokio::time::sleep(pause) => {}
            }
        }
    }
}

//! The consumer's end of a call.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow_flight::FlightData;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use url::Url;

use super::Exchange;
use super::frame::{Frame, FrameDecoder};
use super::links::Joined;
use super::window::Window;
use crate::peers::{Replies, Requests, WeakRequests};
use crate::protocol::{CallPurpose, Envelope, Feedback, Fetch, Metadata, TaskId};
use crate::{Batches, Fault};

const READS_AT_ONCE: usize = 8;

/// A frame that has arrived, or `None` at the end of its lane.
type Delivery = Result<Option<Waiting>, Fault>;

/// Counts towards the bytes that wait for a consumer, however it is let go.
struct Waiting {
    frame: Frame,
    exchange: Arc<Exchange>,
}

impl Waiting {
    fn new(frame: Frame, exchange: Arc<Exchange>) -> Self {
        exchange.waiting.grow(frame.bytes());
        Self { frame, exchange }
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.exchange.waiting.shrink(self.frame.bytes());
    }
}

impl Exchange {
    /// One stream for each of a task's `partitions`. The call is made when the first is polled.
    pub(crate) fn receive(
        self: &Arc<Self>,
        worker: Url,
        task: TaskId,
        partitions: Range<usize>,
        gzip: bool,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Vec<Batches> {
        let (senders, receivers): (Vec<_>, Vec<_>) =
            partitions.clone().map(|_| unbounded_channel()).unzip();
        let window = Window::of(partitions.len());
        let fetch = Fetch {
            task,
            first_partition: partitions.start as u32,
            partitions: partitions.len() as u32,
            gzip,
            link: None,
        };
        let counter = |name| MetricBuilder::new(metrics).global_counter(name);
        let receiver = Receiver {
            exchange: self.clone(),
            worker,
            link: None,
            tcp_bytes: counter("tcp_bytes"),
            rdma_bytes: counter("rdma_bytes"),
        };
        let call = receiver.call(fetch, senders).boxed().shared();
        let lane = |(number, deliveries)| {
            let closing = Closing {
                number,
                call: call.clone(),
            };
            let lane = call.clone().map(move |call| {
                let (requests, decoder) = call?;
                let lane = PartitionLane {
                    number,
                    deliveries,
                    requests,
                    decoder,
                    window,
                    credit: 0,
                    _closing: closing,
                };
                Result::<_>::Ok(stream::try_unfold(lane, PartitionLane::next))
            });
            stream::once(lane).try_flatten().boxed()
        };
        (0..).zip(receivers).map(lane).collect()
    }
}

/// Tells the producer when a lane is dropped, which may be before it was ever polled.
struct Closing {
    number: u32,
    call: Shared<BoxFuture<'static, Result<(Requests, FrameDecoder), Fault>>>,
}

impl Drop for Closing {
    fn drop(&mut self) {
        if let Some(Ok((requests, _))) = self.call.peek() {
            requests.send(&Feedback {
                lane: self.number,
                is_closed: true,
                ..Feedback::default()
            });
        }
    }
}

struct PartitionLane {
    number: u32,
    deliveries: UnboundedReceiver<Delivery>,
    requests: Requests,
    decoder: FrameDecoder,
    window: Window,
    /// Earned, and not yet returned.
    credit: u32,
    _closing: Closing,
}

impl PartitionLane {
    async fn next(mut self) -> Result<Option<(RecordBatch, Self)>> {
        loop {
            let delivery = self.deliveries.recv().await;
            let Some(waiting) =
                delivery.ok_or_else(|| Fault::malformed("the end of a partition"))??
            else {
                return Ok(None);
            };
            self.credit += self.window.cost(&waiting.frame);
            if self.window.is_worth_returning(self.credit) {
                let credit = std::mem::take(&mut self.credit);
                self.requests.send(&Feedback {
                    lane: self.number,
                    credit,
                    ..Feedback::default()
                });
            }
            if let Some(batch) = self.decoder.decode(waiting.frame.clone())? {
                return Ok(Some((batch, self)));
            }
        }
    }
}

/// Takes a call's frames off the wire as they come, and deals them to the lanes.
struct Receiver {
    exchange: Arc<Exchange>,
    worker: Url,
    link: Option<Arc<Joined>>,
    tcp_bytes: Count,
    rdma_bytes: Count,
}

impl Receiver {
    async fn call(
        mut self,
        mut fetch: Fetch,
        lanes: Vec<UnboundedSender<Delivery>>,
    ) -> Result<(Requests, FrameDecoder), Fault> {
        let exchange = self.exchange.clone();
        self.link = exchange.links.to(&self.worker, &exchange.peers).await?;
        fetch.link = self.link.as_ref().map(|link| link.id);
        let (requests, mut replies) = exchange
            .peers
            .call(&self.worker, CallPurpose::Fetch(fetch))
            .await?;
        let decoder =
            FrameDecoder::new(&replies.next().await?.data_header, exchange.engine.clone())
                .map_err(|_| Fault::malformed("a worker's schema"))?;
        // It ends with the call, which the worker ends once every lane is dropped.
        exchange
            .peers
            .io
            .spawn(self.deal(replies, requests.downgrade(), lanes));
        Ok((requests, decoder))
    }

    async fn deal(
        self,
        replies: Replies,
        requests: WeakRequests,
        lanes: Vec<UnboundedSender<Delivery>>,
    ) {
        let _call = self.exchange.calls.clone();
        let messages = stream::try_unfold(replies, async |mut replies| {
            Ok(Some((replies.next().await?, replies)))
        });
        let arrivals = messages
            .map_ok(|message| self.unpack(message))
            .try_buffered(READS_AT_ONCE);
        let dealt = arrivals.try_for_each(|(envelope, frame)| {
            let waiting = (!envelope.is_end).then(|| Waiting::new(frame, self.exchange.clone()));
            let lane = lanes.get(envelope.lane as usize);
            let is_closed = lane.is_none_or(|lane| lane.send(Ok(waiting)).is_err());
            let freed = envelope.body.map(|body| body.address);
            if is_closed || freed.is_some() {
                requests.send(&Feedback {
                    lane: envelope.lane,
                    credit: 0,
                    is_closed,
                    freed,
                });
            }
            std::future::ready(Ok(()))
        });
        // A lane that has ended never looks at it.
        if let Err(fault) = dealt.await {
            lanes
                .iter()
                .for_each(|lane| drop(lane.send(Err(Fault::clone(&fault)))));
        }
    }

    async fn unpack(&self, message: FlightData) -> Result<(Envelope, Frame), Fault> {
        let envelope = Envelope::from_flight(&message)?;
        let mut frame = Frame {
            header: message.data_header,
            body: message.data_body,
            is_gzip: envelope.is_gzip,
        };
        self.tcp_bytes.add(frame.bytes());
        self.exchange
            .tcp_bytes
            .fetch_add(frame.bytes() as u64, Relaxed);
        if let Some(address) = envelope.body {
            let link = self
                .link
                .as_ref()
                .ok_or_else(|| Fault::malformed("a body's address"))?;
            frame.body = link
                .read(address)
                .await
                .map_err(|error| Fault::loss(&self.worker, error))?;
            self.rdma_bytes.add(frame.body.len());
            self.exchange
                .rdma_bytes
                .fetch_add(frame.body.len() as u64, Relaxed);
        }
        Ok((envelope, frame))
    }
}

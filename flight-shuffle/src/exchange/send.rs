//! The producer's end of a call.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arrow_flight::FlightData;
use bytes::Bytes;
use datafusion::common::{DataFusionError, Result};
use futures::TryStreamExt;
use nearside_operators::yield_if_due;
use nearside_pmem_cache::Spool;
use nearside_rpc::{Exposed, Link};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::Exchange;
use super::call::{Answers, Inbound};
use super::frame::{self, Frame};
use super::spooling::{Output, Parcel};
use super::window::Window;
use crate::Fault;
use crate::protocol::{BodyAddress, Envelope, Feedback, Fetch, Metadata};

/// A smaller body costs less in the message that would announce it.
const MIN_RDMA_BYTES: usize = 16 << 10;
const LONGEST_READ: Duration = Duration::from_secs(10);

struct Sender {
    exchange: Arc<Exchange>,
    answers: Answers,
    window: Window,
    gzip: bool,
    link: Option<Arc<dyn Link>>,
    /// The bodies that the consumer has yet to read, by address, and whether each lies in the spool.
    exposed: Mutex<HashMap<u64, (Exposed, bool)>>,
}

impl Drop for Sender {
    /// A read of memory that is no longer registered would break the link for every query.
    fn drop(&mut self) {
        let mut unread = std::mem::take(self.exposed.get_mut());
        unread.retain(|_, (_, is_in_place)| *is_in_place);
        if !unread.is_empty() {
            self.exchange.peers.io.spawn(async move {
                tokio::time::sleep(LONGEST_READ).await;
                drop(unread);
            });
        }
    }
}

impl Exchange {
    /// Sends `partitions`, and returns when the consumer hangs up.
    pub(crate) async fn send(
        self: &Arc<Self>,
        partitions: Vec<Output>,
        fetch: &Fetch,
        mut inbound: Inbound,
        answers: Answers,
    ) -> Result<()> {
        let _call = self.calls.clone();
        let schema = partitions
            .first()
            .ok_or_else(|| Fault::malformed("a call for no partition"))?
            .schema();
        answers.send(FlightData {
            data_header: frame::schema_header(&schema),
            ..FlightData::new()
        });
        let sender = Arc::new(Sender {
            exchange: self.clone(),
            answers,
            window: Window::of(partitions.len()),
            gzip: fetch.gzip,
            link: fetch.link.and_then(|id| self.links.served(id)),
            exposed: Mutex::default(),
        });
        let (mut pumps, mut lanes) = (JoinSet::new(), vec![]);
        for (lane, batches) in (0..).zip(partitions) {
            let credit = Arc::new(Semaphore::new(sender.window.0 as usize));
            let pump = pumps.spawn(sender.clone().pump(lane, batches, credit.clone()));
            lanes.push((credit, pump));
        }

        loop {
            let feedback: Option<Feedback> = tokio::select! {
                feedback = inbound.next() => feedback?,
                Some(pumped) = pumps.join_next() => match pumped {
                    Ok(Err(error)) => return Err(error),
                    Err(error) if error.is_panic() => return Err(DataFusionError::ExecutionJoin(Box::new(error))),
                    _ => continue,
                },
            };
            let Some(feedback) = feedback else {
                return Ok(());
            };
            let (credit, pump) = lanes
                .get(feedback.lane as usize)
                .ok_or_else(|| Fault::malformed("a credit"))?;
            let spent =
                sender.window.0 as usize - credit.available_permits().min(sender.window.0 as usize);
            credit.add_permits(spent.min(feedback.credit as usize));
            if feedback.is_closed {
                pump.abort();
            }
            if let Some(address) = feedback.freed {
                sender.exposed.lock().remove(&address);
            }
        }
    }
}

impl Sender {
    async fn pump(
        self: Arc<Self>,
        lane: u32,
        batches: Output,
        credit: Arc<Semaphore>,
    ) -> Result<()> {
        let mut parcels = self.exchange.run_ahead(batches);
        while let Some(parcel) = parcels.try_next().await? {
            let (mut frame, is_spooled) = match parcel {
                Parcel::Batch(batch) => (frame::encode(&batch)?, false),
                Parcel::Spooled(frame) => (frame, true),
            };
            if self.gzip {
                frame = frame.deflated(self.exchange.engine.as_ref())?;
            }
            if let Ok(permits) = credit.acquire_many(self.window.cost(&frame)).await {
                permits.forget();
            }
            self.send(lane, frame, is_spooled);
            yield_if_due().await;
        }
        let end = Envelope {
            lane,
            is_end: true,
            ..Envelope::default()
        };
        self.answers.send(end.to_flight());
        Ok(())
    }

    fn send(&self, lane: u32, frame: Frame, is_spooled: bool) {
        let body = self.expose(&frame.body, is_spooled && !frame.is_gzip);
        let envelope = Envelope {
            lane,
            is_end: false,
            body,
            is_gzip: frame.is_gzip,
        };
        self.answers.send(FlightData {
            data_header: frame.header,
            data_body: if body.is_some() {
                Bytes::new()
            } else {
                frame.body
            },
            ..envelope.to_flight()
        });
    }

    /// `None` sends the body by TCP. Never waiting for the pool keeps one call from stalling another.
    fn expose(&self, body: &Bytes, is_spooled: bool) -> Option<BodyAddress> {
        let link = self
            .link
            .as_ref()
            .filter(|_| body.len() >= MIN_RDMA_BYTES)?;
        let is_registrable =
            is_spooled && self.exchange.spool.as_ref().is_some_and(Spool::is_device);
        let in_place = is_registrable.then(|| link.expose_in_place(body)).flatten();
        let is_in_place = in_place.is_some();
        if is_in_place {
            self.exchange
                .in_place_bytes
                .fetch_add(body.len() as u64, Relaxed);
        }
        let exposed = in_place.or_else(|| link.expose_copy(body))?;
        let address = BodyAddress::new(exposed.remote, body);
        self.exposed
            .lock()
            .insert(address.address, (exposed, is_in_place));
        Some(address)
    }
}

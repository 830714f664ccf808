//! The two directions of a call, as a worker sees them.

use arrow_flight::FlightData;
use datafusion::common::Result;
use tokio::sync::mpsc::UnboundedSender;
use tonic::{Status, Streaming};

use crate::Fault;
use crate::protocol::Metadata;

/// What the caller says after its call.
pub(crate) struct Inbound(pub(crate) Streaming<FlightData>);

impl Inbound {
    /// `None` once the caller has hung up or is gone.
    pub(crate) async fn next<M: Metadata>(&mut self) -> Result<Option<M>, Fault> {
        let message = self.0.message().await.ok().flatten();
        message.as_ref().map(M::from_flight).transpose()
    }
}

/// The worker's half of a call. Whoever sends bounds what waits here.
#[derive(Clone)]
pub(crate) struct Answers(pub(crate) UnboundedSender<Result<FlightData, Status>>);

impl Answers {
    /// If the caller is gone, [`Inbound`] says so.
    pub(crate) fn send(&self, message: FlightData) {
        let _ = self.0.send(Ok(message));
    }

    /// The caller takes a status without a fault for the loss of this worker.
    pub(crate) fn unavailable(&self, cause: &str) {
        let _ = self.0.send(Err(Status::unavailable(cause)));
    }
}

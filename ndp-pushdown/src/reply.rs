//! A node's reply, as a stream of Flight messages.

use arrow_flight::FlightData;
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tonic::Status;

use crate::protocol::FRAME_BYTES;

pub(crate) type Reply = BoxStream<'static, Result<FlightData, Status>>;

pub(crate) fn frames(bytes: Bytes) -> Reply {
    let starts = (0..bytes.len()).step_by(FRAME_BYTES);
    let frames = starts.map(move |start| bytes.slice(start..bytes.len().min(start + FRAME_BYTES)));
    stream::iter(frames.map(|frame| Ok(FlightData::new().with_data_body(frame)))).boxed()
}

//! A reduction's steps on the wire. Expressions are encoded as filters are.

use bytes::Bytes;
use datafusion_proto::protobuf;
use prost::{Message, Oneof};

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ReductionMessage {
    #[prost(message, repeated, tag = "1")]
    pub(super) steps: Vec<StepMessage>,
    /// What the engine expects. A node that would yield other types refuses.
    #[prost(message, optional, tag = "2")]
    pub(super) output: Option<protobuf::Schema>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct StepMessage {
    #[prost(oneof = "Step", tags = "1, 2, 3")]
    pub(super) step: Option<Step>,
}

#[derive(Clone, PartialEq, Oneof)]
pub(super) enum Step {
    #[prost(message, tag = "1")]
    Project(Project),
    #[prost(message, tag = "2")]
    Aggregate(Aggregate),
    #[prost(message, tag = "3")]
    First(First),
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Project {
    #[prost(message, repeated, tag = "1")]
    pub(super) columns: Vec<Named>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Named {
    #[prost(bytes = "bytes", tag = "1")]
    pub(super) expr: Bytes,
    #[prost(string, tag = "2")]
    pub(super) name: String,
}

/// Yields the keys and each call's partial state.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Aggregate {
    #[prost(message, repeated, tag = "1")]
    pub(super) keys: Vec<Named>,
    #[prost(message, repeated, tag = "2")]
    pub(super) calls: Vec<Call>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Call {
    #[prost(string, tag = "1")]
    pub(super) function: String,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub(super) arguments: Vec<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "3")]
    pub(super) filter: Option<Bytes>,
}

/// A top-k, or with no order a limit.
#[derive(Clone, PartialEq, Message)]
pub(super) struct First {
    #[prost(uint64, tag = "1")]
    pub(super) rows: u64,
    #[prost(message, repeated, tag = "2")]
    pub(super) order: Vec<SortKey>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct SortKey {
    #[prost(bytes = "bytes", tag = "1")]
    pub(super) expr: Bytes,
    #[prost(bool, tag = "2")]
    pub(super) descending: bool,
    #[prost(bool, tag = "3")]
    pub(super) nulls_first: bool,
}

//! A reduction's steps on the wire. Expressions are encoded as filters are.

use bytes::Bytes;
use datafusion_proto::protobuf;
use prost::{Message, Oneof};

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ReductionMessage {
    #[prost(message, repeated, tag = "1")]
    pub(crate) steps: Vec<StepMessage>,
    /// What the engine expects. A node that would yield other types refuses.
    #[prost(message, optional, tag = "2")]
    pub(crate) output: Option<protobuf::Schema>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct StepMessage {
    #[prost(oneof = "ReductionStep", tags = "1, 2, 3")]
    pub(crate) step: Option<ReductionStep>,
}

#[derive(Clone, PartialEq, Oneof)]
pub(crate) enum ReductionStep {
    #[prost(message, tag = "1")]
    Project(Project),
    #[prost(message, tag = "2")]
    Aggregate(AggregateMessage),
    #[prost(message, tag = "3")]
    First(First),
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Project {
    #[prost(message, repeated, tag = "1")]
    pub(crate) columns: Vec<Named>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Named {
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) expr: Bytes,
    #[prost(string, tag = "2")]
    pub(crate) name: String,
}

/// Yields the keys and each call's partial state.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct AggregateMessage {
    #[prost(message, repeated, tag = "1")]
    pub(crate) keys: Vec<Named>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) calls: Vec<CallMessage>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct CallMessage {
    #[prost(string, tag = "1")]
    pub(crate) function: String,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub(crate) arguments: Vec<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "3")]
    pub(crate) filter: Option<Bytes>,
}

/// A top-k, or with no order a limit.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct First {
    #[prost(uint64, tag = "1")]
    pub(crate) rows: u64,
    #[prost(message, repeated, tag = "2")]
    pub(crate) order: Vec<SortKey>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SortKey {
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) expr: Bytes,
    #[prost(bool, tag = "2")]
    pub(crate) descending: bool,
    #[prost(bool, tag = "3")]
    pub(crate) nulls_first: bool,
}

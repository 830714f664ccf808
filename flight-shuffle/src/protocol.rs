//! What workers and coordinators say to each other.
//!
//! Every call is a Flight `DoExchange`, whose descriptor holds a [`WorkerCall`]. Later
//! messages carry one of ours in `app_metadata`, beside any Arrow IPC message.

use std::collections::BTreeMap;

use arrow_flight::FlightData;
use bytes::Bytes;
use datafusion_distributed::TaskKey;
use nearside_rpc::RemoteBody;
use prost::{Enumeration, Message, Oneof};

use crate::Fault;

/// Plans and the hashes that partition rows are DataFusion's, so its version is a part of ours.
pub(crate) fn version() -> String {
    format!("4 (DataFusion {})", datafusion::DATAFUSION_VERSION)
}

/// A batch or a key filter goes whole in one message.
pub(crate) const MAX_MESSAGE_BYTES: usize = 2 << 30;

/// A message of ours as a Flight message, and back.
pub(crate) trait Metadata: Message + Default {
    fn to_flight(&self) -> FlightData {
        FlightData::new().with_app_metadata(self.encode_to_vec())
    }

    fn from_flight(data: &FlightData) -> Result<Self, Fault> {
        Self::decode(data.app_metadata.clone()).map_err(|_| Fault::malformed("a cluster's message"))
    }
}

impl<M: Message + Default> Metadata for M {}

/// The start of a [`WorkerCall`] of any version.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Versioned {
    #[prost(string, tag = "1")]
    pub(crate) version: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct WorkerCall {
    #[prost(string, tag = "1")]
    pub(crate) version: String,
    #[prost(oneof = "CallPurpose", tags = "2, 3, 4, 5, 6")]
    pub(crate) purpose: Option<CallPurpose>,
}

#[derive(Clone, PartialEq, Oneof)]
pub(crate) enum CallPurpose {
    /// Answered by a [`Greeting`].
    #[prost(message, tag = "2")]
    Hello(()),
    /// The task lasts as long as the call. [`Control`] messages go both ways.
    #[prost(message, boxed, tag = "3")]
    Task(Box<Assignment>),
    /// Answered by a schema and then by frames, each with an [`Envelope`]. [`Feedback`] goes back.
    #[prost(message, tag = "4")]
    Fetch(Fetch),
    /// Answered by a [`LinkAnswer`]. The link lasts as long as the call.
    #[prost(message, tag = "5")]
    Link(LinkOffer),
    /// Answered by empty messages, as a heartbeat. The query's kept tasks last as long as the call.
    #[prost(message, tag = "6")]
    Watch(Watch),
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Watch {
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) query: Vec<u8>,
    #[prost(uint32, tag = "2")]
    pub(crate) beat_ms: u32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Greeting {
    /// Tells two addresses of one process from two processes.
    #[prost(uint64, tag = "1")]
    pub(crate) instance: u64,
    #[prost(string, optional, tag = "2")]
    pub(crate) name: Option<String>,
    #[prost(uint32, tag = "3")]
    pub(crate) threads: u32,
    #[prost(bool, tag = "4")]
    pub(crate) has_spool: bool,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub(crate) struct TaskId {
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) query: Vec<u8>,
    #[prost(uint32, tag = "2")]
    pub(crate) stage: u32,
    #[prost(uint32, tag = "3")]
    pub(crate) number: u32,
    /// How often the plan has been handed out before.
    #[prost(uint32, tag = "4")]
    pub(crate) round: u32,
    #[prost(uint32, tag = "5")]
    pub(crate) piece: u32,
    /// Into how many a lost worker's task is divided. 0 for a task in its own place.
    #[prost(uint32, tag = "6")]
    pub(crate) pieces: u32,
}

impl From<TaskKey> for TaskId {
    fn from(key: TaskKey) -> Self {
        Self {
            query: key.query_id.as_bytes().to_vec(),
            stage: key.stage_id as u32,
            number: key.task_number as u32,
            ..Self::default()
        }
    }
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Assignment {
    #[prost(message, required, tag = "1")]
    pub(crate) task: TaskId,
    #[prost(uint32, tag = "2")]
    pub(crate) task_count: u32,
    #[prost(bytes = "bytes", tag = "3")]
    pub(crate) plan: Bytes,
    #[prost(message, repeated, tag = "4")]
    pub(crate) settings: Vec<Setting>,
    /// The URL by which plans name this worker.
    #[prost(string, tag = "5")]
    pub(crate) worker: String,
    #[prost(bool, tag = "6")]
    pub(crate) wants_metrics: bool,
    /// The task asks for its inputs in gzip.
    #[prost(bool, tag = "7")]
    pub(crate) gzip: bool,
    #[prost(bool, tag = "8")]
    pub(crate) fast_paths: bool,
    /// A worker with a spool keeps the task's whole output there.
    #[prost(bool, tag = "20")]
    pub(crate) keeps_output: bool,
    /// An earlier round's run of the task may stand for this one.
    #[prost(bool, tag = "21")]
    pub(crate) may_resume: bool,
    #[prost(message, required, tag = "22")]
    pub(crate) detour: Detour,
}

/// Where a round's tasks run. It is empty in the first, when they run where the plan says.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Detour {
    #[prost(uint32, tag = "1")]
    pub(crate) round: u32,
    /// The workers that run their own tasks.
    #[prost(string, repeated, tag = "2")]
    pub(crate) survivors: Vec<String>,
    /// Those among which the others' tasks are dealt.
    #[prost(string, repeated, tag = "3")]
    pub(crate) stand_ins: Vec<String>,
    /// By stage, into how many pieces those tasks are divided.
    #[prost(btree_map = "uint32, uint32", tag = "4")]
    pub(crate) pieces: BTreeMap<u32, u32>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Setting {
    #[prost(string, tag = "1")]
    pub(crate) key: String,
    #[prost(string, tag = "2")]
    pub(crate) value: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Control {
    /// To the coordinator a part of a filter, and to the worker a whole one.
    #[prost(message, optional, tag = "1")]
    pub(crate) keys: Option<CollectedKeys>,
    /// To the worker: the query has ended well.
    #[prost(bool, tag = "2")]
    pub(crate) finish: bool,
    /// The answer to `finish`.
    #[prost(message, optional, tag = "3")]
    pub(crate) report: Option<TaskReport>,
    /// To the coordinator: the task has lost a worker that it reads from.
    #[prost(message, optional, tag = "4")]
    pub(crate) loss: Option<Fault>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct CollectedKeys {
    #[prost(uint32, tag = "1")]
    pub(crate) slot: u32,
    /// `None` if there will be no filter.
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub(crate) bytes: Option<Bytes>,
}

impl Control {
    pub(crate) fn loss(fault: Fault) -> Self {
        Self {
            loss: Some(fault),
            ..Self::default()
        }
    }

    pub(crate) fn keys(slot: usize, bytes: Option<Bytes>) -> Self {
        let slot = slot as u32;
        Self {
            keys: Some(CollectedKeys { slot, bytes }),
            ..Self::default()
        }
    }
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct TaskReport {
    /// Since the worker's last report, to whichever coordinator.
    #[prost(message, required, tag = "1")]
    pub(crate) usage: Usage,
    /// In pre-order.
    #[prost(message, repeated, tag = "2")]
    pub(crate) operators: Vec<OperatorMetrics>,
}

/// Counters of where a process's data came from.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Usage {
    /// Read from stores and storage nodes.
    #[prost(uint64, tag = "1")]
    pub storage_bytes: u64,
    /// Made of stores and storage nodes.
    #[prost(uint64, tag = "2")]
    pub storage_requests: u64,
    /// Answered by storage nodes.
    #[prost(uint64, tag = "3")]
    pub pushed_row_groups: u64,
    /// Served by the cache.
    #[prost(uint64, tag = "4")]
    pub cache_bytes: u64,
    /// Received from workers.
    #[prost(uint64, tag = "5")]
    pub shuffle_bytes: u64,
}

impl Usage {
    /// Each counter combined with that of `other`.
    #[must_use]
    pub fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            storage_bytes: with(self.storage_bytes, other.storage_bytes),
            storage_requests: with(self.storage_requests, other.storage_requests),
            pushed_row_groups: with(self.pushed_row_groups, other.pushed_row_groups),
            cache_bytes: with(self.cache_bytes, other.cache_bytes),
            shuffle_bytes: with(self.shuffle_bytes, other.shuffle_bytes),
        }
    }
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct OperatorMetrics {
    #[prost(message, repeated, tag = "1")]
    pub(crate) readings: Vec<MetricMessage>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct MetricMessage {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(enumeration = "Measure", tag = "2")]
    pub(crate) measure: i32,
    #[prost(uint64, tag = "3")]
    pub(crate) value: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Enumeration)]
pub(crate) enum Measure {
    Count = 0,
    Time = 1,
    OutputRows = 2,
    ElapsedCompute = 3,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Fetch {
    #[prost(message, required, tag = "1")]
    pub(crate) task: TaskId,
    #[prost(uint32, tag = "2")]
    pub(crate) first_partition: u32,
    #[prost(uint32, tag = "3")]
    pub(crate) partitions: u32,
    #[prost(uint64, optional, tag = "4")]
    pub(crate) link: Option<u64>,
    #[prost(bool, tag = "5")]
    pub(crate) gzip: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Envelope {
    /// The partition, counted from the first that was asked for.
    #[prost(uint32, tag = "1")]
    pub(crate) lane: u32,
    /// The lane has no more frames. Without this mark a lane is never taken for complete.
    #[prost(bool, tag = "2")]
    pub(crate) is_end: bool,
    /// In place of `data_body`.
    #[prost(message, optional, tag = "3")]
    pub(crate) body: Option<BodyAddress>,
    /// The body is gzip, of the length that the IPC header gives.
    #[prost(bool, tag = "4")]
    pub(crate) is_gzip: bool,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct BodyAddress {
    #[prost(uint64, tag = "1")]
    pub(crate) address: u64,
    #[prost(uint64, tag = "2")]
    length: u64,
    #[prost(uint32, tag = "3")]
    key: u32,
    /// A sender that gives up on a call reuses the memory, perhaps while it is being read.
    #[prost(fixed64, tag = "4")]
    pub(crate) checksum: u64,
}

impl BodyAddress {
    pub(crate) fn new(remote: RemoteBody, body: &[u8]) -> Self {
        Self {
            address: remote.address,
            length: remote.length,
            key: remote.key,
            checksum: xxhash_rust::xxh3::xxh3_64(body),
        }
    }

    pub(crate) fn remote(&self) -> RemoteBody {
        RemoteBody {
            address: self.address,
            length: self.length,
            key: self.key,
        }
    }
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Feedback {
    #[prost(uint32, tag = "1")]
    pub(crate) lane: u32,
    /// Bytes that the lane's consumer has taken.
    #[prost(uint32, tag = "2")]
    pub(crate) credit: u32,
    /// The consumer wants no more of the lane.
    #[prost(bool, tag = "3")]
    pub(crate) is_closed: bool,
    /// The address of a body that has been read.
    #[prost(uint64, optional, tag = "4")]
    pub(crate) freed: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct LinkOffer {
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) details: Vec<u8>,
    /// The IP address at which the caller reached the worker.
    #[prost(string, tag = "2")]
    pub(crate) address: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct LinkAnswer {
    #[prost(uint64, tag = "1")]
    pub(crate) id: u64,
    #[prost(bytes = "vec", tag = "2")]
    pub(crate) details: Vec<u8>,
    /// Reading it shows that the two devices reach each other.
    #[prost(message, required, tag = "3")]
    pub(crate) probe: BodyAddress,
}

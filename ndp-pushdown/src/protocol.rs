//! The messages between an engine and a storage node.
//!
//! Every request is a Flight `DoGet` whose ticket is a [`Request`]. Replies
//! carry messages in `app_metadata` and bytes in `data_body`. A large fragment
//! is sent once with the action [`PREPARE`], and then named by its digest. So
//! is a module, with [`LOAD`].

use bytes::Bytes;
use chrono::DateTime;
use nearside_physical_plans::NodeRequest;
use object_store::path::Path;
use object_store::{GetRange, ObjectMeta};
use prost::{Message, Oneof};
use tonic::{Code, Status};

pub(crate) const VERSION: u32 = 3;
pub(crate) const PREPARE: &str = "nearside.prepare";
pub(crate) const LOAD: &str = "nearside.load";
/// The metadata of the message that ends each batch of a task.
pub(crate) const END_OF_BATCH: &[u8] = b"batch";
/// Well under the 4 MiB that gRPC allows a message by default.
pub(crate) const FRAME_BYTES: usize = 1 << 20;
/// A fragment with larger key filters is not pushed.
pub(crate) const MAX_REQUEST_BYTES: usize = 64 << 20;
/// The reply to a digest that the node has not seen, or has forgotten.
pub(crate) const UNPREPARED: Code = Code::Aborted;
/// The same for a module.
pub(crate) const UNLOADED: Code = Code::OutOfRange;
/// The node hands a row group back, for the engine to read.
pub(crate) const BUSY: Code = Code::ResourceExhausted;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Request {
    #[prost(uint32, tag = "1")]
    pub(crate) version: u32,
    /// Relative to the node's root.
    #[prost(string, tag = "2")]
    pub(crate) path: String,
    #[prost(oneof = "NodeOperation", tags = "3, 4, 5, 6")]
    pub(crate) operation: Option<NodeOperation>,
}

#[derive(Clone, PartialEq, Oneof)]
pub(crate) enum NodeOperation {
    /// Answered by a [`FoundObject`] and then the bytes.
    #[prost(message, tag = "3")]
    Get(Get),
    /// Answered by [`ListingPage`]s.
    #[prost(message, tag = "4")]
    List(List),
    /// Answered by the bytes that a `Responder` gives.
    #[prost(message, tag = "5")]
    Run(Run),
    /// Answered by batches in the column encoding, each followed by [`END_OF_BATCH`].
    #[prost(message, tag = "6")]
    Tasks(TaskChain),
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct TaskChain {
    #[prost(message, repeated, tag = "1")]
    pub(crate) chain: Vec<TaskSpec>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct TaskSpec {
    /// Its digest.
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) module: Bytes,
    #[prost(string, tag = "2")]
    pub(crate) name: String,
    #[prost(message, repeated, tag = "3")]
    pub(crate) arguments: Vec<datafusion_proto::protobuf::ScalarValue>,
    #[prost(uint32, tag = "4")]
    pub(crate) copies: u32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Get {
    /// With only `end`, that many bytes from the end of the object.
    #[prost(uint64, optional, tag = "1")]
    pub(crate) start: Option<u64>,
    #[prost(uint64, optional, tag = "2")]
    pub(crate) end: Option<u64>,
    #[prost(string, optional, tag = "3")]
    pub(crate) if_match: Option<String>,
    #[prost(bool, tag = "4")]
    pub(crate) head: bool,
}

impl Get {
    pub(crate) fn range(&self) -> Option<GetRange> {
        match (self.start, self.end) {
            (Some(start), Some(end)) => Some(GetRange::Bounded(start..end)),
            (Some(start), None) => Some(GetRange::Offset(start)),
            (None, length) => length.map(GetRange::Suffix),
        }
    }
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct List {
    /// Only what is directly under the path.
    #[prost(bool, tag = "1")]
    pub(crate) one_level: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Run {
    /// Empty if the fragment was prepared.
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) fragment: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) digest: Bytes,
    /// The version that the engine planned with. The node reads no other.
    #[prost(string, optional, tag = "3")]
    pub(crate) e_tag: Option<String>,
    #[prost(uint64, tag = "4")]
    pub(crate) size: u64,
    #[prost(uint64, tag = "5")]
    pub(crate) row_group: u64,
    #[prost(message, repeated, tag = "6")]
    pub(crate) partition: Vec<PartitionValue>,
    #[prost(message, required, tag = "7")]
    pub(crate) question: NodeRequest,
    /// The file's constant columns and the row group's deleted rows, if its table has a log.
    #[prost(bytes = "bytes", tag = "8")]
    pub(crate) overlay: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct PartitionValue {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(string, optional, tag = "2")]
    pub(crate) value: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ObjectEntry {
    #[prost(string, tag = "1")]
    path: String,
    #[prost(uint64, tag = "2")]
    size: u64,
    #[prost(string, optional, tag = "3")]
    e_tag: Option<String>,
    #[prost(int64, tag = "4")]
    modified_micros: i64,
}

impl From<ObjectMeta> for ObjectEntry {
    fn from(meta: ObjectMeta) -> Self {
        Self {
            path: meta.location.into(),
            size: meta.size,
            e_tag: meta.e_tag,
            modified_micros: meta.last_modified.timestamp_micros(),
        }
    }
}

impl TryFrom<ObjectEntry> for ObjectMeta {
    type Error = object_store::Error;

    fn try_from(object: ObjectEntry) -> object_store::Result<Self> {
        Ok(Self {
            location: Path::parse(object.path)?,
            size: object.size,
            e_tag: object.e_tag,
            last_modified: DateTime::from_timestamp_micros(object.modified_micros)
                .unwrap_or_default(),
            version: None,
        })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct FoundObject {
    #[prost(message, required, tag = "1")]
    pub(crate) object: ObjectEntry,
    #[prost(uint64, tag = "2")]
    pub(crate) start: u64,
    #[prost(uint64, tag = "3")]
    pub(crate) end: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ListingPage {
    #[prost(message, repeated, tag = "1")]
    pub(crate) objects: Vec<ObjectEntry>,
    #[prost(string, repeated, tag = "2")]
    pub(crate) folders: Vec<String>,
}

/// Where the node keeps its files is not the client's business, so known kinds carry no text.
pub(crate) fn store_status(error: &object_store::Error) -> Status {
    use object_store::Error::*;
    match error {
        NotFound { .. } => Status::not_found("no such object"),
        Precondition { .. } => Status::failed_precondition("the object has another version"),
        PermissionDenied { .. } | Unauthenticated { .. } => {
            Status::permission_denied("the node may not read it")
        }
        Generic { source, .. } => Status::unknown(source.to_string()),
        other => Status::unknown(other.to_string()),
    }
}

/// The inverse of [`store_status`], for the object at `url`.
pub(crate) fn store_error(status: &Status, url: String) -> object_store::Error {
    use object_store::Error::*;
    use std::io::{Error, ErrorKind};
    let (path, source) = (url, status.message().into());
    match status.code() {
        Code::NotFound => NotFound { path, source },
        Code::FailedPrecondition => Precondition { path, source },
        Code::PermissionDenied => PermissionDenied { path, source },
        Code::Unauthenticated => Unauthenticated { path, source },
        code => {
            let kind = match code {
                Code::Unavailable => ErrorKind::NotConnected,
                _ => ErrorKind::Other,
            };
            let message = format!("the storage node did not serve {path}: {source}");
            Generic {
                store: "storage",
                source: Error::new(kind, message).into(),
            }
        }
    }
}

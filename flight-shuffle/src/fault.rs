//! A failure that crosses from one process to another.

use std::error::Error;
use std::fmt;

use datafusion::common::DataFusionError;
use prost::Message;
pub use tonic::Code;
use tonic::Status;
use url::Url;

/// A status travels in headers, which are bounded.
const MAX_MESSAGE_BYTES: usize = 2048;

/// What went wrong on a worker, or on the way to one.
#[derive(Clone, PartialEq, Message)]
pub struct Fault {
    #[prost(int32, tag = "1")]
    code: i32,
    #[prost(string, tag = "2")]
    message: String,
    /// The worker without which the query might succeed.
    #[prost(string, optional, tag = "3")]
    lost: Option<String>,
}

impl Fault {
    /// `message` is complete in itself.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code: code.into(),
            message: message.into(),
            lost: None,
        }
    }

    /// What kind of failure it is.
    pub fn kind(&self) -> Code {
        self.code.into()
    }

    pub(crate) fn loss(worker: &Url, cause: impl fmt::Display) -> Self {
        let address = worker.authority();
        Self {
            lost: Some(worker.to_string()),
            ..Self::new(
                Code::Unavailable,
                format!("the worker {address} was lost ({cause})"),
            )
        }
    }

    pub(crate) fn lost_worker(&self) -> Option<Url> {
        self.lost.as_deref()?.parse().ok()
    }

    pub(crate) fn malformed(what: &str) -> Self {
        Self::new(Code::InvalidArgument, format!("{what} is malformed"))
    }

    /// A status that holds no fault comes from the transport, or from a server that is no worker.
    pub(crate) fn of_status(status: &Status, worker: &Url) -> Self {
        let (address, message) = (worker.authority(), status.message());
        match (Self::decode(status.details()), status.code()) {
            (Ok(fault), _) if !status.details().is_empty() => fault,
            (_, Code::Unauthenticated) => Self::new(
                Code::PermissionDenied,
                format!("the worker {address} refused this process: {message}"),
            ),
            (_, Code::Unimplemented) => Self::new(
                Code::InvalidArgument,
                format!("{address} is not a Nearside worker"),
            ),
            _ if message.contains("error") => Self::loss(worker, "its connection broke"),
            _ => Self::loss(worker, message),
        }
    }

    /// The fault that `error` wraps, if it wraps one.
    pub(crate) fn within(error: &DataFusionError) -> Option<&Self> {
        let first: &(dyn Error + 'static) = error;
        std::iter::successors(Some(first), |&error| error.source())
            .find_map(|error| error.downcast_ref())
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for Fault {}

impl From<Fault> for DataFusionError {
    fn from(fault: Fault) -> Self {
        Self::External(Box::new(fault))
    }
}

impl From<Fault> for Status {
    fn from(mut fault: Fault) -> Self {
        fault
            .message
            .truncate(fault.message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self::with_details(
            fault.kind(),
            fault.message.clone(),
            fault.encode_to_vec().into(),
        )
    }
}

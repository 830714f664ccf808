use std::error::Error as StdError;
use std::io;

/// The result of starting a server or setting up a client.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a server or client could not be set up. Each message is complete in itself.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The address is not `HOST:PORT`.
    #[error("{0:?} is not an address of the form HOST:PORT")]
    Address(String),
    /// The address could not be resolved or bound.
    #[error("cannot listen on {address}: {cause}")]
    Listen {
        /// The address as it was given.
        address: String,
        /// What the system answered.
        cause: io::Error,
    },
    /// Other machines could reach the server, and it lacks a token or TLS.
    #[error(
        "refusing to listen on {0}, which is not a loopback address, without both a token \
         (NEARSIDE_TOKEN) or users, and TLS (--tls-cert, --tls-key); --insecure allows it"
    )]
    Exposed(String),
    /// The token cannot be sent in a header.
    #[error("the token must be one or more printable ASCII characters, without spaces")]
    Token,
    /// A certificate or key is unusable.
    #[error("cannot set up TLS: {0}")]
    Tls(String),
}

impl Error {
    pub(crate) fn tls(error: tonic::transport::Error) -> Self {
        Self::Tls(root_cause(&error))
    }
}

/// tonic's own message is only "transport error".
pub(crate) fn root_cause(error: &(dyn StdError + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.last().unwrap_or(error).to_string()
}

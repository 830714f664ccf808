//! What every Nearside server and client shares: tokens, TLS, transport
//! settings, health, metrics and shutdown.

mod client;
mod connection;
mod error;
mod fabric;
mod operations;
mod security;
mod server;
mod tuning;

pub use client::{Channel, connect, connect_as};
pub use connection::Caller;
pub use error::{Error, Result};
pub use fabric::{Exposed, Fabric, Link, RemoteBody};
pub use operations::{Metrics, metrics_route};
pub use security::Security;
pub use server::Server;
pub use tonic::service::Routes;

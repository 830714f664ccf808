//! What every Nearside server and client shares: tokens, TLS, transport
//! settings and shutdown.

mod client;
mod connection;
mod error;
mod security;
mod server;
mod tuning;

pub use client::{Channel, connect};
pub use error::{Error, Result};
pub use security::Security;
pub use server::Server;

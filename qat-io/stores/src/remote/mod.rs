//! What all stores behind HTTP share: settings, transport, retries and messages.

mod address;
mod connection;
mod explain;
mod limits;
mod read;
mod settings;
mod store;
mod transport;
mod upload;

pub(crate) use address::{Address, Service};
pub(crate) use connection::{Connection, Prepared};
pub(crate) use explain::between;
pub(crate) use settings::{Dialect, Key, Layer, PROFILE, Settings, is_true, normal_endpoint};
#[cfg(feature = "aws")]
pub(crate) use {explain::causes, settings::CA_BUNDLE};

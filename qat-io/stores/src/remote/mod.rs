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
pub(crate) use explain::{between, causes};
pub(crate) use settings::{
    CA_BUNDLE, Dialect, Key, Layer, PROFILE, Settings, is_true, normal_endpoint,
};

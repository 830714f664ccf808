//! What all stores behind HTTP share: settings, transport, retries and messages.

mod address;
mod client;
mod connection;
mod direct;
mod encoding;
mod explain;
mod list;
mod listed_keys;
mod read;
mod retry;
mod settings;
mod store;
mod transport;
mod upload;

pub(crate) use address::{CloudService, StoreUrl};
pub(crate) use connection::{FixedConnector, StoreConnection};
pub(crate) use direct::{allows_http, is_loopback};
pub(crate) use explain::{between, causes};
pub(crate) use retry::RetryPolicy;
#[cfg(feature = "aws")]
pub(crate) use settings::CA_BUNDLE;
pub(crate) use settings::{
    ConfigKey, Layer, PROFILE, SettingKey, Settings, is_true, normal_endpoint,
};

//! What all stores behind HTTP share: settings, transport, retries and messages.

mod address;
mod connection;
mod explain;
mod read;
mod retry;
mod settings;
mod store;
mod transport;
mod upload;

pub(crate) use address::{CloudService, StoreUrl};
pub(crate) use connection::{FixedConnector, StoreConnection};
pub(crate) use explain::between;
pub(crate) use settings::{
    ConfigKey, Layer, PROFILE, SettingKey, Settings, is_true, normal_endpoint,
};
#[cfg(feature = "aws")]
pub(crate) use {explain::causes, settings::CA_BUNDLE};

//! Where a catalog says that a store is, and whether we go there.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use object_store::Result;
use url::{Host, Url};

use crate::error::invalid_input;
use crate::remote::{ConfigKey, Settings, StoreUrl, allows_http, is_loopback, normal_endpoint};

/// The clouds' metadata services that have no link-local address.
const METADATA_ADDRESSES: [IpAddr; 3] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];
const METADATA_HOSTS: [&str; 3] = ["metadata", "metadata.google.internal", "instance-data"];

/// What a catalog says of a store. What it leaves out comes from the store's own settings.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct VendedPlace {
    /// Another server than the cloud's.
    pub endpoint: Option<String>,
    /// For S3.
    pub region: Option<String>,
    /// For S3: whether the bucket stands in the path, and not in the host name.
    pub is_path_style: Option<bool>,
    /// Only a catalog on this machine may point to this machine unasked.
    pub is_from_loopback: bool,
}

impl VendedPlace {
    /// The catalog's endpoint, or else the one in the store's `own` settings.
    pub(crate) fn endpoint_for<K: ConfigKey>(
        &self,
        address: &StoreUrl,
        settings: &Settings<K>,
        own: Option<String>,
    ) -> Result<Option<String>> {
        let Some(named) = &self.endpoint else {
            return Ok(own);
        };
        let named = normal_endpoint(named, "catalog's storage")?;
        if own.as_ref() == Some(&named) {
            return Ok(own);
        }
        let url = Url::parse(&named).map_err(|error| invalid_input(error.to_string()))?;
        let store = &address.url;
        if is_metadata_service(&url) {
            return Err(invalid_input(format!(
                "the catalog says that {store} is at {named}, which is an address for a cloud's \
                 metadata service"
            )));
        }
        let is_local = self.is_from_loopback && is_loopback(&url);
        if url.scheme() == "http" && !is_local && !allows_http(settings) {
            return Err(invalid_input(format!(
                "the catalog says that {store} is at {named}, and credentials are not sent there \
                 without TLS; to allow it, set allow_http = \"true\" under [stores.\"{store}\"] in \
                 the configuration file"
            )));
        }
        Ok(Some(named))
    }
}

fn is_metadata_service(url: &Url) -> bool {
    let address = match url.host() {
        Some(Host::Ipv4(address)) => IpAddr::V4(address),
        Some(Host::Ipv6(address)) => address.to_canonical(),
        Some(Host::Domain(name)) => return METADATA_HOSTS.contains(&name.trim_end_matches('.')),
        None => return false,
    };
    let is_link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    is_link_local || METADATA_ADDRESSES.contains(&address)
}

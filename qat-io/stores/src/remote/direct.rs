//! A client that talks to one server alone.
//!
//! object_store's own client follows redirects, and would take a session token, a custom header or
//! a posted secret along to the next host.

use object_store::{ClientConfigKey, Result};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, NoProxy, Proxy};
use url::{Host, Url};

use super::retry::{CONNECT_TIMEOUT, duration};
use super::settings::{CA_BUNDLE, ConfigKey, SettingKey, Settings, is_true};
use crate::error::invalid_input;

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

/// Whether the user has said that secrets may travel without TLS.
pub(crate) fn allows_http<K: ConfigKey>(settings: &Settings<K>) -> bool {
    let allowed = settings.get(SettingKey::Client(ClientConfigKey::AllowHttp));
    allowed.is_some_and(is_true)
}

/// `endpoint` is `None` for a cloud's own.
pub(super) fn direct_client<K: ConfigKey>(
    settings: &Settings<K>,
    endpoint: Option<&str>,
) -> Result<Client> {
    // The cause is left out, since a proxy's URL may hold a password.
    let wrong = |key: &str| invalid_input(format!("the connection setting {key} is wrong"));
    let value = |key| settings.get(SettingKey::Client(key));
    let connect_timeout = match value(ClientConfigKey::ConnectTimeout) {
        Some(text) => duration(text).ok_or_else(|| wrong("connect_timeout"))?,
        None => CONNECT_TIMEOUT,
    };
    let is_unchecked = value(ClientConfigKey::AllowInvalidCertificates).is_some_and(is_true);
    let usual_agent = concat!("nearside/", env!("CARGO_PKG_VERSION"));
    let mut builder = Client::builder()
        .redirect(Policy::none())
        .http1_only()
        .no_gzip()
        .connect_timeout(connect_timeout)
        .user_agent(value(ClientConfigKey::UserAgent).unwrap_or(usual_agent))
        .danger_accept_invalid_certs(is_unchecked);

    let endpoint = endpoint.and_then(|url| Url::parse(url).ok());
    if endpoint.is_some_and(|url| url.scheme() == "http" && is_loopback(&url)) {
        // A proxy would carry its secrets off the machine, without TLS.
        builder = builder.no_proxy().tls_built_in_root_certs(false);
    } else if let Some(url) = value(ClientConfigKey::ProxyUrl) {
        let excluded = value(ClientConfigKey::ProxyExcludes).and_then(NoProxy::from_string);
        let proxy = Proxy::all(url).map_err(|_| wrong("proxy_url"))?;
        builder = builder.proxy(proxy.no_proxy(excluded));
    }

    let bundle = settings.get(SettingKey::Own(CA_BUNDLE)).map(std::fs::read);
    let bundle = bundle.transpose().map_err(|_| wrong(CA_BUNDLE))?;
    let of_proxy = value(ClientConfigKey::ProxyCaCertificate).map(str::as_bytes);
    for (key, pem) in [
        (CA_BUNDLE, bundle.as_deref()),
        ("proxy_ca_certificate", of_proxy),
    ] {
        let authorities = Certificate::from_pem_bundle(pem.unwrap_or_default());
        for authority in authorities.map_err(|_| wrong(key))? {
            builder = builder.add_root_certificate(authority);
        }
    }
    builder
        .build()
        .map_err(|error| invalid_input(format!("a connection setting is wrong: {error}")))
}

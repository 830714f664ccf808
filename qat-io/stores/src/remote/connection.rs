//! How a store is reached: whom it trusts, how long it waits, how often it tries.

use std::sync::Arc;

use object_store::client::{HttpClient, HttpConnector, ReqwestConnector};
use object_store::list::PaginatedListStore;
use object_store::{
    BackoffConfig, Certificate, ClientConfigKey, ClientOptions, Error, ObjectStore, Result,
    RetryConfig,
};
use tokio::runtime::Handle;

use super::address::StoreUrl;
use super::client::StoreClient;
use super::direct::direct_client;
use super::encoding::StoredBytes;
use super::explain::ErrorContext;
use super::listed_keys::ListedKeys;
use super::retry::{CONNECT_TIMEOUT, RetryPolicy};
use super::settings::{CA_BUNDLE, ConfigKey, SettingKey, Settings};
use super::store::RemoteStore;
use super::transport::HttpTransport;
use crate::error::invalid_input;
use crate::opened::OpenedStore;
use crate::runtime::store_runtime;
use crate::traffic::Traffic;

#[derive(Clone)]
pub(crate) struct StoreConnection {
    /// A proxy's URL in here may hold a password.
    pub(crate) options: ClientOptions,
    pub(crate) retry: RetryPolicy,
    pub(crate) runtime: &'static Handle,
    traffic: Arc<Traffic>,
    /// Used instead of object_store's client.
    direct: Option<reqwest::Client>,
}

impl StoreConnection {
    /// Plain HTTP is allowed only if `endpoint` asks for it.
    pub(crate) fn new<K: ConfigKey>(
        settings: &Settings<K>,
        endpoint: Option<&str>,
        traffic: Arc<Traffic>,
    ) -> Result<Self> {
        // The transport times out on silence instead, whatever the size of a body.
        let mut options = ClientOptions::new()
            .with_timeout_disabled()
            .with_connect_timeout(CONNECT_TIMEOUT)
            .with_allow_http(endpoint.is_some_and(|url| url.starts_with("http:")));
        for (key, value) in settings.entries() {
            let SettingKey::Client(key) = key else {
                continue;
            };
            if key == ClientConfigKey::DefaultContentType
                && http::HeaderValue::from_str(value).is_err()
            {
                return Err(invalid_input(
                    "default_content_type is not a valid media type",
                ));
            }
            options = options.with_config(key, value);
        }
        if let Some(path) = settings.get(SettingKey::Own(CA_BUNDLE)) {
            let authorities = authorities(path)?.into_iter();
            options = authorities.fold(options, ClientOptions::with_root_certificate);
        }
        Ok(Self {
            options,
            runtime: store_runtime()?,
            retry: RetryPolicy::read(settings)?,
            traffic,
            direct: None,
        })
    }

    /// The same, but it follows no redirect.
    pub(crate) fn direct<K: ConfigKey>(
        settings: &Settings<K>,
        endpoint: Option<&str>,
        traffic: Arc<Traffic>,
    ) -> Result<Self> {
        let mut connection = Self::new(settings, endpoint, traffic)?;
        connection.direct = Some(direct_client(settings, endpoint)?);
        Ok(connection)
    }

    /// For the services that give out credentials, which are not storage and
    /// of which some speak only plain HTTP.
    pub(crate) fn for_credentials(&self) -> Self {
        Self {
            options: self.options.clone().with_allow_http(true),
            traffic: Arc::default(),
            ..self.clone()
        }
    }

    pub(crate) fn client(&self) -> Result<HttpClient> {
        self.connect(&self.options).map_err(|error| {
            invalid_input(format!("a connection setting is wrong: {}", root(&error)))
        })
    }

    pub(crate) fn retry_config(&self) -> RetryConfig {
        RetryConfig {
            backoff: BackoffConfig {
                init_backoff: self.retry.backoff(0),
                max_backoff: self.retry.max_backoff,
                base: 2.0,
            },
            max_retries: self.retry.max_retries,
            retry_timeout: self.retry.retry_timeout,
        }
    }

    /// Wraps what object_store has built. `endpoint` is `None` for the service's own.
    pub(crate) fn open(
        &self,
        address: &StoreUrl,
        endpoint: Option<String>,
        identity: String,
        built: Result<impl ObjectStore + PaginatedListStore>,
    ) -> Result<OpenedStore> {
        let client = Arc::new(built.map_err(|error| cannot_open(address, &error))?);
        let store = self.wrap(address, endpoint, client.clone(), Some(client));
        Ok(OpenedStore { store, identity })
    }

    pub(crate) fn open_web(
        &self,
        address: &StoreUrl,
        built: Result<impl ObjectStore>,
    ) -> Result<OpenedStore> {
        let client = Arc::new(built.map_err(|error| cannot_open(address, &error))?);
        let (store, identity) = (self.wrap(address, None, client, None), address.url.clone());
        Ok(OpenedStore { store, identity })
    }

    fn wrap(
        &self,
        address: &StoreUrl,
        endpoint: Option<String>,
        objects: Arc<dyn ObjectStore>,
        pages: Option<Arc<dyn PaginatedListStore>>,
    ) -> Arc<dyn ObjectStore> {
        Arc::new(RemoteStore(StoreClient {
            objects,
            pages,
            context: Arc::new(ErrorContext::new(address.clone(), endpoint)),
            retry: self.retry,
        }))
    }
}

fn cannot_open(address: &StoreUrl, error: &Error) -> Error {
    invalid_input(format!("cannot open {}: {}", address.url, root(error)))
}

/// Why a client could not be built. A JSON error can quote a private key.
fn root(error: &Error) -> String {
    let text = match error {
        Error::Generic { source, .. } => source.to_string(),
        other => other.to_string(),
    };
    if text.contains("Unable to decode service account") {
        return "its Google credentials are not the JSON of a service account key or of a gcloud \
                login"
            .to_owned();
    }
    text
}

fn authorities(path: &str) -> Result<Vec<Certificate>> {
    if path.contains("-----BEGIN") {
        return Err(invalid_input(
            "ca_bundle takes the path of a file, not its text",
        ));
    }
    let pem = std::fs::read(path)
        .map_err(|error| invalid_input(format!("cannot read the CA bundle {path}: {error}")))?;
    Certificate::from_pem_bundle(&pem)
        .ok()
        .filter(|found| !found.is_empty())
        .ok_or_else(|| invalid_input(format!("the CA bundle {path} holds no PEM certificate")))
}

impl std::fmt::Debug for StoreConnection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Connection").field(&self.retry).finish()
    }
}

impl HttpConnector for StoreConnection {
    fn connect(&self, options: &ClientOptions) -> Result<HttpClient> {
        let client = match &self.direct {
            Some(client) => HttpClient::new(client.clone()),
            None => ReqwestConnector::default().connect(options)?,
        };
        let transport = HttpClient::new(HttpTransport::new(
            client,
            self.runtime,
            Arc::clone(&self.traffic),
            self.retry.silence,
        ));
        let stored = HttpClient::new(StoredBytes(transport));
        Ok(HttpClient::new(ListedKeys(stored)))
    }
}

/// Hands object_store a client that is already made.
#[derive(Debug)]
pub(crate) struct FixedConnector(pub(crate) HttpClient);

impl HttpConnector for FixedConnector {
    fn connect(&self, _: &ClientOptions) -> Result<HttpClient> {
        Ok(self.0.clone())
    }
}

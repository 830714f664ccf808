//! Requests to a web service that is no store, such as a catalog, under the stores' connection settings.

use std::fmt;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http::Response;
use object_store::client::{HttpClient, HttpError, HttpErrorKind, HttpRequest};
use object_store::{ClientConfigKey, Error, Result};
use url::Url;

use crate::error::{invalid_input, store_error};
use crate::options::StoreOptions;
use crate::remote::{
    RetryPolicy, Settings, StoreConnection, StoreUrl, allows_http, causes, is_loopback,
};
use crate::traffic::Traffic;

/// One server. No redirect is followed.
pub struct WebService {
    origin: String,
    client: HttpClient,
    retry: RetryPolicy,
    is_loopback: bool,
    takes_secrets: bool,
}

impl WebService {
    /// The server of an `http(s)://` URL. Its requests are added to `traffic`.
    pub fn new(url: &Url, options: &StoreOptions, traffic: Arc<Traffic>) -> Result<Self> {
        let address = StoreUrl::parse(url)?;
        let settings = Settings::<ClientConfigKey>::gather(&address, options)?;
        let connection = StoreConnection::direct(&settings, Some(&address.url), traffic)?;
        Ok(Self {
            origin: address.url,
            client: connection.client()?,
            retry: connection.retry,
            is_loopback: is_loopback(url),
            takes_secrets: url.scheme() == "https" || is_loopback(url) || allows_http(&settings),
        })
    }

    /// Whether it is on this machine.
    pub fn is_loopback(&self) -> bool {
        self.is_loopback
    }

    /// Fails if a secret would cross the network without TLS, unless the settings allow that.
    pub fn check_takes_secrets(&self) -> Result<()> {
        match self.takes_secrets {
            true => Ok(()),
            false => Err(invalid_input(format!(
                "credentials are not sent to {0} without TLS; use https://, or set allow_http = \
                 \"true\" under [stores.\"{0}\"] in the configuration file",
                self.origin
            ))),
        }
    }

    /// The answer, whatever its status. A request that is not safe to repeat is sent again only
    /// if the server cannot have acted on it.
    pub async fn send(&self, request: HttpRequest, is_repeatable: bool) -> Result<Response<Bytes>> {
        let (began, mut retries) = (Instant::now(), 0);
        loop {
            let outcome = self.exchange(request.clone()).await;
            let may_pass = match &outcome {
                Ok(answer) => match answer.status().as_u16() {
                    429 => true,
                    408 | 500 | 502..=599 => is_repeatable,
                    _ => false,
                },
                Err(error) => match error.kind() {
                    HttpErrorKind::Connect => true,
                    HttpErrorKind::Request
                    | HttpErrorKind::Timeout
                    | HttpErrorKind::Interrupted => is_repeatable,
                    _ => false,
                },
            };
            let is_over =
                retries >= self.retry.max_retries || began.elapsed() > self.retry.retry_timeout;
            if !may_pass || is_over {
                return outcome.map_err(|error| self.no_answer(&error));
            }
            tokio::time::sleep(self.retry.backoff(retries)).await;
            retries += 1;
        }
    }

    async fn exchange(&self, request: HttpRequest) -> Result<Response<Bytes>, HttpError> {
        let (head, body) = self.client.execute(request).await?.into_parts();
        Ok(Response::from_parts(head, body.bytes().await?))
    }

    fn no_answer(&self, error: &HttpError) -> Error {
        let cause = causes(error).last().map(ToString::to_string);
        let cause = cause.unwrap_or_default();
        let step = match cause.contains("certificate") {
            true => "if it has a private authority, name that in ca_bundle or AWS_CA_BUNDLE",
            false => "check the address and the network",
        };
        let message = format!("cannot reach {}: {cause}; {step}", self.origin);
        store_error(ErrorKind::NotConnected, message)
    }
}

/// Leaves out the client, whose proxy may have a password.
impl fmt::Debug for WebService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WebService").field(&self.origin).finish()
    }
}

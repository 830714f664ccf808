//! Signs in with OAuth2's client credentials.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use datafusion::common::{Result, plan_datafusion_err};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Request};
use nearside_stores::WebService;
use object_store::client::HttpRequestBody;
use serde_json::Value;
use url::Url;

use super::answer::{Answer, cannot, secrets_in};
use super::lease::{Lease, Renewed};
use super::names::{escaped, query_of};
use super::properties::{Properties, secret_header, web_url};
use crate::StoreRegistry;

/// Keeps arithmetic on times from overflowing.
const MAX_LIFETIME: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// Holds secrets, so it has no `Debug`.
pub(super) struct OAuth {
    server: Arc<WebService>,
    url: Url,
    headers: HeaderMap,
    form: String,
    secret: String,
    token: Renewed<HeaderValue>,
}

impl OAuth {
    /// `credential` is `ID:SECRET`, or only a secret. A `token` serves until it is due or refused.
    pub(super) fn new(
        stores: &StoreRegistry,
        (catalog, uri): (&Arc<WebService>, &Url),
        properties: &Properties,
        credential: &str,
        token: Option<HeaderValue>,
    ) -> Result<Self> {
        // Never the one that the catalog's configuration names: the user decides who gets the secret.
        let usual = format!("{}/v1/oauth/tokens", uri.as_str().trim_end_matches('/'));
        let url = properties.get("oauth2-server-uri").unwrap_or(&usual);
        let url = web_url(url, "oauth2-server-uri")?;
        let (server, mut headers) = match url.origin() == uri.origin() {
            true => (catalog.clone(), properties.headers.clone()),
            false => (Arc::new(stores.web_service(&url)?), HeaderMap::new()),
        };
        server.check_takes_secrets()?;
        let form_type = HeaderValue::from_static("application/x-www-form-urlencoded");
        headers.insert(CONTENT_TYPE, form_type);

        let (id, secret) = credential.split_once(':').unwrap_or(("", credential));
        let mut form = vec![
            ("grant_type", "client_credentials"),
            ("client_id", id),
            ("client_secret", secret),
            ("scope", properties.get("scope").unwrap_or("catalog")),
            ("audience", properties.get("audience").unwrap_or_default()),
            ("resource", properties.get("resource").unwrap_or_default()),
        ];
        form.retain(|(_, value)| !value.is_empty());
        Ok(Self {
            server,
            url,
            headers,
            form: query_of(&form),
            secret: secret.to_owned(),
            token: Renewed::new(token.map(|token| Lease::new(token, None))),
        })
    }

    /// The value of the `Authorization` header.
    pub(super) async fn authorization(&self) -> Result<HeaderValue> {
        self.token.get(self.sign_in()).await
    }

    pub(super) fn reject(&self, refused: &HeaderValue) {
        self.token.reject(|token| token == refused);
    }

    async fn sign_in(&self) -> Result<Lease<HeaderValue>> {
        let action = format!("sign in at {}", self.url);
        let mut request = Request::post(self.url.as_str())
            .body(HttpRequestBody::from(self.form.clone()))
            .map_err(|error| plan_datafusion_err!("cannot {action}: {error}"))?;
        *request.headers_mut() = self.headers.clone();
        let mut secrets = secrets_in(&self.headers);
        secrets.extend([self.secret.clone(), escaped(&self.secret)]);

        let asked = SystemTime::now();
        let answer = Answer::new(self.server.send(request, true).await?, &secrets);
        if matches!(answer.status.as_u16(), 404 | 405) {
            let cause = "it gives out no tokens; name the server that does in oauth2-server-uri";
            return Err(cannot(ErrorKind::InvalidInput, &action, cause));
        }
        let issued: Value = answer.json(&action)?;
        let Some(token) = issued["access_token"].as_str() else {
            let cause = "its answer has no access token";
            return Err(cannot(ErrorKind::InvalidData, &action, cause));
        };
        // Some servers write the number as a string.
        let seconds = &issued["expires_in"];
        let seconds = (seconds.as_u64()).or_else(|| seconds.as_str()?.parse().ok());
        let expiry = seconds.map(|seconds| asked + Duration::from_secs(seconds).min(MAX_LIFETIME));
        Ok(Lease::new(bearer(token)?, expiry))
    }
}

pub(super) fn bearer(token: &str) -> Result<HeaderValue> {
    secret_header(&format!("Bearer {token}"), "the token")
}

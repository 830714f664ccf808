//! Requests to one catalog: its configuration, its URLs and who is asking.

use std::fmt;
use std::io::ErrorKind;
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, plan_datafusion_err, plan_err};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, IF_NONE_MATCH};
use http::{HeaderMap, HeaderValue, Method, Request};
use nearside_stores::{AwsSigner, WebService};
use object_store::client::{HttpRequest, HttpRequestBody};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

use super::answer::{Answer, cannot, secrets_in};
use super::names::{dotted, escaped, query_of};
use super::oauth::{OAuth, bearer};
use super::properties::{DELEGATION, Properties, web_url};
use crate::StoreRegistry;

const USUAL_SEPARATOR: &str = "\u{1f}";

enum Token {
    None,
    Fixed(HeaderValue),
    OAuth(Box<OAuth>),
}

/// Why a request has no answer.
pub(super) enum SendError {
    /// The catalog has not acted on it.
    Unsent(DataFusionError),
    Lost(DataFusionError),
}

impl From<SendError> for DataFusionError {
    fn from(error: SendError) -> Self {
        let (SendError::Unsent(error) | SendError::Lost(error)) = error;
        error
    }
}

/// It does not hold the lake, so that what the lake remembers may hold it.
pub(super) struct Client {
    server: Arc<WebService>,
    /// What every path starts with: the URI, `v1` and the catalog's prefix.
    base: Url,
    /// Stands between the levels of a namespace.
    separator: String,
    headers: HeaderMap,
    token: Token,
    signer: Option<AwsSigner>,
    /// The catalog's settings for all its tables, the stronger first.
    pub(super) config: [Value; 2],
}

impl Client {
    pub(super) async fn connect(
        stores: &StoreRegistry,
        uri: &Url,
        properties: &Properties,
    ) -> Result<Self> {
        let mut client = Self::new(stores, uri, properties)?;
        let warehouse = properties.get("warehouse").map(|name| ("warehouse", name));
        let url = client.url("config", warehouse.as_slice());
        let answer = client.get(&url, None).await?;

        let action = format!("open the catalog at {uri}");
        let no_catalog = || {
            let cause =
                "no Iceberg REST catalog answers there; give its URL up to, but without, /v1";
            cannot(ErrorKind::InvalidInput, &action, cause)
        };
        let config: Value = match answer.status.as_u16() {
            200..=299 => answer.json(&action).map_err(|_| no_catalog())?,
            // With a warehouse, it may be that which is unknown.
            404 | 405 if warehouse.is_none() || !answer.is_explained() => return Err(no_catalog()),
            _ => return Err(answer.failure(&action)),
        };
        let (overrides, defaults) = (&config["overrides"], &config["defaults"]);
        if !overrides.is_object() && !defaults.is_object() {
            return Err(no_catalog());
        }
        let setting = |key: &str| {
            (overrides[key].as_str())
                .or(properties.get(key))
                .or(defaults[key].as_str())
                .filter(|value| !value.is_empty())
        };
        // Another server would be sent the token.
        let moved = (overrides["uri"].as_str()).and_then(|text| web_url(text, "uri").ok());
        let moved = moved.filter(|moved| moved.origin() == uri.origin());
        client.base = below(moved.as_ref().unwrap_or(uri), "v1");
        if let Some(prefix) = setting("prefix") {
            // It comes with its escapes, and may have several segments.
            client.base = below(&client.base, prefix.trim_matches('/'));
        }
        if let Some(separator) = setting("namespace-separator") {
            client.separator = percent_decode_str(separator).decode_utf8_lossy().into();
        }
        client.config = [overrides.clone(), defaults.clone()];
        Ok(client)
    }

    fn new(stores: &StoreRegistry, uri: &Url, properties: &Properties) -> Result<Self> {
        let server = Arc::new(stores.web_service(uri)?);
        let given = properties.get("token").map(bearer).transpose()?;
        let (credential, signing) = (properties.get("credential"), properties.signing(uri)?);
        let has_token = given.is_some() || credential.is_some();
        if has_token || signing.is_some() || !properties.headers.is_empty() {
            server.check_takes_secrets()?;
        }
        let token = match (credential, given) {
            (Some(credential), given) => {
                let oauth = OAuth::new(stores, (&server, uri), properties, credential, given)?;
                Token::OAuth(Box::new(oauth))
            }
            (None, Some(token)) => Token::Fixed(token),
            (None, None) => Token::None,
        };
        let signer = signing.map(|(name, region)| stores.aws_signer(uri, name, region));

        let mut headers = properties.headers.clone();
        let json = HeaderValue::from_static("application/json");
        headers.entry(ACCEPT).or_insert(json.clone());
        headers.entry(CONTENT_TYPE).or_insert(json);
        if let Some(delegation) = &properties.delegation {
            headers.insert(DELEGATION, delegation.clone());
        }
        Ok(Self {
            server,
            base: below(uri, "v1"),
            separator: USUAL_SEPARATOR.to_owned(),
            headers,
            token,
            signer: signer.transpose()?,
            config: [Value::Null, Value::Null],
        })
    }

    pub(super) fn is_loopback(&self) -> bool {
        self.server.is_loopback()
    }

    /// Whether we ask the catalog for access to its tables' files.
    pub(super) fn asks_for_access(&self) -> bool {
        self.headers.contains_key(DELEGATION)
    }

    /// `path` has its escapes, and `query` has none.
    pub(super) fn url(&self, path: &str, query: &[(&str, &str)]) -> Url {
        let mut url = below(&self.base, path);
        if !query.is_empty() {
            url.set_query(Some(&query_of(query)));
        }
        url
    }

    /// A namespace as the one string that URLs have.
    pub(super) fn joined(&self, namespace: &[String]) -> Result<String> {
        let is_level = |level: &String| !level.is_empty() && !level.contains(&self.separator);
        let joined = namespace.join(self.separator.as_str());
        if !namespace.iter().all(is_level) || !is_segment(&joined) {
            return plan_err!(
                "a catalog cannot have a namespace named '{}'",
                dotted(namespace).escape_debug()
            );
        }
        Ok(joined)
    }

    pub(super) fn tables_path(&self, namespace: &[String]) -> Result<String> {
        let namespace = escaped(&self.joined(namespace)?);
        Ok(format!("namespaces/{namespace}/tables"))
    }

    pub(super) fn table_url(&self, namespace: &[String], name: &str) -> Result<Url> {
        if !is_segment(name) {
            return plan_err!("a catalog cannot have a table named '{name}'");
        }
        let path = format!("{}/{}", self.tables_path(namespace)?, escaped(name));
        Ok(self.url(&path, &[]))
    }

    /// With `e_tag`, the answer may be 304.
    pub(super) async fn get(&self, url: &Url, e_tag: Option<&HeaderValue>) -> Result<Answer> {
        let mut request = self.request(Method::GET, url, HttpRequestBody::empty())?;
        if let Some(e_tag) = e_tag.filter(|e_tag| e_tag.to_str().is_ok()) {
            request.headers_mut().insert(IF_NONE_MATCH, e_tag.clone());
        }
        Ok(self.send(request).await?)
    }

    /// It is never sent twice if the catalog may have acted on it.
    pub(super) async fn post(&self, url: &Url, body: &Value) -> Result<Answer, SendError> {
        let request = self.request(Method::POST, url, body.to_string().into());
        self.send(request.map_err(SendError::Unsent)?).await
    }

    fn request(&self, method: Method, url: &Url, body: HttpRequestBody) -> Result<HttpRequest> {
        let request = Request::builder().method(method).uri(url.as_str());
        let mut request = (request.body(body))
            .map_err(|error| plan_datafusion_err!("cannot ask {}: {error}", self.base))?;
        *request.headers_mut() = self.headers.clone();
        Ok(request)
    }

    async fn send(&self, request: HttpRequest) -> Result<Answer, SendError> {
        let oauth = match &self.token {
            Token::None => return self.send_as(request, None).await,
            Token::Fixed(token) => return self.send_as(request, Some(token)).await,
            Token::OAuth(oauth) => oauth,
        };
        let token = oauth.authorization().await.map_err(SendError::Unsent)?;
        let answer = self.send_as(request.clone(), Some(&token)).await?;
        // 419 is Iceberg's status for an expired token.
        if !matches!(answer.status.as_u16(), 401 | 419) {
            return Ok(answer);
        }
        oauth.reject(&token);
        let token = oauth.authorization().await.map_err(SendError::Unsent)?;
        self.send_as(request, Some(&token)).await
    }

    async fn send_as(
        &self,
        mut request: HttpRequest,
        token: Option<&HeaderValue>,
    ) -> Result<Answer, SendError> {
        if let Some(token) = token {
            // A signature takes its place, and Iceberg's own client moves it here.
            match self.signer {
                Some(_) => (request.headers_mut()).insert("original-authorization", token.clone()),
                None => request.headers_mut().insert(AUTHORIZATION, token.clone()),
            };
        }
        if let Some(signer) = &self.signer {
            let signed = signer.sign(&mut request).await;
            signed.map_err(|error| SendError::Unsent(error.into()))?;
        }
        let secrets = secrets_in(request.headers());
        let is_read = request.method() == Method::GET;
        let response = self.server.send(request, is_read).await;
        let response = response.map_err(|error| SendError::Lost(error.into()))?;
        Ok(Answer::new(response, &secrets))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.base.as_str()).finish()
    }
}

fn below(url: &Url, path: &str) -> Url {
    let mut below = url.clone();
    below.set_path(&format!("{}/{path}", url.path().trim_end_matches('/')));
    below
}

/// No escape keeps a server from taking `.` and `..` for steps in a path.
fn is_segment(name: &str) -> bool {
    !matches!(name, "" | "." | "..")
}

//! What a catalog or its sign-in server has answered, and its failures in plain words.

use std::io::ErrorKind;

use bytes::Bytes;
use datafusion::common::{DataFusionError, Result};
use http::header::{ETAG, LOCATION};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use nearside_stores::store_error;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

/// Where Iceberg, OAuth and AWS explain a failure.
const EXPLANATIONS: [&str; 5] = [
    "/error/message",
    "/error_description",
    "/error",
    "/message",
    "/Message",
];
const MAX_DETAIL_CHARS: usize = 400;

/// Its body may hold secrets, so it has no `Debug`.
pub(super) struct Answer {
    pub(super) status: StatusCode,
    pub(super) e_tag: Option<HeaderValue>,
    pub(super) body: Bytes,
    /// The server's own words for a failure, in brackets, or nothing.
    detail: String,
}

impl Answer {
    /// A server may quote the request, so `secrets` are struck from what it says.
    pub(super) fn new(response: Response<Bytes>, secrets: &[String]) -> Self {
        let (head, body) = response.into_parts();
        let said = match head.status.as_u16() {
            200..=299 => None,
            300..=399 => redirect_target(&head.headers),
            _ => explanation(&body),
        };
        let detail = said.map_or_else(String::new, |said| {
            let secrets = secrets.iter().filter(|secret| !secret.is_empty());
            let said = secrets.fold(said, |said, secret| said.replace(secret.as_str(), "***"));
            let line = said.trim().chars().take_while(|c| !c.is_control());
            format!(" ({})", line.take(MAX_DETAIL_CHARS).collect::<String>())
        });
        Self {
            status: head.status,
            e_tag: head.headers.get(ETAG).cloned(),
            body,
            detail,
        }
    }

    /// The body of a success. `action` completes "cannot".
    pub(super) fn json<T: DeserializeOwned>(&self, action: &str) -> Result<T> {
        if !self.status.is_success() {
            return Err(self.failure(action));
        }
        // The parser's message is left out, since it quotes values.
        serde_json::from_slice(&self.body).map_err(|_| {
            let cause = "the answer is not that of an Iceberg REST catalog";
            cannot(ErrorKind::InvalidData, action, cause)
        })
    }

    pub(super) fn failure(&self, action: &str) -> DataFusionError {
        let (status, detail) = (self.status, &self.detail);
        let (kind, cause) = match status.as_u16() {
            300..=399 => (
                ErrorKind::InvalidInput,
                format!(
                    "the server redirects{detail}, which is not followed; give that URL itself"
                ),
            ),
            401 | 419 => (
                ErrorKind::PermissionDenied,
                format!("the token or credential is missing, wrong or expired{detail}"),
            ),
            403 => (
                ErrorKind::PermissionDenied,
                format!("the credentials do not allow it{detail}"),
            ),
            404 => (ErrorKind::NotFound, format!("it was not found{detail}")),
            409 => (
                ErrorKind::AlreadyExists,
                format!("it already exists{detail}"),
            ),
            408 | 429 | 500 | 502..=599 => (
                ErrorKind::NotConnected,
                format!("the server answered {status}{detail}; try again later"),
            ),
            _ => (
                ErrorKind::Other,
                format!("the server answered {status}{detail}"),
            ),
        };
        cannot(kind, action, &cause)
    }

    /// Whether the server has said why it failed, as a catalog does and a web page does not.
    pub(super) fn is_explained(&self) -> bool {
        !self.detail.is_empty()
    }
}

pub(super) fn cannot(kind: ErrorKind, action: &str, cause: &str) -> DataFusionError {
    store_error(kind, format!("cannot {action}: {cause}")).into()
}

fn explanation(body: &[u8]) -> Option<String> {
    let body: Value = serde_json::from_slice(body).ok()?;
    let said = EXPLANATIONS
        .iter()
        .find_map(|at| body.pointer(at)?.as_str());
    said.map(str::to_owned)
}

/// Without its query, which may hold a session.
fn redirect_target(headers: &HeaderMap) -> Option<String> {
    let url = Url::parse(headers.get(LOCATION)?.to_str().ok()?).ok()?;
    let origin = url.origin().ascii_serialization();
    Some(format!("to {origin}{}", url.path()))
}

/// What a request's `headers` hold that no message may show.
pub(super) fn secrets_in(headers: &HeaderMap) -> Vec<String> {
    /// A shorter value is a word such as a realm's name, and striking it would garble a message.
    const MIN_SECRET_BYTES: usize = 8;

    let is_secret = |(name, value): &(&http::HeaderName, &HeaderValue)| {
        value.is_sensitive() || name.as_str() == "x-amz-security-token"
    };
    let values = headers.iter().filter(is_secret);
    let values = values.filter_map(|(_, value)| value.to_str().ok());
    let secrets = values.filter_map(|value| match value.split_once(' ') {
        Some(("Bearer" | "Basic", token)) => Some(token),
        _ => Some(value).filter(|value| value.len() >= MIN_SECRET_BYTES),
    });
    secrets.map(str::to_owned).collect()
}

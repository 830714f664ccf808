//! Sends a request again when S3 names another region or refuses an expired token.
//!
//! This sits under object_store's client, so that it also serves a page in the
//! middle of a listing and a part in the middle of an upload.

use std::error::Error as StdError;
use std::sync::Arc;

use async_trait::async_trait;
use http::header::AUTHORIZATION;
use http::{HeaderMap, Method, Uri};
use object_store::CredentialProvider;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::{
    HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use parking_lot::Mutex;

use super::settings::is_region_char;
use crate::remote::between;

const TOKEN: &str = "x-amz-security-token";
const DIGEST: &str = "x-amz-content-sha256";
/// One for the region and one for the token.
const MAX_RESENDS: usize = 2;

/// Credentials that can be replaced before their time.
pub(super) trait Renewable: CredentialProvider<Credential = AwsCredential> {
    /// Drops the credentials with this session token, unless newer ones have replaced them.
    fn reject(&self, token: &str);
}

#[derive(Debug)]
pub(super) struct Resender {
    client: HttpClient,
    credentials: Arc<dyn Renewable>,
    /// The region that object_store signs for.
    configured: String,
    /// The region that the bucket is in, as far as is known.
    region: Mutex<String>,
    /// Whether the host has the region in its name.
    is_amazon: bool,
}

impl Resender {
    pub(super) fn new(
        client: HttpClient,
        credentials: Arc<dyn Renewable>,
        region: &str,
        is_amazon: bool,
    ) -> Self {
        Self {
            client,
            credentials,
            configured: region.to_owned(),
            region: Mutex::new(region.to_owned()),
            is_amazon,
        }
    }

    async fn readdress(&self, request: &mut HttpRequest, region: &str) -> Result<(), HttpError> {
        if self.is_amazon {
            let host = |region| format!("s3.{region}.amazonaws.com/");
            let uri = request.uri().to_string();
            let uri = uri.replacen(&host(self.configured.as_str()), &host(region), 1);
            *request.uri_mut() = uri.parse::<Uri>().map_err(final_error)?;
        }
        if request.headers().contains_key(AUTHORIZATION) {
            let keys = self.credentials.get_credential().await;
            sign(request, &*keys.map_err(final_error)?, region);
        }
        Ok(())
    }

    /// Whether there is now a token other than the `refused` one.
    async fn renew(&self, refused: &str) -> Result<bool, HttpError> {
        self.credentials.reject(refused);
        let keys = self.credentials.get_credential().await;
        Ok(keys.map_err(final_error)?.token.as_deref() != Some(refused))
    }
}

#[async_trait]
impl HttpService for Resender {
    async fn call(&self, original: HttpRequest) -> Result<HttpResponse, HttpError> {
        let mut resends = 0;
        loop {
            let (mut request, region) = (original.clone(), self.region.lock().clone());
            if resends > 0 || region != self.configured {
                self.readdress(&mut request, &region).await?;
            }
            let token = text(request.headers(), TOKEN).map(str::to_owned);
            let response = self.client.execute(request).await?;
            let status = response.status().as_u16();
            if !matches!(status, 301 | 400 | 403) || resends == MAX_RESENDS {
                return Ok(response);
            }
            resends += 1;

            let (head, body) = response.into_parts();
            let body = body.bytes().await?;
            let answer = String::from_utf8_lossy(&body);
            let named = text(&head.headers, "x-amz-bucket-region")
                .or_else(|| between(&answer, "<Region>", "</Region>"))
                .filter(|name| (1..64).contains(&name.len()) && name.chars().all(is_region_char));
            if let Some(named) = named.filter(|named| *named != region) {
                *self.region.lock() = named.to_owned();
                continue;
            }
            // The answer to a HEAD request has no body, and so no code.
            let has_expired = (original.method() == Method::HEAD && status == 400)
                || matches!(
                    between(&answer, "<Code>", "</Code>"),
                    Some("ExpiredToken" | "TokenRefreshRequired")
                );
            match token {
                Some(token) if has_expired && self.renew(&token).await? => {}
                _ => return Ok(HttpResponse::from_parts(head, body.into())),
            }
        }
    }
}

/// Replaces the signature, and keeps the digest of the body.
fn sign(request: &mut HttpRequest, keys: &AwsCredential, region: &str) {
    request.headers_mut().remove(AUTHORIZATION);
    request.headers_mut().remove(TOKEN);
    let stated = text(request.headers(), DIGEST).unwrap_or_default();
    let is_payload_signed = stated != "UNSIGNED-PAYLOAD";
    let digest: Option<Vec<u8>> = (0..32)
        .map(|at| u8::from_str_radix(stated.get(2 * at..2 * at + 2)?, 16).ok())
        .collect();
    AwsAuthorizer::new(keys, "s3", region)
        .with_sign_payload(is_payload_signed)
        .authorize(request, digest.as_deref());
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// An error of unknown kind is not retried.
fn final_error(error: impl StdError + Send + Sync + 'static) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, error)
}

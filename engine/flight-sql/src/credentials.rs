//! What a call says of who sent it and of its session, and how a client learns its session's name.
//!
//! JDBC's driver returns cookies, and ADBC's takes over a bearer token from any reply.
//! So the name travels both ways: as a cookie, and after the token as `TOKEN~NAME`.

use std::sync::{Arc, OnceLock};

use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, COOKIE, SET_COOKIE};
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::Response;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

/// Flight's own name for it.
const SESSION_COOKIE: &str = "arrow_flight_session_id=";
const NAME_DIGITS: usize = 32;

pub(crate) fn random_name() -> String {
    format!("{:0NAME_DIGITS$x}", rand::random::<u128>())
}

fn is_name(text: &str) -> bool {
    text.len() == NAME_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(crate) enum Credentials<'a> {
    None,
    Password(String, Vec<u8>),
    /// A bearer token as it came, and the token and session's name in it, if it has that form.
    Bearer(&'a str, Option<(&'a str, &'a str)>),
}

impl<'a> Credentials<'a> {
    pub(crate) fn of(headers: &'a HeaderMap) -> Self {
        let header = headers
            .get(AUTHORIZATION)
            .and_then(|header| header.to_str().ok());
        let password = |encoded: &str| {
            let pair = STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')).ok()?;
            let (name, password) = pair.split_at(pair.iter().position(|&byte| byte == b':')?);
            Some(Self::Password(
                String::from_utf8_lossy(name).into(),
                password[1..].to_vec(),
            ))
        };
        match header.and_then(|header| header.split_once(' ')) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Self::Bearer(
                token,
                token.rsplit_once('~').filter(|(_, name)| is_name(name)),
            ),
            Some((scheme, pair)) if scheme.eq_ignore_ascii_case("basic") => {
                password(pair).unwrap_or(Self::None)
            }
            _ => Self::None,
        }
    }
}

pub(crate) fn name_in_cookie(headers: &HeaderMap) -> Option<&str> {
    let lines = headers.get_all(COOKIE).into_iter();
    let cookies = lines.filter_map(|line| line.to_str().ok());
    cookies
        .flat_map(|line| line.split(';'))
        .filter_map(|cookie| cookie.trim().strip_prefix(SESSION_COOKIE))
        .map(|name| name.trim_matches('"'))
        .find(|name| is_name(name))
}

/// In a request's extensions: the headers that its reply gets, even if it fails.
#[derive(Clone, Default)]
pub(crate) struct Introduction(Arc<OnceLock<HeaderMap>>);

impl Introduction {
    /// Tells the client its session's name. With `token`, also the bearer token to go on with.
    pub(crate) fn give(&self, name: &str, token: Option<&str>) {
        let cookie = Some((SET_COOKIE, format!("{SESSION_COOKIE}{name}")));
        let bearer = token.map(|token| (AUTHORIZATION, format!("Bearer {token}~{name}")));
        let headers = cookie
            .into_iter()
            .chain(bearer)
            .filter_map(|(header, text)| {
                let mut value = HeaderValue::try_from(text).ok()?;
                value.set_sensitive(true);
                Some((header, value))
            });
        self.0.get_or_init(|| headers.collect());
    }
}

pub(crate) async fn introducing(mut request: Request, next: Next) -> Response {
    let introduction = Introduction::default();
    request.extensions_mut().insert(introduction.clone());
    let mut response = next.run(request).await;
    response
        .headers_mut()
        .extend(introduction.0.get().cloned().unwrap_or_default());
    response
}

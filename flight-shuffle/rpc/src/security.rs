use std::fmt;
use std::net::IpAddr;

use subtle::ConstantTimeEq;
use tonic::codegen::http::HeaderValue;
use tonic::transport::{Certificate, Identity};

use crate::{Error, Result};

/// The token and TLS settings of a server or a client.
#[derive(Clone, Default)]
pub struct Security {
    token: Option<String>,
    pub(crate) identity: Option<Identity>,
    pub(crate) authority: Option<Certificate>,
    pub(crate) tls: bool,
    pub(crate) insecure: bool,
}

impl Security {
    /// The token that a server demands and a client sends.
    #[must_use]
    pub fn with_token(mut self, token: String) -> Self {
        self.token = Some(token);
        self
    }

    /// Makes a server speak TLS, with this certificate chain and private key.
    #[must_use]
    pub fn with_identity(mut self, cert_pem: Vec<u8>, key_pem: Vec<u8>) -> Self {
        self.identity = Some(Identity::from_pem(cert_pem, key_pem));
        self
    }

    /// Makes a client speak TLS, and trust this authority instead of the system's.
    #[must_use]
    pub fn with_authority(mut self, ca_pem: Vec<u8>) -> Self {
        self.authority = Some(Certificate::from_pem(ca_pem));
        self
    }

    /// Makes a client speak TLS even on loopback, trusting the system's roots.
    #[must_use]
    pub fn with_tls(mut self, tls: bool) -> Self {
        self.tls = tls;
        self
    }

    /// Allows a non-loopback address without TLS, and a server there without a token.
    #[must_use]
    pub fn with_insecure(mut self, insecure: bool) -> Self {
        self.insecure = insecure;
        self
    }

    /// Whether TLS was asked for, as a server or as a client.
    pub fn has_tls(&self) -> bool {
        self.identity.is_some() || self.tls || self.authority.is_some()
    }

    /// Whether a client speaks TLS to `host`.
    pub fn uses_tls_to(&self, host: &str) -> bool {
        self.tls || self.authority.is_some() || !(self.insecure || is_loopback(host))
    }

    /// Whether there is a token.
    pub fn has_token(&self) -> bool {
        self.token.is_some()
    }

    /// Whether `given` is the token. The time that it takes does not say how much of it is.
    pub fn is_token(&self, given: &[u8]) -> bool {
        self.token
            .as_ref()
            .is_some_and(|token| token.as_bytes().ct_eq(given).into())
    }

    /// The `authorization` header that carries the token.
    pub(crate) fn authorization(&self) -> Result<Option<HeaderValue>> {
        let Some(token) = &self.token else {
            return Ok(None);
        };
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::Token);
        }
        let mut header =
            HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| Error::Token)?;
        header.set_sensitive(true);
        Ok(Some(header))
    }
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host
            .parse::<IpAddr>()
            .is_ok_and(|ip| ip.to_canonical().is_loopback())
}

/// Shows which secrets are set, and not what they are.
impl fmt::Debug for Security {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Security")
            .field("token", &self.token.is_some())
            .field("identity", &self.identity.is_some())
            .field("authority", &self.authority.is_some())
            .field("tls", &self.tls)
            .field("insecure", &self.insecure)
            .finish()
    }
}

//! Keeps AWS credentials fresh: cached, renewed early, and by one task at a time.
//!
//! The SDK's caches make a request wait for a renewal, or go on with expired credentials.

use std::fmt;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use object_store::aws::AwsCredential;
use object_store::{CredentialProvider, Result};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::resend::Renewable;
use super::source::{CredentialSource, ExpiringCredential};
use crate::error::store_error;
use crate::remote::StoreConnection;

/// How long before their end credentials are renewed, if they last twice as long.
const REFRESH_MARGIN: Duration = Duration::from_secs(5 * 60);
/// A failure stands for this long, so that all who waited for it share it.
const FAILURE_PAUSE: Duration = Duration::from_secs(1);
/// The pause after a failed renewal while the old credentials still work.
const RENEWAL_PAUSE: Duration = Duration::from_secs(10);
/// A `credential_process` may wait for a person.
const FETCH_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) struct CredentialCache(Arc<SharedCredentials>);

struct SharedCredentials {
    source: CredentialSource,
    url: String,
    runtime: &'static Handle,
    state: Mutex<CredentialState>,
    renewing: Arc<tokio::sync::Mutex<()>>,
}

/// Times are the wall clock's, which goes on while a laptop sleeps.
#[derive(Default)]
struct CredentialState {
    issued: Option<ExpiringCredential>,
    renew_at: Option<SystemTime>,
    failure: Option<(io::Error, SystemTime)>,
}

impl CredentialState {
    fn valid(&self) -> Option<Arc<AwsCredential>> {
        let (keys, expiry) = self.issued.as_ref()?;
        let is_valid = expiry.is_none_or(|expiry| SystemTime::now() < expiry);
        is_valid.then(|| Arc::clone(keys))
    }

    fn is_due(&self) -> bool {
        self.renew_at.is_some_and(|at| at <= SystemTime::now())
    }

    fn recent_failure(&self) -> Option<object_store::Error> {
        let (error, at) = self.failure.as_ref()?;
        let is_recent = at.elapsed().is_ok_and(|age| age < FAILURE_PAUSE);
        is_recent.then(|| store_error(error.kind(), error.to_string()))
    }
}

impl CredentialCache {
    pub(super) fn new(source: CredentialSource, url: &str, connection: &StoreConnection) -> Self {
        Self(Arc::new(SharedCredentials {
            source,
            url: url.to_owned(),
            runtime: connection.runtime,
            state: Mutex::default(),
            renewing: Arc::default(),
        }))
    }
}

impl Renewable for CredentialCache {
    fn reject(&self, token: &str) {
        let mut state = self.0.state.lock();
        state
            .issued
            .take_if(|(keys, _)| keys.token.as_deref() == Some(token));
    }
}

impl SharedCredentials {
    async fn renew(&self) -> Result<Arc<AwsCredential>> {
        let fetched = self.fetch().await;
        let (mut state, now) = (self.state.lock(), SystemTime::now());
        match fetched {
            Ok((keys, expiry)) => {
                let renew_at = expiry.map(|expiry| {
                    let lifetime = expiry.duration_since(now).unwrap_or_default();
                    expiry - REFRESH_MARGIN.min(lifetime / 2)
                });
                *state = CredentialState {
                    issued: Some((Arc::clone(&keys), expiry)),
                    renew_at,
                    failure: None,
                };
                Ok(keys)
            }
            Err(error) => {
                let reported = store_error(error.kind(), error.to_string());
                state.renew_at = Some(now + RENEWAL_PAUSE);
                state.failure = Some((error, now));
                Err(reported)
            }
        }
    }

    async fn fetch(&self) -> io::Result<ExpiringCredential> {
        let url = &self.url;
        let fetched = timeout(FETCH_TIMEOUT, self.source.fetch(url)).await;
        let (keys, expiry) = fetched.map_err(|_| {
            let seconds = FETCH_TIMEOUT.as_secs();
            let message = format!("no AWS credentials for {url} came within {seconds} seconds");
            io::Error::new(ErrorKind::TimedOut, message)
        })??;
        // object_store panics on a value that cannot stand in a header.
        let fits = |value: &str| value.chars().all(|c| c.is_ascii_graphic());
        if !fits(&keys.key_id) || !keys.token.as_deref().is_none_or(fits) {
            let message = format!(
                "the AWS access key or session token for {url} has a space or another character \
                 that it may not have"
            );
            return Err(io::Error::new(ErrorKind::InvalidInput, message));
        }
        Ok((keys, expiry))
    }
}

#[async_trait]
impl CredentialProvider for CredentialCache {
    type Credential = AwsCredential;

    /// Renewals run on the I/O runtime, so that a cancelled query abandons none.
    async fn get_credential(&self) -> Result<Arc<AwsCredential>> {
        let shared = Arc::clone(&self.0);
        {
            let state = self.0.state.lock();
            if let Some(keys) = state.valid() {
                if state.is_due()
                    && let Ok(turn) = Arc::clone(&shared.renewing).try_lock_owned()
                {
                    self.0.runtime.spawn(async move {
                        let _turn = turn;
                        // A failure is reported if it lasts until these expire.
                        drop(shared.renew().await);
                    });
                }
                return Ok(keys);
            }
        }
        let turn = Arc::clone(&shared.renewing).lock_owned().await;
        {
            let state = shared.state.lock();
            if let Some(outcome) = state.valid().map(Ok).or(state.recent_failure().map(Err)) {
                return outcome;
            }
        }
        let renewal = self.0.runtime.spawn(async move {
            let _turn = turn;
            shared.renew().await
        });
        renewal.await.map_err(|_| {
            let message = format!("loading the AWS credentials for {} failed", self.0.url);
            store_error(ErrorKind::Other, message)
        })?
    }
}

impl fmt::Debug for CredentialCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CredentialCache").field(&self.0.url).finish()
    }
}

//! A token or a credential that is renewed early, and by one task at a time.

use std::time::{Duration, SystemTime};

use datafusion::common::Result;
use parking_lot::Mutex;

/// How long before its end a lease is renewed, if it lasts twice as long.
const RENEWAL_MARGIN: Duration = Duration::from_secs(5 * 60);
/// How long one is kept whose end is not known.
const USUAL_TERM: Duration = Duration::from_secs(5 * 60);
/// The pause after a failed renewal while the old one still works.
const RENEWAL_PAUSE: Duration = Duration::from_secs(10);

/// Times are the wall clock's, which goes on while a laptop sleeps.
#[derive(Clone)]
pub(super) struct Lease<T> {
    value: T,
    renew_at: SystemTime,
    expiry: Option<SystemTime>,
}

impl<T> Lease<T> {
    pub(super) fn new(value: T, expiry: Option<SystemTime>) -> Self {
        let now = SystemTime::now();
        let left = expiry.map(|expiry| expiry.duration_since(now).unwrap_or_default());
        let term = left.map_or(USUAL_TERM, |left| left - RENEWAL_MARGIN.min(left / 2));
        Self {
            value,
            renew_at: now + term,
            expiry,
        }
    }

    fn is_due(&self) -> bool {
        self.renew_at <= SystemTime::now()
    }
}

/// Holds a secret, so it has no `Debug`.
pub(super) struct Renewed<T> {
    lease: Mutex<Option<Lease<T>>>,
    renewing: tokio::sync::Mutex<()>,
}

impl<T: Clone> Renewed<T> {
    pub(super) fn new(lease: Option<Lease<T>>) -> Self {
        Self {
            lease: Mutex::new(lease),
            renewing: tokio::sync::Mutex::new(()),
        }
    }

    pub(super) fn set(&self, lease: Lease<T>) {
        *self.lease.lock() = Some(lease);
    }

    /// Drops the value if it is the refused one, and not a newer.
    pub(super) fn reject(&self, is_refused: impl FnOnce(&T) -> bool) {
        self.lease.lock().take_if(|lease| is_refused(&lease.value));
    }

    pub(super) fn is_due(&self) -> bool {
        self.valid().is_none_or(|lease| lease.is_due())
    }

    fn valid(&self) -> Option<Lease<T>> {
        let lease = self.lease.lock().clone()?;
        let is_valid = lease.expiry.is_none_or(|end| SystemTime::now() < end);
        is_valid.then_some(lease)
    }

    /// The value, from `renewal` if it is due. Others go on with the old one meanwhile.
    pub(super) async fn get(&self, renewal: impl Future<Output = Result<Lease<T>>>) -> Result<T> {
        let _turn = match self.valid() {
            Some(lease) if !lease.is_due() => return Ok(lease.value),
            Some(lease) => match self.renewing.try_lock() {
                Ok(turn) => turn,
                Err(_) => return Ok(lease.value),
            },
            None => self.renewing.lock().await,
        };
        if let Some(lease) = self.valid().filter(|lease| !lease.is_due()) {
            return Ok(lease.value);
        }
        let lease = match renewal.await {
            Ok(lease) => lease,
            // A failure is reported if it lasts until the old one expires.
            Err(error) => Lease {
                renew_at: SystemTime::now() + RENEWAL_PAUSE,
                ..self.valid().ok_or(error)?
            },
        };
        self.set(lease.clone());
        Ok(lease.value)
    }
}

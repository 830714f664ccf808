//! How long a request may take, and how often it is tried.

use std::time::Duration;

use object_store::Result;

use super::settings::{
    ConfigKey, MAX_BACKOFF, MAX_RETRIES, RETRY_TIMEOUT, SILENCE_TIMEOUT, SettingKey, Settings,
};
use crate::error::invalid_input;

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
/// Keeps arithmetic on times from overflowing.
const MAX_DURATION: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Copy, Debug)]
pub(crate) struct RetryPolicy {
    pub(crate) max_retries: usize,
    /// No retry starts later than this after the first attempt.
    pub(crate) retry_timeout: Duration,
    pub(super) max_backoff: Duration,
    /// How long a server may send nothing.
    pub(crate) silence: Duration,
}

impl RetryPolicy {
    pub(crate) fn read<K: ConfigKey>(settings: &Settings<K>) -> Result<Self> {
        let time = |key, default_seconds| match settings.get(SettingKey::Own(key)) {
            None => Ok(Duration::from_secs(default_seconds)),
            Some(text) => duration(text).ok_or_else(|| {
                invalid_input(format!(
                    "{key} must be a time from 1ms to 24h, such as 500ms, 20s or 2m, not {text:?}"
                ))
            }),
        };
        let retries = settings.get(SettingKey::Own(MAX_RETRIES)).unwrap_or("10");
        Ok(Self {
            max_retries: retries.parse().map_err(|_| {
                invalid_input(format!(
                    "{MAX_RETRIES} must be a whole number, not {retries:?}"
                ))
            })?,
            retry_timeout: time(RETRY_TIMEOUT, 60)?,
            max_backoff: time(MAX_BACKOFF, 2)?,
            silence: time(SILENCE_TIMEOUT, 20)?,
        })
    }

    /// The pause after this many retries.
    pub(crate) fn backoff(&self, retries: usize) -> Duration {
        (FIRST_BACKOFF * (1 << retries.min(20))).min(self.max_backoff)
    }
}

pub(super) fn duration(text: &str) -> Option<Duration> {
    let units = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
    let (number, seconds) = units
        .into_iter()
        .find_map(|(unit, seconds)| Some((text.strip_suffix(unit)?, seconds)))
        .unwrap_or((text, 1.0));
    let time = Duration::try_from_secs_f64(number.trim().parse::<f64>().ok()? * seconds).ok()?;
    Some(time).filter(|time| (Duration::from_millis(1)..=MAX_DURATION).contains(time))
}

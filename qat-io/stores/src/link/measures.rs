//! A store's latency and bandwidth, and the sizes that follow from them. Rates are in bytes a second.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// 1 Gbit/s, until more or less has been seen.
const ASSUMED_LINK_RATE: f64 = 125e6;
/// What S3 gives one connection.
const ASSUMED_CONNECTION_RATE: f64 = 90e6;
const SAMPLES: usize = 32;
/// The link's rate is measured over this long.
const INTERVAL: Duration = Duration::from_millis(100);
/// What is left of that rate after an interval in which requests waited and less arrived.
const DECAY: f64 = 0.9;
/// A shorter body may fit in the socket's buffer, and so show nothing.
const MIN_TIMED_BYTES: u64 = 1 << 20;
/// Concurrent requests hide the latency, so each costs only the work on both sides, in seconds.
const MAX_REQUEST_COST: f64 = 0.001;
/// About how many requests the queries on a file make, if it is not read whole.
const REQUESTS_PER_FILE: f64 = 16.0;

const KIB: f64 = 1024.0;
const MIB: f64 = KIB * KIB;

/// How a store is best read, in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ReadSizes {
    /// What a request costs. Ranges with at most this much between them are read as one.
    pub gap: u64,
    /// Below this, a request spends most of its time waiting for the first byte.
    pub min_request: u64,
    /// A longer range is split, so that several connections carry it.
    pub max_request: u64,
    /// A file of at most this size is cheaper whole than in pieces.
    pub small_file: u64,
    /// How far a scan has to fetch ahead to keep the link full.
    pub window: u64,
}

#[derive(Debug)]
struct Recent {
    samples: VecDeque<f64>,
    assumed: f64,
}

impl Recent {
    fn new(assumed: f64) -> Self {
        let samples = VecDeque::new();
        Self { samples, assumed }
    }

    fn add(&mut self, sample: f64) {
        self.samples.truncate(SAMPLES - 1);
        self.samples.push_front(sample);
    }

    fn quartile(&self, which: usize) -> f64 {
        let mut sorted = Vec::from(self.samples.clone());
        sorted.sort_by(f64::total_cmp);
        let found = sorted.get(sorted.len() * which / 4);
        found.copied().unwrap_or(self.assumed)
    }
}

#[derive(Debug)]
pub(super) struct Measures {
    latencies: Recent,
    connection_rates: Recent,
    /// Seconds to the first byte, when nothing is queued on the way.
    pub(super) latency: f64,
    pub(super) connection_rate: f64,
    pub(super) link_rate: f64,
    pub(super) received: u64,
    /// When the current interval began, and what had been received by then.
    interval: (Instant, u64),
    /// Whether a request has been held back in it. If not, a low rate says nothing of the link.
    pub(super) was_limited: bool,
}

impl Measures {
    pub(super) fn new(latency: Duration) -> Self {
        Self {
            latencies: Recent::new(latency.as_secs_f64()),
            connection_rates: Recent::new(ASSUMED_CONNECTION_RATE),
            latency: latency.as_secs_f64(),
            connection_rate: ASSUMED_CONNECTION_RATE,
            link_rate: ASSUMED_LINK_RATE,
            received: 0,
            interval: (Instant::now(), 0),
            was_limited: false,
        }
    }

    pub(super) fn median_latency(&self) -> f64 {
        self.latencies.quartile(2)
    }

    pub(super) fn note_latency(&mut self, latency: Duration) {
        self.latencies.add(latency.as_secs_f64());
        self.latency = self.latencies.quartile(1);
    }

    pub(super) fn note_bytes(&mut self, bytes: u64) {
        self.received += bytes;
        let (began, before) = self.interval;
        let elapsed = began.elapsed();
        if elapsed >= INTERVAL {
            let rate = (self.received - before) as f64 / elapsed.as_secs_f64();
            let kept = if self.was_limited { DECAY } else { 1.0 };
            self.link_rate = rate.max(self.link_rate * kept);
            (self.interval, self.was_limited) = ((Instant::now(), self.received), false);
        }
    }

    /// A body that took `time`, in which `by_all` bytes came on all connections.
    pub(super) fn note_body(&mut self, bytes: u64, by_all: u64, time: Duration) {
        let seconds = time.as_secs_f64().max(1e-6);
        let rate = bytes as f64 / seconds;
        if bytes >= MIN_TIMED_BYTES
            && (rate > self.connection_rate || !self.is_full(by_all, seconds))
        {
            self.connection_rates.add(rate);
            self.connection_rate = self.connection_rates.quartile(2);
        }
    }

    /// Whether connections that brought `bytes` in `seconds` may have slowed each other.
    pub(super) fn is_full(&self, bytes: u64, seconds: f64) -> bool {
        bytes as f64 > self.link_rate * seconds / 2.0
    }

    /// The part of the link's rate that a request for `bytes` uses, on average, while it lasts.
    pub(super) fn load(&self, bytes: u64) -> u64 {
        let rate = self.connection_rate.min(self.link_rate);
        (bytes as f64 / (self.latency + bytes as f64 / rate)) as u64
    }

    pub(super) fn sizes(&self) -> ReadSizes {
        let gap = (self.link_rate * self.latency.min(MAX_REQUEST_COST)).clamp(32.0 * KIB, MIB);
        let in_one_latency = self.connection_rate.min(self.link_rate) * self.latency;
        ReadSizes {
            gap: gap as u64,
            min_request: in_one_latency.clamp(gap, 4.0 * MIB) as u64,
            max_request: (8.0 * in_one_latency).clamp(8.0 * MIB, 32.0 * MIB) as u64,
            small_file: (REQUESTS_PER_FILE * gap).min(in_one_latency).min(8.0 * MIB) as u64,
            // The longest request lasts nine latencies.
            window: (12.0 * self.link_rate * self.latency).clamp(32.0 * MIB, 512.0 * MIB) as u64,
        }
    }
}

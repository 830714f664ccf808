//! Counts who handled how many bytes.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub(super) const QAT_HARDWARE: &str = "qat-hardware";
pub(super) const QAT_SOFTWARE: &str = "qat-software";
pub(super) const SOFTWARE: &str = "software";

/// The work of one back end of an engine. Bytes are those of the plain data.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Usage {
    /// `qat-hardware`, `qat-software` or `software`.
    pub name: &'static str,
    /// Bytes that it inflated.
    pub inflated_bytes: u64,
    /// Bytes that it deflated.
    pub deflated_bytes: u64,
    /// Calls that it would accept, but that software did because it was busy or failing.
    pub fallbacks: u64,
}

#[derive(Debug, Default)]
pub(super) struct EngineCounters {
    inflated_bytes: AtomicU64,
    deflated_bytes: AtomicU64,
    fallbacks: AtomicU64,
}

impl EngineCounters {
    pub(super) fn inflated(&self, bytes: usize) {
        self.inflated_bytes.fetch_add(bytes as u64, Relaxed);
    }

    pub(super) fn deflated(&self, bytes: usize) {
        self.deflated_bytes.fetch_add(bytes as u64, Relaxed);
    }

    pub(super) fn fell_back(&self) {
        self.fallbacks.fetch_add(1, Relaxed);
    }

    pub(super) fn usage(&self, name: &'static str) -> Usage {
        Usage {
            name,
            inflated_bytes: self.inflated_bytes.load(Relaxed),
            deflated_bytes: self.deflated_bytes.load(Relaxed),
            fallbacks: self.fallbacks.load(Relaxed),
        }
    }
}

/// A row for every back end, with zeros for those that are not among `counted`.
pub(super) fn report(counted: &[(&str, &EngineCounters)]) -> Vec<Usage> {
    let idle = EngineCounters::default();
    let row = |name| {
        let found = counted.iter().find(|(counted, _)| *counted == name);
        found.map_or(&idle, |(_, counters)| counters).usage(name)
    };
    [QAT_HARDWARE, QAT_SOFTWARE, SOFTWARE].map(row).into()
}

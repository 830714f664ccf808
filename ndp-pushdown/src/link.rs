//! Measures how fast replies come from a node.
//!
//! A node sends a reply's header once it has the body, so the time for which
//! some body is arriving is the link's alone.

use std::time::Instant;

use parking_lot::Mutex;

/// A shorter burst fits in the buffers along the way, and looks faster than the link is.
const MIN_BURST_BYTES: f64 = 4e6;
/// Older bytes fade, since links change.
const MAX_REMEMBERED_BYTES: f64 = 256e6;

#[derive(Debug, Default)]
pub(crate) struct LinkMeter(Mutex<LinkState>);

#[derive(Debug, Default)]
struct LinkState {
    arriving: usize,
    /// Since when something has been arriving, and how much of it is not yet counted.
    burst: Option<(Instant, f64)>,
    bytes: f64,
    seconds: f64,
}

/// One body that is arriving.
pub(crate) struct Arrival<'a>(&'a LinkMeter);

impl LinkMeter {
    /// In bytes a second.
    pub(crate) fn rate(&self) -> Option<f64> {
        let state = self.0.lock();
        (state.seconds > 0.0).then(|| state.bytes / state.seconds)
    }

    pub(crate) fn arrival(&self, now: Instant) -> Arrival<'_> {
        let mut state = self.0.lock();
        state.arriving += 1;
        state.burst.get_or_insert((now, 0.0));
        Arrival(self)
    }
}

impl Arrival<'_> {
    pub(crate) fn add(&self, bytes: usize, now: Instant) {
        let mut state = self.0.0.lock();
        let (since, earlier) = state.burst.unwrap_or((now, 0.0));
        let bytes = earlier + bytes as f64;
        state.burst = Some((since, bytes));
        if bytes >= MIN_BURST_BYTES {
            let kept = (MAX_REMEMBERED_BYTES / (state.bytes + bytes)).min(1.0);
            state.bytes = (state.bytes + bytes) * kept;
            state.seconds = (state.seconds + now.duration_since(since).as_secs_f64()) * kept;
            state.burst = Some((now, 0.0));
        }
    }
}

impl Drop for Arrival<'_> {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        state.arriving -= 1;
        if state.arriving == 0 {
            state.burst = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn overlapping_bodies_add_up_and_pauses_and_short_bursts_do_not_count() {
        let (link, start) = (LinkMeter::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        link.arrival(at(0)).add(1_000_000, at(0));
        assert_eq!(link.rate(), None);
        let (first, second) = (link.arrival(at(100)), link.arrival(at(101)));
        first.add(3_000_000, at(101));
        second.add(3_000_000, at(102));
        assert_eq!(link.rate(), Some(3e6));
    }
}

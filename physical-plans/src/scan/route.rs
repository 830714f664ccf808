//! The cost model: what to ask a storage node about one row group, if anything.

use super::ScanOptions;
use crate::wire::ReplyKind;

/// Bytes a second that a core encodes as an answer and decodes again.
const ANSWER_RATE: f64 = 500e6;
/// Parquet bytes a second that a core decodes.
const DECODE_RATE: f64 = 300e6;
/// A reduction that leaves more than this share of the rows' bytes is not worth its work.
const MAX_REDUCED_SHARE: f64 = 0.75;

/// What is known of a row group before it is read.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct PushdownEstimate {
    pub(super) rows: f64,
    pub(super) matching_rows: f64,
    /// Bytes of an answer for each matching row.
    pub(super) row_bytes: f64,
    /// The same after the reduction, if there is one.
    pub(super) reduced_row_bytes: Option<f64>,
    pub(super) missing: StoredBytes,
    pub(super) cached: StoredBytes,
}

/// The Parquet bytes of some columns. A column may be both filtered and projected.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct StoredBytes {
    pub(super) all: f64,
    pub(super) filtered: f64,
    pub(super) projected: f64,
}

impl PushdownEstimate {
    /// The cheapest answer on a link of `rate` bytes a second. `None` if reading the columns is cheaper.
    pub(super) fn cheapest(&self, rate: f64, options: &ScanOptions) -> Option<ReplyKind> {
        // Whoever has the bytes decodes the missing columns, so only work beyond that counts.
        let again = |stored: f64| stored / DECODE_RATE;
        let rows = self.matching_rows * self.row_bytes;
        let answer =
            |wanted, bytes: f64| (wanted, bytes, bytes / ANSWER_RATE + again(self.cached.all));

        let reduced = self.reduced_row_bytes.map(|each| each * self.matching_rows);
        let reduced = reduced.filter(|&bytes| bytes <= rows * MAX_REDUCED_SHARE);
        let positions = options.match_hints.then(|| {
            let hints = (self.matching_rows * 2.0).min(self.rows / 8.0);
            let on_both_sides = self.missing.filtered + self.missing.projected - self.missing.all;
            let work = again(self.cached.filtered + on_both_sides.max(0.0));
            (ReplyKind::Positions, hints + self.missing.projected, work)
        });
        let ways = [
            reduced.map(|bytes| answer(ReplyKind::Reduced, bytes)),
            Some(answer(ReplyKind::Rows, rows)),
            positions,
        ];
        (ways.into_iter().flatten())
            .filter(|(_, bytes, _)| *bytes <= self.missing.all * options.max_reply_share)
            .map(|(wanted, bytes, work)| (wanted, bytes / rate + work))
            .filter(|(_, seconds)| *seconds < self.missing.all / rate)
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .map(|(wanted, _)| wanted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLOW: f64 = 125e6;
    const FAST: f64 = 2e9;

    fn stored(filtered: f64, projected: f64) -> StoredBytes {
        let all = filtered + projected;
        StoredBytes {
            all,
            filtered,
            projected,
        }
    }

    /// A small column is filtered, and a large one projected.
    fn matching(share: f64) -> PushdownEstimate {
        PushdownEstimate {
            rows: 1e5,
            matching_rows: 1e5 * share,
            row_bytes: 10.0,
            missing: stored(1e5, 1e6),
            ..PushdownEstimate::default()
        }
    }

    fn cheapest(estimate: PushdownEstimate, rate: f64) -> Option<ReplyKind> {
        estimate.cheapest(rate, &ScanOptions::default())
    }

    #[test]
    fn a_faster_link_needs_a_smaller_answer() {
        assert_eq!(cheapest(matching(0.01), FAST), Some(ReplyKind::Rows));
        assert_eq!(cheapest(matching(0.5), SLOW), Some(ReplyKind::Rows));
        assert_eq!(cheapest(matching(0.5), FAST), None);
        assert_eq!(cheapest(matching(0.95), SLOW), None);
    }

    #[test]
    fn a_reduction_is_used_while_it_reduces() {
        let reduced = |bytes, share| PushdownEstimate {
            reduced_row_bytes: Some(bytes),
            ..matching(share)
        };
        assert_eq!(cheapest(reduced(0.1, 1.0), FAST), Some(ReplyKind::Reduced));
        assert_eq!(cheapest(reduced(9.0, 0.1), SLOW), Some(ReplyKind::Rows));
        assert_eq!(cheapest(reduced(9.0, 1.0), SLOW), None);
    }

    #[test]
    fn cached_columns_are_not_sent_again() {
        let output_cached = PushdownEstimate {
            missing: stored(1e6, 0.0),
            cached: stored(0.0, 1e6),
            ..matching(0.5)
        };
        assert_eq!(cheapest(output_cached, SLOW), Some(ReplyKind::Positions));
        let no_hints = ScanOptions {
            match_hints: false,
            ..ScanOptions::default()
        };
        assert_eq!(output_cached.cheapest(SLOW, &no_hints), None);
        let nearly_all_cached = PushdownEstimate {
            missing: stored(0.0, 1e4),
            cached: stored(1e5, 1e6),
            ..matching(0.001)
        };
        assert_eq!(cheapest(nearly_all_cached, SLOW), None);
    }
}

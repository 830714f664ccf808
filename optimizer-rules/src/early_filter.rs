//! Decides which scans run at the storage node.
//!
//! After YourSQL (Jo et al., VLDB 2016): drop the small tables, drop those with
//! a low limiting score, sample the rest, and push where the reply is much
//! smaller than the columns.
//!
//! ```text
//! SELECT l_orderkey FROM lineitem WHERE l_shipdate = '1995-01-17'
//!
//! before   DataSourceExec: lineitem
//! after    DataSourceExec: lineitem, early_filter=[score=8, sampled_ratio=0.000410, decision=push]
//! ```
//!
//! A table that its own filters do not shrink enough is still pushed if, once
//! the query runs, its key filters or a reduction do.

use nearside_physical_plans::{PlannedScan, Push};

use crate::limiting_score::limiting_score;
use crate::{Options, Pushdown};

/// What is known of a scan before sampling.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Candidate {
    pub(crate) has_filters: bool,
    pub(crate) score: u32,
    has_node: bool,
    stored_bytes: u64,
    /// If every row matched.
    reply_bytes: u64,
}

pub(crate) struct Decision {
    pub(crate) push: Push,
    /// The share of rows expected to pass the filters.
    pub(crate) ratio: f64,
    pub(crate) explanation: String,
}

impl Candidate {
    pub(crate) fn of(scan: &PlannedScan) -> Self {
        let filters = scan.fragment().filters();
        Self {
            has_filters: !filters.is_empty(),
            score: limiting_score(filters),
            has_node: scan.has_node(),
            stored_bytes: scan.stored_bytes(),
            reply_bytes: scan.reply_bytes(),
        }
    }

    /// Why the scan is never pushed, whatever its filters remove.
    fn obstacle(&self, options: &Options) -> Option<&'static str> {
        match options.pushdown {
            _ if !self.has_node => Some("keep (no storage node)"),
            Pushdown::Never => Some("keep (pushdown is off)"),
            Pushdown::Auto if self.stored_bytes < options.min_table_bytes => Some("keep (small)"),
            Pushdown::Auto | Pushdown::Always => None,
        }
    }

    pub(crate) fn is_worth_sampling(&self, options: &Options) -> bool {
        options.pushdown == Pushdown::Auto
            && self.obstacle(options).is_none()
            && self.score >= options.min_limiting_score
    }

    pub(crate) fn decide(&self, sampled: Option<f64>, options: &Options) -> Decision {
        let ratio = sampled.unwrap_or(1.0 / (1.0 + self.score as f64 / 2.0));
        let counts = self.has_filters && self.score >= options.min_limiting_score;
        let if_cheaper = Push::IfCheaper {
            ratio: counts.then_some(ratio),
        };
        let full_share = self.reply_bytes as f64 / self.stored_bytes.max(1) as f64;
        let pays = |ratio: f64| ratio * full_share <= options.max_reply_share;

        let (push, verdict) = match self.obstacle(options) {
            Some(obstacle) => (Push::Never, obstacle),
            None if options.pushdown == Pushdown::Always => (Push::Always, "push (always)"),
            None if !self.has_filters => (if_cheaper, "keep (no filter)"),
            None if counts && pays(ratio) => (if_cheaper, "push"),
            None if counts => (if_cheaper, "keep (saves too little)"),
            // The filters read large columns that the query needs for nothing else.
            None if pays(1.0) => (if_cheaper, "push (narrow rows)"),
            None => (if_cheaper, "keep (low score)"),
        };
        let sampled = sampled.map_or("none".to_owned(), |ratio| format!("{ratio:.6}"));
        let explanation = format!(
            "score={}, sampled_ratio={sampled}, decision={verdict}",
            self.score
        );
        Decision {
            push,
            ratio,
            explanation,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LARGE: Candidate = Candidate {
        has_filters: true,
        score: 8,
        has_node: true,
        stored_bytes: 1 << 30,
        reply_bytes: 1 << 30,
    };

    #[test]
    fn each_step_drops_its_tables() {
        let cases = [
            (LARGE, 0.01, "push"),
            (LARGE, 0.95, "keep (saves too little)"),
            (
                Candidate {
                    reply_bytes: 1 << 20,
                    ..LARGE
                },
                0.95,
                "push",
            ),
            (Candidate { score: 1, ..LARGE }, 0.01, "keep (low score)"),
            (
                Candidate {
                    score: 1,
                    reply_bytes: 1 << 20,
                    ..LARGE
                },
                0.95,
                "push (narrow rows)",
            ),
            (
                Candidate {
                    stored_bytes: 1000,
                    ..LARGE
                },
                0.01,
                "keep (small)",
            ),
            (
                Candidate {
                    has_node: false,
                    ..LARGE
                },
                0.01,
                "keep (no storage node)",
            ),
        ];
        for (candidate, ratio, verdict) in cases {
            let explanation = candidate
                .decide(Some(ratio), &Options::default())
                .explanation;
            assert!(
                explanation.ends_with(&format!("decision={verdict}")),
                "{explanation}"
            );
        }
    }
}

//! What a sample says about the rows of a row group.

use arrow::array::RecordBatch;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::{HashMap, Result};
use prost::Message;

/// Enough to tell a few thousand distinct values from a few million.
pub(super) const ROWS_FOR_SPREAD: u64 = 1 << 16;

/// A description of the rows that a fragment yields for one row group.
#[derive(Clone, Copy, PartialEq, Message)]
pub(super) struct Summary {
    /// How many there are.
    #[prost(uint64, tag = "1")]
    pub(super) rows: u64,
    /// How the values of its first column repeat, in the first of those rows.
    #[prost(message, optional, tag = "2")]
    pub(super) spread: Option<Spread>,
}

/// How often the values in a stretch of rows repeat.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Spread {
    /// Rows looked at.
    #[prost(uint64, tag = "1")]
    pub rows: u64,
    /// Runs of equal neighbours.
    #[prost(uint64, tag = "2")]
    pub runs: u64,
    /// Distinct values.
    #[prost(uint64, tag = "3")]
    pub distinct: u64,
    /// The rows of the most frequent value.
    #[prost(uint64, tag = "4")]
    pub top_rows: u64,
    /// DataFusion's hash of that value, with the default seed.
    #[prost(fixed64, tag = "5")]
    pub top_hash: u64,
}

impl Summary {
    pub(super) fn of(batches: impl Iterator<Item = Result<RecordBatch>>) -> Result<Self> {
        let mut summary = Self::default();
        let (mut seen, mut last, state) =
            (HashMap::<u64, u64>::default(), None, RandomState::default());
        for batch in batches {
            let batch = batch?;
            summary.rows += batch.num_rows() as u64;
            let Some(values) = batch.columns().first() else {
                continue;
            };
            let spread = summary.spread.get_or_insert_default();
            if spread.rows >= ROWS_FOR_SPREAD {
                continue;
            }
            let mut hashes = vec![0; batch.num_rows()];
            create_hashes([values], &state, &mut hashes)?;
            spread.rows += hashes.len() as u64;
            for hash in hashes {
                spread.runs += u64::from(last.replace(hash) != Some(hash));
                let rows = seen.entry(hash).or_default();
                spread.distinct += u64::from(*rows == 0);
                *rows += 1;
                if *rows > spread.top_rows {
                    (spread.top_rows, spread.top_hash) = (*rows, hash);
                }
            }
        }
        Ok(summary)
    }
}

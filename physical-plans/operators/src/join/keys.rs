//! A batch's join keys as integers, which are equal exactly where the keys are.

use arrow::array::{Array, NullBufferBuilder, RecordBatch};
use arrow::buffer::NullBuffer;
use datafusion::common::Result;

use super::dictionary::{Dictionary, RecentViews};
use super::numbering::extremes;
use super::values::integers;

/// A column of each side.
#[derive(Clone)]
pub(super) struct Key {
    pub(super) build: usize,
    pub(super) probe: usize,
    /// `IS NOT DISTINCT FROM`
    pub(super) nulls_are_equal: bool,
    /// Otherwise it needs a dictionary.
    pub(super) is_integer: bool,
}

/// A batch's join keys, column by column. There is at least one column.
pub(super) struct JoinKeys {
    pub(super) columns: Vec<Vec<i64>>,
    /// The rows that match nothing, for a NULL in some column.
    pub(super) nulls: Option<NullBuffer>,
}

/// The keys of the build side, while it is read.
pub(super) struct BuildKeys {
    columns: Vec<BuildColumn>,
    rows: usize,
    low: i64,
    high: i64,
}

struct BuildColumn {
    dictionary: Dictionary,
    recent: RecentViews,
    codes: Vec<i64>,
    valid: NullBufferBuilder,
}

/// Gives the probe side's keys the integers that the build side's got.
pub(super) struct KeyCoder {
    /// For each key: its dictionary, and whether a NULL has anything to match.
    columns: Vec<(Dictionary, bool)>,
}

impl JoinKeys {
    fn new(rows: usize, keys: usize) -> Self {
        Self {
            columns: (keys == 0).then(|| vec![0; rows]).into_iter().collect(),
            nulls: None,
        }
    }

    /// No integer is free to stand for a NULL that matches, so that takes a second column.
    fn push(&mut self, mut codes: Vec<i64>, nulls: Option<NullBuffer>, matches_null: bool) {
        if matches_null {
            let mut flags = vec![0; codes.len()];
            if let Some(nulls) = nulls {
                for row in (!nulls.inner()).set_indices() {
                    (codes[row], flags[row]) = (0, 1);
                }
            }
            self.columns.push(flags);
        } else {
            self.nulls = NullBuffer::union(self.nulls.as_ref(), nulls.as_ref());
        }
        self.columns.push(codes);
    }
}

impl BuildKeys {
    pub(super) fn new(keys: &[Key]) -> Self {
        let column = |_| BuildColumn {
            dictionary: Dictionary::new(),
            recent: RecentViews::default(),
            codes: vec![],
            valid: NullBufferBuilder::new(0),
        };
        Self {
            columns: (0..keys.len()).map(column).collect(),
            rows: 0,
            low: i64::MAX,
            high: i64::MIN,
        }
    }

    pub(super) fn rows(&self) -> usize {
        self.rows
    }

    /// How far apart the integers lie, if each row has one.
    pub(super) fn span(&self, keys: &[Key]) -> Option<u64> {
        match keys {
            [] => Some(0),
            [key] if !key.nulls_are_equal => Some(self.high.abs_diff(self.low)),
            _ => None,
        }
    }

    pub(super) fn dictionary_bytes(&self) -> usize {
        self.columns.iter().map(|it| it.dictionary.size()).sum()
    }

    pub(super) fn append(&mut self, keys: &[Key], batch: &RecordBatch) -> Result<()> {
        for (key, column) in keys.iter().zip(&mut self.columns) {
            let array = batch.column(key.build);
            let codes = match integers(array) {
                Some(codes) => codes,
                None => column.dictionary.add(array, &mut column.recent)?,
            };
            let (low, high) = extremes(&codes);
            (self.low, self.high) = (self.low.min(low), self.high.max(high));
            column.codes.extend(codes);
            match array.logical_nulls() {
                Some(nulls) => column.valid.append_buffer(&nulls),
                None => column.valid.append_n_non_nulls(array.len()),
            }
        }
        self.rows += batch.num_rows();
        Ok(())
    }

    pub(super) fn finish(self, keys: &[Key]) -> (JoinKeys, KeyCoder) {
        let (mut all, mut columns) = (JoinKeys::new(self.rows, keys.len()), vec![]);
        for (key, mut column) in keys.iter().zip(self.columns) {
            let nulls = column.valid.finish().filter(|it| it.null_count() > 0);
            let matches_null = key.nulls_are_equal && nulls.is_some();
            all.push(column.codes, nulls, matches_null);
            columns.push((column.dictionary, matches_null));
        }
        (all, KeyCoder { columns })
    }
}

impl KeyCoder {
    /// `recent` has an entry for each key.
    pub(super) fn probe_keys(
        &self,
        keys: &[Key],
        batch: &RecordBatch,
        recent: &mut [RecentViews],
    ) -> Result<JoinKeys> {
        let mut all = JoinKeys::new(batch.num_rows(), keys.len());
        let columns = keys.iter().zip(&self.columns).zip(recent);
        for ((key, (dictionary, matches_null)), recent) in columns {
            let array = batch.column(key.probe);
            let codes = match integers(array) {
                Some(codes) => codes,
                None => dictionary.find(array, recent)?,
            };
            all.push(codes, array.logical_nulls(), *matches_null);
        }
        Ok(all)
    }
}

//! Measures a few row groups for the optimizer, and remembers the result by object version.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::{HashSet, Result};
use futures::future::try_join_all;
use prost::Message;

use super::{Fragment, PlannedScan, Program, RowGroup};
use crate::wire::{Answer, Wanted};
use crate::{EncodedFragment, Question};

/// Enough to tell a few thousand distinct values from a few million.
const ROWS_FOR_SPREAD: u64 = 1 << 16;

/// A description of the rows that a fragment yields for one row group.
#[derive(Clone, Copy, PartialEq, Message)]
pub(super) struct Summary {
    /// How many there are.
    #[prost(uint64, tag = "1")]
    rows: u64,
    /// How the values of its first column repeat, in the first of those rows.
    #[prost(message, optional, tag = "2")]
    spread: Option<Spread>,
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
}

impl Summary {
    pub(super) fn of(batches: impl Iterator<Item = Result<RecordBatch>>) -> Result<Self> {
        let mut summary = Self::default();
        let (mut seen, mut last, state) = (HashSet::<u64>::default(), None, RandomState::default());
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
                if last.replace(hash) != Some(hash) {
                    spread.runs += 1;
                    spread.distinct += u64::from(seen.insert(hash));
                }
            }
        }
        Ok(summary)
    }
}

impl PlannedScan {
    /// The share of rows that pass the filters in up to `count` of the row
    /// groups that pruning left, spread evenly over them.
    pub async fn sample_ratio(&self, count: usize, ask_node: bool) -> Result<f64> {
        let count = count.min(self.groups.len());
        let groups =
            (0..count).map(|n| &self.groups[(2 * n + 1) * self.groups.len() / (2 * count)]);
        let (program, encoded) = self.sampler(self.fragment.filters.clone(), &[])?;
        let summaries = try_join_all(
            groups
                .clone()
                .map(|group| program.remembered_summary(&encoded, group, ask_node)),
        )
        .await?;
        let matched: u64 = summaries.iter().map(|summary| summary.rows).sum();
        let rows: usize = groups.map(RowGroup::rows).sum();
        // No match in the sample means few, not none.
        Ok((matched as f64).max(0.5) / rows.max(1) as f64)
    }

    /// How the values of an output column repeat in the middle of the table.
    pub async fn sample_spread(&self, column: usize, ask_node: bool) -> Result<Option<Spread>> {
        // A row group that the query reads anyway is the one most likely to be cached.
        let Some(group) = self.groups.get(self.groups.len().saturating_sub(1) / 2) else {
            return Ok(None);
        };
        let (program, encoded) = self.sampler(vec![], &[self.fragment.projection[column]])?;
        Ok(program
            .remembered_summary(&encoded, group, ask_node)
            .await?
            .spread)
    }

    fn sampler(
        &self,
        filters: Vec<datafusion::logical_expr::Expr>,
        projection: &[usize],
    ) -> Result<(Program, Option<EncodedFragment>)> {
        let options = self.fragment.options.clone();
        let fragment = Fragment::new(&self.fragment.schema, filters, projection, options)?;
        let (table, matching) = (&self.table, self.options.byte_matcher);
        let encoded = EncodedFragment::encode(&fragment, &[], None, matching).ok();
        let location = table.files.location();
        let program = Program::new(table.context.clone(), location, Arc::new(fragment), vec![]);
        Ok((program.with_byte_matcher(matching), encoded))
    }
}

impl Program {
    async fn remembered_summary(
        &self,
        encoded: &Option<EncodedFragment>,
        group: &RowGroup,
        ask_node: bool,
    ) -> Result<Summary> {
        let measure = async {
            let node = group.file.node.as_ref();
            let node = node.filter(|_| ask_node && !self.is_cached(group));
            let Some((node, fragment)) = node.zip(encoded.as_ref()) else {
                return Summary::of(self.run(group).await?);
            };
            let question = Question::new(Wanted::Summary, false);
            let answer = Answer::read(
                &node.ask(fragment, group, question).await?,
                self.context.engine.as_ref(),
            )?;
            Summary::decode(answer.body).map_err(|error| group.data().object.unreadable(error))
        };
        let Some(fragment) = encoded else {
            return measure.await;
        };
        let (digest, index) = (
            fragment.digest().to_le_bytes(),
            (group.index as u64).to_le_bytes(),
        );
        let folders = format!("{:?}", group.file.partition);
        let name: [&[u8]; 4] = [b"summary", &digest, &index, folders.as_bytes()];
        let object = &group.data().object;
        let Some(key) = object.key(&name) else {
            return measure.await;
        };
        if let Some(summary) = self.context.summaries.get(&key) {
            return Ok(summary);
        }
        let encoded = async { Ok(measure.await?.encode_to_vec().into()) };
        let bytes = object
            .cached(self.context.cache(), &self.metadata_label, &name, encoded)
            .await?;
        let summary = Summary::decode(bytes).map_err(|error| object.unreadable(error))?;
        self.context.summaries.insert(key, summary, 1);
        Ok(summary)
    }
}

//! Measures a few row groups for the optimizer, and remembers the result by object version.

use std::sync::Arc;

use datafusion::common::Result;
use futures::future::try_join_all;
use prost::Message;

use super::kept::KeptForScans;
use super::summary::{Spread, Summary};
use super::{PlannedScan, PreparedFragment, RowGroup};
use crate::fetch::total_bytes;
use crate::wire::{NodeReply, ReplyKind};
use crate::{EncodedFragment, Fragment, NodeRequest};

impl PlannedScan {
    /// The share of rows that pass the filters in up to `count` of the row
    /// groups that pruning left, spread evenly over them.
    pub async fn sample_ratio(&self, count: usize, ask_node: bool) -> Result<f64> {
        let count = count.min(self.groups.len());
        let groups =
            (0..count).map(|n| &self.groups[(2 * n + 1) * self.groups.len() / (2 * count)]);
        let (prepared, encoded) = self.sampler(self.fragment.filters.clone(), &[])?;
        let kept = &self.snapshot.kept;
        let summaries = try_join_all(
            groups
                .clone()
                .map(|group| prepared.remembered_summary(&encoded, group, ask_node, kept)),
        )
        .await?;
        let matched: u64 = summaries.iter().map(|summary| summary.rows).sum();
        let rows: usize = groups.map(RowGroup::live_rows).sum();
        // No match in the sample means few, not none.
        Ok((matched as f64).max(0.5) / rows.max(1) as f64)
    }

    /// How the values of an output column repeat in the middle of the table.
    pub async fn sample_spread(&self, column: usize, ask_node: bool) -> Result<Option<Spread>> {
        // A row group that the query reads anyway is the one most likely to be cached.
        let Some(group) = self.groups.get(self.groups.len().saturating_sub(1) / 2) else {
            return Ok(None);
        };
        let (prepared, encoded) = self.sampler(vec![], &[self.fragment.projection[column]])?;
        Ok(prepared
            .remembered_summary(&encoded, group, ask_node, &self.snapshot.kept)
            .await?
            .spread)
    }

    fn sampler(
        &self,
        filters: Vec<datafusion::logical_expr::Expr>,
        projection: &[usize],
    ) -> Result<(PreparedFragment, Option<EncodedFragment>)> {
        let options = self.fragment.options.clone();
        let (schema, mapping) = (&self.fragment.schema, self.fragment.mapping.clone());
        let mut fragment = Fragment::new(schema, mapping, filters, projection, options)?;
        fragment.struct_fields = self.fragment.struct_fields.clone();
        let matching = self.options.byte_matcher;
        let encoded = EncodedFragment::encode(&fragment, &[], None, matching).ok();
        let prepared = self.prepare(Arc::new(fragment), vec![]);
        Ok((prepared.with_byte_matcher(matching), encoded))
    }
}

impl PreparedFragment {
    /// Fetches a sample's chunks so that they stay for the scan, which is likely to need them.
    fn fetch_for_scan(&self, group: &RowGroup, kept: &KeptForScans) -> Option<()> {
        let file = Some(group.data()).filter(|file| file.is_remote())?;
        let mut ranges = group.chunk_ranges(&self.uncached_columns(group));
        kept.keep(file.take_held(self.context.cache(), &mut ranges));
        (total_bytes(&ranges) <= file.object.store.sizes()?.max_request).then_some(())?;
        let (memory, requests) = (&self.context.memory.kept, &self.counters.store_requests);
        kept.keep((file.fetches).start(&file.object, ranges, Some(memory), None, requests)?);
        Some(())
    }

    async fn remembered_summary(
        &self,
        encoded: &Option<EncodedFragment>,
        group: &RowGroup,
        ask_node: bool,
        kept: &KeptForScans,
    ) -> Result<Summary> {
        let measure = async {
            let node = group.file.node.as_ref();
            let node = node.filter(|_| ask_node && !self.is_cached(group));
            let Some((node, fragment)) = node.zip(encoded.as_ref()) else {
                self.fetch_for_scan(group, kept);
                let _memory = (self.context.memory.reading).take(self.footprint(group).total());
                return Summary::of(self.run(group).await?);
            };
            let request = NodeRequest::new(ReplyKind::Summary, false);
            let answer = NodeReply::read(
                &group.ask(node.as_ref(), fragment, request).await?,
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
        let overlay = group.overlay()?;
        let name: [&[u8]; 5] = [b"summary", &digest, &index, folders.as_bytes(), &overlay];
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
        self.context.summaries.insert(key, summary);
        Ok(summary)
    }
}

//! A fragment that is ready to run, and the choice of where each row group runs.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use datafusion::common::Result;
use datafusion::physical_plan::metrics::Count;
use nearside_pmem_cache::{Key, Label};

use super::reading::Reading;
use super::{Batches, EncodedFragment, Fragment, RowGroup, ScanContext, Summary};
use crate::chunk::SLICE_ROWS;
use crate::filter::{AppliedKeys, Filter};
use crate::parquet_file::metadata_label;
use crate::{ChunkBatch, Trust};

/// A fragment with its key filters, and what has been learned while running it.
#[derive(Debug)]
pub struct Program {
    pub(super) context: Arc<ScanContext>,
    pub(super) fragment: Arc<Fragment>,
    keys: Vec<AppliedKeys>,
    pub(super) filter: Filter,
    pub(super) labels: Vec<Label>,
    pub(super) metadata_label: Label,
    /// Part of a chunk's key, since a chunk is cached in the table's type.
    type_names: Vec<String>,
    pub(super) batch_rows: usize,
    pub(super) pushing: Pushing,
    pub(super) counters: Counters,
    encoded: OnceLock<Option<EncodedFragment>>,
    node_failed: AtomicBool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Pushing {
    Never,
    UnlessCached,
    Always,
}

/// Row groups by what became of them, and bytes by where they came from.
#[derive(Debug, Clone, Default)]
pub(super) struct Counters {
    pub(super) cached: Count,
    pub(super) pushed: Count,
    pub(super) read: Count,
    pub(super) pruned: Count,
    pub(super) cache_bytes: Count,
    pub(super) store_bytes: Count,
}

impl Program {
    pub(super) fn new(
        context: Arc<ScanContext>,
        table: &str,
        fragment: Arc<Fragment>,
        keys: Vec<AppliedKeys>,
    ) -> Self {
        let fields = fragment.schema.fields();
        Self {
            context,
            filter: Filter::new(&fragment.conjuncts, &keys),
            labels: fields
                .iter()
                .map(|field| Label::new(table, field.name()))
                .collect(),
            metadata_label: metadata_label(table),
            type_names: fields
                .iter()
                .map(|field| field.data_type().to_string())
                .collect(),
            fragment,
            keys,
            batch_rows: SLICE_ROWS,
            pushing: Pushing::Never,
            counters: Counters::default(),
            encoded: OnceLock::new(),
            node_failed: AtomicBool::new(false),
        }
    }

    /// The program that an engine has sent to a storage node, whose cache lists it under `table`.
    pub fn decode(
        context: Arc<ScanContext>,
        table: &str,
        encoded: &EncodedFragment,
    ) -> Result<Self> {
        let (fragment, keys) = encoded.decode()?;
        Ok(Self::new(context, table, Arc::new(fragment), keys))
    }

    /// The rows of `group`, in the compact encoding.
    pub async fn reply(&self, group: &RowGroup) -> Result<ChunkBatch> {
        let batches: Vec<_> = self.run(group).await?.collect::<Result<_>>()?;
        ChunkBatch::encode(&self.fragment.output, &batches)
    }

    /// A description of the rows of `group`.
    pub async fn summarize(&self, group: &RowGroup) -> Result<Summary> {
        Summary::of(self.run(group).await?)
    }

    pub(super) async fn run(&self, group: &RowGroup) -> Result<Batches> {
        if self.keys_rule_out(group) {
            self.counters.pruned.add(1);
            return Ok(Box::new(std::iter::empty()));
        }
        if self.pushing == Pushing::Always
            && let Some(batches) = self.push(group).await
        {
            return Ok(batches);
        }
        let reading = Reading::start(self, group)?;
        if self.pushing == Pushing::UnlessCached
            && reading.is_better_pushed()
            && let Some(batches) = self.push(group).await
        {
            return Ok(batches);
        }
        reading.finish().await
    }

    /// Whether `group` needs no I/O.
    pub(super) fn is_at_hand(&self, group: &RowGroup) -> bool {
        self.keys_rule_out(group) || (self.pushing != Pushing::Always && self.is_cached(group))
    }

    pub(super) fn is_cached(&self, group: &RowGroup) -> bool {
        let fields = self.fragment.schema.fields().iter().enumerate();
        let mut stored =
            fields.filter(|(_, field)| group.data().column_named(field.name()).is_some());
        stored.all(|(column, _)| {
            let key = self.context.cache().zip(self.chunk_key(group, column));
            key.is_some_and(|(cache, key)| cache.contains(key))
        })
    }

    pub(super) fn chunk_key(&self, group: &RowGroup, column: usize) -> Option<Key> {
        group.data().object.key(&[
            b"chunk",
            &(group.index as u64).to_le_bytes(),
            self.fragment.schema.field(column).name().as_bytes(),
            self.type_names[column].as_bytes(),
        ])
    }

    fn keys_rule_out(&self, group: &RowGroup) -> bool {
        self.keys.iter().any(|keys| {
            let bounds = group.integer_bounds(self.fragment.schema.field(keys.column));
            keys.filter.rules_out(bounds)
        })
    }

    /// `None` if some expression has no serialized form.
    pub(super) fn encoded(&self) -> Option<&EncodedFragment> {
        let encode = || EncodedFragment::encode(&self.fragment, &self.keys).ok();
        self.encoded.get_or_init(encode).as_ref()
    }

    /// `None` sends the row group to the store. A fault in the query or the
    /// file comes up again there, in the engine's own words.
    async fn push(&self, group: &RowGroup) -> Option<Batches> {
        let node = group
            .file
            .node
            .as_ref()
            .filter(|_| !self.node_failed.load(Relaxed))?;
        let output = &self.fragment.output;
        let columns: Vec<usize> = (0..output.fields().len()).collect();
        let reply = node.run(self.encoded()?, group).await;
        match reply.and_then(|reply| reply.decode(output, &columns, Trust::Foreign)) {
            Ok(batches) => {
                self.counters.pushed.add(1);
                self.context.pushed_row_groups.fetch_add(1, Relaxed);
                Some(Box::new(batches))
            }
            Err(error) => {
                if !self.node_failed.swap(true, Relaxed) {
                    log::info!(
                        "reading from the store instead of the storage node: {}",
                        error.message()
                    );
                }
                None
            }
        }
    }
}

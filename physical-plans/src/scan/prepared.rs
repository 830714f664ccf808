//! A fragment that is ready to run in this process.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::physical_plan::metrics::Count;
use nearside_columns::SLICE_ROWS;
use nearside_pmem_cache::{Key, Label};

use super::usage::{ChunkUsage, StoreWait};
use super::{RowGroup, ScanContext};
use crate::conform::depends_on_zone;
use crate::filter::{AppliedKeys, ByteMatcher, Filter};
use crate::parquet_file::{file_label, metadata_label};
use crate::top_k::Bound;
use crate::{FieldMapping, Fragment};

/// A fragment with its key filters, and what has been learned while running it.
#[derive(Debug)]
pub(super) struct PreparedFragment {
    pub(super) context: Arc<ScanContext>,
    pub(super) fragment: Arc<Fragment>,
    pub(super) keys: Vec<AppliedKeys>,
    /// Set below a sort with a limit.
    pub(super) bound: Option<Arc<Bound>>,
    pub(super) matchers: Vec<ByteMatcher>,
    pub(super) filter: Filter,
    pub(super) labels: Vec<Label>,
    pub(super) metadata_label: Label,
    pub(super) file_label: Label,
    pub(super) usage: ChunkUsage,
    /// Part of a chunk's key, since a chunk is cached in the table's type, with the table's nested fields.
    type_names: Vec<String>,
    pub(super) batch_rows: usize,
    /// Whether chunks are encoded for the cache as they are read, and never later.
    pub(super) fills_at_once: bool,
    pub(super) counters: ScanCounters,
}

/// Row groups by what became of them, and bytes by where they came from.
#[derive(Debug, Clone, Default)]
pub(super) struct ScanCounters {
    pub(super) cached: Count,
    pub(super) pushed: Count,
    /// Of those pushed.
    pub(super) reduced: Count,
    pub(super) hinted: Count,
    pub(super) handed_back: Count,
    pub(super) read: Count,
    pub(super) pruned: Count,
    pub(super) cache_bytes: Count,
    pub(super) store_bytes: Count,
    pub(super) store_requests: Count,
    pub(super) store_wait: Arc<StoreWait>,
    pub(super) node_bytes: Count,
    pub(super) unmatched_rows: Count,
}

impl PreparedFragment {
    pub(super) fn new(
        context: Arc<ScanContext>,
        table: &str,
        fragment: Arc<Fragment>,
        keys: Vec<AppliedKeys>,
    ) -> Self {
        let fields = fragment.schema.fields();
        let key_name = |column| match fragment.mapped_type(column) {
            (data_type, mapping, None) => type_name(data_type, mapping),
            (_, mapping, Some(field)) => {
                let root = type_name(field.root.data_type(), mapping);
                format!("{:?} of {root}", field.path)
            }
        };
        Self {
            context,
            filter: Filter::new(&fragment.conjuncts, &keys),
            labels: fields
                .iter()
                .map(|field| Label::new(table, field.name()))
                .collect(),
            metadata_label: metadata_label(table),
            file_label: file_label(table),
            usage: ChunkUsage::default(),
            type_names: (0..fields.len()).map(key_name).collect(),
            fragment,
            keys,
            batch_rows: SLICE_ROWS,
            fills_at_once: false,
            bound: None,
            matchers: vec![],
            counters: ScanCounters::default(),
        }
    }

    pub(super) fn with_byte_matcher(mut self, enabled: bool) -> Self {
        let filters = self.fragment.filters.iter().filter(|_| enabled);
        let matchers = filters.filter_map(|filter| ByteMatcher::of(filter, &self.fragment.schema));
        self.matchers = matchers.collect();
        self
    }

    pub(super) fn is_cached(&self, group: &RowGroup) -> bool {
        let has = |column, stored| {
            let key = self.chunk_key(group, column, stored);
            let key = self.context.cache().zip(key);
            key.is_some_and(|(cache, key)| cache.contains(key))
        };
        let columns = group.file.stored_columns(&self.fragment);
        let mut columns = columns.into_iter().enumerate();
        columns.all(|(column, stored)| stored.is_none_or(|stored| has(column, stored)))
    }

    pub(super) fn chunk_key(&self, group: &RowGroup, column: usize, stored: usize) -> Option<Key> {
        let wanted = self.fragment.data_type(column);
        match &group.data().flat {
            Some(flat) => flat.chunk_key(group.index, stored, wanted),
            None => self.key_as(group, stored, wanted, &self.type_names[column]),
        }
    }

    /// The key of a chunk in the type `wanted`. It has the session's zone if that decides the values.
    pub(super) fn key_as(
        &self,
        group: &RowGroup,
        stored: usize,
        wanted: &DataType,
        type_name: &str,
    ) -> Option<Key> {
        let found = group.data().field(stored).data_type();
        let key = match self
            .fragment
            .zone()
            .filter(|_| depends_on_zone(found, wanted))
        {
            Some(zone) => key_of(group, stored, &format!("{type_name} in {zone}")),
            None => key_of(group, stored, type_name),
        }?;
        let cache = self.context.cache();
        Some(cache.map_or(key, |cache| cache.grouped(key, || group.cache_group())))
    }

    /// Whether `column` is the first key of the sort above.
    pub(super) fn ranks(&self, column: usize) -> bool {
        self.bound.as_ref().is_some_and(|it| it.column == column)
    }

    /// Whether `column` decides which rows are kept.
    pub(super) fn tests(&self, column: usize) -> bool {
        self.filter.reads(column) || self.ranks(column)
    }

    /// Whether the statistics of a row group that has not been run show that it need not be.
    pub(super) fn rules_out(&self, group: &RowGroup) -> bool {
        let is_too_late = |bound: &Bound| {
            bound.rules_out(&group.lowest(&self.fragment, bound.column, &bound.top_k))
        };
        self.keys_rule_out(group) || self.bound.as_deref().is_some_and(is_too_late)
    }

    fn keys_rule_out(&self, group: &RowGroup) -> bool {
        self.keys.iter().any(|keys| {
            let field = self.fragment.schema.field(keys.column);
            let bounds = group.integer_bounds(&self.fragment, field);
            keys.filter.rules_out(bounds)
        })
    }
}

pub(super) fn type_name(data_type: &DataType, mapping: Option<&FieldMapping>) -> String {
    match mapping.filter(|it| !it.children.is_empty()) {
        Some(mapping) => format!("{data_type} from {:?}", mapping.children),
        None => data_type.to_string(),
    }
}

/// It has the file's name for the column, so tables that spell it differently share the chunk.
pub(super) fn key_of(group: &RowGroup, stored: usize, type_name: &str) -> Option<Key> {
    // A flat table's columns are no dearer to read than the cache's.
    group.data().flat.is_none().then_some(())?;
    group.data().object.key(&[
        b"chunk",
        &(group.index as u64).to_le_bytes(),
        group.data().field(stored).name().as_bytes(),
        type_name.as_bytes(),
    ])
}

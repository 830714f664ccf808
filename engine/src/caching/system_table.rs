//! `system.cache`: what the pool holds and how it has served, by table and column.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use nearside_pmem_cache::{Cache, LabelStatus};

use super::cached_result::GROUP_PREFIX;
use super::statement::pool_failure;
use crate::lake::stem;

type Text = fn(&LabelStatus) -> &str;
type Number = fn(&LabelStatus) -> u64;

const TEXTS: [(&str, Text); 3] = [
    ("table_name", |status| table_name(status.label.group())),
    ("location", |status| status.label.group()),
    ("column_name", |status| status.label.member()),
];
const NUMBERS: [(&str, Number); 6] = [
    ("entries", |status| status.entries),
    ("bytes", |status| status.bytes),
    ("pinned_bytes", |status| status.pinned_bytes),
    ("hits", |status| status.hits),
    ("misses", |status| status.misses),
    ("evictions", |status| status.evictions),
];

/// The pool outlives sessions and their names for tables, so this is the name that `--data` would give.
fn table_name(location: &str) -> &str {
    let last_segment = || stem(location.rsplit('/').next().unwrap_or(location));
    location
        .strip_prefix(GROUP_PREFIX)
        .unwrap_or_else(last_segment)
}

#[derive(Debug)]
pub(crate) struct CacheTable {
    cache: Option<Cache>,
    schema: SchemaRef,
}

impl CacheTable {
    pub(crate) fn new(cache: Option<Cache>) -> Self {
        let texts = TEXTS
            .iter()
            .map(|(name, _)| Field::new(*name, DataType::Utf8, false));
        let numbers = NUMBERS
            .iter()
            .map(|(name, _)| Field::new(*name, DataType::UInt64, false));
        Self {
            cache,
            schema: Arc::new(Schema::new(texts.chain(numbers).collect::<Vec<_>>())),
        }
    }
}

#[async_trait]
impl TableProvider for CacheTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let status = self
            .cache
            .as_ref()
            .map(Cache::status)
            .transpose()
            .map_err(pool_failure)?;
        let labels = status.map(|status| status.labels).unwrap_or_default();
        let texts = TEXTS.map(|(_, text)| {
            Arc::new(StringArray::from_iter_values(labels.iter().map(text))) as ArrayRef
        });
        let numbers = NUMBERS.map(|(_, number)| {
            Arc::new(UInt64Array::from_iter_values(labels.iter().map(number))) as _
        });
        let batch =
            RecordBatch::try_new(self.schema(), texts.into_iter().chain(numbers).collect())?;
        MemTable::try_new(self.schema(), vec![vec![batch]])?
            .scan(session, projection, filters, limit)
            .await
    }
}

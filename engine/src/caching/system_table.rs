//! `system.cache`: what the pool holds and how it has served, by table and column.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use nearside_pmem_cache::{Label, LabelStatus};
use nearside_tables::{Lake, stem};

use super::Results;
use super::cached_result::{GROUP_PREFIX, pool_failure};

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

/// Other processes fill the pool too. A confined session sees only what it could have put there.
fn visible_labels(lake: &Lake) -> Result<Vec<LabelStatus>> {
    let Some(cache) = lake.scans.cache() else {
        return Ok(vec![]);
    };
    let mut labels = cache.status().map_err(pool_failure)?.labels;
    let scope @ Some(_) = lake.stores.scope() else {
        return Ok(labels);
    };
    let (results, mut reached) = (Results { cache, scope }, HashMap::new());
    labels.retain_mut(|status| {
        let group = status.label.group();
        let Some(stored) = group.strip_prefix(GROUP_PREFIX) else {
            let known = reached.entry(group.to_owned());
            return *known.or_insert_with(|| lake.stores.reaches_all_of(group));
        };
        let Some(name) = results.name_of(stored) else {
            return false;
        };
        status.label = Label::new(&format!("{GROUP_PREFIX}{name}"), status.label.member());
        true
    });
    Ok(labels)
}

#[derive(Debug)]
pub(crate) struct CacheTable {
    lake: Arc<Lake>,
    schema: SchemaRef,
}

impl CacheTable {
    pub(crate) fn new(lake: Arc<Lake>) -> Self {
        let texts = TEXTS
            .iter()
            .map(|(name, _)| Field::new(*name, DataType::Utf8, false));
        let numbers = NUMBERS
            .iter()
            .map(|(name, _)| Field::new(*name, DataType::UInt64, false));
        Self {
            lake,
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
        let lake = self.lake.clone();
        let labels = SpawnedTask::spawn_blocking(move || visible_labels(&lake));
        let labels = labels.join_unwind().await.map_err(std::io::Error::from)??;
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

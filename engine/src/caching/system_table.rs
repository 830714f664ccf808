//! `system.cache`: what the pool holds and how it has served, by table and column. And `system.numa`.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::Result;
use nearside_pmem_cache::{Label, LabelStatus, NumaNode};
use nearside_tables::{Lake, stem};

use super::Results;
use super::cached_result::{GROUP_PREFIX, pool_failure};
use super::sources::is_place;
use crate::system_table::{Column, SystemTable};

const COLUMNS: [Column<LabelStatus>; 9] = [
    Column::Text("table_name", |status| table_name(status.label.group())),
    Column::Text("location", |status| status.label.group()),
    Column::Text("column_name", |status| status.label.member()),
    Column::Number("entries", |status| status.entries),
    Column::Number("bytes", |status| status.bytes),
    Column::Number("pinned_bytes", |status| status.pinned_bytes),
    Column::Number("hits", |status| status.hits),
    Column::Number("misses", |status| status.misses),
    Column::Number("evictions", |status| status.evictions),
];

pub(crate) fn cache_table(lake: Arc<Lake>) -> SystemTable<LabelStatus> {
    SystemTable {
        columns: COLUMNS.into(),
        rows: Arc::new(move || visible_labels(&lake)),
    }
}

/// `system.numa`: where this process's scans have read the pools of each node.
pub(crate) fn numa_table(lake: &Lake) -> SystemTable<Arc<NumaNode>> {
    let columns: [Column<Arc<NumaNode>>; 3] = [
        Column::Number("node", |node| node.id().into()),
        Column::Number("local_bytes", |node| node.local_bytes()),
        Column::Number("remote_bytes", |node| node.remote_bytes()),
    ];
    let nodes = lake.scans.cache().map_or(vec![], |it| it.nodes().to_vec());
    SystemTable {
        columns: columns.into(),
        rows: Arc::new(move || Ok(nodes.clone())),
    }
}

/// The pool outlives sessions and their names for tables, so this is the name that `--data` would give.
fn table_name(location: &str) -> &str {
    match location.strip_prefix(GROUP_PREFIX) {
        Some(result) => result,
        None if is_place(location) => stem(location.rsplit('/').next().unwrap_or(location)),
        None => location.rsplit_once(" in ").map_or(location, |it| it.0),
    }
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
            return *known.or_insert_with(|| is_place(group) && lake.stores.reaches_all_of(group));
        };
        let Some(name) = results.name_of(stored) else {
            return false;
        };
        status.label = Label::new(&format!("{GROUP_PREFIX}{name}"), status.label.member());
        true
    });
    Ok(labels)
}

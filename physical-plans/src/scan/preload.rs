//! Loads a scan's chunks into the cache, for `CACHE TABLE`.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use futures::{StreamExt, TryStreamExt, stream};
use nearside_operators::joined;

use super::{PlannedScan, RowGroup};

/// Each pass counts as a demand, so later ones displace entries that were as popular.
pub(super) const MAX_PASSES: usize = 3;

impl PlannedScan {
    /// Reads the row groups that are not cached, `parallel` at a time. Returns
    /// the share of rows whose chunks are then all in the cache.
    pub async fn preload(&self, parallel: usize) -> Result<f64> {
        let mut prepared = self.prepare(self.fragment.clone(), vec![]);
        prepared.fills_at_once = true;
        let prepared = Arc::new(prepared);
        let uncached = || {
            self.groups
                .iter()
                .filter(|group| !prepared.is_cached(group))
                .cloned()
                .collect::<Vec<_>>()
        };

        let largest = self.groups.iter().map(|it| prepared.footprint(it).total());
        let fitting = prepared.context.memory.reading_bytes(1) / largest.fold(1, u64::max);
        let parallel = (parallel as u64).min(fitting).max(1) as usize;
        for _ in 0..MAX_PASSES {
            let loads = stream::iter(uncached()).map(|group| {
                let prepared = prepared.clone();
                joined(SpawnedTask::spawn(async move {
                    let memory = &prepared.context.memory.reading;
                    let _memory = memory.take(prepared.footprint(&group).total());
                    prepared.run(&group).await.map(drop)
                }))
            });
            loads.buffer_unordered(parallel).try_collect::<()>().await?;
            self.snapshot.context.flush().await;
        }
        let left_out: usize = uncached().iter().map(RowGroup::live_rows).sum();
        Ok(1.0 - left_out as f64 / self.rows().max(1) as f64)
    }
}

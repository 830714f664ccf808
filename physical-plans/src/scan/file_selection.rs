//! Which of a log's files a scan needs, and which of those it opens while it is planned.

use std::sync::Arc;

use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::snapshot::{LoggedFile, OpenSnapshot, TableFile, footers_at_once};
use crate::Fragment;
use crate::filter::AppliedKeys;

/// An unopened file goes whole to one partition, so it may be at most this part of a partition's share.
const FILES_PER_PARTITION: u64 = 8;
/// So that the planner has row groups to sample.
const SAMPLED_FILES: usize = 3;

/// When a scan reads the footers of a Delta or Iceberg table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Footers {
    /// Those of small files only as it runs, after key filters have had their say.
    WhenNeeded,
    /// All while it is planned, as workers and `CACHE TABLE` need.
    Now,
}

/// The logged files that a scan may match.
#[derive(Debug, Clone, Default)]
pub(super) struct SelectedFiles {
    pub(super) opened: Arc<[Arc<TableFile>]>,
    pub(super) unopened: Arc<[Arc<LoggedFile>]>,
}

impl OpenSnapshot {
    pub(super) async fn select(
        &self,
        fragment: &Fragment,
        footers: Footers,
        partitions: usize,
    ) -> Result<SelectedFiles> {
        let files = self.candidates(fragment);
        let bytes = (files.iter()).fold(0_u64, |sum, file| sum.saturating_add(file.meta.size));
        let most_bytes = bytes / (FILES_PER_PARTITION * partitions.max(1) as u64);
        let sampled = (0..SAMPLED_FILES).map(|n| (2 * n + 1) * files.len() / (2 * SAMPLED_FILES));
        let sampled: Vec<usize> = sampled.collect();
        let (mut now, mut later) = (vec![], vec![]);
        for (position, file) in files.into_iter().enumerate() {
            let is_wanted_now = footers == Footers::Now
                || file.meta.size > most_bytes
                || file.entry.stored_rows().is_none()
                || sampled.contains(&position);
            if is_wanted_now { &mut now } else { &mut later }.push(file);
        }
        // Workers read the rows of what is opened now, and `CACHE TABLE` only some columns.
        let needs_rows = footers == Footers::WhenNeeded && !fragment.schema.fields().is_empty();
        let open = |file: Arc<LoggedFile>| async move {
            let (file, bytes) = self.open(&file, needs_rows).await?;
            self.kept.keep(bytes);
            Result::<_>::Ok(file)
        };
        let opened = (stream::iter(now).map(open)).buffered(footers_at_once(&self.store));
        let opened: Vec<_> = opened.boxed().try_collect().await?;
        Ok(SelectedFiles {
            opened: opened.into(),
            unopened: later.into(),
        })
    }

    /// The logged files, in runs that share their statistics.
    pub(super) fn runs(&self) -> impl Iterator<Item = &[Arc<LoggedFile>]> {
        (self.logged).chunk_by(|a, b| Arc::ptr_eq(&a.entry.statistics, &b.entry.statistics))
    }

    fn candidates(&self, fragment: &Fragment) -> Vec<Arc<LoggedFile>> {
        let mut candidates = vec![];
        for run in self.runs() {
            let statistics = &run[0].entry.statistics;
            let possible = (fragment.pruner.as_ref())
                .and_then(|it| it.files(statistics.rows(), |field| statistics.bounds(field)));
            let may_match = |file: &&Arc<LoggedFile>| {
                let constant = |field: &_| file.entry.constant(field).cloned();
                possible.as_ref().is_none_or(|it| it[file.entry.index])
                    && !fragment.fails_on_constants(constant)
            };
            candidates.extend(run.iter().filter(may_match).cloned());
        }
        candidates
    }
}

impl LoggedFile {
    /// Whether the log shows that no row passes `keys`.
    pub(super) fn is_ruled_out_by(&self, keys: &AppliedKeys, fragment: &Fragment) -> bool {
        let field = fragment.schema.field(keys.column);
        match self.entry.constant(field).and_then(|it| it.to_array().ok()) {
            Some(value) => keys.filter.rules_out_value(value),
            None => keys.filter.rules_out(self.entry.integer_bounds(field)),
        }
    }
}

//! Opens one partition's row groups, and fetches the next ones meanwhile.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileOpenFuture, FileOpener, FileScanConfig};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{Batches, Program, RowGroup, ScanSource};

/// Enough requests in flight to hide an object store's latency.
const MOST_GROUPS_AHEAD: usize = 8;
const MOST_BYTES_AHEAD: u64 = 32 << 20;

pub(super) struct Opener(Arc<Partition>);

struct Partition {
    source: ScanSource,
    number: usize,
    program: OnceCell<Arc<Program>>,
    lookahead: Mutex<Lookahead>,
}

struct Lookahead {
    started: VecDeque<Started>,
    upcoming: VecDeque<RowGroup>,
    depth: usize,
}

struct Started {
    group: RowGroup,
    bytes: u64,
    /// `None` if the row group needs no I/O. It then runs when its turn comes,
    /// so that what the filter touched is still in the processor's cache.
    task: Option<SpawnedTask<Result<Batches>>>,
}

impl Started {
    fn new(group: RowGroup, program: &Arc<Program>) -> Self {
        if program.is_at_hand(&group) {
            return Self {
                group,
                bytes: 0,
                task: None,
            };
        }
        let (owned, program) = (group.clone(), program.clone());
        Self {
            bytes: group.stored_bytes(&program.fragment),
            task: Some(SpawnedTask::spawn(async move { program.run(&owned).await })),
            group,
        }
    }
}

impl Lookahead {
    fn take(&mut self, group: RowGroup, program: &Arc<Program>) -> Started {
        let current = self
            .started
            .pop_front_if(|started| started.group.is(&group));
        let current = current.unwrap_or_else(|| {
            self.upcoming.pop_front_if(|next| next.is(&group));
            Started::new(group, program)
        });
        while self.started.len() < self.depth
            && self
                .started
                .iter()
                .map(|started| started.bytes)
                .sum::<u64>()
                < MOST_BYTES_AHEAD
            && let Some(next) = self.upcoming.pop_front()
        {
            self.started.push_back(Started::new(next, program));
        }
        self.depth = (self.depth + 1).min(MOST_GROUPS_AHEAD);
        current
    }
}

impl Opener {
    pub(super) fn new(source: ScanSource, config: &FileScanConfig, number: usize) -> Self {
        let files = config
            .file_groups
            .get(number)
            .into_iter()
            .flat_map(|files| files.iter());
        let lookahead = Lookahead {
            started: VecDeque::new(),
            upcoming: files.filter_map(|file| file.extension().cloned()).collect(),
            // Under a limit the first row group may be enough.
            depth: if config.limit.is_some() {
                0
            } else {
                MOST_GROUPS_AHEAD / 2
            },
        };
        Self(Arc::new(Partition {
            source,
            number,
            program: OnceCell::new(),
            lookahead: Mutex::new(lookahead),
        }))
    }
}

impl FileOpener for Opener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let group = file.extension::<RowGroup>().cloned();
        let group = group.ok_or_else(|| {
            internal_datafusion_err!("a scan was given a file that it did not plan")
        })?;
        let partition = self.0.clone();
        Ok(Box::pin(async move {
            let start = || async { Arc::new(partition.source.program(partition.number).await) };
            let program = partition.program.get_or_init(start).await;
            let started = partition.lookahead.lock().take(group, program);
            let batches = match started.task {
                Some(task) => task
                    .join_unwind()
                    .await
                    .map_err(|e| DataFusionError::ExecutionJoin(Box::new(e)))??,
                None => {
                    // Row groups with no match would otherwise never let a cancellation in.
                    tokio::task::consume_budget().await;
                    program.run(&started.group).await?
                }
            };
            Ok(stream::iter(batches).boxed())
        }))
    }
}

//! Opens one partition's row groups, and fetches the next ones meanwhile.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err, internal_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileOpenFuture, FileOpener, FileScanConfig};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::sync::mpsc::Sender;

use super::ahead::{AheadMemory, Share};
use super::pushing::{PushdownReader, Yield};
use super::{RowGroup, ScanSource};
use crate::batches::Batches;

const MAX_BYTES_AHEAD: u64 = 32 << 20;

pub(super) struct RowGroupOpener(Arc<Partition>);

struct Partition {
    source: ScanSource,
    number: usize,
    bypass: Option<Sender<Batches>>,
    scan: OnceCell<Arc<PushdownReader>>,
    lookahead: Mutex<Lookahead>,
}

struct Lookahead {
    started: VecDeque<Started>,
    upcoming: VecDeque<RowGroup>,
    depth: usize,
    most_depth: usize,
    memory: Arc<AheadMemory>,
}

struct Started {
    group: RowGroup,
    bytes: u64,
    /// `None` if the row group needs no I/O. It then runs when its turn comes,
    /// so that what the filter touched is still in the processor's cache.
    task: Option<SpawnedTask<Result<Yield>>>,
    _memory: Option<Share>,
}

impl Started {
    fn new(group: RowGroup, scan: &Arc<PushdownReader>, memory: Option<Share>) -> Self {
        if scan.is_at_hand(&group) {
            return Self {
                group,
                bytes: 0,
                task: None,
                _memory: None,
            };
        }
        let (owned, scan) = (group.clone(), scan.clone());
        Self {
            bytes: group.stored_bytes(&scan.prepared.fragment),
            task: Some(SpawnedTask::spawn(async move { scan.run(&owned).await })),
            _memory: memory,
            group,
        }
    }
}

impl Lookahead {
    fn take(&mut self, group: RowGroup, scan: &Arc<PushdownReader>) -> Started {
        let current = self
            .started
            .pop_front_if(|started| started.group.is(&group));
        let current = current.unwrap_or_else(|| {
            self.upcoming.pop_front_if(|next| next.is(&group));
            Started::new(group, scan, None)
        });
        while self.started.len() < self.depth
            && self
                .started
                .iter()
                .map(|started| started.bytes)
                .sum::<u64>()
                < MAX_BYTES_AHEAD
            && let Some(next) = self.upcoming.front()
            && let Some(memory) = self.memory.take(next.stored_bytes(&scan.prepared.fragment))
            && let Some(next) = self.upcoming.pop_front()
        {
            self.started
                .push_back(Started::new(next, scan, Some(memory)));
        }
        self.depth = (self.depth + 1).min(self.most_depth);
        current
    }
}

impl RowGroupOpener {
    pub(super) fn new(source: ScanSource, config: &FileScanConfig, number: usize) -> Self {
        let files = config
            .file_groups
            .get(number)
            .into_iter()
            .flat_map(|files| files.iter());
        let most_depth = source.options().prefetch_row_groups;
        let context = &source.scan.snapshot.context;
        let lookahead = Lookahead {
            memory: context.ahead.clone(),
            started: VecDeque::new(),
            upcoming: files.filter_map(|file| file.extension().cloned()).collect(),
            // Under a limit the first row group may be enough.
            depth: if config.limit.is_some() {
                0
            } else {
                most_depth / 2
            },
            most_depth,
        };
        let rows = lookahead.upcoming.iter().map(|group| group.rows() as u64);
        context.rows_to_scan.fetch_add(rows.sum(), Relaxed);
        Self(Arc::new(Partition {
            bypass: source.bypass.take(number),
            source,
            number,
            scan: OnceCell::new(),
            lookahead: Mutex::new(lookahead),
        }))
    }
}

impl FileOpener for RowGroupOpener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let group = file.extension::<RowGroup>().cloned();
        let group = group.ok_or_else(|| {
            internal_datafusion_err!("a scan was given a file that it did not plan")
        })?;
        let partition = self.0.clone();
        Ok(Box::pin(async move {
            let bypass = partition.bypass.clone();
            let has_bypass = bypass.is_some();
            let start =
                || async { Arc::new(partition.source.start(partition.number, has_bypass).await) };
            let scan = partition.scan.get_or_init(start).await;
            let context = &partition.source.scan.snapshot.context;
            context.rows_scanned.fetch_add(group.rows() as u64, Relaxed);
            let started = partition.lookahead.lock().take(group, scan);
            let yielded = match started.task {
                Some(task) => task
                    .join_unwind()
                    .await
                    .map_err(|e| DataFusionError::ExecutionJoin(Box::new(e)))??,
                None => {
                    // Row groups with no match would otherwise never let a cancellation in.
                    tokio::task::consume_budget().await;
                    scan.run(&started.group).await?
                }
            };
            match (yielded, bypass) {
                (Yield::Rows(batches), _) => Ok(stream::iter(batches).boxed()),
                // Sent when the row group's turn comes. It fails only if the query has ended.
                (Yield::Reduced(batches), Some(bypass)) => {
                    let send = async move { bypass.send(batches).await.ok().and(None) };
                    Ok(stream::once(send).filter_map(std::future::ready).boxed())
                }
                (Yield::Reduced(_), None) => internal_err!("reduced rows have nowhere to go"),
            }
        }))
    }
}

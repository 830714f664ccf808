//! Opens one partition's row groups, and fetches the next ones meanwhile.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, internal_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileOpenFuture, FileOpener, FileScanConfig};
use datafusion::physical_plan::metrics::Count;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::sync::mpsc::Sender;

use super::ahead::{AheadMemory, Share};
use super::pushing::{PushdownReader, Yield};
use super::snapshot::{FOOTERS_AT_ONCE, LoggedFile};
use super::{RowGroup, ScanSource};
use crate::batches::Batches;
use crate::top_k::Bound;

const MAX_BYTES_AHEAD: u64 = 32 << 20;

type Rows = BoxStream<'static, Result<RecordBatch>>;

/// The files that a partition opens itself, after its row groups.
#[derive(Debug, Clone)]
pub(super) struct UnopenedFiles(pub(super) Arc<[Arc<LoggedFile>]>);

pub(super) struct RowGroupOpener(Arc<Partition>);

struct Partition {
    source: ScanSource,
    number: usize,
    bypass: Option<Sender<Batches>>,
    bound: Option<Arc<Bound>>,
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
            depth: if config.limit.is_some() || source.top_k.is_some() {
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
            bound: source.top_k.as_ref().map(|runs| runs.join(number)),
            source,
            number,
            scan: OnceCell::new(),
            lookahead: Mutex::new(lookahead),
        }))
    }
}

impl FileOpener for RowGroupOpener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let partition = self.0.clone();
        if let Some(group) = file.extension::<RowGroup>() {
            return Ok(Box::pin(partition.read(group.clone())));
        }
        match file.extension::<UnopenedFiles>() {
            Some(files) => Ok(Box::pin(partition.read_files(files.clone()))),
            None => internal_err!("a scan was given a file that it did not plan"),
        }
    }
}

impl Partition {
    async fn started(&self) -> &Arc<PushdownReader> {
        let start = || async {
            let (has_bypass, bound) = (self.bypass.is_some(), self.bound.clone());
            Arc::new(self.source.start(self.number, has_bypass, bound).await)
        };
        self.scan.get_or_init(start).await
    }

    async fn read(self: Arc<Self>, group: RowGroup) -> Result<Rows> {
        let scan = self.started().await;
        let context = &self.source.scan.snapshot.context;
        context.rows_scanned.fetch_add(group.rows() as u64, Relaxed);
        let started = self.lookahead.lock().take(group, scan);
        let yielded = match started.task {
            Some(task) => joined(task).await?,
            None => {
                // Row groups with no match would otherwise never let a cancellation in.
                tokio::task::consume_budget().await;
                scan.run(&started.group).await?
            }
        };
        match (yielded, self.bypass.clone()) {
            (Yield::Rows(batches), _) => Ok(stream::iter(batches).boxed()),
            // Sent when the row group's turn comes. It fails only if the query has ended.
            (Yield::Reduced(batches), Some(bypass)) => {
                let send = async move { bypass.send(batches).await.ok().and(None) };
                Ok(stream::once(send).filter_map(std::future::ready).boxed())
            }
            (Yield::Reduced(_), None) => internal_err!("reduced rows have nowhere to go"),
        }
    }

    /// Opens those of `files` that the key filters leave, and the next ones while it reads them.
    async fn read_files(self: Arc<Self>, UnopenedFiles(files): UnopenedFiles) -> Result<Rows> {
        let (prepared, mut wanted) = (&self.started().await.prepared, files.to_vec());
        let fragment = &prepared.fragment;
        wanted.retain(|file| !(prepared.keys.iter()).any(|it| file.is_ruled_out_by(it, fragment)));
        let skipped = self.source.counter("files_skipped".into(), self.number);
        skipped.add(files.len() - wanted.len());

        // The first file is likely to give a bound that rules out the others.
        let first = wanted.len().min(usize::from(self.bound.is_some()));
        let rest = wanted.split_off(first);
        let read = move |files| self.clone().open_files(files, skipped.clone());
        Ok(stream::iter([wanted, rest]).flat_map(read).boxed())
    }

    fn open_files(self: Arc<Self>, files: Vec<Arc<LoggedFile>>, skipped: Count) -> Rows {
        let partition = self.clone();
        let wanted = files.into_iter().filter(move |file: &Arc<LoggedFile>| {
            let fragment = &partition.source.scan.fragment;
            let is_too_late = partition.bound.as_deref().is_some_and(|bound| {
                bound.rules_out(&file.lowest(fragment, bound.column, &bound.top_k))
            });
            skipped.add(usize::from(is_too_late));
            !is_too_late
        });
        let scan = self.source.scan.clone();
        let open = move |file: Arc<LoggedFile>| {
            let scan = scan.clone();
            joined(SpawnedTask::spawn(async move {
                Ok(scan.snapshot.open(&file).await?.candidates(&scan.fragment))
            }))
        };
        let opened = stream::iter(wanted).map(open).buffered(FOOTERS_AT_ONCE);
        let read = move |files| self.clone().read_groups(files);
        opened.ready_chunks(FOOTERS_AT_ONCE).flat_map(read).boxed()
    }

    fn read_groups(self: Arc<Self>, files: Vec<Result<Vec<RowGroup>>>) -> Rows {
        let mut groups = match files.into_iter().collect::<Result<Vec<_>>>() {
            Ok(files) => files.concat(),
            Err(error) => return stream::iter([Err(error)]).boxed(),
        };
        if let Some(bound) = &self.bound {
            let fragment = &self.source.scan.fragment;
            groups.sort_by_cached_key(|it| it.lowest(fragment, bound.column, &bound.top_k).likely);
        }
        let rows = groups.iter().map(|group| group.rows() as u64).sum();
        let context = &self.source.scan.snapshot.context;
        context.rows_to_scan.fetch_add(rows, Relaxed);
        self.lookahead.lock().upcoming.extend(groups.clone());
        let read = move |group| self.clone().read(group);
        stream::iter(groups).then(read).try_flatten().boxed()
    }
}

async fn joined<T: 'static>(task: SpawnedTask<Result<T>>) -> Result<T> {
    let outcome = task.join_unwind().await;
    outcome.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
}

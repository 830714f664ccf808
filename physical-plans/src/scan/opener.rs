//! Opens one partition's row groups, and fetches the next ones meanwhile.

use std::cell::LazyCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Result, internal_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileOpenFuture, FileOpener, FileScanConfig};
use datafusion::physical_plan::metrics::Count;
use futures::{StreamExt, TryStreamExt, stream};
use nearside_operators::{joined, yield_if_due};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::sync::mpsc::Sender;

use super::ahead::{ReadAhead, Wanted};
use super::kept::InUse;
use super::needs::Footprint;
use super::passes::{Rows, counted, in_passes};
use super::pushing::{PushdownReader, Yield};
use super::snapshot::{LoggedFile, footers_at_once};
use super::{ColumnProfile, PreparedFragment, Push, RowGroup, ScanSource};
use crate::batches::Batches;
use crate::fetch::{Fetch, Share};
use crate::top_k::Bound;

/// Of the row groups that a partition runs before their turn.
const MAX_BYTES_AHEAD: u64 = 32 << 20;
/// A row group from a remote store takes several requests in a row, so more of them run at once.
const REMOTE_DEPTH_FACTOR: usize = 4;

/// The files that a partition opens itself, after its row groups.
#[derive(Debug, Clone)]
pub(super) struct UnopenedFiles(pub(super) Arc<[Arc<LoggedFile>]>);

/// The row groups that pruning left in one of those, and its bytes if they came with its footer.
type OpenedFile = (Vec<RowGroup>, Option<Arc<Fetch>>);

pub(super) struct RowGroupOpener(Arc<Partition>);

struct Partition {
    source: ScanSource,
    number: usize,
    bypass: Option<Sender<Batches>>,
    bound: Option<Arc<Bound>>,
    scan: OnceCell<Arc<PushdownReader>>,
    /// For the row groups whose chunks are needed whole from a remote store.
    ahead: Option<Arc<ReadAhead>>,
    /// For the others.
    lookahead: Mutex<Lookahead>,
    table: Arc<InUse>,
    /// The most that a row group may take if it is to be read in one pass.
    memory_bytes: u64,
}

struct Lookahead {
    /// With no `Started` where that is left to the row group's turn.
    started: VecDeque<(RowGroup, Option<Started>)>,
    upcoming: VecDeque<RowGroup>,
    depth: usize,
}

enum Started {
    /// It needs no I/O. It runs when its turn comes, so that what the filter touched is still in
    /// the processor's cache.
    AtHand,
    TooLarge(Footprint),
    Running {
        task: SpawnedTask<Result<Yield>>,
        footprint: Footprint,
        memory_ahead: Option<Share>,
    },
}

impl RowGroupOpener {
    pub(super) fn new(source: ScanSource, config: &FileScanConfig, number: usize) -> Self {
        let groups_of = |partition: usize| {
            let files = config.file_groups.get(partition).into_iter();
            (files.flat_map(|files| files.iter())).filter_map(|file| file.extension::<RowGroup>())
        };
        let (scan, partitions) = (&source.scan, config.file_groups.len());
        let (snapshot, context) = (&scan.snapshot, &scan.snapshot.context);
        // Under a limit the first row group may be enough.
        let may_end_early = config.limit.is_some() || source.top_k.is_some();
        let depth = source.options().prefetch_row_groups;
        let ahead = (snapshot.store.is_remote() && depth > 0 && !may_end_early).then(|| {
            let mut shared = source.ahead.lock();
            let ahead = shared.upgrade().unwrap_or_else(|| {
                let ahead = ReadAhead::new(context.memory.ahead.clone());
                (0..partitions).for_each(|partition| ahead.extend(partition, groups_of(partition)));
                Arc::new(ahead)
            });
            *shared = Arc::downgrade(&ahead);
            ahead
        });
        let lookahead = Lookahead {
            started: VecDeque::new(),
            upcoming: groups_of(number).cloned().collect(),
            depth: if may_end_early { 0 } else { depth / 2 },
        };
        let rows = lookahead.upcoming.iter().map(|group| group.rows() as u64);
        context.rows_to_scan.fetch_add(rows.sum(), Relaxed);
        let footers = || scan.opened_files().map(|file| file.data.footer_bytes).sum();
        let partition = Partition {
            bypass: source.bypass.take(number),
            bound: source.top_k.as_ref().map(|runs| runs.join(number)),
            table: snapshot.kept.start(context, footers),
            memory_bytes: context.memory.reading_bytes(partitions),
            source,
            number,
            ahead,
            scan: OnceCell::new(),
            lookahead: Mutex::new(lookahead),
        };
        partition.fetch_early();
        Self(Arc::new(partition))
    }
}

impl Drop for Partition {
    fn drop(&mut self) {
        self.ahead.iter().for_each(|ahead| ahead.leave(self.number));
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

    fn is_for_node(&self, group: &RowGroup) -> bool {
        group.file.node.is_some() && self.source.scan.push != Push::Never
    }

    fn is_too_large(&self, group: &RowGroup, footprint: Footprint) -> bool {
        let is_read_here = group.data().flat.is_none() && !self.is_for_node(group);
        is_read_here && footprint.total() > self.memory_bytes
    }

    fn wanted(&self, prepared: &PreparedFragment, group: &RowGroup) -> Wanted {
        (group.data().is_remote() && !self.is_for_node(group)).then_some(())?;
        let missing = prepared.uncached_columns(group);
        if missing.is_empty()
            || prepared.rules_out(group)
            || group.data().is_cached_whole(prepared.context.cache())
            || self.is_too_large(group, prepared.footprint(group))
        {
            return Some(vec![]);
        }
        let ranges =
            || (group.data()).widened(prepared.context.cache(), group.chunk_ranges(&missing));
        prepared.needs_whole_chunks(group, &missing).then(ranges)
    }

    /// Fetches before the first row is asked for, as while a join reads its other side. Key filters
    /// are not known yet, so it takes only what they will hardly rule out and the cache will keep.
    fn fetch_early(&self) {
        let (scan, slots) = (&self.source.scan, &self.source.slots);
        let Some(ahead) = &self.ahead else { return };
        let prepared = scan.prepare(scan.fragment.clone(), vec![]);
        let is_sorted = |profile: ColumnProfile| 2.0 * profile.row_group_span < profile.span;
        let has_sorted_key = LazyCell::new(|| {
            slots
                .iter()
                .any(|it| scan.profile(it.0).is_some_and(is_sorted))
        });
        let wanted = |group: &RowGroup| {
            let ranges = self.wanted(&prepared, group)?;
            let is_stored = |column: usize| {
                let field = scan.fragment.output.field(column);
                group.file.stored_column(&scan.fragment, field).is_some()
            };
            let is_safe = slots.is_empty()
                || ranges.is_empty()
                || (slots.iter().all(|it| is_stored(it.0))
                    && prepared.admits(group, &prepared.uncached_columns(group))
                    && !*has_sorted_key);
            is_safe.then_some(ranges)
        };
        let requests = self.source.counter("store_requests".into(), self.number);
        ahead.fill(self.number, wanted, &requests);
    }

    /// `None` if it is `early` and the pool has no memory for that.
    fn start(&self, group: &RowGroup, scan: &Arc<PushdownReader>, early: bool) -> Option<Started> {
        let claim = || self.ahead.as_ref().map(|ahead| ahead.claim(group));
        if scan.is_at_hand(group) {
            claim();
            return Some(Started::AtHand);
        }
        let mut footprint = scan.prepared.footprint(group);
        if self.is_too_large(group, footprint) {
            claim();
            return Some(Started::TooLarge(footprint));
        }
        if self.is_for_node(group) {
            // Its reply is asked for because it should be smaller than the columns.
            (footprint.decoded, footprint.decoded_early) = (0, 0);
        }
        let bytes = footprint.stored.saturating_add(footprint.decoded_early);
        let memory_ahead = match early {
            true => Some(scan.prepared.context.memory.ahead.try_take(bytes)?),
            false => None,
        };
        // In a task of its own, since other scans may wait for what it loads.
        let (group, scan, held) = (group.clone(), scan.clone(), claim());
        let task = SpawnedTask::spawn(async move {
            let _held = held;
            scan.run(&group).await
        });
        Some(Started::Running {
            task,
            footprint,
            memory_ahead,
        })
    }

    /// Starts `group`, unless it has started already, and those that follow.
    fn advance(&self, group: &RowGroup, scan: &Arc<PushdownReader>) -> Option<Started> {
        let (prepared, lookahead) = (&scan.prepared, &mut *self.lookahead.lock());
        let fill = |ahead: &Arc<ReadAhead>| {
            let wanted = |group: &RowGroup| self.wanted(prepared, group);
            ahead.fill(self.number, wanted, &prepared.counters.store_requests);
        };
        self.ahead.iter().for_each(fill);
        let current = lookahead.started.pop_front_if(|(next, _)| next.is(group));
        if current.is_none() {
            lookahead.upcoming.pop_front_if(|next| next.is(group));
        }
        let current = (current.and_then(|it| it.1)).or_else(|| self.start(group, scan, false));
        self.ahead.iter().for_each(fill);

        let stored = |(_, started): &(_, Option<Started>)| match started {
            Some(Started::Running { footprint, .. }) => footprint.stored,
            _ => 0,
        };
        while lookahead.started.len() < lookahead.depth
            && lookahead.started.iter().map(stored).sum::<u64>() < MAX_BYTES_AHEAD
            && let Some(next) = lookahead.upcoming.front().cloned()
        {
            let is_fetched =
                |it: &Arc<ReadAhead>| it.has(&next) || self.wanted(prepared, &next).is_some();
            let started = match self.ahead.as_ref().is_some_and(is_fetched) {
                true => None,
                false => match self.start(&next, scan, true) {
                    None => break,
                    started => started,
                },
            };
            lookahead.upcoming.pop_front();
            lookahead.started.push_back((next, started));
        }
        let factor = match group.data().is_remote() && !self.is_for_node(group) {
            true => REMOTE_DEPTH_FACTOR,
            false => 1,
        };
        let most_depth = (self.source.options().prefetch_row_groups).saturating_mul(factor);
        lookahead.depth = (lookahead.depth + 1).min(most_depth);
        current
    }

    async fn read(self: Arc<Self>, group: RowGroup) -> Result<Rows> {
        let scan = self.started().await;
        // Row groups with no match would otherwise never let a cancellation in.
        yield_if_due().await;
        let context = &self.source.scan.snapshot.context;
        context.rows_scanned.fetch_add(group.rows() as u64, Relaxed);
        let (yielded, memory) = match self.advance(&group, scan) {
            None | Some(Started::AtHand) => (scan.run(&group).await?, None),
            Some(Started::TooLarge(footprint)) => {
                let (scan, disk) = (scan.clone(), self.source.disk.clone());
                return Ok(in_passes(scan, group, footprint, self.memory_bytes, disk));
            }
            Some(Started::Running {
                task,
                footprint,
                memory_ahead,
            }) => {
                drop(memory_ahead);
                let memory = context.memory.reading.take(footprint.total());
                let _blocked = scan.prepared.counters.store_wait.blocked();
                (joined(task).await?, Some(memory))
            }
        };
        match (yielded, self.bypass.clone()) {
            (Yield::Rows(batches), _) => Ok(counted(batches, memory)),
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
        let (scan, table) = (self.source.scan.clone(), self.table.clone());
        let at_once = footers_at_once(&scan.snapshot.store);
        // Under a limit or a bound, most of the files that are opened ahead are never read.
        let needs_rows = self.ahead.is_some() && !scan.fragment.schema.fields().is_empty();
        let open = move |file: Arc<LoggedFile>| {
            let (scan, table) = (scan.clone(), table.clone());
            joined(SpawnedTask::spawn(async move {
                let (file, bytes) = scan.snapshot.open(&file, needs_rows).await?;
                table.add_footers(&scan.snapshot.context, file.data.footer_bytes);
                Ok((file.candidates(&scan.fragment), bytes))
            }))
        };
        let opened = stream::iter(wanted).map(open).buffered(at_once);
        let read = move |files| self.clone().read_groups(files);
        opened.ready_chunks(at_once).flat_map(read).boxed()
    }

    fn read_groups(self: Arc<Self>, files: Vec<Result<OpenedFile>>) -> Rows {
        let (groups, bytes): (Vec<_>, Vec<_>) = match files.into_iter().collect() {
            Ok(files) => files,
            Err(error) => return stream::iter([Err(error)]).boxed(),
        };
        let mut groups = groups.concat();
        if let Some(bound) = &self.bound {
            let fragment = &self.source.scan.fragment;
            groups.sort_by_cached_key(|it| it.lowest(fragment, bound.column, &bound.top_k).likely);
        }
        let rows = groups.iter().map(|group| group.rows() as u64).sum();
        let context = &self.source.scan.snapshot.context;
        context.rows_to_scan.fetch_add(rows, Relaxed);
        self.lookahead.lock().upcoming.extend(groups.clone());
        if let Some(ahead) = &self.ahead {
            ahead.extend(self.number, groups.iter());
        }
        let read = move |group| {
            let _held = &bytes;
            self.clone().read(group)
        };
        stream::iter(groups).then(read).try_flatten().boxed()
    }
}

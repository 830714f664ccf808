//! One partition's dealings with storage nodes: what it asks, and what it learns from the answers.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use nearside_columns::{ChunkBatch, Selection, Validation};
use parking_lot::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use super::reading::RowGroupReader;
use super::route::{PushdownEstimate, StoredBytes};
use super::{NearData, PreparedFragment, Push, RowGroup, ScanOptions};
use crate::batches::Batches;
use crate::wire::{NodeReply, ReplyKind, read_positions};
use crate::{EncodedFragment, NodeRequest, Reduction};

/// 1 Gbit/s, until the link has been measured.
const ASSUMED_RATE: f64 = 125e6;
/// A core compresses no faster, so on a better link compression only delays.
const COMPRESSION_RATE: f64 = 300e6;
/// The link is the bottleneck once answers have filled it for this share of the scan's time.
const BUSY_SHARE: f64 = 0.6;
/// How much of what earlier row groups showed is kept at each new one.
const MEMORY: f64 = 0.8;

/// A row group's part of the result.
pub(super) enum Yield {
    Rows(Batches),
    /// As the last operator of the scan's reduction yields them.
    Reduced(Batches),
}

/// A [`PreparedFragment`] that runs each row group where that costs least.
#[derive(Debug)]
pub(super) struct PushdownReader {
    pub(super) prepared: PreparedFragment,
    push: Push,
    options: ScanOptions,
    reduction: Option<Reduction>,
    encoded: OnceLock<Option<EncodedFragment>>,
    started: Instant,
    seen: Mutex<Seen>,
}

#[derive(Debug, Default)]
struct Seen {
    /// Matching rows for each row. It starts from the estimate.
    ratio: MovingAverage,
    reduced_row_bytes: MovingAverage,
    received_bytes: usize,
    /// By address.
    failed_nodes: Vec<usize>,
}

#[derive(Debug, Default)]
struct MovingAverage {
    sum: f64,
    weight: f64,
}

impl MovingAverage {
    fn add(&mut self, sum: usize, weight: usize) {
        self.sum = self.sum * MEMORY + sum as f64;
        self.weight = self.weight * MEMORY + weight as f64;
    }

    fn value(&self) -> f64 {
        self.sum / self.weight.max(f64::MIN_POSITIVE)
    }
}

impl PushdownReader {
    /// `keys_pass` is the share of rows expected to pass the program's key filters.
    pub(super) fn new(
        prepared: PreparedFragment,
        push: Push,
        options: ScanOptions,
        reduction: Option<Reduction>,
        keys_pass: f64,
    ) -> Self {
        let mut seen = Seen::default();
        if let Push::IfCheaper { ratio } = push {
            let sum = ratio.unwrap_or(1.0) * keys_pass;
            seen.ratio = MovingAverage { sum, weight: 1.0 };
        }
        Self {
            prepared,
            push,
            options,
            reduction,
            encoded: OnceLock::new(),
            started: Instant::now(),
            seen: Mutex::new(seen),
        }
    }

    /// Whether `group` needs no I/O.
    pub(super) fn is_at_hand(&self, group: &RowGroup) -> bool {
        self.prepared.rules_out(group)
            || (self.push != Push::Always && self.prepared.is_cached(group))
    }

    pub(super) async fn run(&self, group: &RowGroup) -> Result<Yield> {
        let prepared = &self.prepared;
        let node = self.node_of(group);
        let Some(node) = node.filter(|_| !prepared.rules_out(group)) else {
            return Ok(Yield::Rows(prepared.run(group).await?));
        };
        let rate = (self.options.link_rate.or_else(|| node.link_rate())).unwrap_or(ASSUMED_RATE);
        let ask = |wanted| self.ask(node, group, wanted, rate);

        if self.push == Push::Always && self.options.exact_node_filter {
            let wanted = self
                .reduction
                .as_ref()
                .map_or(ReplyKind::Rows, |_| ReplyKind::Reduced);
            return match ask(wanted).await {
                Some(Answered::Batches(answer)) => Ok(answer),
                _ => Ok(Yield::Rows(prepared.run(group).await?)),
            };
        }

        let mut reading = RowGroupReader::start(prepared, group)?;
        let answer = match self.choose(&reading, group, rate) {
            None => None,
            // The columns are on their way while the node filters.
            Some(ReplyKind::Positions) if self.options.prefetch_row_groups > 0 => {
                let expected = self.seen.lock().ratio.value() * group.rows() as f64;
                let prefetch = reading.prefetch_output(expected as usize);
                let (answer, fetched) = futures::join!(ask(ReplyKind::Positions), prefetch);
                fetched?;
                answer
            }
            Some(wanted) => ask(wanted).await,
        };
        match answer {
            Some(Answered::Batches(answer)) => return Ok(answer),
            Some(Answered::Positions(selections)) => reading.select(selections),
            Some(Answered::Candidates(selections)) => {
                reading.select(selections);
                reading.filter().await?;
            }
            None => {
                reading.filter().await?;
                // A node would also count the rows that the bound has dropped.
                if prepared.bound.is_none() {
                    self.note_matches(reading.selected_rows(), group);
                }
            }
        }
        Ok(Yield::Rows(reading.output().await?))
    }

    fn node_of<'a>(&self, group: &'a RowGroup) -> Option<&'a Arc<dyn NearData>> {
        let node = group
            .file
            .node
            .as_ref()
            .filter(|_| self.push != Push::Never)?;
        let failed = self.seen.lock().failed_nodes.contains(&address(node));
        (!failed).then_some(node)
    }

    fn choose(
        &self,
        reading: &RowGroupReader<'_>,
        group: &RowGroup,
        rate: f64,
    ) -> Option<ReplyKind> {
        (self.push == Push::Always || !reading.is_better_cached()).then_some(())?;
        let (prepared, fragment) = (&self.prepared, &self.prepared.fragment);
        if !self.options.exact_node_filter {
            return (!fragment.filters.is_empty()).then_some(ReplyKind::Candidates);
        }

        let (rows, seen) = (group.rows() as f64, self.seen.lock());
        let reduction = self.reduction.as_ref();
        let mut estimate = PushdownEstimate {
            rows,
            matching_rows: rows * seen.ratio.value(),
            row_bytes: group.answer_bytes(fragment) as f64 / rows.max(1.0),
            // It counts as perfect until an answer shows otherwise.
            reduced_row_bytes: reduction.map(|_| seen.reduced_row_bytes.value()),
            ..PushdownEstimate::default()
        };
        drop(seen);
        for (column, field) in fragment.schema.fields().iter().enumerate() {
            let Some(stored) = group.file.stored_column(fragment, field) else {
                continue;
            };
            let bytes = group.data().stored_bytes(group.index, stored) as f64;
            let StoredBytes {
                all,
                filtered,
                projected,
            } = match reading.has(column) {
                true => &mut estimate.cached,
                false => &mut estimate.missing,
            };
            *all += bytes;
            *filtered += bytes * f64::from(prepared.filter.reads(column));
            *projected += bytes * f64::from(fragment.projection.contains(&column));
        }
        estimate.cheapest(rate, &self.options)
    }

    fn note_matches(&self, matched: usize, group: &RowGroup) {
        let is_no_reason =
            self.push == Push::IfCheaper { ratio: None } && self.prepared.keys.is_empty();
        if !is_no_reason {
            self.seen.lock().ratio.add(matched, group.rows());
        }
    }

    /// `None` sends the row group to the store. A fault in the query or the
    /// file comes up again there, in the engine's own words.
    async fn ask(
        &self,
        node: &Arc<dyn NearData>,
        group: &RowGroup,
        wanted: ReplyKind,
        rate: f64,
    ) -> Option<Answered> {
        let (prepared, counters) = (&self.prepared, &self.prepared.counters);
        let encode = || {
            let reduction = self.reduction.as_ref().and_then(Reduction::message);
            let matching = self.options.byte_matcher;
            EncodedFragment::encode(&prepared.fragment, &prepared.keys, reduction, matching).ok()
        };
        let fragment = self.encoded.get_or_init(encode).as_ref()?;
        let link_seconds = self.seen.lock().received_bytes as f64 / rate;
        let is_link_busy = link_seconds > self.started.elapsed().as_secs_f64() * BUSY_SHARE;
        let request = match self.options.gzip_links {
            true => NodeRequest::gzipped(wanted),
            false => NodeRequest::new(wanted, is_link_busy && rate < COMPRESSION_RATE),
        };

        counters.store_requests.add(1);
        let reading = counters.store_wait.reading();
        let frames = group.ask(node.as_ref(), fragment, request).await;
        drop(reading);
        let error = match frames.and_then(|frames| self.read(&frames, group, wanted)) {
            Ok(answered) => {
                counters.pushed.add(1);
                prepared.context.pushed_row_groups.fetch_add(1, Relaxed);
                return Some(answered);
            }
            Err(error) => error,
        };
        counters.handed_back.add(1);
        if !matches!(error, DataFusionError::ResourcesExhausted(_)) {
            self.seen.lock().failed_nodes.push(address(node));
            log::info!(
                "reading from the store instead of the storage node: {}",
                error.message()
            );
        }
        None
    }

    fn read(&self, frames: &[Bytes], group: &RowGroup, wanted: ReplyKind) -> Result<Answered> {
        let counters = &self.prepared.counters;
        let received = frames.iter().map(Bytes::len).sum();
        counters.node_bytes.add(received);
        self.seen.lock().received_bytes += received;
        let NodeReply { matched_rows, body } =
            NodeReply::read(frames, self.prepared.context.engine.as_ref())?;
        if wanted != ReplyKind::Candidates {
            self.note_matches(matched_rows, group);
        }

        let malformed = || exec_datafusion_err!("the storage node's match hints are malformed");
        let positions = || {
            counters.hinted.add(1);
            read_positions(&body, group.rows()).ok_or_else(malformed)
        };
        Ok(match (wanted, &self.reduction) {
            (ReplyKind::Positions, _) => Answered::Positions(positions()?),
            (ReplyKind::Candidates, _) => {
                let selections = positions()?;
                let is_whole = |s: &Selection| matches!(s, Selection::All(_)) || s.len() == 0;
                selections
                    .iter()
                    .all(is_whole)
                    .then_some(())
                    .ok_or_else(malformed)?;
                Answered::Candidates(selections)
            }
            (ReplyKind::Reduced, Some(reduction)) => {
                counters.reduced.add(1);
                self.seen
                    .lock()
                    .reduced_row_bytes
                    .add(body.len(), matched_rows.max(1));
                let batches = batches_of(body, reduction.output())?;
                Answered::Batches(match reduction.only_drops_rows() {
                    true => Yield::Rows(batches),
                    false => Yield::Reduced(batches),
                })
            }
            _ => Answered::Batches(Yield::Rows(batches_of(
                body,
                self.prepared.fragment.output(),
            )?)),
        })
    }
}

enum Answered {
    Batches(Yield),
    Positions(Vec<Selection>),
    Candidates(Vec<Selection>),
}

fn batches_of(body: Bytes, schema: &SchemaRef) -> Result<Batches> {
    let columns: Vec<usize> = (0..schema.fields().len()).collect();
    let batches = ChunkBatch::read(body)?.decode(schema, &columns, Validation::FULL)?;
    Ok(Box::new(batches.map(|batch| Ok(batch?))))
}

fn address(node: &Arc<dyn NearData>) -> usize {
    Arc::as_ptr(node).addr()
}

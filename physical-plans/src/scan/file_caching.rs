//! The cache's part in parsing a file: it gives the rows in the parser's place, or takes a copy.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::task::{Poll, ready};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use datafusion::common::Result;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use crate::fetch::{Allowance, Share};
use crate::parsed::{
    ChunkStatistics, FileEntries, ParsedFile, ParsedGroup, PendingGroup, encode_chunk,
};

/// A multiple of a slice's rows.
const GROUP_ROWS: usize = 1 << 17;
/// Wide rows end a row group early.
const GROUP_BYTES: u64 = 64 << 20;

type RecordedGroup = (ParsedGroup, Vec<ChunkStatistics>);

/// An extension of a file to be parsed, if the cache has the query's columns or would take them.
#[derive(Debug, Clone)]
pub struct FileCaching {
    pub(super) size: u64,
    pub(super) state: CacheState,
}

#[derive(Debug, Clone)]
pub(super) enum CacheState {
    Cached(Arc<ParsedFile>),
    Recording(Arc<Recording>),
}

/// What the partitions that parse one file share.
#[derive(Debug)]
pub(super) struct Recording {
    entries: FileEntries,
    /// In the table's order.
    columns: SchemaRef,
    memory: Arc<Allowance>,
    /// The end and the row groups of each part that is done, by its start.
    parts: Mutex<HashMap<u64, (u64, Vec<RecordedGroup>)>>,
}

struct PartRecorder {
    file: Arc<Recording>,
    part: Range<u64>,
    groups: Vec<RecordedGroup>,
    pending: PendingGroup,
    memory: Vec<Share>,
}

impl FileCaching {
    /// The share of the rows that falls to the byte range `part`, if the file need not be parsed.
    pub fn cached(&self, part: &Range<u64>) -> Option<BoxStream<'static, Result<RecordBatch>>> {
        let CacheState::Cached(file) = &self.state else {
            return None;
        };
        let (file, count) = (file.clone(), file.groups.len());
        let offset = |group: usize| (u128::from(self.size) * group as u128 / count as u128) as u64;
        let groups = (0..count).filter(|&group| part.contains(&offset(group)));
        let read = move |group: usize| {
            let file = file.clone();
            async move { file.batches(group).await.map(stream::iter) }
        };
        let groups = stream::iter(groups.collect::<Vec<_>>());
        Some(groups.then(read).try_flatten().boxed())
    }

    /// `rows` as they are, which were parsed from `part`. Failing to cache them is no error.
    pub fn recorded(
        &self,
        part: Range<u64>,
        mut rows: BoxStream<'static, Result<RecordBatch>>,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let CacheState::Recording(file) = &self.state else {
            return rows;
        };
        let size = self.size;
        let mut recorder = Some(PartRecorder {
            pending: PendingGroup::new(file.columns.fields().len()),
            file: file.clone(),
            part,
            groups: vec![],
            memory: vec![],
        });
        let passed = stream::poll_fn(move |context| {
            let next = ready!(rows.poll_next_unpin(context));
            recorder = recorder.take().and_then(|mut recorder| match &next {
                Some(Ok(batch)) => recorder.add(batch).map(|()| recorder),
                Some(Err(_)) => None,
                None => recorder.finish(size).and(None),
            });
            Poll::Ready(next)
        });
        passed.boxed()
    }
}

impl Recording {
    pub(super) fn new(entries: FileEntries, columns: SchemaRef, memory: Arc<Allowance>) -> Self {
        Self {
            entries,
            columns,
            memory,
            parts: Mutex::default(),
        }
    }

    /// Offers the file's index, if the parts that are done reach from its start to its end.
    fn offer_index(&self, size: u64) -> Option<()> {
        let parts = self.parts.lock();
        let (mut recorded, mut start) = (Vec::<&RecordedGroup>::new(), 0_u64);
        while start < size {
            let (end, groups) = parts.get(&start).filter(|(end, _)| *end > start)?;
            recorded.extend(groups);
            start = *end;
        }
        let groups: Vec<ParsedGroup> = recorded.iter().map(|it| it.0.clone()).collect();
        for (column, field) in self.columns.fields().iter().enumerate() {
            let chunks: Vec<&ChunkStatistics> = recorded.iter().map(|it| &it.1[column]).collect();
            self.entries.offer_statistics(&groups, field, &chunks);
        }
        self.entries.offer_layout(&groups);
        Some(())
    }
}

impl PartRecorder {
    /// `None` ends the recording. The batch also has the columns that folders give.
    fn add(&mut self, batch: &RecordBatch) -> Option<()> {
        let mut found = batch.schema_ref().fields().iter().zip(batch.columns());
        let mut arrays: Vec<ArrayRef> = vec![];
        for field in self.file.columns.fields() {
            let (_, array) = found.find(|(other, _)| other.name() == field.name())?;
            (array.data_type() == field.data_type()).then_some(())?;
            arrays.push(array.clone());
        }
        let mut start = 0;
        while start < batch.num_rows() {
            let (before, left) = (self.pending_bytes(), batch.num_rows() - start);
            start += self.pending.add(&arrays, start, left).ok()?;
            let bytes = self.pending_bytes();
            self.memory.push(self.file.memory.try_take(bytes - before)?);
            if self.pending.rows >= GROUP_ROWS || bytes >= GROUP_BYTES {
                self.end_group()?;
            }
        }
        Some(())
    }

    fn pending_bytes(&self) -> u64 {
        self.pending.bytes.iter().sum()
    }

    fn end_group(&mut self) -> Option<()> {
        let (entries, fields) = (&self.file.entries, self.file.columns.fields());
        let mut pending = std::mem::replace(&mut self.pending, PendingGroup::new(fields.len()));
        let group = ParsedGroup {
            part: self.part.clone(),
            first_row: (self.groups.last()).map_or(0, |(it, _)| it.first_row + it.rows as u64),
            rows: pending.rows,
        };
        let (cache, mut statistics) = (&entries.cache, vec![]);
        let size = |parts: &[Bytes]| parts.iter().map(|part| part.len() as u64).sum::<u64>();
        for (column, field) in fields.iter().enumerate() {
            let (key, label) = (entries.chunk_key(&group, field), entries.label(field));
            let (slices, guess) = (pending.take(column).ok()?, pending.bytes[column] / 2);
            let bytes = match cache.get(key, &label) {
                Some(parts) => size(&parts),
                None if guess <= cache.capacity() && cache.would_admit(key, guess) => {
                    let (_, parts) = encode_chunk(field.data_type(), &slices).ok()?;
                    let bytes = size(&parts);
                    cache.offer(key, &label, parts);
                    bytes
                }
                None => guess,
            };
            statistics.push(ChunkStatistics::of(field, &slices, bytes));
        }
        self.groups.push((group, statistics));
        self.memory.clear();
        Some(())
    }

    fn finish(mut self, size: u64) -> Option<()> {
        if self.pending.rows > 0 {
            self.end_group()?;
        }
        let done = (self.part.end, self.groups);
        self.file.parts.lock().insert(self.part.start, done);
        self.file.offer_index(size)
    }
}

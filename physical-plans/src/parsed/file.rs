//! Some columns of a file, of which the cache has every chunk.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema, SchemaRef};
use bytes::Bytes;
use datafusion::common::{Result, internal_err};
use datafusion::datasource::physical_plan::FileOpenFuture;
use futures::TryStreamExt;
use nearside_columns::{Chunk, Rows, Validation, gather, slice_lengths};
use nearside_pmem_cache::{Held, Key};

use super::entries::{ColumnStatistics, FileEntries, ParsedGroup};
use super::pending::{PendingGroup, encode_chunk};

/// Parses the rows that start in a byte range, into the columns of the [`ParsedFile`].
type Parser = Box<dyn Fn(Range<u64>) -> Result<FileOpenFuture> + Send + Sync>;

/// Its chunks are held, so that a query that was planned on them finds them all.
pub(crate) struct ParsedFile {
    entries: FileEntries,
    pub(crate) schema: SchemaRef,
    pub(crate) groups: Vec<ParsedGroup>,
    pub(crate) statistics: Vec<ColumnStatistics>,
    /// By column and row group.
    held: Vec<Vec<Held>>,
    parser: Parser,
    /// Held while damaged chunks are made again, so that one pass serves all who wait.
    parsing: tokio::sync::Mutex<()>,
}

/// What the cache has of some columns of a file.
pub(crate) enum Lookup {
    Whole(Box<ParsedFile>),
    Lacking(FileEntries),
    /// They would not fit, and some of them are of no use.
    TooLarge,
}

impl fmt::Debug for ParsedFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ParsedFile").field(&self.groups).finish()
    }
}

impl ParsedFile {
    pub(crate) fn look_up(entries: FileEntries, schema: SchemaRef, parser: Parser) -> Lookup {
        for groups in entries.layouts().collect::<Vec<_>>() {
            let (mut statistics, mut held, mut bytes) = (vec![], vec![], 0_u64);
            for column in schema.fields() {
                if let Some(known) = entries.statistics(&groups, column) {
                    bytes += known.bytes.values().iter().sum::<u64>();
                    statistics.push(known);
                }
            }
            if bytes > entries.cache.capacity() {
                return Lookup::TooLarge;
            } else if statistics.len() < schema.fields().len() {
                continue;
            }
            for column in schema.fields() {
                let keys = groups.iter().map(|it| entries.chunk_key(it, column));
                let chunks: Option<Vec<Held>> = keys.map(|key| entries.cache.hold(key)).collect();
                held.extend(chunks);
            }
            if held.len() == schema.fields().len() {
                return Lookup::Whole(Box::new(Self {
                    entries,
                    schema,
                    groups,
                    statistics,
                    held,
                    parser,
                    parsing: tokio::sync::Mutex::new(()),
                }));
            }
        }
        Lookup::Lacking(entries)
    }

    /// Stands for its version, the way it is parsed and its row groups.
    pub(crate) fn name(&self) -> String {
        self.entries.name_with(&self.groups)
    }

    pub(crate) fn chunk_key(&self, group: usize, column: usize) -> Key {
        let field = self.schema.field(column);
        self.entries.chunk_key(&self.groups[group], field)
    }

    pub(crate) fn cache_group(&self, group: usize) -> u64 {
        self.entries.cache_group(&self.groups[group])
    }

    /// One chunk as one array.
    pub(crate) async fn column(&self, group: usize, column: usize) -> Result<RecordBatch> {
        let chunk = self.chunk(group, column).await?;
        let slices = chunk.slices.iter();
        let pieces: Vec<_> = slices.map(|it| (it, Rows::Run(0..it.len()))).collect();
        let field = Field::clone(self.schema.field(column));
        let (schema, array) = (Schema::new(vec![field]), gather(&chunk.data_type, &pieces)?);
        Ok(RecordBatch::try_new(Arc::new(schema), vec![array])?)
    }

    /// A row group's batches, each made when it is asked for.
    pub(crate) async fn batches(
        &self,
        group: usize,
    ) -> Result<Box<dyn Iterator<Item = Result<RecordBatch>> + Send>> {
        let (schema, mut chunks) = (self.schema.clone(), vec![]);
        for column in 0..schema.fields().len() {
            chunks.push(self.chunk(group, column).await?);
        }
        let batch = move |(slice, rows): (usize, usize)| -> Result<RecordBatch> {
            let mut arrays = vec![];
            for chunk in &chunks {
                let piece = (&chunk.slices[slice], Rows::Run(0..rows));
                arrays.push(gather(&chunk.data_type, &[piece])?);
            }
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            let batch = RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?;
            Ok(batch)
        };
        let slices = slice_lengths(self.groups[group].rows).enumerate();
        Ok(Box::new(slices.map(batch)))
    }

    async fn chunk(&self, group: usize, column: usize) -> Result<Chunk> {
        let field = self.schema.field(column);
        let decode = |parts: Vec<Bytes>| {
            // SAFETY: the key names the type, and the cache's checksum has shown that these are the bytes that we encoded.
            let chunk = Chunk::parse(field.data_type(), parts, unsafe { Validation::skipped() });
            (chunk.ok()).filter(|chunk| chunk.has_rows(self.groups[group].rows))
        };
        if let Some(chunk) = self.held[column][group].parts().and_then(decode) {
            return Ok(chunk);
        }
        let _parsing = self.parsing.lock().await;
        let (key, label) = (self.chunk_key(group, column), self.entries.label(field));
        if let Some(chunk) = self.entries.cache.get(key, &label).and_then(decode) {
            return Ok(chunk);
        }
        self.parse_again(group, column).await
    }

    /// Returns one chunk, and offers all that the cache has lost of the same part of the file.
    async fn parse_again(&self, group: usize, column: usize) -> Result<Chunk> {
        let (part, cache) = (&self.groups[group].part, &self.entries.cache);
        let opening = (self.parser)(part.clone())?;
        let (mut batches, mut wanted) = (opening.await?, None);
        let mut arrays: Vec<ArrayRef> = vec![];
        let mut unread: Range<usize> = 0..0;
        for (number, current) in self.groups.iter().enumerate() {
            if current.part != *part {
                continue;
            }
            let mut pending = PendingGroup::new(self.held.len());
            while pending.rows < current.rows {
                if unread.is_empty() {
                    tokio::task::consume_budget().await;
                    let Some(batch) = batches.try_next().await? else {
                        return internal_err!("a file has fewer rows than when it was cached");
                    };
                    (arrays, unread) = (batch.columns().to_vec(), 0..batch.num_rows());
                    continue;
                }
                let most = unread.len().min(current.rows - pending.rows);
                unread.start += pending.add(&arrays, unread.start, most)?;
            }
            for (at, field) in self.schema.fields().iter().enumerate() {
                let is_wanted = (number, at) == (group, column);
                if is_wanted || self.held[at][number].parts().is_none() {
                    let (chunk, parts) = encode_chunk(field.data_type(), &pending.take(at)?)?;
                    let label = self.entries.label(field);
                    cache.offer(self.chunk_key(number, at), &label, parts);
                    wanted = is_wanted.then_some(chunk).or(wanted);
                }
            }
        }
        match wanted {
            Some(chunk) => Ok(chunk),
            None => internal_err!("a row group is not in its part of the file"),
        }
    }
}

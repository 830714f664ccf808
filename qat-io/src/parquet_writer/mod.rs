//! Writes Parquet whose gzip goes through an [`Engine`].
//!
//! parquet has no hook for a compressor. So it encodes the gzip columns of a row
//! group uncompressed, and we deflate their pages on the way into the file.

mod nan;
mod page_size;
mod row_group;

use std::sync::Arc;
use std::{fmt, mem, thread};

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Schema, SchemaRef};
use parking_lot::Mutex;
use parquet::arrow::arrow_writer::{
    ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves,
};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter, add_encoded_arrow_schema_to_metadata};
use parquet::basic::Compression;
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use crate::engine::Engine;

/// Fewer are not worth a thread.
const MIN_VALUES_PER_THREAD: usize = 8192;

/// Writes one Parquet file into memory, from where it is taken piece by piece.
///
/// Each gzip page is one member, small enough for QAT hardware to read back unless a
/// value or a nested row is huge. The engine chooses the level, not the properties.
/// Other codecs are parquet's own. Calls block.
pub struct ParquetWriter {
    file: SerializedFileWriter<Vec<u8>>,
    factory: ArrowRowGroupWriterFactory,
    schema: SchemaRef,
    engine: Arc<dyn Engine>,
    threads: usize,
    /// For each field of the schema.
    leaf_counts: Vec<usize>,
    /// For each leaf column.
    is_gzip: Vec<bool>,
    /// Of the row group in progress, one for each leaf column.
    columns: Vec<ArrowColumnWriter>,
    /// Likewise.
    has_nan: Vec<bool>,
    buffered_rows: usize,
    /// After an error the columns may be out of step.
    has_failed: bool,
}

impl ParquetWriter {
    /// Starts a file. Content-defined chunking is not supported.
    pub fn try_new(
        schema: SchemaRef,
        mut properties: WriterProperties,
        engine: Arc<dyn Engine>,
    ) -> Result<Self> {
        add_encoded_arrow_schema_to_metadata(&schema, &mut properties);
        Self::try_new_as(Arc::clone(&schema), &schema, properties, engine)
    }

    /// Starts a file with the types of `declared`, for batches of `schema`, which has the same
    /// physical types. It holds an Arrow schema only if the properties have one.
    pub fn try_new_as(
        schema: SchemaRef,
        declared: &Schema,
        properties: WriterProperties,
        engine: Arc<dyn Engine>,
    ) -> Result<Self> {
        if properties.content_defined_chunking().is_some() {
            return Err(ParquetError::NYI("content-defined chunking".to_owned()));
        }
        let converter = ArrowSchemaConverter::new().with_coerce_types(properties.coerce_types());
        let mut encoding = properties.clone().into_builder();
        let descriptor = converter.convert(declared)?;
        let (mut is_gzip, mut leaf_counts) = (Vec::new(), vec![0; declared.fields().len()]);
        for (position, leaf) in descriptor.columns().iter().enumerate() {
            leaf_counts[descriptor.get_column_root_idx(position)] += 1;
            let gzip = matches!(properties.compression(leaf.path()), Compression::GZIP(_));
            if gzip {
                encoding = page_size::limit(encoding, &properties, leaf.path())
                    .set_column_compression(leaf.path().clone(), Compression::UNCOMPRESSED);
            }
            is_gzip.push(gzip);
        }
        let options = ArrowWriterOptions::new()
            .with_properties(encoding.build())
            .with_parquet_schema(descriptor)
            .with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(Vec::new(), Arc::clone(&schema), options)?;
        let (file, factory) = writer.into_serialized_writer()?;
        Ok(Self {
            file,
            factory,
            schema,
            engine,
            threads: 1,
            leaf_counts,
            has_nan: vec![false; is_gzip.len()],
            is_gzip,
            columns: Vec::new(),
            buffered_rows: 0,
            has_failed: false,
        })
    }

    /// Lets it encode so many columns at once.
    pub fn with_threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// Adds rows, and writes out each row group that they fill.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.check_usable()?;
        self.write_rows(batch)
            .inspect_err(|_| self.has_failed = true)
    }

    /// Writes out the row group in progress, although it is not full.
    pub fn flush(&mut self) -> Result<()> {
        self.check_usable()?;
        self.end_row_group().inspect_err(|_| self.has_failed = true)
    }

    /// The next bytes of the file, which may be none until a row group is full.
    pub fn take_bytes(&mut self) -> Vec<u8> {
        mem::take(self.file.inner_mut())
    }

    /// The memory of the row group in progress, and of the bytes not yet taken.
    pub fn memory_size(&self) -> usize {
        let encoded: usize = self
            .columns
            .iter()
            .map(ArrowColumnWriter::memory_size)
            .sum();
        encoded + self.file.inner().capacity()
    }

    /// Ends the file, and returns all of it that was not yet taken.
    pub fn finish(mut self) -> Result<Vec<u8>> {
        self.check_usable()?;
        self.end_row_group()?;
        self.file.into_inner()
    }

    fn check_usable(&self) -> Result<()> {
        if self.has_failed {
            return Err(ParquetError::General(
                "an earlier write to this file failed".to_owned(),
            ));
        }
        Ok(())
    }

    fn write_rows(&mut self, batch: &RecordBatch) -> Result<()> {
        let (expected, given) = (self.schema.fields().len(), batch.num_columns());
        if given != expected {
            let message = format!("a batch has {given} columns, and the file {expected}");
            return Err(ParquetError::General(message));
        }
        let properties = Arc::clone(self.file.properties());
        let max_rows = properties.max_row_group_row_count().unwrap_or(usize::MAX);
        let max_bytes = properties.max_row_group_bytes();
        // A limit in bytes can only be checked after encoding.
        let step = max_bytes.map_or(usize::MAX, |_| properties.write_batch_size());
        let mut start = 0;
        while start < batch.num_rows() {
            let room = max_rows.saturating_sub(self.buffered_rows).min(step).max(1);
            let rows = room.min(batch.num_rows() - start);
            self.encode(&batch.slice(start, rows))?;
            start += rows;
            let bytes = self
                .columns
                .iter()
                .map(ArrowColumnWriter::get_estimated_total_bytes);
            if self.buffered_rows >= max_rows
                || max_bytes.is_some_and(|max| bytes.sum::<usize>() >= max)
            {
                self.end_row_group()?;
            }
        }
        Ok(())
    }

    fn encode(&mut self, batch: &RecordBatch) -> Result<()> {
        if self.buffered_rows == 0 {
            self.columns = self
                .factory
                .create_column_writers(self.file.flushed_row_groups().len())?;
        }
        let mut marks = self.has_nan.iter_mut();
        (batch.columns().iter()).for_each(|array| nan::mark(array, &mut marks));
        let (mut work, mut rest, mut first_leaf) = (Vec::new(), self.columns.as_mut_slice(), 0);
        let arrays = self.schema.fields().iter().zip(batch.columns());
        for ((field, array), &count) in arrays.zip(&self.leaf_counts) {
            let leaves;
            (leaves, rest) = rest.split_at_mut(count);
            work.push((field, array, leaves, self.is_gzip[first_leaf]));
            first_leaf += count;
        }
        let threads = (batch.num_rows() * work.len() / MIN_VALUES_PER_THREAD)
            .min(work.len())
            .min(self.threads);
        let work = Mutex::new(work.into_iter());
        let encode_all = || -> Result<()> {
            loop {
                let next = work.lock().next();
                let Some((field, array, leaves, is_gzip)) = next else {
                    return Ok(());
                };
                encode_column(field, array, leaves, is_gzip)?;
            }
        };
        thread::scope(|scope| {
            // If a thread cannot be started, the others do its share.
            let helpers: Vec<_> = (1..threads)
                .filter_map(|_| thread::Builder::new().spawn_scoped(scope, encode_all).ok())
                .collect();
            let mut outcome = encode_all();
            for helper in helpers {
                let panicked = |_| Err(ParquetError::General("an encoder panicked".to_owned()));
                outcome = outcome.and(helper.join().unwrap_or_else(panicked));
            }
            outcome
        })?;
        self.buffered_rows += batch.num_rows();
        Ok(())
    }

    fn end_row_group(&mut self) -> Result<()> {
        if mem::take(&mut self.buffered_rows) == 0 {
            return Ok(());
        }
        let mut chunks: Vec<_> = self
            .columns
            .drain(..)
            .map(ArrowColumnWriter::close)
            .collect::<Result<_>>()?;
        for (chunk, has_nan) in chunks.iter_mut().zip(&mut self.has_nan) {
            if mem::take(has_nan) {
                nan::drop_bounds(chunk.close_mut())?;
            }
        }
        row_group::write(&mut self.file, chunks, &self.is_gzip, self.engine.as_ref())
    }
}

fn encode_column(
    field: &Field,
    array: &ArrayRef,
    leaves: &mut [ArrowColumnWriter],
    is_gzip: bool,
) -> Result<()> {
    if !field.is_nullable() && array.null_count() > 0 {
        let message = format!("the column {} cannot hold NULL", field.name());
        return Err(ParquetError::General(message));
    }
    let slices = match is_gzip {
        true => page_size::slices(array)?,
        false => vec![Arc::clone(array)],
    };
    for slice in slices {
        for (column, leaf) in leaves.iter_mut().zip(&compute_leaves(field, &slice)?) {
            column.write(leaf)?;
        }
    }
    Ok(())
}

impl fmt::Debug for ParquetWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ParquetWriter")
            .field("engine", &self.engine)
            .field("buffered_rows", &self.buffered_rows)
            .finish_non_exhaustive()
    }
}

//! Writes Parquet whose gzip goes through an [`Engine`].
//!
//! parquet has no hook for a compressor. So it encodes the gzip columns of a row
//! group uncompressed, and we deflate their pages on the way into the file.

mod page_size;
mod row_group;

use std::sync::Arc;
use std::{fmt, mem};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::Compression;
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use crate::engine::Engine;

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
    /// For each leaf column.
    is_gzip: Vec<bool>,
    /// Of the row group in progress, one for each leaf column.
    columns: Vec<ArrowColumnWriter>,
    buffered_rows: usize,
    /// After an error the columns may be out of step.
    has_failed: bool,
}

impl ParquetWriter {
    /// Starts a file. Content-defined chunking is not supported.
    pub fn try_new(
        schema: SchemaRef,
        properties: WriterProperties,
        engine: Arc<dyn Engine>,
    ) -> Result<Self> {
        if properties.content_defined_chunking().is_some() {
            return Err(ParquetError::NYI("content-defined chunking".to_owned()));
        }
        let converter = ArrowSchemaConverter::new().with_coerce_types(properties.coerce_types());
        let mut encoding = properties.clone().into_builder();
        let mut is_gzip = Vec::new();
        for leaf in converter.convert(&schema)?.columns() {
            let gzip = matches!(properties.compression(leaf.path()), Compression::GZIP(_));
            if gzip {
                encoding = page_size::limit(encoding, &properties, leaf.path())
                    .set_column_compression(leaf.path().clone(), Compression::UNCOMPRESSED);
            }
            is_gzip.push(gzip);
        }
        let writer = ArrowWriter::try_new(Vec::new(), Arc::clone(&schema), Some(encoding.build()))?;
        let (file, factory) = writer.into_serialized_writer()?;
        Ok(Self {
            file,
            factory,
            schema,
            engine,
            is_gzip,
            columns: Vec::new(),
            buffered_rows: 0,
            has_failed: false,
        })
    }

    /// Adds rows, and writes out each row group that they fill.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.check_usable()?;
        self.write_rows(batch)
            .inspect_err(|_| self.has_failed = true)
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
        let mut first_leaf = 0;
        for (field, array) in self.schema.fields().iter().zip(batch.columns()) {
            if !field.is_nullable() && array.null_count() > 0 {
                let message = format!("the column {} cannot hold NULL", field.name());
                return Err(ParquetError::General(message));
            }
            let slices = match self.is_gzip.get(first_leaf) {
                Some(true) => page_size::slices(array)?,
                _ => vec![Arc::clone(array)],
            };
            let mut leaf_count = 0;
            for slice in slices {
                let leaves = compute_leaves(field, &slice)?;
                for (column, leaf) in self.columns.iter_mut().skip(first_leaf).zip(&leaves) {
                    column.write(leaf)?;
                }
                leaf_count = leaves.len();
            }
            first_leaf += leaf_count;
        }
        self.buffered_rows += batch.num_rows();
        Ok(())
    }

    fn end_row_group(&mut self) -> Result<()> {
        if mem::take(&mut self.buffered_rows) == 0 {
            return Ok(());
        }
        let chunks = self
            .columns
            .drain(..)
            .map(ArrowColumnWriter::close)
            .collect::<Result<_>>()?;
        row_group::write(&mut self.file, chunks, &self.is_gzip, self.engine.as_ref())
    }
}

impl fmt::Debug for ParquetWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ParquetWriter")
            .field("engine", &self.engine)
            .field("buffered_rows", &self.buffered_rows)
            .finish_non_exhaustive()
    }
}

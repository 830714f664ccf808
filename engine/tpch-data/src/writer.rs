//! Writes one table as one Parquet file, encoding its row groups in parallel.

use std::fs::{File, Permissions};
use std::num::NonZero;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::{io, thread};

use arrow::array::RecordBatchReader;
use arrow::datatypes::Schema;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, compute_leaves};
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use parquet::basic::Compression;
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;

use crate::tables::Table;

/// Writes `table` under a hidden name in `dir`, then renames it to `path`.
pub(crate) fn write_atomically(
    table: &Table,
    scale: f64,
    dir: &Path,
    path: &Path,
) -> io::Result<()> {
    let partial = tempfile::Builder::new()
        .prefix(".partial-")
        // As any new file: the umask decides who may read it.
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(dir)?;
    write(table, scale, partial.as_file())?;
    partial.as_file().sync_all()?;
    partial.persist(path)?;
    Ok(())
}

fn write(table: &Table, scale: f64, file: &File) -> Result<()> {
    let row_groups = table.row_groups(scale);
    let schema = Arc::new(with_field_ids(&(table.part)(scale, 1, row_groups).schema()));
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .build();
    let (mut writer, factory) =
        ArrowWriter::try_new(file, schema.clone(), Some(properties))?.into_serialized_writer()?;
    let encode_row_group = &|(index, part)| {
        let columns = factory.create_column_writers(index)?;
        encode((table.part)(scale, part, row_groups), &schema, columns)
    };

    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    thread::scope(|scope| {
        // Threads take row groups in turn, so reading their queues in turn keeps the order.
        let queues: Vec<_> = (0..threads)
            .map(|first| {
                let (sender, queue) = mpsc::sync_channel(1);
                let share = (1..=row_groups).enumerate().skip(first).step_by(threads);
                scope.spawn(move || {
                    share
                        .map(encode_row_group)
                        .all(|done| sender.send(done).is_ok())
                });
                queue
            })
            .collect();
        for (_, queue) in (0..row_groups).zip(queues.iter().cycle()) {
            let stopped = |_| ParquetError::General("an encoding thread stopped".into());
            let chunks = queue.recv().map_err(stopped)??;
            let mut row_group = writer.next_row_group()?;
            for chunk in chunks {
                chunk.append_to_row_group(&mut row_group)?;
            }
            row_group.close()?;
        }
        writer.close().map(drop)
    })
}

fn encode(
    batches: Box<dyn RecordBatchReader>,
    schema: &Schema,
    mut columns: Vec<ArrowColumnWriter>,
) -> Result<Vec<ArrowColumnChunk>> {
    for batch in batches {
        let batch = batch?;
        for ((column, field), array) in columns.iter_mut().zip(schema.fields()).zip(batch.columns())
        {
            for leaf in compute_leaves(field, array)? {
                column.write(&leaf)?;
            }
        }
    }
    columns.into_iter().map(ArrowColumnWriter::close).collect()
}

fn with_field_ids(schema: &Schema) -> Schema {
    let fields = schema
        .fields()
        .iter()
        .zip(1..)
        .map(|(field, id): (_, u32)| {
            let metadata = [(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())];
            field.as_ref().clone().with_metadata(metadata.into())
        });
    Schema::new(fields.collect::<Vec<_>>())
}

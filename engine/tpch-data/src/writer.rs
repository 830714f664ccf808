//! Writes one table as one Parquet file, encoding its row groups in parallel.

use std::fs::{self, File, Permissions};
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

use crate::Error;

/// Writes `dir/<name>.parquet` with Snappy, unless it exists. `part` gives the rows of each
/// of the `row_groups`, counted from 1.
///
/// Blocks, and uses every core. The file appears only when it is complete.
pub fn write_table(
    dir: &Path,
    name: &str,
    row_groups: i32,
    part: impl Fn(i32) -> Box<dyn RecordBatchReader> + Sync,
) -> crate::Result<()> {
    fs::create_dir_all(dir).map_err(|source| Error::write(dir, source))?;
    let path = dir.join(format!("{name}.parquet"));
    if path.exists() {
        return Ok(());
    }
    write_atomically(dir, &path, row_groups, &part).map_err(|source| Error::write(&path, source))
}

type Part<'a> = &'a (dyn Fn(i32) -> Box<dyn RecordBatchReader> + Sync);

/// Writes under a hidden name in `dir`, then renames the file to `path`.
fn write_atomically(dir: &Path, path: &Path, row_groups: i32, part: Part) -> io::Result<()> {
    let partial = tempfile::Builder::new()
        .prefix(".partial-")
        // As any new file: the umask decides who may read it.
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(dir)?;
    write(partial.as_file(), row_groups, part)?;
    partial.as_file().sync_all()?;
    partial.persist(path)?;
    Ok(())
}

fn write(file: &File, row_groups: i32, part: Part) -> Result<()> {
    let schema = Arc::new(with_field_ids(&part(1).schema()));
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .build();
    let (mut writer, factory) =
        ArrowWriter::try_new(file, schema.clone(), Some(properties))?.into_serialized_writer()?;
    let encode_row_group = &|(index, number)| {
        let columns = factory.create_column_writers(index)?;
        encode(part(number), &schema, columns)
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

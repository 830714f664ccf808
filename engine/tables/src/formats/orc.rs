//! Opens an ORC file. `datafusion-orc` yields columns in the file's order, whatever was asked for.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use orc_rust::ArrowReaderBuilder;
use orc_rust::projection::ProjectionMask;
use orc_rust::reader::AsyncChunkReader;

use super::file::{Batches, Failure, StoredFile};

impl AsyncChunkReader for StoredFile {
    fn len(&mut self) -> BoxFuture<'_, io::Result<u64>> {
        std::future::ready(Ok(self.meta.size)).boxed()
    }

    fn get_bytes(&mut self, start: u64, length: u64) -> BoxFuture<'_, io::Result<Bytes>> {
        self.read(start..start.saturating_add(length))
            .map_err(io::Error::from)
            .boxed()
    }
}

pub(super) async fn open(
    file: StoredFile,
    part: Range<u64>,
    wanted: Option<&Schema>,
    batch_rows: usize,
) -> Result<(SchemaRef, Batches), Failure> {
    let mut reader = ArrowReaderBuilder::try_new_async(file).await?;
    if let Some(wanted) = wanted {
        let names: Vec<&str> = wanted
            .fields()
            .iter()
            .map(|field| field.name().as_str())
            .collect();
        let columns = ProjectionMask::named_roots(reader.file_metadata().root_data_type(), &names);
        reader = reader.with_projection(columns);
    }
    let stripes = reader.with_file_byte_range(part.start as usize..part.end as usize);
    let batches = stripes.with_batch_size(batch_rows).build_async();
    Ok((batches.schema(), batches.map_err(Failure::from).boxed()))
}

//! An Arrow IPC file of one batch.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::error::ArrowError;
use arrow::ipc::convert::fb_to_schema;
use arrow::ipc::reader::{FileDecoder, read_footer_length};
use arrow::ipc::writer::FileWriter;
use arrow::ipc::{Block, root_as_footer};
use bytes::Bytes;

pub(super) fn write(batch: &RecordBatch) -> Result<Bytes, ArrowError> {
    let mut writer = FileWriter::try_new(vec![], batch.schema_ref())?;
    writer.write(batch)?;
    Ok(writer.into_inner()?.into())
}

/// The arrays are checked, and share the memory of `file` if that is aligned. It may panic on damage.
pub(super) fn read(file: Bytes) -> Result<RecordBatch, ArrowError> {
    let damaged = || ArrowError::IpcError("it is truncated or damaged".to_owned());
    let (rest, trailer) = file.split_last_chunk().ok_or_else(damaged)?;
    let start = rest
        .len()
        .checked_sub(read_footer_length(*trailer)?)
        .ok_or_else(damaged)?;
    let footer = root_as_footer(&rest[start..]).map_err(|_| damaged())?;
    let schema = fb_to_schema(footer.schema().ok_or_else(damaged)?);
    let mut decoder = FileDecoder::new(Arc::new(schema), footer.version());
    let buffer = Buffer::from(file.clone());
    let bytes_of = |block: &Block| {
        let (offset, length) = (
            block.offset() as usize,
            (block.bodyLength() as usize).saturating_add(block.metaDataLength() as usize),
        );
        let fits = offset.saturating_add(length) <= buffer.len();
        fits.then(|| buffer.slice_with_length(offset, length))
            .ok_or_else(damaged)
    };
    for block in footer.dictionaries().iter().flatten() {
        decoder.read_dictionary(block, &bytes_of(block)?)?;
    }
    let blocks = footer.recordBatches().filter(|blocks| blocks.len() == 1);
    let block = blocks.ok_or_else(damaged)?.get(0);
    decoder
        .read_record_batch(block, &bytes_of(block)?)?
        .ok_or_else(damaged)
}

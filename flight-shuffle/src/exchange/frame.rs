//! Batches as messages, and back. They travel in the cache's column encoding, in which numbers
//! are as narrow as their range allows, and strings that repeat are codes.

use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::arrow::ipc::convert::try_schema_from_flatbuffer_bytes;
use datafusion::arrow::ipc::writer::{DictionaryTracker, IpcDataGenerator, IpcWriteOptions};
use datafusion::common::{Result, exec_err};
use nearside_columns::{Chunk, ChunkBatch, Rows, SLICE_ROWS, Validation, gather, is_view, joined};
use nearside_operators::{batch_of, compacted_column};
use nearside_qat_io::Engine;

use crate::Fault;
use crate::protocol::MAX_MESSAGE_BYTES;

/// What the column encoding needs.
const ALIGNMENT: usize = 16;
/// The encoder gives up coding strings if nearly all in the first slice differ, so that is short.
const FIRST_STRINGS: usize = 256;

/// One batch. The header has its rows, and the length of its body before any gzip, each as a
/// little-endian `u32`. The body has the parts of each column.
#[derive(Clone)]
pub(super) struct Frame {
    pub(super) header: Bytes,
    pub(super) body: Bytes,
    pub(super) is_gzip: bool,
}

impl Frame {
    /// The same with its body in gzip, unless that is no smaller.
    pub(super) fn deflated(self, engine: &(dyn Engine + 'static)) -> Result<Self> {
        let mut packed = vec![];
        engine.gzip_message(&self.body, &mut packed)?;
        Ok(match packed.len() < self.body.len() {
            true => Self {
                body: packed.into(),
                is_gzip: true,
                ..self
            },
            false => self,
        })
    }

    pub(super) fn bytes(&self) -> usize {
        self.header.len() + self.body.len()
    }
}

/// As an Arrow IPC message.
pub(super) fn schema_header(schema: &Schema) -> Bytes {
    let encoded = IpcDataGenerator::default().schema_to_bytes_with_dictionary_tracker(
        schema,
        &mut DictionaryTracker::new(false),
        &IpcWriteOptions::default(),
    );
    encoded.ipc_message.into()
}

/// The rows of each slice of a column.
fn slices(data_type: &DataType, rows: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    let first = match is_view(data_type) && rows > 4 * FIRST_STRINGS {
        true => FIRST_STRINGS,
        false => SLICE_ROWS.min(rows),
    };
    let rest = (first..rows).step_by(SLICE_ROWS);
    std::iter::once(0..first).chain(rest.map(move |start| start..rows.min(start + SLICE_ROWS)))
}

/// It depends on no earlier batch, so it can wait in a spool.
pub(super) fn encode(batch: &RecordBatch) -> Result<Frame> {
    let mut parts = vec![];
    for column in batch.columns() {
        let data_type = column.data_type();
        let slice = |rows: Range<usize>| {
            let slice = column.slice(rows.start, rows.len());
            match is_view(data_type) {
                true => Ok(slice),
                // Nested values are written with all their buffers, which may be a row group's.
                false => compacted_column(&slice),
            }
        };
        let slices = slices(data_type, column.len()).map(slice);
        let slices = slices.collect::<Result<Vec<_>>>()?;
        parts.extend(nearside_columns::encode(data_type, &slices)?);
    }
    let body = ChunkBatch::from_parts(parts).to_bytes();
    if body.len().max(batch.num_rows()) > MAX_MESSAGE_BYTES {
        return exec_err!(
            "a batch has over 2 GiB, which is too much for a message between workers"
        );
    }
    let header = [batch.num_rows(), body.len()].map(|count| (count as u32).to_le_bytes());
    Ok(Frame {
        header: header.concat().into(),
        body,
        is_gzip: false,
    })
}

/// Reads the frames of one partition.
#[derive(Clone)]
pub(super) struct FrameDecoder {
    schema: SchemaRef,
    engine: Arc<dyn Engine>,
}

impl FrameDecoder {
    pub(super) fn new(schema_header: &[u8], engine: Arc<dyn Engine>) -> Result<Self> {
        let schema = Arc::new(try_schema_from_flatbuffer_bytes(schema_header)?);
        Ok(Self { schema, engine })
    }

    /// `None` if it has no rows.
    pub(super) fn decode(&self, mut frame: Frame) -> Result<Option<RecordBatch>> {
        let malformed = || Fault::malformed("a batch from a worker");
        let mut count = || {
            let count = frame.header.try_get_u32_le().ok().map(|it| it as usize);
            let count = count.filter(|&count| count <= MAX_MESSAGE_BYTES);
            count.ok_or_else(malformed)
        };
        let (rows, length, mut body) = (count()?, count()?, frame.body);
        if frame.is_gzip {
            let mut inflated = vec![];
            self.engine.gunzip_append(&body, length, &mut inflated)?;
            body = inflated.into();
        }
        if body.len() != length {
            return Err(malformed().into());
        }
        if body.as_ptr().align_offset(ALIGNMENT) != 0 {
            body = joined(&[body]);
        }
        let (mut parts, mut columns) = (ChunkBatch::read(body)?.into_parts().into_iter(), vec![]);
        for data_type in self.schema.fields().iter().map(|field| field.data_type()) {
            // The first is its dictionary.
            let own = parts.by_ref().take(1 + slices(data_type, rows).count());
            let chunk = Chunk::parse(data_type, own.collect(), Validation::FULL)?;
            let pieces = chunk.slices.iter().map(|it| (it, Rows::Run(0..it.len())));
            columns.push(gather(data_type, &pieces.collect::<Vec<_>>())?);
        }
        let batch = batch_of(self.schema.clone(), columns, rows)?;
        Ok((rows > 0).then_some(batch))
    }
}

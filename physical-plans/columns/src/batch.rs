//! Several encoded columns with the same rows: a node's reply, or a piece of a cached result.

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use arrow::error::Result;
use bytes::{Buf, Bytes};

use crate::format::malformed;
use crate::{Chunk, FORMAT_VERSION, Rows, SLICE_ROWS, Validation, encode, gather};

const ALIGNMENT: usize = 16;

/// Record batches in the compact encoding.
///
/// The first part lists, as little-endian `u32`: the format version, the number
/// of columns, the number of slices, and the rows of each slice. The parts of
/// each column follow.
#[derive(Debug, Clone)]
pub struct ChunkBatch {
    parts: Vec<Bytes>,
}

impl ChunkBatch {
    /// Encodes `batches`, which all have `schema`.
    pub fn encode(schema: &SchemaRef, batches: &[RecordBatch]) -> Result<Self> {
        let slices: Vec<RecordBatch> = batches
            .iter()
            .flat_map(|batch| {
                let rows = batch.num_rows();
                let starts = (0..rows).step_by(SLICE_ROWS);
                starts.map(move |start| batch.slice(start, (rows - start).min(SLICE_ROWS)))
            })
            .collect();
        let head = [FORMAT_VERSION as usize, schema.fields().len(), slices.len()]
            .into_iter()
            .chain(slices.iter().map(RecordBatch::num_rows));
        let mut parts = vec![head.flat_map(|n| (n as u32).to_le_bytes()).collect()];
        for (column, field) in schema.fields().iter().enumerate() {
            let arrays: Vec<ArrayRef> = slices.iter().map(|s| s.column(column).clone()).collect();
            parts.extend(encode(field.data_type(), &arrays)?);
        }
        Ok(Self { parts })
    }

    /// From what [`Self::into_parts`] gave. Each part must be 16-byte aligned.
    pub fn from_parts(parts: Vec<Bytes>) -> Self {
        Self { parts }
    }

    /// The bytes, in pieces of bounded size.
    pub fn into_parts(self) -> Vec<Bytes> {
        self.parts
    }

    /// Appends the parts, each behind its length and aligned. So must `out` be.
    pub fn write(&self, out: &mut Vec<u8>) {
        let size = |part: &Bytes| ALIGNMENT + part.len().next_multiple_of(ALIGNMENT);
        out.reserve(self.parts.iter().map(size).sum());
        for part in &self.parts {
            out.extend_from_slice(&(part.len() as u128).to_le_bytes());
            out.extend_from_slice(part);
            out.resize(out.len().next_multiple_of(ALIGNMENT), 0);
        }
    }

    /// As one run of bytes.
    pub fn to_bytes(&self) -> Bytes {
        let mut out = vec![];
        self.write(&mut out);
        out.into()
    }

    /// From what [`Self::to_bytes`] gave, however it was cut.
    pub fn from_frames(frames: &[Bytes]) -> Result<Self> {
        Self::read(crate::joined(frames))
    }

    /// From what [`Self::write`] appended.
    pub fn read(mut rest: Bytes) -> Result<Self> {
        let mut parts = Vec::new();
        while !rest.is_empty() {
            let len = rest.try_get_u128_le().map_err(|_| malformed())?;
            let len = usize::try_from(len).ok().filter(|&len| len <= rest.len());
            let len = len.ok_or_else(malformed)?;
            parts.push(rest.slice(..len));
            rest.advance(len.next_multiple_of(ALIGNMENT).min(rest.len()));
        }
        Ok(Self { parts })
    }

    /// The batches again, with the `projection` columns of `schema`, each made when it is asked for.
    pub fn decode(
        self,
        schema: &SchemaRef,
        projection: &[usize],
        validation: Validation,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let (head, parts) = self.parts.split_first().ok_or_else(malformed)?;
        let head: Vec<usize> = head
            .chunks_exact(4)
            .map(|mut number| number.get_u32_le() as usize)
            .collect();
        let [version, columns, slices, lengths @ ..] = head.as_slice() else {
            return Err(malformed());
        };
        let consistent = *version == FORMAT_VERSION as usize
            && *columns == schema.fields().len()
            && *slices == lengths.len()
            && parts.len() == columns * (slices + 1);
        if !consistent {
            return Err(malformed());
        }

        let output = SchemaRef::new(schema.project(projection)?);
        let mut chunks = Vec::with_capacity(projection.len());
        for &column in projection {
            let parts = parts[column * (slices + 1)..][..slices + 1].to_vec();
            let chunk = Chunk::parse(schema.field(column).data_type(), parts, validation)?;
            if !chunk
                .slices
                .iter()
                .map(|s| s.len())
                .eq(lengths.iter().copied())
            {
                return Err(malformed());
            }
            chunks.push(chunk);
        }

        let lengths = lengths.to_vec();
        Ok(lengths.into_iter().enumerate().map(move |(slice, rows)| {
            let arrays = chunks
                .iter()
                .map(|chunk| {
                    gather(
                        &chunk.data_type,
                        &[(&chunk.slices[slice], Rows::Run(0..rows))],
                    )
                })
                .collect::<Result<_>>()?;
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            RecordBatch::try_new_with_options(output.clone(), arrays, &options)
        }))
    }
}

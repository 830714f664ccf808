//! What every output format does.

use nearside::datafusion::arrow::array::RecordBatch;
use nearside::datafusion::arrow::error::ArrowError;

use crate::failure::Result;

/// Turns one result into text, a batch at a time.
pub(crate) trait Renderer {
    fn batch(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<(), ArrowError>;

    /// No batch has come for a while: write the rows that are held back.
    fn pause(&mut self, _out: &mut Vec<u8>) {}

    fn finish(&mut self, out: &mut Vec<u8>);
}

//! The engine that runs on the CPU.

use std::{fmt, io};

use libdeflater::{CompressionLvl, Compressor};
use parking_lot::Mutex;

use super::usage::{self, Counters, SOFTWARE};
use super::{Engine, Usage, append_zeroed, libdeflate};

/// Higher levels are much slower on Parquet pages, and little smaller.
const LEVEL: i32 = 1;

#[derive(Default)]
pub(super) struct Software {
    /// Kept because each holds some hundred KiB of tables.
    idle_compressors: Mutex<Vec<Compressor>>,
    pub(super) counters: Counters,
}

impl fmt::Debug for Software {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Software").field(&self.counters).finish()
    }
}

impl Engine for Software {
    fn name(&self) -> &'static str {
        "software (libdeflate)"
    }

    fn gunzip(&self, input: &[u8], output: &mut [u8]) -> io::Result<()> {
        libdeflate::gunzip(input, output)?;
        self.counters.inflated(output.len());
        Ok(())
    }

    fn gunzip_append(&self, input: &[u8], size: usize, output: &mut Vec<u8>) -> io::Result<()> {
        libdeflate::gunzip_append(input, size, output)?;
        self.counters.inflated(size);
        Ok(())
    }

    fn gzip(&self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        let idle = self.idle_compressors.lock().pop();
        let mut compressor =
            idle.unwrap_or_else(|| Compressor::new(CompressionLvl::new(LEVEL).unwrap_or_default()));
        let (start, bound) = (output.len(), compressor.gzip_compress_bound(input.len()));
        let produced = append_zeroed(output, bound, |room| {
            compressor
                .gzip_compress(input, room)
                .map_err(io::Error::other)
        })?;
        output.truncate(start + produced);
        self.idle_compressors.lock().push(compressor);
        self.counters.deflated(input.len());
        Ok(())
    }

    fn usage(&self) -> Vec<Usage> {
        usage::report(&[(SOFTWARE, &self.counters)])
    }

    fn count_streamed(&self, inflated_bytes: usize) {
        self.counters.inflated(inflated_bytes);
    }
}

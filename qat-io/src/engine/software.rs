//! The engine that runs on the CPU.

use std::sync::Arc;
use std::{fmt, io};

use libdeflater::Compressor;
use parking_lot::Mutex;

use super::interface::Engine;
use super::libdeflate;
use super::usage::{self, EngineCounters, SOFTWARE, Usage};

/// The engine that needs no hardware.
pub fn software_engine() -> Arc<dyn Engine> {
    Arc::new(Software::default())
}

#[derive(Default)]
pub(super) struct Software {
    /// Kept because each holds some hundred KiB of tables.
    idle_compressors: Mutex<Vec<Compressor>>,
    pub(super) counters: EngineCounters,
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

    fn inflate_raw(&self, input: &[u8], output: &mut [u8]) -> io::Result<usize> {
        libdeflate::inflate_raw(input, output).inspect(|&size| self.counters.inflated(size))
    }

    fn gzip(&self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        let idle = self.idle_compressors.lock().pop();
        let mut compressor = idle.unwrap_or_else(libdeflate::compressor);
        libdeflate::gzip(&mut compressor, input, output)?;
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

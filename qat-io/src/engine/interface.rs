//! What every engine does.

use std::fmt::Debug;
use std::io;
use std::sync::LazyLock;

use super::libdeflate::{self, append_zeroed};
use super::usage::Usage;

/// The most plain bytes in a gzip member that QAT hardware handles.
pub(crate) const MAX_HARDWARE_BYTES: usize = nearside_qatzip_sys::QZ_HW_BUFF_MAX_SZ as usize;
const MAX_THREADS_PER_OBJECT: usize = 8;

/// Something that inflates and deflates gzip. Calls block.
pub trait Engine: Debug + Send + Sync {
    /// What does the work, as shown to users.
    fn name(&self) -> &'static str;

    /// Inflates all the gzip members of `input` into `output`. It is an error
    /// if they hold more or fewer bytes than `output`, or fail their checksum.
    fn gunzip(&self, input: &[u8], output: &mut [u8]) -> io::Result<()>;

    /// Like [`gunzip`](Self::gunzip), but appends the `size` bytes, which need
    /// not be zeroed first. An error leaves `output` as it was.
    fn gunzip_append(&self, input: &[u8], size: usize, output: &mut Vec<u8>) -> io::Result<()> {
        append_zeroed(output, size, |room| self.gunzip(input, room))
    }

    /// Inflates one raw deflate stream, which has neither a size nor a checksum, and returns its
    /// size. It is an error if the stream ends early or does not fit `output`.
    fn inflate_raw(&self, input: &[u8], output: &mut [u8]) -> io::Result<usize> {
        libdeflate::inflate_raw(input, output)
    }

    /// Whether it hands work to a device, or to the library of one.
    fn has_device(&self) -> bool {
        false
    }

    /// Appends `input` to `output` as one gzip member with a plain header.
    fn gzip(&self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        libdeflate::gzip(&mut libdeflate::compressor(), input, output)
    }

    /// What `qat-hardware`, `qat-software` and `software` have each done so far.
    /// Empty for an engine that does not count.
    fn usage(&self) -> Vec<Usage> {
        Vec::new()
    }

    /// Counts as software's the bytes of a stream that was inflated beside the
    /// engine, because its size was unknown.
    fn count_streamed(&self, _inflated_bytes: usize) {}

    /// How many calls one reader should keep in flight. More than one pays only
    /// where a call waits for a device.
    fn calls_in_flight(&self) -> usize {
        1
    }
}

/// How many threads work at once on one whole object.
pub(crate) fn threads_per_object(engine: &dyn Engine) -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    engine
        .calls_in_flight()
        .max(MAX_THREADS_PER_OBJECT.min(*CORES))
}

impl dyn Engine {
    /// Appends `input` as members that hardware can inflate, with [`Engine::gunzip`].
    pub fn gzip_message(&self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        input
            .chunks(MAX_HARDWARE_BYTES / 2)
            .try_for_each(|member| self.gzip(member, output))
    }

    /// Its usage as metrics: a name, what it counts, and the count.
    pub fn counters(&self) -> Vec<(String, &'static str, u64)> {
        let of = |usage: Usage| {
            let name = |what| format!("gzip_{}_{what}", usage.name.replace('-', "_"));
            [
                (
                    name("inflated_bytes"),
                    "Bytes that it inflated",
                    usage.inflated_bytes,
                ),
                (
                    name("deflated_bytes"),
                    "Bytes that it deflated",
                    usage.deflated_bytes,
                ),
                (
                    name("fallbacks"),
                    "Calls that software did in its place",
                    usage.fallbacks,
                ),
            ]
        };
        self.usage().into_iter().flat_map(of).collect()
    }
}

//! libdeflate's gzip.
//!
//! The crate `libdeflater` builds and links the library, but hides where a member
//! ends and wants its output initialized. So we declare the decoder ourselves.

use std::ffi::{c_int, c_void};
use std::io::{self, ErrorKind};
use std::ptr::NonNull;

use libdeflater::{CompressionLvl, Compressor};

use crate::member::damaged;

/// Higher levels are much slower on Parquet pages, and little smaller.
const LEVEL: i32 = 1;
const SUCCESS: c_int = 0;
const INSUFFICIENT_SPACE: c_int = 3;

unsafe extern "C" {
    safe fn libdeflate_alloc_decompressor() -> Option<NonNull<c_void>>;
    fn libdeflate_free_decompressor(decompressor: NonNull<c_void>);
    fn libdeflate_gzip_decompress_ex(
        decompressor: NonNull<c_void>,
        input: *const u8,
        input_bytes: usize,
        output: *mut u8,
        output_bytes: usize,
        consumed: &mut usize,
        produced: &mut usize,
    ) -> c_int;
}

struct Decompressor(NonNull<c_void>);

impl Drop for Decompressor {
    fn drop(&mut self) {
        // SAFETY: libdeflate allocated it, and nothing uses it after this.
        unsafe { libdeflate_free_decompressor(self.0) }
    }
}

pub(super) fn gunzip(input: &[u8], output: &mut [u8]) -> io::Result<()> {
    // SAFETY: the slice is writable for its whole length, and borrowed exclusively.
    unsafe { gunzip_raw(input, output.as_mut_ptr(), output.len()) }
}

pub(super) fn gunzip_append(input: &[u8], size: usize, output: &mut Vec<u8>) -> io::Result<()> {
    output.try_reserve(size)?;
    let room = output.spare_capacity_mut().as_mut_ptr().cast();
    // SAFETY: `size` bytes were just reserved there.
    unsafe { gunzip_raw(input, room, size) }?;
    // SAFETY: success means that all of them were written.
    unsafe { output.set_len(output.len() + size) };
    Ok(())
}

/// Succeeds only if the members of `input` fill exactly `size` bytes.
///
/// # Safety
///
/// `output` must be writable for `size` bytes that do not overlap `input`.
unsafe fn gunzip_raw(mut input: &[u8], output: *mut u8, size: usize) -> io::Result<()> {
    let decompressor = Decompressor(libdeflate_alloc_decompressor().ok_or(ErrorKind::OutOfMemory)?);
    let mut filled = 0;
    loop {
        let (mut consumed, mut produced) = (0, 0);
        // SAFETY: libdeflate stays within the lengths that it is given, so `filled <= size`.
        let status = unsafe {
            libdeflate_gzip_decompress_ex(
                decompressor.0,
                input.as_ptr(),
                input.len(),
                output.add(filled),
                size - filled,
                &mut consumed,
                &mut produced,
            )
        };
        match status {
            SUCCESS => {}
            INSUFFICIENT_SPACE => {
                return Err(damaged(format!(
                    "holds more than its declared {size} bytes"
                )));
            }
            _ => return Err(damaged("is corrupt or ends early")),
        }
        filled += produced;
        input = &input[consumed..];
        if input.is_empty() {
            break;
        }
    }
    if filled < size {
        return Err(damaged(format!("of {size} declared bytes ends early")));
    }
    Ok(())
}

pub(super) fn inflate_raw(input: &[u8], output: &mut [u8]) -> io::Result<usize> {
    let inflated = libdeflater::Decompressor::new().deflate_decompress(input, output);
    inflated.map_err(|error| io::Error::new(ErrorKind::InvalidData, error))
}

pub(super) fn compressor() -> Compressor {
    Compressor::new(CompressionLvl::new(LEVEL).unwrap_or_default())
}

/// Appends `input` to `output` as one member.
pub(super) fn gzip(
    compressor: &mut Compressor,
    input: &[u8],
    output: &mut Vec<u8>,
) -> io::Result<()> {
    let (start, bound) = (output.len(), compressor.gzip_compress_bound(input.len()));
    let produced = append_zeroed(output, bound, |room| {
        compressor
            .gzip_compress(input, room)
            .map_err(io::Error::other)
    })?;
    output.truncate(start + produced);
    Ok(())
}

/// Appends `size` bytes for `fill` to write, and takes them back if it fails.
pub(super) fn append_zeroed<T>(
    output: &mut Vec<u8>,
    size: usize,
    fill: impl FnOnce(&mut [u8]) -> io::Result<T>,
) -> io::Result<T> {
    let start = output.len();
    output.try_reserve(size)?;
    output.resize(start + size, 0);
    fill(&mut output[start..]).inspect_err(|_| output.truncate(start))
}

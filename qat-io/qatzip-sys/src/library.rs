//! Loads the library, once for the process.

use std::ffi::{c_int, c_uchar, c_uint};
use std::mem::ManuallyDrop;
use std::sync::OnceLock;

use crate::{QzSession, QzSessionParamsDeflate};

const FILE_NAME: &str = "libqatzip.so.3";
const LOG_NONE: c_uint = 0;

/// `(session, src, src_len, dest, dest_len, last)`
pub type Compress = unsafe extern "C" fn(
    *mut QzSession,
    *const u8,
    *mut c_uint,
    *mut u8,
    *mut c_uint,
    c_uint,
) -> c_int;
/// `(session, src, src_len, dest, dest_len)`. It reads 24 bytes of `src`, whatever `src_len` says.
pub type Decompress =
    unsafe extern "C" fn(*mut QzSession, *const u8, *mut c_uint, *mut u8, *mut c_uint) -> c_int;

/// The functions of QATzip. Lengths go in as what is there, and come back as
/// what was consumed and produced.
#[derive(Debug)]
pub struct Library {
    /// `qzInit(session, sw_backup)`
    pub init: unsafe extern "C" fn(*mut QzSession, c_uchar) -> c_int,
    /// `qzGetDefaultsDeflate(params)`
    pub get_defaults_deflate: unsafe extern "C" fn(*mut QzSessionParamsDeflate) -> c_int,
    /// `qzSetupSessionDeflate(session, params)`
    pub setup_session_deflate:
        unsafe extern "C" fn(*mut QzSession, *mut QzSessionParamsDeflate) -> c_int,
    /// `qzCompress`
    pub compress: Compress,
    /// `qzDecompress`
    pub decompress: Decompress,
    /// `qzSWCompress`, to which `qzCompress` leads in software, or else that one itself.
    ///
    /// The header does not declare it. But without a device `qzCompress` looks for
    /// one on every call, prints a line, and leaks one of the process's 1024 thread keys.
    pub compress_in_software: Compress,
    /// `qzSWDecompressMulti`, which is the same to `qzDecompress`.
    pub decompress_in_software: Decompress,
    /// `qzSWDecompress`, which stops at the end of the first stream. The header does not declare it.
    pub decompress_one_in_software: Option<Decompress>,
    /// `qzTeardownSession(session)`
    pub teardown_session: unsafe extern "C" fn(*mut QzSession) -> c_int,
}

impl Library {
    /// Loads QATzip from where the dynamic linker looks, and silences its log.
    pub fn load() -> Result<&'static Self, &'static str> {
        static LOADED: OnceLock<Result<Library, String>> = OnceLock::new();
        let load = || open().map_err(|cause| format!("cannot load QATzip ({cause})"));
        LOADED.get_or_init(load).as_ref().map_err(String::as_str)
    }
}

fn open() -> Result<Library, libloading::Error> {
    // SAFETY: loading runs QATzip's initializers, which ask nothing of the caller.
    let file = unsafe { libloading::Library::new(FILE_NAME) }?;
    // Never unloaded: it starts threads and registers an exit handler.
    let file = ManuallyDrop::new(file);
    // SAFETY: the type is the header's. Older versions lack the function.
    if let Ok(set) = unsafe { file.get::<extern "C" fn(c_uint) -> c_uint>(b"qzSetLogLevel\0") } {
        set(LOG_NONE);
    }
    // SAFETY: each field has its function's type in QATzip, and the code stays loaded.
    unsafe {
        let compress = *file.get(b"qzCompress\0")?;
        let decompress = *file.get(b"qzDecompress\0")?;
        Ok(Library {
            init: *file.get(b"qzInit\0")?,
            get_defaults_deflate: *file.get(b"qzGetDefaultsDeflate\0")?,
            setup_session_deflate: *file.get(b"qzSetupSessionDeflate\0")?,
            compress,
            decompress,
            compress_in_software: file.get(b"qzSWCompress\0").map_or(compress, |found| *found),
            decompress_in_software: file
                .get(b"qzSWDecompressMulti\0")
                .map_or(decompress, |found| *found),
            decompress_one_in_software: file.get(b"qzSWDecompress\0").ok().map(|found| *found),
            teardown_session: *file.get(b"qzTeardownSession\0")?,
        })
    }
}

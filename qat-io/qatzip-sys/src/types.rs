//! The structures and constants of `qatzip.h`, under the header's names.

use std::ffi::{c_int, c_long, c_uchar, c_uint, c_ulong, c_void};

/// Success.
pub const QZ_OK: c_int = 0;
/// The library was initialized before.
pub const QZ_DUPLICATE: c_int = 1;
/// As a session's status: it works in software.
pub const QZ_NO_HW: c_int = 11;
/// There is no device, and software was not allowed.
pub const QZ_NOSW_NO_HW: c_int = -101;
/// Every instance of the device is busy, and software was not allowed.
pub const QZ_NOSW_NO_INST_ATTACH: c_int = -103;
/// A session that both compresses and decompresses.
pub const QZ_DIR_BOTH: c_uint = 2;
/// Raw deflate streams, each after its length in four bytes.
pub const QZ_DEFLATE_4B: c_uint = 0;
/// Gzip members with the plain header of ten bytes.
pub const QZ_DEFLATE_GZIP: c_uint = 1;
/// The largest `hw_buff_sz`.
pub const QZ_HW_BUFF_MAX_SZ: c_uint = 512 * 1024;
/// The default `input_sz_thrshold`.
pub const QZ_COMP_THRESHOLD_DEFAULT: c_uint = 1024;

/// `QzSession_T`. One thread at a time may use it. The default is not yet set up.
#[derive(Debug, Default)]
#[repr(C)]
pub struct QzSession {
    /// [`QZ_OK`] if calls go to a device.
    pub hw_session_stat: c_long,
    /// The status of the latest call.
    pub thd_sess_stat: c_int,
    /// The library's own state, which `qzTeardownSession` frees.
    pub internal: *mut c_void,
    /// Bytes consumed.
    pub total_in: c_ulong,
    /// Bytes produced.
    pub total_out: c_ulong,
}

/// `QzSessionParamsCommon_T`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct QzSessionParamsCommon {
    /// A `QzDirection_T`.
    pub direction: c_uint,
    /// From 1 to 9.
    pub comp_lvl: c_uint,
    /// Deflate or a kind of LZ4.
    pub comp_algorithm: c_uchar,
    /// How often the process may fork.
    pub max_forks: c_uint,
    /// 1 lets the library do in software what the device does not.
    pub sw_backup: c_uchar,
    /// The most plain bytes in a member that the device handles. One value a process.
    pub hw_buff_sz: c_uint,
    /// The buffer of the streaming calls.
    pub strm_buff_sz: c_uint,
    /// Less input than this is compressed in software, whatever `sw_backup` says.
    pub input_sz_thrshold: c_uint,
    /// A call of more requests than this starts a thread.
    pub req_cnt_thrshold: c_uint,
    /// Calls to let pass before a device that did not start is tried again.
    pub wait_cnt_thrshold: c_uint,
    /// A `QzPollingMode_T`.
    pub polling_mode: c_uint,
    /// 1 lets the library choose software when that seems faster.
    pub is_sensitive_mode: c_uint,
}

/// `QzSessionParamsDeflate_T`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct QzSessionParamsDeflate {
    /// What every algorithm has.
    pub common_params: QzSessionParamsCommon,
    /// A `QzHuffmanHdr_T`.
    pub huffman_hdr: c_uint,
    /// A `QzDataFormat_T`.
    pub data_fmt: c_uint,
}

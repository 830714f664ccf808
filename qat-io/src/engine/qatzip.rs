//! QATzip as a [`Device`].

use std::ffi::{c_int, c_long, c_uint};
use std::io::{self, ErrorKind};
use std::path::Path;

use nearside_qatzip_sys::{
    Compress, Decompress, Library, QZ_COMP_THRESHOLD_DEFAULT, QZ_DEFLATE_4B, QZ_DEFLATE_GZIP,
    QZ_DIR_BOTH, QZ_DUPLICATE, QZ_HW_BUFF_MAX_SZ, QZ_NO_HW, QZ_NOSW_NO_HW, QZ_NOSW_NO_INST_ATTACH,
    QZ_OK, QzSession, QzSessionParamsDeflate,
};
use parking_lot::Mutex;

use super::device::{Device, DeviceSession, MIN_MEMBER_BYTES, Progress};

/// Not 9, which QATzip does in software on older devices without saying so.
const LEVEL: c_uint = 6;

#[derive(Clone, Copy, Debug)]
pub(super) struct Qatzip {
    library: &'static Library,
    is_hardware: bool,
}

impl Qatzip {
    /// Asked before QATzip is, which complains on standard error if there is none.
    pub(super) fn may_have_driver() -> bool {
        ["/dev/vfio", "/dev/qat_adf_ctl"]
            .iter()
            .any(|path| Path::new(path).exists())
    }

    pub(super) fn hardware() -> io::Result<Self> {
        Self::load(true)
    }

    pub(super) fn software() -> io::Result<Self> {
        Self::load(false)
    }

    fn load(is_hardware: bool) -> io::Result<Self> {
        let library =
            Library::load().map_err(|error| io::Error::new(ErrorKind::NotFound, error))?;
        Ok(Self {
            library,
            is_hardware,
        })
    }
}

impl Device for Qatzip {
    fn is_hardware(&self) -> bool {
        self.is_hardware
    }

    fn open_session(&self) -> io::Result<Box<dyn DeviceSession>> {
        Ok(self.session_for(QZ_DEFLATE_GZIP)?)
    }
}

impl Qatzip {
    fn session_for(&self, format: c_uint) -> io::Result<Box<QatzipSession>> {
        let library = self.library;
        let (compress, decompress) = if self.is_hardware {
            (library.compress, library.decompress)
        } else {
            (library.compress_in_software, library.decompress_in_software)
        };
        let mut session = Box::new(QatzipSession {
            device: *self,
            compress,
            decompress,
            raw: QzSession::default(),
            for_raw_streams: None,
        });
        if self.is_hardware {
            session.start_device()?;
        }
        let mut params = QzSessionParamsDeflate::default();
        // SAFETY: `params` is writable and of the type that the function fills.
        let status = unsafe { (library.get_defaults_deflate)(&mut params) };
        check("qzGetDefaultsDeflate", status)?;
        params.data_fmt = format;
        let common = &mut params.common_params;
        common.direction = QZ_DIR_BOTH;
        common.comp_lvl = LEVEL;
        // Nothing reports who did the work. With software forbidden, success means hardware.
        common.sw_backup = u8::from(!self.is_hardware);
        common.hw_buff_sz = QZ_HW_BUFF_MAX_SZ;
        common.input_sz_thrshold = QZ_COMP_THRESHOLD_DEFAULT;
        common.is_sensitive_mode = 0;
        // SAFETY: the session is not yet set up, the box keeps it in place, and `params` is copied.
        let status = unsafe { (library.setup_session_deflate)(&mut session.raw, &mut params) };
        check("qzSetupSessionDeflate", status)?;

        if !self.is_hardware {
            // Keeps the session off a device that the machine may have.
            session.raw.hw_session_stat = QZ_NO_HW.into();
        } else if session.raw.hw_session_stat != c_long::from(QZ_OK) {
            return Err(no_device());
        }
        Ok(session)
    }
}

struct QatzipSession {
    device: Qatzip,
    compress: Compress,
    decompress: Decompress,
    raw: QzSession,
    /// A session has one format.
    for_raw_streams: Option<Box<QatzipSession>>,
}

impl QatzipSession {
    fn start_device(&mut self) -> io::Result<()> {
        // Each search that fails leaks a thread key, so there is only one.
        static FAILED_START: Mutex<Option<c_int>> = Mutex::new(None);
        const NO_SOFTWARE_BACKUP: u8 = 0;

        let mut failed_start = FAILED_START.lock();
        if failed_start.is_none() {
            // SAFETY: the session is blank and writable.
            let status = unsafe { (self.device.library.init)(&mut self.raw, NO_SOFTWARE_BACKUP) };
            *failed_start = Some(status).filter(|status| ![QZ_OK, QZ_DUPLICATE].contains(status));
        }
        check("qzInit", failed_start.unwrap_or(QZ_OK))
    }
}

// SAFETY: QATzip ties a session to no thread, and `&mut self` keeps its calls apart.
unsafe impl Send for QatzipSession {}

impl DeviceSession for QatzipSession {
    fn inflate(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<Progress> {
        if input.len() < MIN_MEMBER_BYTES {
            return Err(ErrorKind::InvalidInput.into());
        }
        let (mut consumed, mut produced) = (length(input)?, length(output)?);
        let (input, output) = (input.as_ptr(), output.as_mut_ptr());
        // SAFETY: the session is set up, the lengths are those of the buffers, and the
        // input is as long as the header that QATzip reads unchecked.
        let status = unsafe {
            (self.decompress)(&mut self.raw, input, &mut consumed, output, &mut produced)
        };
        check("qzDecompress", status).map(|()| progress(consumed, produced))
    }

    /// QATzip inflates its own raw format in software without saying so. With a length before it,
    /// the same stream goes to the device.
    fn inflate_raw(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<Progress> {
        let device = self.device;
        let session = match &mut self.for_raw_streams {
            Some(session) => session,
            none => none.insert(device.session_for(QZ_DEFLATE_4B)?),
        };
        let header = length(input)?.to_le_bytes();
        let mut framed = [&header[..], input].concat();
        let progress = if device.is_hardware {
            session.inflate(&framed, output)?
        } else {
            // Software reports success when its input or its room runs out. A whole stream leaves
            // a spare byte of each.
            let one_stream = device.library.decompress_one_in_software;
            session.decompress = one_stream.ok_or(ErrorKind::Unsupported)?;
            framed.push(0);
            let mut room = vec![0; output.len() + 1];
            let progress = session.inflate(&framed, &mut room)?;
            let target = output.get_mut(..progress.produced);
            (target.ok_or(ErrorKind::InvalidData)?).copy_from_slice(&room[..progress.produced]);
            progress
        };
        Ok(Progress {
            consumed: progress.consumed.saturating_sub(header.len()),
            ..progress
        })
    }

    fn deflate(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<Progress> {
        const LAST: c_uint = 1;
        let (mut consumed, mut produced) = (length(input)?, length(output)?);
        let (input, output) = (input.as_ptr(), output.as_mut_ptr());
        // SAFETY: the session is set up, and the lengths are those of the buffers.
        let status = unsafe {
            (self.compress)(
                &mut self.raw,
                input,
                &mut consumed,
                output,
                &mut produced,
                LAST,
            )
        };
        check("qzCompress", status).map(|()| progress(consumed, produced))
    }
}

impl Drop for QatzipSession {
    fn drop(&mut self) {
        // SAFETY: no call is in progress, and a session that was never set up is allowed.
        unsafe { (self.device.library.teardown_session)(&mut self.raw) };
    }
}

fn length(buffer: &[u8]) -> io::Result<c_uint> {
    c_uint::try_from(buffer.len()).map_err(io::Error::other)
}

fn progress(consumed: c_uint, produced: c_uint) -> Progress {
    Progress {
        consumed: consumed as usize,
        produced: produced as usize,
    }
}

fn check(function: &str, status: c_int) -> io::Result<()> {
    match status {
        QZ_OK => Ok(()),
        QZ_NOSW_NO_HW => Err(no_device()),
        QZ_NOSW_NO_INST_ATTACH => Err(io::Error::new(
            ErrorKind::ResourceBusy,
            "the QAT device has no free instance",
        )),
        _ => Err(io::Error::other(format!("{function} returned {status}"))),
    }
}

fn no_device() -> io::Error {
    io::Error::new(
        ErrorKind::NotFound,
        "QATzip finds no QAT device that this user can use",
    )
}

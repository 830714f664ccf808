//! The engine over a device. It gives the device only what hardware accepts,
//! checks every answer, and has software do the rest.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use log::{debug, warn};
use nearside_qatzip_sys::QZ_COMP_THRESHOLD_DEFAULT;
use parking_lot::Mutex;

use super::interface::{Engine, MAX_HARDWARE_BYTES};
use super::libdeflate::append_zeroed;
use super::software::Software;
use super::usage::{self, EngineCounters, QAT_HARDWARE, QAT_SOFTWARE, SOFTWARE, Usage};
use crate::member::{self, GzipHeader, PLAIN_HEADER, Trailer};

/// QATzip reads this much of its input, however short that is.
pub(super) const MIN_MEMBER_BYTES: usize = 24;
/// QATzip deflates less than this in software without saying so, and inflating
/// it is not worth the trip.
const PLAIN_BYTES: RangeInclusive<usize> = QZ_COMP_THRESHOLD_DEFAULT as usize..=MAX_HARDWARE_BYTES;
/// A shorter raw stream is not worth the trip either.
const MIN_RAW_BYTES: usize = 256;
const CALLS_IN_FLIGHT: usize = 4;
const MAX_IDLE_SESSIONS: usize = 64;
/// A broken device can take long to fail, so it is not asked on every call.
const FAILURES_BEFORE_COOLDOWN: u32 = 16;
const COOLDOWN: Duration = Duration::from_secs(5);

/// What a QAT engine runs on: QATzip, or a stand-in that injects faults.
pub trait Device: fmt::Debug + Send + Sync {
    /// Whether a call that succeeds was done by hardware.
    fn is_hardware(&self) -> bool;

    /// Opens a handle, which the engine pools.
    fn open_session(&self) -> io::Result<Box<dyn DeviceSession>>;
}

/// A handle of a [`Device`]. A busy device fails with [`ErrorKind::ResourceBusy`].
/// After any other error or a wrong answer, the handle is dropped.
pub trait DeviceSession: Send {
    /// Inflates one gzip member that has a plain header.
    fn inflate(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<Progress>;

    /// Inflates one raw deflate stream. It is an error if that ends early or does not fit.
    fn inflate_raw(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<Progress>;

    /// Deflates `input` as one gzip member with a plain header.
    fn deflate(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<Progress>;
}

/// How far a call of a [`DeviceSession`] got.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Progress {
    /// Bytes of the input.
    pub consumed: usize,
    /// Bytes of the output.
    pub produced: usize,
}

/// An engine over `device`. It is an error if that opens no session.
pub fn device_engine(device: impl Device + 'static) -> io::Result<Arc<dyn Engine>> {
    Ok(Arc::new(DeviceEngine {
        idle_sessions: Mutex::new(vec![device.open_session()?]),
        device: Box::new(device),
        health: Mutex::default(),
        counters: EngineCounters::default(),
        software: Software::default(),
    }))
}

struct DeviceEngine {
    device: Box<dyn Device>,
    idle_sessions: Mutex<Vec<Box<dyn DeviceSession>>>,
    health: Mutex<Health>,
    counters: EngineCounters,
    software: Software,
}

#[derive(Default)]
struct Health {
    failures_in_a_row: u32,
    cooldown_until: Option<Instant>,
}

impl DeviceEngine {
    fn with_session<T>(
        &self,
        call: impl FnOnce(&mut dyn DeviceSession) -> io::Result<T>,
    ) -> io::Result<T> {
        if self
            .health
            .lock()
            .cooldown_until
            .is_some_and(|end| Instant::now() < end)
        {
            return Err(ErrorKind::ResourceBusy.into());
        }
        let idle = self.idle_sessions.lock().pop();
        let mut session = idle.map_or_else(|| self.device.open_session(), Ok)?;
        let result = call(session.as_mut());
        match &result {
            Ok(_) => *self.health.lock() = Health::default(),
            Err(error) if error.kind() == ErrorKind::ResourceBusy => {}
            // The session may hold half a stream, which would spoil its next call.
            Err(_) => return result,
        }
        let mut idle = self.idle_sessions.lock();
        if idle.len() < MAX_IDLE_SESSIONS {
            idle.push(session);
        }
        result
    }

    /// Notes that software did what the device did not, so the data was not to blame.
    fn fell_back(&self, error: &io::Error) {
        self.counters.fell_back();
        if error.kind() == ErrorKind::ResourceBusy {
            return;
        }
        debug!("software took over a call from the QAT device: {error}");
        let mut health = self.health.lock();
        health.failures_in_a_row = health.failures_in_a_row.saturating_add(1);
        if health.failures_in_a_row == FAILURES_BEFORE_COOLDOWN {
            warn!("gzip runs in software while the QAT device keeps failing: {error}");
        }
        if health.failures_in_a_row >= FAILURES_BEFORE_COOLDOWN {
            health.cooldown_until = Some(Instant::now() + COOLDOWN);
        }
    }

    fn inflate_member(&self, member: &[u8], output: &mut [u8]) -> io::Result<()> {
        let inflated = self.with_session(|session| {
            let whole = Progress {
                consumed: member.len(),
                produced: output.len(),
            };
            // QATzip can report success on a truncated member, and skip its checksum.
            if session.inflate(member, output)? != whole || !has_trailer_of(member, output) {
                return Err(wrong_answer());
            }
            Ok(())
        });
        match inflated {
            Ok(()) => self.counters.inflated(output.len()),
            Err(error) => {
                self.software.gunzip(member, output)?;
                self.fell_back(&error);
            }
        }
        Ok(())
    }

    /// Returns the length of the member.
    fn deflate_member(&self, input: &[u8], output: &mut [u8]) -> io::Result<usize> {
        self.with_session(|session| {
            let Progress { consumed, produced } = session.deflate(input, output)?;
            let member = output.get(..produced).unwrap_or_default();
            if consumed == input.len() && member::is_plain(member) && has_trailer_of(member, input)
            {
                return Ok(produced);
            }
            Err(wrong_answer())
        })
    }
}

impl fmt::Debug for DeviceEngine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DeviceEngine").field(&self.device).finish()
    }
}

impl Engine for DeviceEngine {
    fn name(&self) -> &'static str {
        if self.device.is_hardware() {
            "QAT hardware (QATzip)"
        } else {
            "software (QATzip, no device in use)"
        }
    }

    fn gunzip(&self, input: &[u8], output: &mut [u8]) -> io::Result<()> {
        match acceptable_member(input, output.len()) {
            Some(member) => self.inflate_member(&member, output),
            None => self.software.gunzip(input, output),
        }
    }

    fn gunzip_append(&self, input: &[u8], size: usize, output: &mut Vec<u8>) -> io::Result<()> {
        match acceptable_member(input, size) {
            Some(member) => append_zeroed(output, size, |room| self.inflate_member(&member, room)),
            None => self.software.gunzip_append(input, size, output),
        }
    }

    fn inflate_raw(&self, input: &[u8], output: &mut [u8]) -> io::Result<usize> {
        let fits = (MIN_RAW_BYTES..=max_member_bytes(MAX_HARDWARE_BYTES)).contains(&input.len());
        if !fits || !PLAIN_BYTES.contains(&output.len()) {
            return self.software.inflate_raw(input, output);
        }
        let inflated = self.with_session(|session| {
            let Progress { consumed, produced } = session.inflate_raw(input, output)?;
            let is_whole = consumed == input.len() && produced <= output.len();
            is_whole.then_some(produced).ok_or_else(wrong_answer)
        });
        match inflated {
            Ok(size) => {
                self.counters.inflated(size);
                Ok(size)
            }
            Err(error) => {
                (self.software.inflate_raw(input, output)).inspect(|_| self.fell_back(&error))
            }
        }
    }

    fn has_device(&self) -> bool {
        true
    }

    fn gzip(&self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        // The device would cut longer input into several members.
        if !PLAIN_BYTES.contains(&input.len()) {
            return self.software.gzip(input, output);
        }
        let (start, bound) = (output.len(), max_member_bytes(input.len()));
        match append_zeroed(output, bound, |room| self.deflate_member(input, room)) {
            Ok(produced) => {
                output.truncate(start + produced);
                self.counters.deflated(input.len());
            }
            Err(error) => {
                self.software.gzip(input, output)?;
                self.fell_back(&error);
            }
        }
        Ok(())
    }

    fn usage(&self) -> Vec<Usage> {
        let name = if self.device.is_hardware() {
            QAT_HARDWARE
        } else {
            QAT_SOFTWARE
        };
        usage::report(&[(name, &self.counters), (SOFTWARE, &self.software.counters)])
    }

    fn count_streamed(&self, inflated_bytes: usize) {
        self.software.count_streamed(inflated_bytes);
    }

    fn calls_in_flight(&self) -> usize {
        CALLS_IN_FLIGHT
    }
}

/// `input` as hardware accepts it, if it seems to be one member of `size` plain bytes.
fn acceptable_member(input: &[u8], size: usize) -> Option<Cow<'_, [u8]>> {
    let fits = PLAIN_BYTES.contains(&size) && input.len() <= max_member_bytes(MAX_HARDWARE_BYTES);
    if !fits || Trailer::at_end_of(input)?.size as usize != size {
        return None;
    }
    let member: Cow<'_, [u8]> = match GzipHeader::parse(input) {
        // Exchanging the header lets one kind of session read BGZF and QATzip's format too.
        GzipHeader::Sized(sized) if sized.member_bytes == input.len() => {
            [&PLAIN_HEADER, &input[sized.header_bytes..]]
                .concat()
                .into()
        }
        _ if member::is_plain(input) => input.into(),
        _ => return None,
    };
    (member.len() >= MIN_MEMBER_BYTES).then_some(member)
}

/// The size of QATzip's buffer for so many plain bytes.
fn max_member_bytes(plain_bytes: usize) -> usize {
    plain_bytes * 9 / 8 + 1024
}

fn has_trailer_of(member: &[u8], plain: &[u8]) -> bool {
    Trailer::at_end_of(member) == Some(Trailer::of(plain))
}

fn wrong_answer() -> io::Error {
    io::Error::other("its answer has the wrong length or checksum")
}

//! Chooses an engine.

use std::fmt;
use std::io::{self, ErrorKind};
use std::str::FromStr;
use std::sync::Arc;

use log::debug;

use super::device::device_engine;
use super::interface::Engine;
use super::qatzip::Qatzip;
use super::software::software_engine;

/// Which engine does gzip.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub enum Codec {
    /// A QAT device if there is one, and otherwise software.
    #[default]
    Auto,
    /// A QAT device, with software for what it does not accept.
    Qat,
    /// The QATzip library without a device. It is slower than `Software`, and
    /// serves to check the path that a device would take.
    QatSoftware,
    /// libdeflate.
    Software,
}

impl Codec {
    fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Qat => "qat",
            Self::QatSoftware => "qat-software",
            Self::Software => "software",
        }
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Codec {
    type Err = io::Error;

    fn from_str(name: &str) -> io::Result<Self> {
        [Self::Auto, Self::Qat, Self::QatSoftware, Self::Software]
            .into_iter()
            .find(|codec| codec.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| {
                let message =
                    format!("{name:?} is not a codec: use auto, qat, qat-software or software");
                io::Error::new(ErrorKind::InvalidInput, message)
            })
    }
}

/// Opens an engine, with counters of its own. It is an error if `codec` names a
/// library or a device that is missing.
pub fn open_engine(codec: Codec) -> io::Result<Arc<dyn Engine>> {
    let opened = match codec {
        Codec::Software => return Ok(software_engine()),
        Codec::Auto if !Qatzip::may_have_driver() => return Ok(software_engine()),
        Codec::Auto | Codec::Qat => Qatzip::hardware().and_then(device_engine),
        Codec::QatSoftware => Qatzip::software().and_then(device_engine),
    };
    opened.or_else(|error| {
        if codec == Codec::Auto {
            debug!("gzip runs in software: {error}");
            return Ok(software_engine());
        }
        let message = format!("the codec {codec} is not available: {error}");
        Err(io::Error::new(error.kind(), message))
    })
}

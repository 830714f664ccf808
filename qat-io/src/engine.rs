//! Compression engines.

use std::fmt::Debug;
use std::io::{self, ErrorKind, Read};
use std::sync::Arc;

use flate2::bufread::MultiGzDecoder;

/// Something that inflates gzip. Calls block.
pub trait Engine: Debug + Send + Sync {
    /// What does the work, as shown to users.
    fn name(&self) -> &'static str;

    /// Inflates all the gzip members of `input` into `output`. It is an error
    /// if they hold more or fewer bytes than `output`, or fail their checksum.
    fn gunzip(&self, input: &[u8], output: &mut [u8]) -> io::Result<()>;
}

/// The engine that needs no hardware.
pub fn software_engine() -> Arc<dyn Engine> {
    Arc::new(Software)
}

#[derive(Debug)]
struct Software;

impl Engine for Software {
    fn name(&self) -> &'static str {
        "software (zlib-rs)"
    }

    fn gunzip(&self, input: &[u8], output: &mut [u8]) -> io::Result<()> {
        let expected = output.len();
        let damaged = |error: io::Error| {
            let message = match error.kind() {
                ErrorKind::UnexpectedEof => {
                    format!("gzip data of {expected} declared bytes ends early")
                }
                _ => format!("gzip data is corrupt ({error})"),
            };
            io::Error::new(ErrorKind::InvalidData, message)
        };
        let mut decoder = MultiGzDecoder::new(input);
        decoder.read_exact(output).map_err(damaged)?;
        // Reading on also verifies the last member's checksum.
        if decoder.read(&mut [0]).map_err(damaged)? != 0 {
            let message = format!("gzip data holds more than its declared {expected} bytes");
            return Err(io::Error::new(ErrorKind::InvalidData, message));
        }
        Ok(())
    }
}

//! Compression engines.

mod codec;
mod device;
mod interface;
mod libdeflate;
mod qatzip;
mod software;
mod usage;

pub use self::codec::{Codec, open_engine};
pub use self::device::{Device, DeviceSession, Progress, device_engine};
pub use self::interface::Engine;
pub(crate) use self::interface::{MAX_HARDWARE_BYTES, threads_per_object};
pub use self::software::software_engine;
pub use self::usage::Usage;

//! The formats that tables are read from and written in.

#[cfg(feature = "avro")]
mod avro;
mod description;
mod factory;
mod file;
mod fit;
mod format;
mod ipc;
mod opened;
#[cfg(feature = "orc")]
mod orc;
mod serializers;
mod text;

pub use description::described_format;
pub(crate) use factory::FormatFactory;
pub(crate) use format::LakeFormat;

//! From a statement's rows to files that appear together.

mod commit;
mod destination;
mod encoder;
mod files;
mod folders;
mod options;
mod partitioned;
mod sink;
mod target;
mod types;

pub(crate) use destination::{Destination, FileWatcher, NewFile, Spread};
pub(crate) use encoder::{Encoding, FileLayout};
pub(crate) use files::{Files, Writer};
#[cfg(feature = "delta")]
pub(crate) use folders::folder_name;
pub(crate) use options::{WriteMode, flat_options};
pub(crate) use partitioned::{PlacedRows, placed, write_partitions};
pub(crate) use sink::FileSink;
pub(crate) use target::Target;
pub(crate) use types::{cast, convert, ordinary_type, unchanged};

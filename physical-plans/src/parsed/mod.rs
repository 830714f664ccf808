//! A file of a format that the scan does not decode, as the cache keeps it once it has been parsed.
//!
//! A query parses a file in byte ranges, and the rows of each range are cut into row groups. The
//! cache gets each column's chunks, and at the end the list of row groups and each column's
//! statistics. `docs/stored-formats.md` describes the entries.

mod entries;
mod file;
mod pending;

pub(crate) use entries::{ChunkStatistics, FileEntries, ParsedGroup, schema_bytes};
pub(crate) use file::{Lookup, ParsedFile};
pub(crate) use pending::{PendingGroup, encode_chunk};

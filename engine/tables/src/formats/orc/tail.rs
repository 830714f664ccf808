//! A file's footer, of which orc-rust keeps neither the calendar nor the types' attributes.

use std::io::Read;

use bytes::Bytes;
use orc_prost::Message;
use orc_rust::compression::Decompressor;
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{CalendarKind, CompressionKind, Footer, PostScript};
use orc_rust::reader::metadata::{FileMetadata, read_metadata};
use orc_rust::schema::RootDataType;

use super::calendar::Calendar;
use crate::formats::file::{Failure, StoredFile};

/// Most tails are smaller, and so take one request.
const FIRST_READ: u64 = 16 << 10;
const DEFAULT_BLOCK_BYTES: u64 = 256 << 10;
/// A block's header has 23 bits for its length.
const MAX_BLOCK_BYTES: u64 = (1 << 23) - 1;
const NO_FOOTER: &str = "it has no ORC footer, so it is truncated or of another format";
/// The Java writer's version in ORC 1.4, which Hive 3 was the first to use.
const ORC_135: u32 = 6;

pub(super) struct Tail {
    pub(super) metadata: FileMetadata,
    pub(super) footer: Footer,
    /// The most that a block inflates to, if the file has zlib.
    pub(super) zlib_block_bytes: Option<usize>,
    writer_version: u32,
}

impl Tail {
    pub(super) async fn read(file: &StoredFile) -> Result<Self, Failure> {
        let size = file.meta.size;
        let mut bytes = file.read(size.saturating_sub(FIRST_READ)..size).await?;
        let (&length, rest) = bytes.split_last().ok_or(NO_FOOTER)?;
        let start = rest.len().checked_sub(usize::from(length));
        let script = PostScript::decode(&rest[start.ok_or(NO_FOOTER)?..]).map_err(|_| NO_FOOTER)?;
        let after_footer = u64::from(length) + 1;
        let from_footer = script.footer_length().saturating_add(after_footer);
        let whole = from_footer.saturating_add(script.metadata_length());
        if whole > bytes.len() as u64 {
            let start = size.checked_sub(whole).ok_or(NO_FOOTER)?;
            bytes = file.read(start..size).await?;
        }
        let metadata = read_metadata(&mut bytes)?;
        let (end, mut footer) = (bytes.len(), Vec::new());
        let stored = bytes.slice(end - from_footer as usize..end - after_footer as usize);
        Decompressor::new(stored, metadata.compression(), vec![]).read_to_end(&mut footer)?;
        let block_bytes = script.compression_block_size.unwrap_or(DEFAULT_BLOCK_BYTES);
        Ok(Self {
            metadata,
            zlib_block_bytes: (script.compression() == CompressionKind::Zlib)
                .then_some(block_bytes.min(MAX_BLOCK_BYTES) as usize),
            footer: Footer::decode(footer.as_slice())?,
            writer_version: script.writer_version(),
        })
    }

    /// The file's types with `LONG` for each timestamp, so that orc-rust gives its stored seconds.
    /// Only a tail can tell it types.
    pub(super) fn types_with_seconds(&self) -> Result<RootDataType, Failure> {
        let mut types = self.footer.types.clone();
        for stored in &mut types {
            if matches!(stored.kind(), Kind::Timestamp | Kind::TimestampInstant) {
                stored.set_kind(Kind::Long);
            }
        }
        let footer = Footer {
            types,
            ..Footer::default()
        };
        let mut tail = footer.encode_to_vec();
        let script = PostScript {
            footer_length: Some(tail.len() as u64),
            metadata_length: Some(0),
            ..PostScript::default()
        };
        tail.extend(script.encode_to_vec());
        tail.push(script.encoded_len() as u8);
        let metadata = read_metadata(&mut Bytes::from(tail))?;
        Ok(metadata.root_data_type().clone())
    }

    /// Whether Apache's Java library wrote it, as for Hive and Spark. Presto has posed as that.
    pub(super) fn is_javas(&self) -> bool {
        self.footer.writer() == 0 && !self.has_key("presto.writer.version")
    }

    pub(super) fn calendar(&self) -> Calendar {
        let is_not_hive_3 =
            self.writer_version < ORC_135 || self.has_key("org.apache.spark.version");
        match self.footer.calendar() {
            CalendarKind::JulianGregorian => Calendar::Hybrid,
            CalendarKind::UnknownCalendar if self.is_javas() && is_not_hive_3 => Calendar::Hybrid,
            CalendarKind::UnknownCalendar if self.is_javas() => Calendar::Unknown,
            _ => Calendar::Gregorian,
        }
    }

    /// Whether a column's statistics show a time that 64 bits of nanoseconds do not reach.
    pub(super) fn exceeds_nanoseconds(&self, column: usize) -> bool {
        // Writers round their bounds in different ways.
        let most_millis = i64::MAX.unsigned_abs() / 1_000_000 + 1000;
        let statistics = self.footer.statistics.get(column);
        let bounds = statistics.and_then(|it| it.timestamp_statistics.as_ref());
        bounds.is_some_and(|it| {
            let bounds = [it.minimum_utc.or(it.minimum), it.maximum_utc.or(it.maximum)];
            let mut bounds = bounds.into_iter().flatten();
            bounds.any(|millis| millis.unsigned_abs() > most_millis)
        })
    }

    fn has_key(&self, key: &str) -> bool {
        self.metadata.user_custom_metadata().contains_key(key)
    }
}

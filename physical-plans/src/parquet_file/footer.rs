//! Reads and checks a file's footer and page index.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use bytes::Bytes;
use datafusion::common::Result;
use nearside_pmem_cache::{Cache, Label};
use parquet::DecodeResult;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{
    ColumnChunkMetaData, FooterTail, PageIndexPolicy, ParquetMetaData, ParquetMetaDataPushDecoder,
};
use parquet::file::page_index::offset_index::PageLocation;

use super::chunks::{chunks_lie_within, corrected};
use super::limits::{MAX_FOOTER_BYTES, decode_footer};
use super::thrift::KnownFields;
use super::types::LeafTypes;
use super::{DataFile, FileColumn};
use crate::flat::FlatIndex;
use crate::object::{Object, guarded};

/// Most footers are smaller, and so take one request.
const FIRST_READ: u64 = 32 << 10;
/// A footer grows with its file, and is seldom more than this part of it.
const FOOTER_PART: u64 = 1024;

impl DataFile {
    /// The bytes at the end of a file that are read first, in the hope that they have its footer.
    pub(crate) fn first_read(object: &Object) -> u64 {
        let most = object.store.sizes().map_or(0, |sizes| sizes.min_request);
        (object.meta.size / FOOTER_PART).min(most).max(FIRST_READ)
    }

    /// Also returns the whole file, if the footer was not cached and `first_read` covers it.
    pub(crate) async fn open(
        object: Object,
        first_read: u64,
        cache: Option<&Cache>,
        label: &Label,
    ) -> Result<(Self, Option<Bytes>)> {
        if object.is_flat() {
            let whole = object.read(0..object.meta.size);
            let flat = FlatIndex::parse(
                &object,
                object.cached(cache, label, &[b"index"], whole).await?,
            )?;
            return Ok((Self::of_index(object, flat)?, None));
        }
        let (size, mut whole) = (object.meta.size, None);
        let read = async {
            let tail = object.read(size.saturating_sub(first_read)..size).await?;
            whole = (first_read >= size).then(|| tail.clone());
            read_footer(&object, tail).await
        };
        let footer = object.cached(cache, label, &[b"footer"], read).await?;
        let footer_start = (object.meta.size).saturating_sub((footer.len() + FOOTER_SIZE) as u64);
        let (metadata, types, fields) = guarded(&object, || {
            let known = KnownFields::of(&footer)?;
            let metadata = decode_footer(&known.thrift)?;
            let metadata = corrected(metadata, &known.is_inexact, footer_start)?;
            let (types, fields) = LeafTypes::of(metadata.file_metadata())?;
            Ok::<_, parquet::errors::ParquetError>((metadata, types, fields))
        })?;
        if !chunks_lie_within(&metadata, object.meta.size) {
            return Err(object.unreadable("its footer describes data that the file does not hold"));
        }
        let file = Self::new(object, metadata, fields, None)?;
        Ok((Self { types, ..file }.with_struct_fields(), whole))
    }

    pub(crate) fn of_index(object: Object, flat: FlatIndex) -> Result<Self> {
        let sizes = guarded(&object, || flat.sizes())?;
        Self::new(object, sizes, flat.fields(), Some(flat))
    }

    fn new(
        object: Object,
        metadata: ParquetMetaData,
        fields: Vec<Field>,
        flat: Option<FlatIndex>,
    ) -> Result<Self> {
        let names = fields.iter().map(|field| field.name().clone());
        let by_name: HashMap<String, usize> = names.zip(0..).collect();
        if by_name.len() < fields.len() {
            return Err(object.unreadable("two of its columns have the same name"));
        }
        let mut columns: Vec<FileColumn> = fields.iter().map(|_| FileColumn::default()).collect();
        let descriptor = metadata.file_metadata().schema_descr();
        for leaf in 0..descriptor.num_columns() {
            if let Some(&column) = by_name.get(descriptor.get_column_root(leaf).name()) {
                let leaves = &mut columns[column].leaves;
                *leaves = if Range::is_empty(leaves) {
                    leaf
                } else {
                    leaves.start
                }..leaf + 1;
            }
        }
        let roots = descriptor.root_schema().get_fields().iter();
        let roots = roots.map(|root| root.get_basic_info());
        let by_id = (roots.filter(|root| root.has_id()))
            .filter_map(|root| Some((root.id(), *by_name.get(root.name())?)))
            .collect();
        let mut next = 0_u64;
        let first_rows = metadata.row_groups().iter().map(|group| {
            let end = next.saturating_add(group.num_rows() as u64);
            std::mem::replace(&mut next, end)
        });
        Ok(Self {
            by_id,
            first_rows: first_rows.collect(),
            fetches: Default::default(),
            footer_bytes: metadata.memory_size() as u64,
            object,
            metadata: Arc::new(metadata),
            schema: Arc::new(Schema::new(fields)),
            flat,
            columns,
            by_name,
            types: LeafTypes::default(),
            indexed: Default::default(),
        })
    }

    /// The metadata with its page index. `None` if the file has no usable one.
    pub(crate) async fn indexed(
        &self,
        cache: Option<&Cache>,
        label: &Label,
    ) -> Result<Option<&Arc<ParquetMetaData>>> {
        let indexed = self
            .indexed
            .get_or_try_init(|| self.read_page_index(cache, label));
        Ok(indexed.await?.as_ref())
    }

    async fn read_page_index(
        &self,
        cache: Option<&Cache>,
        label: &Label,
    ) -> Result<Option<Arc<ParquetMetaData>>> {
        let object = &self.object;
        let metadata = ParquetMetaData::clone(&self.metadata);
        let Ok(decoder) =
            ParquetMetaDataPushDecoder::try_new_with_metadata(object.meta.size, metadata)
        else {
            return Ok(None);
        };
        let mut decoder = decoder.with_page_index_policy(PageIndexPolicy::Optional);
        loop {
            match guarded(object, || decoder.try_decode()) {
                Ok(DecodeResult::NeedsData(ranges)) => {
                    for range in ranges {
                        if range.end > object.meta.size {
                            return Ok(None);
                        }
                        let bytes = self.cached_range(cache, label, range.clone()).await?;
                        decoder
                            .push_range(range, bytes)
                            .map_err(|error| object.unreadable(error))?;
                    }
                }
                Ok(DecodeResult::Data(metadata)) => {
                    return Ok(page_index_is_sound(&metadata).then(|| Arc::new(metadata)));
                }
                // The index only saves work: the data can be read without it.
                Ok(DecodeResult::Finished) | Err(_) => return Ok(None),
            }
        }
    }

    /// Bytes of an index or a Bloom filter.
    pub(crate) async fn cached_range(
        &self,
        cache: Option<&Cache>,
        label: &Label,
        range: Range<u64>,
    ) -> Result<Bytes> {
        let (start, end) = (range.start.to_le_bytes(), range.end.to_le_bytes());
        let name: [&[u8]; 3] = [b"range", &start, &end];
        self.object
            .cached(cache, label, &name, self.object.read(range))
            .await
    }
}

async fn read_footer(object: &Object, tail: Bytes) -> Result<Bytes> {
    let tail_start = object.meta.size - tail.len() as u64;
    let trailer = tail
        .last_chunk()
        .and_then(|last| FooterTail::try_new(last).ok());
    let Some(trailer) = trailer else {
        return Err(
            object.unreadable("it has no Parquet footer, so it is truncated or of another format")
        );
    };
    if trailer.is_encrypted_footer() {
        return Err(object.unreadable("it is encrypted"));
    }
    let tail = tail.slice(..tail.len() - FOOTER_SIZE);
    let length = trailer.metadata_length();
    let Some(rest) = length.checked_sub(tail.len()).filter(|&rest| rest > 0) else {
        // A slice would keep the whole tail alive.
        return Ok(Bytes::copy_from_slice(&tail[tail.len() - length..]));
    };
    let Some(start) = tail_start.checked_sub(rest as u64) else {
        return Err(
            object.unreadable("its footer is longer than the file, so it is truncated or damaged")
        );
    };
    if length > MAX_FOOTER_BYTES {
        let most = MAX_FOOTER_BYTES >> 20;
        return Err(object.unreadable(format!(
            "its footer is larger than {most} MiB, which is the limit"
        )));
    }
    Ok([object.read(start..tail_start).await?, tail]
        .concat()
        .into())
}

fn page_index_is_sound(metadata: &ParquetMetaData) -> bool {
    let Some(offsets) = metadata.offset_index() else {
        return false;
    };
    let mut groups = metadata.row_groups().iter().zip(offsets);
    offsets.len() == metadata.num_row_groups()
        && groups.all(|(group, columns)| {
            let mut chunks = columns.iter().zip(group.columns());
            columns.len() == group.num_columns()
                && chunks.all(|(it, chunk)| are_sound(it.page_locations(), chunk, group.num_rows()))
        })
}

fn are_sound(pages: &[PageLocation], chunk: &ColumnChunkMetaData, rows: i64) -> bool {
    let (start, length) = chunk.byte_range();
    let within = start as i64..(start + length) as i64;
    pages.first().is_none_or(|page| page.first_row_index == 0)
        && pages.is_empty() == (rows == 0)
        && pages.is_sorted_by(|a, b| a.first_row_index < b.first_row_index)
        && pages.iter().all(|page| {
            within.contains(&page.offset)
                && page.compressed_page_size >= 0
                && page.first_row_index < rows
        })
}

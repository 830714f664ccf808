//! Takes a fragment's chunks from the cache, and offers it those that were read.

use std::sync::atomic::Ordering::Relaxed;

use arrow::datatypes::DataType;
use bytes::Bytes;
use nearside_columns::{Chunk, Slice, Validation, encode_chunk};
use nearside_pmem_cache::Key;

use super::prepared::type_name;
use super::{PreparedFragment, RowGroup};

impl PreparedFragment {
    /// The chunk under `key`, which names `data_type`, and its bytes. It counts as a use of `column`.
    pub(super) fn cached(
        &self,
        group: &RowGroup,
        column: usize,
        key: Key,
        data_type: &DataType,
    ) -> Option<(Chunk, usize)> {
        let parts = self.context.cache()?.get(key, &self.labels[column])?;
        let bytes: usize = parts.iter().map(Bytes::len).sum();
        // SAFETY: the key names the type, and the cache's checksum has shown that these are the bytes that we encoded.
        let chunk = Chunk::parse(data_type, parts, unsafe { Validation::skipped() }).ok()?;
        chunk.has_rows(group.rows()).then_some(())?;
        self.counters.cache_bytes.add(bytes);
        self.context.cache_bytes.fetch_add(bytes as u64, Relaxed);
        Some((chunk, bytes))
    }

    /// The chunk of a struct's field, if the whole struct is cached, as it is after `CACHE TABLE`.
    pub(super) fn cached_in_struct(
        &self,
        group: &RowGroup,
        column: usize,
    ) -> Option<(Chunk, usize)> {
        let (_, mapping, field) = self.fragment.mapped_type(column);
        let field = field?;
        let root = group.file.stored_column(&self.fragment, &field.root)?;
        let data_type = field.root.data_type();
        let key = self.key_as(group, root, data_type, &type_name(data_type, mapping))?;
        self.context.cache()?.contains(key).then_some(())?;
        let (whole, bytes) = self.cached(group, column, key, data_type)?;
        let slices = whole.slices.iter().map(|slice| match slice {
            Slice::Plain(structs) => field.take_from(structs).ok().map(Slice::wrap),
            _ => None,
        });
        let chunk = Chunk {
            data_type: self.fragment.data_type(column).clone(),
            slices: slices.collect::<Option<_>>()?,
        };
        Some((chunk, bytes))
    }

    /// Gives a whole chunk of `column` to the cache if it has a key, and returns it as it is kept.
    pub(super) fn offer(&self, column: usize, key: Option<Key>, chunk: Chunk) -> Chunk {
        let encoded = self.context.cache().zip(key).and_then(|(cache, key)| {
            let parts = encode_chunk(&chunk).ok()?;
            // SAFETY: it is used for the parts that are encoded here.
            let validation = unsafe { Validation::skipped() };
            let encoded = Chunk::parse(&chunk.data_type, parts.clone(), validation).ok()?;
            cache.offer(key, &self.labels[column], parts);
            Some(encoded)
        });
        // What the encoding cannot hold passes through uncached.
        encoded.unwrap_or(chunk)
    }
}

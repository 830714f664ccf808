//! The cache's entries for one version of one file, parsed in one way.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, NullArray, RecordBatch, UInt64Array, new_null_array};
use arrow::datatypes::{Field, Fields, Schema, UInt64Type};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use bytes::{Buf, Bytes};
use datafusion::common::ScalarValue;
use nearside_pmem_cache::{Cache, Key, Label};

use crate::bounds::extremes;
use crate::object::Object;

/// Part of every key, beside the release's number. Raise it when a file comes to be parsed into
/// other columns, values or errors, or when these entries change.
const PARSER_VERSION: u8 = 1;

/// Consecutive rows of those that start in a byte range of the file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ParsedGroup {
    pub(crate) part: Range<u64>,
    /// Counted within the part.
    pub(crate) first_row: u64,
    pub(crate) rows: usize,
}

#[derive(Debug, Clone)]
pub(crate) struct ChunkStatistics {
    low: ScalarValue,
    high: ScalarValue,
    nulls: u64,
    bytes: u64,
}

/// The same for all of a column's row groups.
#[derive(Debug, Clone)]
pub(crate) struct ColumnStatistics {
    pub(crate) lows: ArrayRef,
    pub(crate) highs: ArrayRef,
    pub(crate) nulls: UInt64Array,
    /// Encoded. It is a guess for a chunk that the cache had no room for.
    pub(crate) bytes: UInt64Array,
}

#[derive(Debug)]
pub(crate) struct FileEntries {
    pub(crate) cache: Cache,
    /// Stands for the file's version and the way it is parsed.
    file: String,
    metadata: Label,
}

impl ChunkStatistics {
    pub(crate) fn of(field: &Field, slices: &[ArrayRef], bytes: u64) -> Self {
        let bounds = extremes(field.data_type(), slices);
        let [low, high] = bounds.unwrap_or([ScalarValue::Null, ScalarValue::Null]);
        let nulls = slices.iter().map(|it| it.logical_null_count() as u64);
        Self {
            low,
            high,
            nulls: nulls.sum(),
            bytes,
        }
    }
}

impl FileEntries {
    /// `settings` has all else that decides what is parsed. `None` for an object without a
    /// version, and for an empty one.
    pub(crate) fn new(
        cache: &Cache,
        object: &Object,
        settings: &str,
        metadata: Label,
    ) -> Option<Self> {
        (object.meta.size > 0).then_some(())?;
        let release = env!("CARGO_PKG_VERSION").as_bytes();
        let name: [&[u8]; 4] = [b"parsed", &[PARSER_VERSION], release, settings.as_bytes()];
        Some(Self {
            cache: cache.clone(),
            file: object.key(&name)?.to_string(),
            metadata,
        })
    }

    fn key(&self, kind: &str, rows: &[u8], column: &str) -> Key {
        let (file, kind, column) = (self.file.as_bytes(), kind.as_bytes(), column.as_bytes());
        Key::of(&[file, kind, rows, column])
    }

    fn get(&self, key: Key) -> Option<Bytes> {
        self.cache.get(key, &self.metadata)?.pop()
    }

    fn offer(&self, key: Key, value: Vec<u8>) {
        self.cache.offer(key, &self.metadata, vec![value.into()]);
    }

    pub(crate) fn label(&self, column: &Field) -> Label {
        Label::new(self.metadata.group(), column.name())
    }

    /// The settings have the column's type.
    pub(crate) fn chunk_key(&self, group: &ParsedGroup, column: &Field) -> Key {
        let key = self.key(
            "chunk",
            &groups_bytes(std::slice::from_ref(group)),
            column.name(),
        );
        self.cache.grouped(key, || self.cache_group(group))
    }

    /// What the cache chooses the pool of a row group by.
    pub(crate) fn cache_group(&self, group: &ParsedGroup) -> u64 {
        let place = group.part.start ^ group.first_row.rotate_left(32);
        xxhash_rust::xxh3::xxh3_64_with_seed(self.file.as_bytes(), place)
    }

    /// Stands for the file as it is cut into `groups`.
    pub(crate) fn name_with(&self, groups: &[ParsedGroup]) -> String {
        self.key("name", &groups_bytes(groups), "").to_string()
    }

    /// The columns that were found in the file.
    pub(crate) fn columns(&self) -> Option<Fields> {
        fields_of(&self.get(self.key("columns", &[], ""))?)
    }

    pub(crate) fn offer_columns(&self, columns: &Fields) {
        if let Some(bytes) = schema_bytes(&Schema::new(columns.clone()))
            && fields_of(&bytes).as_ref() == Some(columns)
        {
            self.offer(self.key("columns", &[], ""), bytes);
        }
    }

    fn layout_key(&self, number: usize) -> Key {
        self.key("layout", &(number as u64).to_le_bytes(), "")
    }

    /// The ways in which queries have cut the file into row groups, which differ with their
    /// threads. An entry cannot be replaced, so they are numbered.
    pub(crate) fn layouts(&self) -> impl Iterator<Item = Vec<ParsedGroup>> {
        (0..).map_while(move |number| groups_of(&self.get(self.layout_key(number))?))
    }

    pub(crate) fn offer_layout(&self, groups: &[ParsedGroup]) {
        let known: Vec<_> = self.layouts().collect();
        if !known.iter().any(|known| known.as_slice() == groups) {
            self.offer(self.layout_key(known.len()), groups_bytes(groups));
        }
    }

    fn statistics_key(&self, groups: &[ParsedGroup], column: &Field) -> Key {
        self.key("statistics", &groups_bytes(groups), column.name())
    }

    /// They exist only if the whole column has been parsed without an error.
    pub(crate) fn statistics(
        &self,
        groups: &[ParsedGroup],
        column: &Field,
    ) -> Option<ColumnStatistics> {
        let bytes = self.get(self.statistics_key(groups, column))?;
        let mut batches = StreamReader::try_new(&bytes[..], None).ok()?;
        let batch = batches.next()?.ok()?;
        let [lows, highs, nulls, sizes] = batch.columns() else {
            return None;
        };
        let typed = |bounds: &ArrayRef| match bounds.data_type() == column.data_type() {
            true => bounds.clone(),
            false => new_null_array(column.data_type(), groups.len()),
        };
        (batch.num_rows() == groups.len()).then_some(())?;
        Some(ColumnStatistics {
            lows: typed(lows),
            highs: typed(highs),
            nulls: nulls.as_primitive_opt::<UInt64Type>()?.clone(),
            bytes: sizes.as_primitive_opt::<UInt64Type>()?.clone(),
        })
    }

    pub(crate) fn offer_statistics(
        &self,
        groups: &[ParsedGroup],
        column: &Field,
        chunks: &[&ChunkStatistics],
    ) {
        let key = self.statistics_key(groups, column);
        // The lookup counts as a demand, without which a full cache admits nothing.
        if self.get(key).is_none()
            && let Some(bytes) = statistics_bytes(chunks)
        {
            self.offer(key, bytes);
        }
    }
}

/// As an Arrow IPC stream, which has the metadata in a fixed order.
pub(crate) fn schema_bytes(schema: &Schema) -> Option<Vec<u8>> {
    let writer = StreamWriter::try_new(Vec::<u8>::new(), schema).ok()?;
    writer.into_inner().ok()
}

fn fields_of(bytes: &[u8]) -> Option<Fields> {
    let schema = StreamReader::try_new(bytes, None).ok()?.schema();
    Some(schema.fields().clone())
}

fn groups_bytes(groups: &[ParsedGroup]) -> Vec<u8> {
    let numbers = groups
        .iter()
        .flat_map(|it| [it.part.start, it.part.end, it.first_row, it.rows as u64]);
    let numbers = std::iter::once(groups.len() as u64).chain(numbers);
    numbers.flat_map(u64::to_le_bytes).collect()
}

fn groups_of(mut bytes: &[u8]) -> Option<Vec<ParsedGroup>> {
    let mut next = || bytes.try_get_u64_le().ok();
    let mut groups = vec![];
    for _ in 0..next()? {
        groups.push(ParsedGroup {
            part: next()?..next()?,
            first_row: next()?,
            rows: next()? as usize,
        });
    }
    Some(groups)
}

fn statistics_bytes(chunks: &[&ChunkStatistics]) -> Option<Vec<u8>> {
    let bounds = |bound: fn(&ChunkStatistics) -> ScalarValue| -> ArrayRef {
        let bounds = ScalarValue::iter_to_array(chunks.iter().copied().map(bound));
        bounds.unwrap_or_else(|_| Arc::new(NullArray::new(chunks.len())))
    };
    let counts = |count: fn(&ChunkStatistics) -> u64| -> ArrayRef {
        let counts = chunks.iter().copied().map(count);
        Arc::new(UInt64Array::from_iter_values(counts))
    };
    let batch = RecordBatch::try_from_iter_with_nullable([
        ("min", bounds(|chunk| chunk.low.clone()), true),
        ("max", bounds(|chunk| chunk.high.clone()), true),
        ("nulls", counts(|chunk| chunk.nulls), false),
        ("bytes", counts(|chunk| chunk.bytes), false),
    ]);
    let batch = batch.ok()?;
    let mut writer = StreamWriter::try_new(Vec::<u8>::new(), batch.schema_ref()).ok()?;
    writer.write(&batch).ok()?;
    writer.into_inner().ok()
}

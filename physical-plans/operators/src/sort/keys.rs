//! Sort keys as bytes that compare as their rows do, and the order of a run of them.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::Result;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};

use crate::yield_if_due;

/// A row's number takes the low bits of the integer that is sorted.
const ROW_BITS: usize = 24;
/// So many bytes at the start of the keys are searched for those that differ.
const SEARCHED_BYTES: usize = 64;
const WORD_BYTES: usize = size_of::<u128>();

#[derive(Debug)]
pub(crate) struct SortKeys {
    ordering: LexOrdering,
    converter: RowConverter,
}

impl SortKeys {
    /// `None` for a type that Arrow's row format lacks.
    pub(crate) fn new(ordering: &LexOrdering, schema: &Schema) -> Option<Self> {
        let field = |key: &PhysicalSortExpr| {
            let data_type = key.expr.data_type(schema).ok()?;
            Some(SortField::new_with_options(data_type, key.options))
        };
        let fields = ordering.iter().map(field).collect::<Option<_>>()?;
        Some(Self {
            ordering: ordering.clone(),
            converter: RowConverter::new(fields).ok()?,
        })
    }

    pub(super) fn empty(&self) -> Rows {
        self.converter.empty_rows(0, 0)
    }

    pub(super) fn append(&self, keys: &mut Rows, batch: &RecordBatch) -> Result<()> {
        let column =
            |key: &PhysicalSortExpr| key.expr.evaluate(batch)?.into_array(batch.num_rows());
        let columns: Vec<_> = self.ordering.iter().map(column).collect::<Result<_>>()?;
        Ok(self.converter.append(keys, &columns)?)
    }
}

/// The first 16 bytes, padded with zeros. Where two of these differ, they compare as the keys do.
#[inline]
pub(super) fn prefix(key: &[u8]) -> u128 {
    if let Some(whole) = key.first_chunk() {
        return u128::from_be_bytes(*whole);
    }
    let placed =
        |half: &[u8; 8], end: usize| u128::from(u64::from_be_bytes(*half)) << (128 - 8 * end);
    match (key.first_chunk(), key.last_chunk()) {
        (Some(first), Some(last)) => placed(first, 8) | placed(last, key.len()),
        _ => (key.iter().zip(1..)).fold(0, |word, (&byte, end)| {
            word | u128::from(byte) << (128 - 8 * end)
        }),
    }
}

/// Sorts `rows`, which are ascending numbers below 2^24, by their keys. It is stable.
pub(super) async fn sort_rows(keys: &Rows, rows: &mut [u32]) {
    let key = |row: u32| keys.row(row as usize).data();
    let (mut places, is_whole) = differing_bytes(rows.iter().map(|&row| key(row)));
    let room = |bits: u32| (bits as usize - ROW_BITS) / 8;
    let is_exact = is_whole && places.len() <= room(u128::BITS);
    places.truncate(room(u128::BITS));
    let packed = |&row: &u32| {
        let key = key(row);
        let byte = |&place: &usize| u128::from(key.get(place).copied().unwrap_or(0));
        let bytes = places
            .iter()
            .fold(0, |bytes, place| bytes << 8 | byte(place));
        bytes << ROW_BITS | u128::from(row)
    };
    let number = |packed: u128| packed as u32 & ((1 << ROW_BITS) - 1);
    yield_if_due().await;

    if is_exact && places.len() <= room(u64::BITS) {
        let mut narrow: Vec<u64> = rows.iter().map(|row| packed(row) as u64).collect();
        narrow.sort_unstable();
        for (row, packed) in rows.iter_mut().zip(narrow) {
            *row = number(packed.into());
        }
        return;
    }
    let mut wide: Vec<u128> = rows.iter().map(packed).collect();
    wide.sort_unstable();
    for (row, &packed) in rows.iter_mut().zip(&wide) {
        *row = number(packed);
    }
    let mut start = 0;
    while !is_exact && start < wide.len() {
        let is_tied = |other: &&u128| **other >> ROW_BITS == wide[start] >> ROW_BITS;
        let end = start + wide[start..].iter().take_while(is_tied).count();
        rows[start..end].sort_by_key(|&row| key(row));
        if start >> 10 != end >> 10 {
            yield_if_due().await;
        }
        start = end;
    }
}

/// The places at which some keys differ, and whether those are all. Null flags, the high bytes of
/// small numbers and the common start of strings are not among them.
fn differing_bytes<'a>(mut keys: impl Iterator<Item = &'a [u8]>) -> (Vec<usize>, bool) {
    const WORDS: usize = SEARCHED_BYTES / WORD_BYTES;
    let word = |key: &[u8], nth: usize| prefix(key.get(nth * WORD_BYTES..).unwrap_or_default());
    let first = keys.next().unwrap_or_default();
    let first_words: [u128; WORDS] = std::array::from_fn(|nth| word(first, nth));
    let (mut differences, mut longest) = ([0_u128; WORDS], first.len());
    for key in keys {
        longest = longest.max(key.len());
        let words = differences.iter_mut().zip(first_words).enumerate();
        for (nth, (difference, first)) in words.take(longest.div_ceil(WORD_BYTES)) {
            *difference |= word(key, nth) ^ first;
        }
    }
    let bytes = differences.into_iter().flat_map(u128::to_be_bytes);
    let places = bytes.enumerate().filter(|it| it.1 != 0).map(|it| it.0);
    (places.collect(), longest <= SEARCHED_BYTES)
}

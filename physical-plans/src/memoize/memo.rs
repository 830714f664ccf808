//! A function's results for the strings that one thread has seen lately.

use std::hash::BuildHasher;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringViewArray, UInt32Array};
use datafusion::arrow::compute::{cast, interleave, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use hashbrown::{DefaultHashBuilder, HashTable};

/// A longer string seldom repeats, and is not worth a copy.
const MAX_KEY_BYTES: usize = 1024;
/// Each batch looks at every array of results.
const MAX_ARRAYS: usize = 256;
const VIEW_SLOTS: usize = 8192;
/// The rows that pass by after a first trial that found few repeats. Each further one doubles them.
const FIRST_PAUSE: usize = 1 << 20;
const LONGEST_PAUSE: usize = 1 << 26;

#[derive(Default)]
pub(super) struct Memo {
    known: Known,
    /// The rows that are still to pass by.
    paused_for: usize,
    last_pause: usize,
}

#[derive(Default)]
struct Known {
    entries: HashTable<Entry>,
    hasher: DefaultHashBuilder,
    /// The entries' strings, end to end.
    keys: Vec<u8>,
    /// A function of NULL need not be NULL.
    of_null: Option<Place>,
    /// One array for each batch that had new values.
    results: Vec<ArrayRef>,
    result_bytes: usize,
    batches: u64,
    rows: usize,
    evaluated: usize,
}

/// An array of `results`, and a row of it.
type Place = (usize, usize);

struct Entry {
    key_start: usize,
    key_length: u32,
    result: (u32, u32),
    /// The last batch that had the value, and its number among that batch's distinct values.
    batch: u64,
    code: u32,
}

impl Entry {
    fn key<'a>(&self, keys: &'a [u8]) -> &'a [u8] {
        &keys[self.key_start..][..self.key_length as usize]
    }
}

/// A batch in terms of its distinct values.
struct Coded {
    /// For each row, the number of its value.
    codes: Vec<u32>,
    /// For each value, where its result is or will be.
    places: Vec<Place>,
    /// The first row of each value that has no result yet.
    new_rows: Vec<u32>,
    /// The array that their results will be.
    new_array: usize,
}

impl Coded {
    fn add_known(&mut self, place: Place) -> u32 {
        self.places.push(place);
        (self.places.len() - 1) as u32
    }

    fn add_new(&mut self, row: usize) -> u32 {
        self.new_rows.push(row as u32);
        self.add_known((self.new_array, self.new_rows.len() - 1))
    }
}

impl Memo {
    /// `function` of each string, which sees new values in the order of their rows. After an error
    /// the memo must not be used again.
    pub(super) fn apply(
        &mut self,
        strings: &ArrayRef,
        max_bytes: usize,
        function: impl FnOnce(ArrayRef) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        let rows = strings.len();
        if self.paused_for > 0 || rows == 0 || rows >= u32::MAX as usize {
            self.paused_for = self.paused_for.saturating_sub(rows);
            return function(Arc::clone(strings));
        }
        let results = self.known.apply(strings, function)?;
        // Every value is new at first, so the memo is judged only once it is full.
        if self.known.bytes() > max_bytes || self.known.results.len() >= MAX_ARRAYS {
            let known = std::mem::take(&mut self.known);
            self.last_pause = match known.evaluated > known.rows / 2 {
                true => (2 * self.last_pause).clamp(FIRST_PAUSE, LONGEST_PAUSE),
                false => 0,
            };
            self.paused_for = self.last_pause;
        }
        Ok(results)
    }
}

impl Known {
    fn bytes(&self) -> usize {
        self.keys.len() + self.entries.len() * size_of::<Entry>() + self.result_bytes
    }

    fn apply(
        &mut self,
        strings: &ArrayRef,
        function: impl FnOnce(ArrayRef) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        let coded = self.encode(cast(strings, &DataType::Utf8View)?.as_string_view());
        self.rows += strings.len();
        self.evaluated += coded.new_rows.len();
        if !coded.new_rows.is_empty() {
            let new = take(strings, &UInt32Array::from(coded.new_rows), None)?;
            let results = owned(function(new)?);
            self.result_bytes += results.get_array_memory_size();
            self.results.push(results);
        }
        let results: Vec<&dyn Array> = self.results.iter().map(|it| it.as_ref()).collect();
        let distinct = interleave(&results, &coded.places)?;
        Ok(take(&distinct, &UInt32Array::from(coded.codes), None)?)
    }

    fn encode(&mut self, strings: &StringViewArray) -> Coded {
        self.batches += 1;
        let mut coded = Coded {
            codes: Vec::with_capacity(strings.len()),
            places: Vec::new(),
            new_rows: Vec::new(),
            new_array: self.results.len(),
        };
        // Within one array equal views are equal strings, so a coded string is hashed only once.
        let views: &[u128] = strings.views();
        let slots = views.len().next_power_of_two().min(VIEW_SLOTS);
        let mut rows_by_view = vec![u32::MAX; slots];
        let mut null_code = None;
        for (row, &view) in views.iter().enumerate() {
            let code = if strings.is_null(row) {
                *null_code.get_or_insert_with(|| self.null_code(row, &mut coded))
            } else {
                let slot = &mut rows_by_view[view_hash(view) & (slots - 1)];
                let earlier = std::mem::replace(slot, row as u32) as usize;
                match views.get(earlier) == Some(&view) {
                    true => coded.codes[earlier],
                    false => self.code(strings.value(row).as_bytes(), row, &mut coded),
                }
            };
            coded.codes.push(code);
        }
        coded
    }

    fn null_code(&mut self, row: usize, coded: &mut Coded) -> u32 {
        if let Some(place) = self.of_null {
            return coded.add_known(place);
        }
        let code = coded.add_new(row);
        self.of_null = Some(coded.places[code as usize]);
        code
    }

    #[inline]
    fn code(&mut self, key: &[u8], row: usize, coded: &mut Coded) -> u32 {
        if key.len() > MAX_KEY_BYTES {
            return coded.add_new(row);
        }
        let (hasher, keys) = (&self.hasher, &self.keys);
        let hash = hasher.hash_one(key);
        if let Some(entry) = self.entries.find_mut(hash, |it| it.key(keys) == key) {
            if entry.batch != self.batches {
                entry.batch = self.batches;
                entry.code = coded.add_known((entry.result.0 as usize, entry.result.1 as usize));
            }
            return entry.code;
        }
        let code = coded.add_new(row);
        let (array, position) = coded.places[code as usize];
        let entry = Entry {
            key_start: keys.len(),
            key_length: key.len() as u32,
            result: (array as u32, position as u32),
            batch: self.batches,
            code,
        };
        let rehash = |it: &Entry| hasher.hash_one(it.key(keys));
        self.entries.insert_unique(hash, entry, rehash);
        self.keys.extend_from_slice(key);
        code
    }
}

#[inline]
fn view_hash(view: u128) -> usize {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let folded = (view as u64).wrapping_mul(ODD) ^ ((view >> 64) as u64);
    (folded.wrapping_mul(ODD) >> 51) as usize
}

/// A result may be a view of its input, whose buffers must not stay alive for its sake.
fn owned(results: ArrayRef) -> ArrayRef {
    match results.data_type() {
        DataType::Utf8View => Arc::new(results.as_string_view().gc()),
        DataType::BinaryView => Arc::new(results.as_binary_view().gc()),
        _ => results,
    }
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::StringArray;

    use super::*;

    fn shout(strings: &ArrayRef) -> ArrayRef {
        let strings = cast(strings, &DataType::Utf8View).unwrap();
        let each = |it: Option<&str>| match it {
            None => Some("was NULL".to_owned()),
            Some("value 3") => None,
            Some(text) => Some(text.to_uppercase()),
        };
        let shouted: StringViewArray = strings.as_string_view().iter().map(each).collect();
        Arc::new(shouted)
    }

    /// Checks the answer, and returns how many values the function saw.
    fn evaluated(memo: &mut Memo, strings: &ArrayRef, max_bytes: usize) -> usize {
        let mut seen = 0;
        let results = memo.apply(strings, max_bytes, |new| {
            assert_eq!(new.data_type(), strings.data_type());
            seen = new.len();
            Ok(shout(&new))
        });
        assert_eq!(&results.unwrap(), &shout(strings));
        seen
    }

    fn values(numbers: impl Iterator<Item = usize>) -> ArrayRef {
        let value = |number: usize| match number {
            0 => None,
            1 => Some(String::new()),
            2..10 => Some(format!("value {number}")),
            _ => Some(format!("a value that no view holds: {number}")),
        };
        Arc::new(numbers.map(value).collect::<StringArray>())
    }

    #[test]
    fn each_value_is_evaluated_once_in_every_type_of_string() {
        for data_type in [DataType::Utf8, DataType::LargeUtf8, DataType::Utf8View] {
            let mut memo = Memo::default();
            for (distinct, new) in [(5, 5), (20, 15), (3, 0), (21, 1)] {
                let strings = cast(&values((0..200).map(|it| it % distinct)), &data_type).unwrap();
                assert_eq!(evaluated(&mut memo, &strings.slice(7, 150), 1 << 20), new);
            }
        }
    }

    #[test]
    fn equal_views_of_different_buffers_are_different_values() {
        let mut memo = Memo::default();
        for first in [10, 20] {
            let dictionary = cast(&values(first..first + 4), &DataType::Utf8View).unwrap();
            let codes = UInt32Array::from_iter_values((0..64).map(|it| it % 4));
            let strings = take(&dictionary, &codes, None).unwrap();
            assert_eq!(evaluated(&mut memo, &strings, 1 << 20), 4);
        }
    }

    #[test]
    fn a_full_memo_starts_again_if_values_repeat_and_pauses_if_not() {
        let repeating = values((0..100).map(|it| it % 10));
        let mut memo = Memo::default();
        assert_eq!(evaluated(&mut memo, &repeating, 0), 10);
        assert_eq!(evaluated(&mut memo, &repeating, 0), 10);
        assert_eq!(evaluated(&mut memo, &values(0..100), 0), 100);
        assert_eq!(evaluated(&mut memo, &repeating, 0), 100);
        memo.paused_for = 1;
        assert_eq!(evaluated(&mut memo, &repeating, 0), 100);
        assert_eq!(evaluated(&mut memo, &repeating, 0), 10);
    }

    #[test]
    fn long_strings_are_not_kept() {
        let long = "x".repeat(MAX_KEY_BYTES + 1);
        let strings: ArrayRef = Arc::new(StringArray::from(vec![long.as_str(), "y"]));
        let mut memo = Memo::default();
        assert_eq!(evaluated(&mut memo, &strings, 1 << 20), 2);
        assert_eq!(evaluated(&mut memo, &strings, 1 << 20), 1);
    }
}

//! Gives a code to each distinct key that is no integer, so that the join runs on integers.

use std::hash::BuildHasher;
use std::hint::black_box;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;
use datafusion::common::hash_utils::RandomState;
use datafusion::common::{Result, resources_err};

use super::numbering::mixed;
use super::values::row_format;

/// The code of a NULL, and of a value that the dictionary lacks.
const UNKNOWN: i64 = -1;
/// So many values are looked up together, so that their cache misses overlap.
const CHUNK: usize = 128;
/// A dictionary of this size stays in the processor's cache.
const CACHED_BYTES: usize = 256 << 10;
/// An entry is a code and a length, of 4 bytes each, and then the value.
const HEADER: usize = 8;
/// The bits of a slot that say where its entry's value starts. The others are those of the hash.
const START: u64 = (1 << 40) - 1;
const RECENT_BITS: u32 = 12;

pub(super) struct Dictionary {
    hasher: RandomState,
    /// A power of two, of which at most half are taken. A free one is 0.
    slots: Vec<u64>,
    entries: Vec<u8>,
    count: usize,
}

impl Dictionary {
    pub(super) fn new() -> Self {
        Self {
            hasher: RandomState::with_seed(std::hash::RandomState::new().hash_one(0)),
            slots: vec![0],
            entries: vec![],
            count: 0,
        }
    }

    pub(super) fn size(&self) -> usize {
        size_of_val(self.slots.as_slice()) + self.entries.capacity()
    }

    /// Each row's code. New values get the next ones.
    pub(super) fn add(&mut self, array: &ArrayRef, recent: &mut RecentViews) -> Result<Vec<i64>> {
        codes(array, recent, &mut |values, codes| {
            self.make_room(values)?;
            let hashes = self.prefetched(values);
            for ((value, hash), code) in values.iter().zip(hashes).zip(codes) {
                let (place, known) = self.search(hash, value);
                *code = known.unwrap_or_else(|| self.insert(place, hash, value));
            }
            Ok(())
        })
    }

    /// Each row's code, or one that no value has.
    pub(super) fn find(&self, array: &ArrayRef, recent: &mut RecentViews) -> Result<Vec<i64>> {
        codes(array, recent, &mut |values, codes| {
            let hashes = self.prefetched(values);
            for ((value, hash), code) in values.iter().zip(hashes).zip(codes) {
                *code = self.search(hash, value).1.unwrap_or(UNKNOWN);
            }
            Ok(())
        })
    }

    fn hash_of(&self, value: &[u8]) -> u64 {
        let hash = mixed(0, self.hasher.hash_one(value) as i64);
        hash ^ (hash >> 32)
    }

    /// The code and the value of the entry whose value starts there.
    #[inline]
    fn entry(&self, start: usize) -> (i64, &[u8]) {
        let mut header = [0; HEADER];
        header.copy_from_slice(&self.entries[start - HEADER..start]);
        let header = u64::from_le_bytes(header);
        let end = start + (header >> 32) as usize;
        (i64::from(header as u32), &self.entries[start..end])
    }

    /// The first slot from `place` on that is free, or has the bits of `hash`.
    #[inline]
    fn candidate(&self, hash: u64, mut place: usize) -> usize {
        loop {
            place &= self.slots.len() - 1;
            let slot = self.slots[place];
            if slot == 0 || (slot ^ hash) <= START {
                return place;
            }
            place += 1;
        }
    }

    /// The slot that `value` has or would get, and its code.
    #[inline]
    fn search(&self, hash: u64, value: &[u8]) -> (usize, Option<i64>) {
        let mut place = self.candidate(hash, hash as usize);
        while self.slots[place] != 0 {
            let (code, known) = self.entry((self.slots[place] & START) as usize);
            if known == value {
                return (place, Some(code));
            }
            place = self.candidate(hash, place + 1);
        }
        (place, None)
    }

    /// The hashes of `values`. Loads that depend on nothing overlap, which those of a search do not.
    fn prefetched(&self, values: &[&[u8]]) -> [u64; CHUNK] {
        let mut hashes = [0; CHUNK];
        for (hash, value) in hashes.iter_mut().zip(values) {
            *hash = self.hash_of(value);
        }
        if size_of_val(self.slots.as_slice()) + self.entries.len() <= CACHED_BYTES {
            return hashes;
        }
        let (used, last) = (&hashes[..values.len()], self.slots.len() - 1);
        let homes = used.iter().map(|&hash| self.slots[(hash as usize) & last]);
        black_box(homes.fold(0, u64::wrapping_add));

        let mut starts = [0; CHUNK];
        for (start, &hash) in starts.iter_mut().zip(used) {
            *start = (self.slots[self.candidate(hash, hash as usize)] & START) as usize;
        }
        let byte = |at: usize| self.entries.get(at).copied().unwrap_or(0);
        let ends = starts.iter().zip(values).map(|(&start, value)| {
            byte(start.saturating_sub(HEADER)) ^ byte((start + value.len()).saturating_sub(1))
        });
        black_box(ends.fold(0, u8::wrapping_add));
        hashes
    }

    fn insert(&mut self, place: usize, hash: u64, value: &[u8]) -> i64 {
        let header = ((value.len() as u64) << 32) | (self.count as u64);
        self.entries.extend_from_slice(&header.to_le_bytes());
        self.slots[place] = (hash & !START) | (self.entries.len() as u64);
        self.entries.extend_from_slice(value);
        self.count += 1;
        self.count as i64 - 1
    }

    /// Makes sure that all of `values` could be inserted.
    fn make_room(&mut self, values: &[&[u8]]) -> Result<()> {
        let more: usize = values.iter().map(|value| HEADER + value.len()).sum();
        let (length, capacity) = (self.entries.len(), self.entries.capacity());
        if more > u32::MAX as usize || (length + more) as u64 > START {
            return resources_err!("a join cannot hold keys that are this long");
        }
        if length + more > capacity {
            let wanted = (length + more).max(2 * capacity);
            self.entries.reserve_exact(wanted - length);
        }

        let wanted = (2 * (self.count + values.len())).next_power_of_two();
        if wanted > self.slots.len() {
            self.slots = vec![0; wanted];
            let mut start = HEADER;
            for _ in 0..self.count {
                let value = self.entry(start).1;
                let (hash, next) = (self.hash_of(value), start + value.len() + HEADER);
                let mut place = (hash as usize) & (wanted - 1);
                while self.slots[place] != 0 {
                    place = (place + 1) & (wanted - 1);
                }
                self.slots[place] = (hash & !START) | (start as u64);
                start = next;
            }
        }
        Ok(())
    }
}

/// The codes of one column's recent string views. Within the same buffers a view stands for its
/// value, so a dictionary-coded string is hashed and compared once, and not for each row.
#[derive(Default)]
pub(super) struct RecentViews {
    /// Held, so that no other bytes can come to have their address.
    buffers: Vec<Buffer>,
    codes: Vec<(u128, i64)>,
    /// So many batches go without it, because few views came again.
    pause: usize,
}

impl RecentViews {
    const PAUSE: usize = 8;
    /// No view is this long.
    const FREE: (u128, i64) = (u128::MAX, UNKNOWN);

    /// For one batch, which would not repay it.
    fn paused() -> Self {
        Self {
            pause: 1,
            ..Self::default()
        }
    }

    /// Whether to use it for a batch of so many `rows`, whose views point into `buffers`.
    fn begin(&mut self, rows: usize, buffers: &[Buffer]) -> bool {
        if rows <= CHUNK || self.pause > 0 {
            self.pause = self.pause.saturating_sub(1);
            return false;
        }
        let are_same = self.buffers.len() == buffers.len()
            && self.buffers.iter().zip(buffers).all(|(a, b)| a.ptr_eq(b));
        if !are_same {
            self.buffers = buffers.to_vec();
            self.codes.clear();
        }
        self.codes.resize(1 << RECENT_BITS, Self::FREE);
        true
    }

    #[inline]
    fn entry(&mut self, view: u128) -> &mut (u128, i64) {
        let hash = mixed((view >> 64) as u64, (view as i64).rotate_left(17));
        &mut self.codes[(hash >> (64 - RECENT_BITS)) as usize]
    }
}

/// A hash of each row, which is the same for the values that a dictionary takes for equal.
pub(super) fn hashes(array: &ArrayRef, seed: u64) -> Result<Vec<i64>> {
    let hasher = RandomState::with_seed(seed);
    codes(array, &mut RecentViews::paused(), &mut |values, hashes| {
        for (value, hash) in values.iter().zip(hashes) {
            *hash = hasher.hash_one(value) as i64;
        }
        Ok(())
    })
}

/// Writes the codes of at most [`CHUNK`] values.
type Resolve<'a> = dyn FnMut(&[&[u8]], &mut [i64]) -> Result<()> + 'a;

fn codes(array: &ArrayRef, recent: &mut RecentViews, resolve: &mut Resolve) -> Result<Vec<i64>> {
    match array.data_type() {
        DataType::Utf8View => {
            let values = array.as_string_view();
            let is_used = recent.begin(values.len(), values.data_buffers());
            let recent = is_used.then_some((&values.views()[..], recent));
            in_chunks(array, |row| values.value(row).as_bytes(), recent, resolve)
        }
        DataType::BinaryView => {
            let values = array.as_binary_view();
            let is_used = recent.begin(values.len(), values.data_buffers());
            let recent = is_used.then_some((&values.views()[..], recent));
            in_chunks(array, |row| values.value(row), recent, resolve)
        }
        DataType::Utf8 => {
            let values = array.as_string::<i32>();
            in_chunks(array, |row| values.value(row).as_bytes(), None, resolve)
        }
        DataType::LargeUtf8 => {
            let values = array.as_string::<i64>();
            in_chunks(array, |row| values.value(row).as_bytes(), None, resolve)
        }
        DataType::FixedSizeBinary(_) => {
            let values = array.as_fixed_size_binary();
            in_chunks(array, |row| values.value(row), None, resolve)
        }
        _ => {
            let values = row_format(array)?;
            in_chunks(array, |row| values.row(row).data(), None, resolve)
        }
    }
}

fn in_chunks<'a>(
    array: &ArrayRef,
    value: impl Fn(usize) -> &'a [u8],
    mut recent: Option<(&[u128], &mut RecentViews)>,
    resolve: &mut Resolve,
) -> Result<Vec<i64>> {
    let (count, nulls) = (array.len(), array.logical_nulls());
    let mut codes = vec![UNKNOWN; count];
    let (mut rows, mut values) = (Vec::with_capacity(CHUNK), Vec::with_capacity(CHUNK));
    let (mut next, mut resolved, mut found) = (0, 0, [UNKNOWN; CHUNK]);
    while next < count {
        while next < count && rows.len() < CHUNK {
            let row = next;
            next += 1;
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                continue;
            }
            if let Some((views, recent)) = &mut recent {
                let (view, code) = *recent.entry(views[row]);
                if view == views[row] {
                    codes[row] = code;
                    continue;
                }
            }
            rows.push(row);
            values.push(value(row));
        }
        resolve(&values, &mut found)?;
        resolved += rows.len();
        values.clear();
        for (row, &code) in rows.drain(..).zip(&found) {
            codes[row] = code;
            if let Some((views, recent)) = &mut recent {
                *recent.entry(views[row]) = (views[row], code);
            }
        }
    }
    if let Some((_, recent)) = recent
        && resolved > count / 4 * 3
    {
        recent.pause = RecentViews::PAUSE;
    }
    Ok(codes)
}

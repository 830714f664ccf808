//! Strings and byte strings: as codes while a dictionary holds them, and otherwise as a plain
//! page has them, each behind its length. Neighbouring rows stay in their page.

use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::DataType;

use super::values::{Form, MAX_DECODED_BYTES, ValueDecoder, are_below, spread};
use crate::{Lanes, Narrow, Rows, Slice, Text, gather};

/// A larger dictionary is of values that hardly repeat, and a filter is quicker on the rows.
const MAX_DICTIONARY_BYTES: usize = 128 << 10;
/// Strings are copied rather than keep a page alive that is this many times their size.
const MAX_PAGE_SHARES: usize = 32;
const LENGTH_BYTES: usize = 4;

pub(super) struct Strings {
    data_type: DataType,
    form: Form,
    dictionary: Buffer,
    /// Where each entry's length is, and where the last entry ends.
    entries: Vec<u32>,
    /// The dictionary again, if slices may refer to it.
    shared: Option<ArrayRef>,
    /// What is left of the page, and how many of its values lay before that.
    page: Buffer,
    passed: usize,
    slice_rows: usize,
    /// The slice so far is either these or `text`.
    codes: Vec<u32>,
    text: TextBuilder,
}

/// Where the string ends whose length is `at`. That may be beyond `plain`.
#[inline(always)]
fn end_of(plain: &[u8], at: usize) -> Option<usize> {
    // Each address depends on the last length, so the processor cannot run ahead by itself.
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch may name any address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(plain.as_ptr().wrapping_add(at + 2048).cast());
    }
    let length = u32::from_le_bytes(*plain.get(at..)?.first_chunk()?);
    Some(at + LENGTH_BYTES + length as usize)
}

/// Adds to `offsets` the ends of the first `count` strings, counting on from its last one. Returns
/// the bytes of those strings.
fn measure(plain: &[u8], count: usize, offsets: &mut Vec<u32>) -> Option<usize> {
    (count <= plain.len() / LENGTH_BYTES).then_some(())?;
    let (base, known) = (*offsets.last()? as usize, offsets.len());
    offsets.resize(known + count, 0);
    let mut end = 0;
    for offset in &mut offsets[known..] {
        end = end_of(plain, end)?;
        *offset = (base + end) as u32;
    }
    (end <= plain.len() && base + end <= i32::MAX as usize).then_some(end)
}

fn is_utf8(bytes: &[u8]) -> bool {
    // The crate looks for AVX2 by itself only with a feature that Arrow leaves off.
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { simdutf8::basic::imp::x86::avx2::validate_utf8(bytes) }.is_ok();
    }
    simdutf8::basic::from_utf8(bytes).is_ok()
}

/// Whether each string is UTF-8. Lengths that are ASCII part them, so they are checked together.
fn are_utf8(plain: &[u8], offsets: &[u32]) -> bool {
    let mut unchecked = 0;
    for pair in offsets.windows(2) {
        if (pair[1] - pair[0] - LENGTH_BYTES as u32) & 0x8080_8080 != 0 {
            if !is_utf8(&plain[unchecked..pair[0] as usize]) {
                return false;
            }
            unchecked = pair[0] as usize + LENGTH_BYTES;
        }
    }
    is_utf8(&plain[unchecked..])
}

/// `None` if text is not UTF-8. `offsets` are of the rows that are not NULL.
fn text(
    data_type: &DataType,
    data: Buffer,
    mut offsets: Vec<u32>,
    nulls: Option<NullBuffer>,
) -> Option<Slice> {
    let is_utf8 = data_type == &DataType::Utf8View;
    (!is_utf8 || are_utf8(&data, &offsets)).then_some(())?;
    let end = offsets.pop()?;
    spread(&mut offsets, nulls.as_ref(), end);
    offsets.push(end);
    Some(Slice::Text(Text {
        offsets: offsets.into(),
        gap: LENGTH_BYTES as u32,
        data,
        nulls,
        is_utf8,
    }))
}

/// Strings behind their lengths, of which the first ones may still be in their page.
#[derive(Default)]
struct TextBuilder {
    /// With a leading 0 once it has been started.
    offsets: Vec<u32>,
    in_page: Option<Buffer>,
    copied: Vec<u8>,
}

impl TextBuilder {
    /// Makes room for `added` bytes after the strings so far.
    fn reserve(&mut self, added: usize) -> Option<()> {
        let in_page = self.in_page.take().unwrap_or_default();
        (self.copied.len() + in_page.len() + added <= MAX_DECODED_BYTES).then_some(())?;
        self.copied.reserve(in_page.len() + added);
        self.copied.extend_from_slice(&in_page);
        Some(())
    }

    /// Appends the first `count` strings of `plain`, and returns their bytes.
    fn append_run(&mut self, plain: &Buffer, count: usize) -> Option<usize> {
        let is_first = self.offsets.len() == 1;
        let bytes = measure(plain, count, &mut self.offsets)?;
        if is_first && bytes * MAX_PAGE_SHARES >= plain.capacity() {
            self.in_page = Some(plain.slice_with_length(0, bytes));
        } else {
            self.reserve(bytes)?;
            self.copied.extend_from_slice(&plain[..bytes]);
        }
        Some(bytes)
    }

    fn append_picked(&mut self, plain: &[u8], offsets: &[u32], picked: &[u32]) -> Option<()> {
        let place = |&nth: &u32| offsets[nth as usize] as usize..offsets[nth as usize + 1] as usize;
        self.reserve(picked.iter().map(|nth| place(nth).len()).sum())?;
        for nth in picked {
            self.copied.extend_from_slice(&plain[place(nth)]);
            self.offsets.push(self.copied.len() as u32);
        }
        Some(())
    }
}

impl Strings {
    pub(super) fn new(data_type: &DataType, form: Form) -> Self {
        Self {
            data_type: data_type.clone(),
            form,
            dictionary: Buffer::default(),
            entries: vec![0],
            shared: None,
            page: Buffer::default(),
            passed: 0,
            slice_rows: 0,
            codes: vec![],
            text: TextBuilder::default(),
        }
    }

    /// The slice is text from here on.
    fn start_text(&mut self) -> Option<()> {
        if self.text.offsets.is_empty() {
            self.text.offsets.reserve_exact(self.slice_rows + 1);
            self.text.offsets.push(0);
            let codes = std::mem::take(&mut self.codes);
            (self.text).append_picked(&self.dictionary, &self.entries, &codes)?;
        }
        Some(())
    }
}

impl ValueDecoder for Strings {
    fn set_dictionary(&mut self, plain: Buffer, count: usize) -> Option<()> {
        self.dictionary = plain.slice_with_length(0, measure(&plain, count, &mut self.entries)?);
        if self.form == Form::Arrow || self.dictionary.len() <= MAX_DICTIONARY_BYTES {
            let (data, offsets) = (self.dictionary.clone(), self.entries.clone());
            let entries = text(&self.data_type, data, offsets, None)?;
            self.shared = Some(gather(&self.data_type, &[(&entries, Rows::Run(0..count))]).ok()?);
        }
        Some(())
    }

    fn set_page(&mut self, plain: Buffer, _: usize) -> Option<()> {
        (self.page, self.passed) = (plain, 0);
        Some(())
    }

    fn start_slice(&mut self, rows: usize) {
        self.slice_rows = rows;
    }

    fn append_plain(&mut self, run: Range<usize>, picked: Option<&[u32]>) -> Option<()> {
        self.start_text()?;
        let page = self.page.as_slice();
        let start = (self.passed..run.start).try_fold(0, |at, _| end_of(page, at))?;
        (start <= page.len()).then(|| self.page.advance(start))?;
        let bytes = match picked {
            None => self.text.append_run(&self.page, run.len())?,
            Some(picked) => {
                let mut offsets = vec![0];
                let bytes = measure(&self.page, run.len(), &mut offsets)?;
                self.text.append_picked(&self.page, &offsets, picked)?;
                bytes
            }
        };
        self.page.advance(bytes);
        self.passed = run.end;
        Some(())
    }

    fn append_coded(&mut self, codes: &[u32]) -> Option<()> {
        are_below(codes, self.entries.len() - 1).then_some(())?;
        if self.shared.is_some() && self.text.offsets.is_empty() {
            self.codes.reserve_exact(self.slice_rows - self.codes.len());
            self.codes.extend_from_slice(codes);
            return Some(());
        }
        self.start_text()?;
        (self.text).append_picked(&self.dictionary, &self.entries, codes)
    }

    fn finish_slice(&mut self, nulls: Option<NullBuffer>) -> Option<Slice> {
        if self.codes.is_empty() {
            self.start_text()?;
            let built = std::mem::take(&mut self.text);
            let data = (built.in_page).unwrap_or_else(|| Buffer::from_vec(built.copied));
            return text(&self.data_type, data, built.offsets, nulls);
        }
        let mut codes = std::mem::take(&mut self.codes);
        spread(&mut codes, nulls.as_ref(), 0);
        Some(Slice::Coded {
            codes: Narrow {
                base: 0,
                lanes: Lanes::I32(Buffer::from_vec(codes).into()),
                nulls,
            },
            dictionary: self.shared.clone()?,
        })
    }
}

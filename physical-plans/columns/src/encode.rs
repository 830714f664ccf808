//! Chooses the form of each slice of a chunk.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray};
use arrow::datatypes::DataType;
use arrow::error::Result;
use bytes::Bytes;
use hashbrown::HashMap;

use crate::format::{array_part, coded_part, narrow_part, text_part};
use crate::{Chunk, Lanes, Narrow, Rows, Slice, gather, is_view};

/// Codes then fit two bytes, and a filter over the dictionary stays cheap.
const MAX_DICTIONARY_ENTRIES: usize = 1 << 15;

/// The parts of a chunk: its dictionary, empty if it has none, and then one for each array.
pub fn encode(data_type: &DataType, arrays: &[ArrayRef]) -> Result<Vec<Bytes>> {
    if is_view(data_type) {
        return encode_strings(arrays);
    }
    let slices = arrays
        .iter()
        .map(|array| match Narrow::from_array(array.as_ref()) {
            Some(values) => Ok(narrow_part(&values.narrowed())),
            None => array_part(array),
        });
    std::iter::once(Ok(Bytes::new())).chain(slices).collect()
}

/// The same for a decoded chunk, whose narrow integers and dictionary are taken as they are.
pub fn encode_chunk(chunk: &Chunk) -> Result<Vec<Bytes>> {
    if let Some(parts) = with_own_dictionary(chunk) {
        return Ok(parts);
    }
    let array = |slice: &Slice| gather(&chunk.data_type, &[(slice, Rows::Run(0..slice.len()))]);
    if is_view(&chunk.data_type) {
        return encode_strings(&chunk.slices.iter().map(array).collect::<Result<Vec<_>>>()?);
    }
    let slices = chunk.slices.iter().map(|slice| match slice {
        Slice::Narrow(values) => Ok(narrow_part(&values.narrowed())),
        _ => array_part(&array(slice)?),
    });
    std::iter::once(Ok(Bytes::new())).chain(slices).collect()
}

/// `None` unless all slices are codes of one dictionary that pays.
fn with_own_dictionary(chunk: &Chunk) -> Option<Vec<Bytes>> {
    let Slice::Coded { dictionary, .. } = chunk.slices.first()? else {
        return None;
    };
    let rows: usize = chunk.slices.iter().map(Slice::len).sum();
    (dictionary.len() <= MAX_DICTIONARY_ENTRIES.min(rows / 2)).then_some(())?;
    let entries = as_binary(dictionary);
    let entries = text_part(entries.iter().map(Option::unwrap_or_default), None).ok();
    let slices = chunk.slices.iter().map(|slice| match slice {
        Slice::Coded {
            codes,
            dictionary: own,
        } if Arc::ptr_eq(own, dictionary) => Some(coded_part(&codes.narrowed())),
        _ => None,
    });
    std::iter::once(entries).chain(slices).collect()
}

fn as_binary(array: &ArrayRef) -> BinaryViewArray {
    match array.as_string_view_opt() {
        Some(strings) => strings.clone().to_binary_view(),
        None => array.as_binary_view().clone(),
    }
}

fn encode_strings(arrays: &[ArrayRef]) -> Result<Vec<Bytes>> {
    let arrays: Vec<BinaryViewArray> = arrays.iter().map(as_binary).collect();

    if let Some((entries, codes)) = dictionary_of(&arrays) {
        let mut parts = vec![text_part(entries.iter().copied(), None)?];
        parts.extend(codes.iter().map(|codes| coded_part(&codes.narrowed())));
        return Ok(parts);
    }
    let slices = arrays.iter().map(|array| {
        let values = array.iter().map(Option::unwrap_or_default);
        text_part(values, array.nulls())
    });
    std::iter::once(Ok(Bytes::new())).chain(slices).collect()
}

/// The distinct values and each row's code, if values repeat enough to pay for it.
fn dictionary_of(arrays: &[BinaryViewArray]) -> Option<(Vec<&[u8]>, Vec<Narrow>)> {
    let rows: usize = arrays.iter().map(Array::len).sum();
    let most_entries = MAX_DICTIONARY_ENTRIES.min(rows / 2);
    let mut entries = Vec::new();
    let mut code_of: HashMap<&[u8], i32> = HashMap::default();
    let mut slices = Vec::with_capacity(arrays.len());

    for array in arrays {
        // Rows that came from one Parquet dictionary entry have equal views,
        // which spares hashing their bytes again.
        let mut recent = [(0_u128, -1_i32); 256];
        let mut codes = Vec::with_capacity(array.len());
        for (row, &view) in array.views().iter().enumerate() {
            if array.is_null(row) {
                codes.push(0);
                continue;
            }
            let mixed = (view as u64 ^ (view >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let slot = &mut recent[(mixed >> 56) as usize];
            if slot.0 != view || slot.1 < 0 {
                let value = array.value(row);
                let code = *code_of.entry(value).or_insert_with(|| {
                    entries.push(value);
                    entries.len() as i32 - 1
                });
                *slot = (view, code);
            }
            codes.push(slot.1);
        }
        let nearly_unique = slices.is_empty() && entries.len() * 20 > array.len() * 19;
        if nearly_unique || entries.len() > most_entries {
            return None;
        }
        slices.push(Narrow {
            base: 0,
            lanes: Lanes::I32(codes.into()),
            nulls: array.nulls().cloned(),
        });
    }
    Some((entries, slices))
}

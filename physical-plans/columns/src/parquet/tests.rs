use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Decimal128Array, RecordBatch, StringViewArray, UInt32Array};
use arrow::compute::{cast, take};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::file::reader::{FileReader, SerializedFileReader};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::{gather, slice_lengths};

const ROWS: usize = 2 * SLICE_ROWS + 777;

fn written(array: &ArrayRef, is_nullable: bool, how: WriterProperties) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter_with_nullable([("c", array.clone(), is_nullable)]);
    let batch = batch.unwrap();
    let mut writer = ArrowWriter::try_new(vec![], batch.schema(), Some(how)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn decoded(file: Vec<u8>, data_type: &DataType, selections: &[Selection]) -> Option<ArrayRef> {
    let reader = SerializedFileReader::new(Bytes::from(file)).unwrap();
    let group = reader.get_row_group(0).unwrap();
    let decoder = PageDecoder::of(group.metadata().column(0), data_type)?;
    let mut pages = group.get_column_page_reader(0).unwrap();
    let chunk = decoder.decode(pages.as_mut(), selections)?;
    let slices = chunk.slices.iter().filter(|slice| slice.len() > 0);
    let pieces: Vec<_> = slices.map(|s| (s, Rows::Run(0..s.len()))).collect();
    Some(gather(data_type, &pieces).unwrap())
}

fn random_column(random: &mut StdRng, data_type: &DataType, null_share: f64) -> ArrayRef {
    let bits = match data_type {
        DataType::Int64 | DataType::Decimal128(18, _) => random.random_range(0..59),
        _ => random.random_range(0..20),
    };
    let (repeat, mut last) = ([0.0, 0.97][random.random_range(0..2)], None);
    let numbers = (0..ROWS).map(|row| {
        if row == 0 || !random.random_bool(repeat) {
            let number = random.random_range(0..1_i128 << bits) - (1 << bits) / 2;
            last = (!random.random_bool(null_share)).then_some(number);
        }
        last
    });
    let array: ArrayRef = match data_type {
        DataType::Utf8View | DataType::BinaryView => {
            let text = |number: i128| format!("{number}é").repeat(number as usize % 5);
            Arc::new(StringViewArray::from_iter(numbers.map(|n| n.map(text))))
        }
        DataType::Decimal128(..) => {
            Arc::new(Decimal128Array::from_iter(numbers).with_data_type(data_type.clone()))
        }
        _ => Arc::new(arrow::array::Int64Array::from_iter(
            numbers.map(|number| number.map(|number| number as i64)),
        )),
    };
    cast(&array, data_type).unwrap()
}

#[test]
fn the_selected_rows_are_those_that_were_written() {
    use DataType::*;
    let types = [
        Int32,
        Int64,
        Date32,
        Decimal128(7, 2),
        Decimal128(18, 3),
        Utf8View,
        BinaryView,
    ];
    for seed in 0..280 {
        let random = &mut StdRng::seed_from_u64(seed);
        let data_type = &types[seed as usize % types.len()];
        let null_share = [0.0, 0.0, 0.0001, 0.3, 1.0][random.random_range(0..5)];
        let array = random_column(random, data_type, null_share);
        let versions = [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0];
        let how = WriterProperties::builder()
            .set_writer_version(versions[random.random_range(0..2)])
            .set_encoding(Encoding::PLAIN)
            .set_dictionary_enabled(random.random_bool(0.8))
            .set_dictionary_page_size_limit([3000, 200_000, 1 << 20][random.random_range(0..3)])
            .set_write_batch_size(random.random_range(1..1500))
            .set_data_page_row_count_limit([50, 3000, 1 << 20][random.random_range(0..3)]);
        let is_nullable = null_share > 0.0 || random.random();
        let file = written(&array, is_nullable, how.build());

        let selection = |rows| {
            let mut selection = Selection::All(rows);
            let share = [0.0, 0.001, 0.5, 1.0, 1.0][random.random_range(0..5)];
            selection.retain(|_| random.random_bool(share));
            selection
        };
        let selections: Vec<_> = slice_lengths(ROWS).map(selection).collect();
        let rows = selections
            .iter()
            .enumerate()
            .flat_map(|(slice, selection)| {
                let in_slice: Vec<u32> = match selection {
                    Selection::All(rows) => (0..*rows as u32).collect(),
                    Selection::Some(rows) => rows.iter().map(|&row| row.into()).collect(),
                };
                (in_slice.into_iter()).map(move |row| (slice * SLICE_ROWS) as u32 + row)
            });
        let expected = take(&array, &UInt32Array::from_iter_values(rows), None).unwrap();
        let found = decoded(file, data_type, &selections);
        assert!(found == Some(expected), "seed {seed}");
    }
}

#[test]
fn every_width_is_unpacked() {
    for width in 0..=32_usize {
        let random = &mut StdRng::seed_from_u64(width as u64);
        let number = |_| (random.random::<u64>() & ((1 << width) - 1)) as u32;
        let numbers: Vec<u32> = (0..101).map(number).collect();
        let mut bytes = vec![0; 1 + (numbers.len() * width).div_ceil(8)];
        bytes[0] = 13 << 1 | 1;
        for bit in 0..numbers.len() * width {
            bytes[1 + bit / 8] |= ((numbers[bit / width] >> (bit % width) & 1) << (bit % 8)) as u8;
        }
        let mut out = vec![];
        let greatest = hybrid::decode(&bytes, width as u8, numbers.len(), &mut out);
        assert_eq!(greatest, numbers.iter().copied().max());
        assert_eq!(out[..numbers.len()], numbers);
        let cut = &bytes[..bytes.len() - 1];
        assert_eq!(hybrid::decode(cut, width as u8, 101, &mut out), None);
    }
}

#[test]
fn big_endian_decimals_keep_their_sign() {
    let mut values = Integers::big_endian(3).unwrap();
    let bytes = [0xff, 0xff, 0xfe, 0x7f, 0xff, 0xff, 0x80, 0, 0];
    values.set_page(Bytes::from(bytes.to_vec()), 3).unwrap();
    values.append(&[0, 1, 2], false).unwrap();
    let Some(Slice::Narrow(found)) = values.finish_slice(None) else {
        panic!("not narrow");
    };
    assert_eq!(
        [0, 1, 2].map(|row| found.value(row)),
        [-2, (1 << 23) - 1, -(1 << 23)]
    );
    assert!(Integers::big_endian(9).is_none());
}

#[test]
fn text_that_is_not_utf8_is_left_to_the_parquet_reader() {
    // Together the two values would be valid.
    let halves: [&[u8]; 2] = [b"a\xc3", b"\xa9b"];
    let array: ArrayRef = Arc::new(arrow::array::BinaryViewArray::from_iter_values(halves));
    for dictionary in [true, false] {
        let how = WriterProperties::builder().set_dictionary_enabled(dictionary);
        let file = written(&array, false, how.build());
        let all = [Selection::All(array.len())];
        assert!(decoded(file.clone(), &DataType::BinaryView, &all).is_some());
        assert!(decoded(file, &DataType::Utf8View, &all).is_none());
    }
}

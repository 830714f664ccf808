use std::sync::Arc;

use arrow::array::{
    Array, BinaryViewArray, BooleanArray, Decimal128Array, Int64Array, RecordBatch,
    StringViewArray, StructArray, UInt32Array,
};
use arrow::compute::{cast, concat, is_null, nullif, take};
use arrow::datatypes::{Field, TimeUnit};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::file::reader::{FileReader, SerializedFileReader};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::hybrid::Hybrid;
use super::*;
use crate::{LikePattern, Validation, encode_chunk, slice_lengths};

const ROWS: usize = SLICE_ROWS + 777;
const FORMS: [Form; 2] = [Form::Compact, Form::Arrow];

fn written(array: &ArrayRef, is_nullable: bool, how: WriterProperties) -> Bytes {
    let batch = RecordBatch::try_from_iter_with_nullable([("c", array.clone(), is_nullable)]);
    let batch = batch.unwrap();
    let mut writer = ArrowWriter::try_new(vec![], batch.schema(), Some(how)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap().into()
}

fn decoder(file: &Bytes, data_type: &DataType, form: Form) -> PageDecoder {
    let reader = SerializedFileReader::new(file.clone()).unwrap();
    let group = reader.get_row_group(0).unwrap();
    let column = group.metadata().column(0).column_descr_ptr();
    PageDecoder::of(column, data_type, form, || {
        group.get_column_page_reader(0).ok()
    })
    .unwrap()
}

fn array_of(chunk: &Chunk) -> ArrayRef {
    let slices = chunk.slices.iter().filter(|slice| slice.len() > 0);
    let pieces: Vec<_> = slices.map(|s| (s, Rows::Run(0..s.len()))).collect();
    let array = gather(&chunk.data_type, &pieces).unwrap();
    array.to_data().validate_full().unwrap();
    array
}

fn all(rows: usize) -> Vec<Selection> {
    slice_lengths(rows).map(Selection::All).collect()
}

/// Each type with each encoding that it can have.
fn kinds() -> Vec<(DataType, Encoding)> {
    use DataType::*;
    use Encoding::*;
    let integers = [
        Int8,
        UInt8,
        Int16,
        UInt16,
        Int32,
        UInt32,
        Int64,
        UInt64,
        Date32,
        Time64(TimeUnit::Microsecond),
        Timestamp(TimeUnit::Millisecond, None),
        Decimal128(7, 2),
        Decimal128(18, 3),
    ];
    let kinds: [(&[DataType], &[Encoding]); 5] = [
        (&integers, &[PLAIN, DELTA_BINARY_PACKED, BYTE_STREAM_SPLIT]),
        (&[Float32, Float64], &[PLAIN, BYTE_STREAM_SPLIT]),
        (&[Boolean], &[PLAIN, RLE]),
        (
            &[Decimal128(20, 0), Decimal128(38, 0)],
            &[PLAIN, DELTA_BYTE_ARRAY, BYTE_STREAM_SPLIT],
        ),
        (
            &[Utf8View, Utf8View, BinaryView],
            &[PLAIN, PLAIN, DELTA_LENGTH_BYTE_ARRAY, DELTA_BYTE_ARRAY],
        ),
    ];
    let mut pairs = vec![];
    for (types, encodings) in kinds {
        for data_type in types {
            pairs.extend(encodings.iter().map(|&it| (data_type.clone(), it)));
        }
    }
    pairs
}

fn random_column(random: &mut StdRng, data_type: &DataType, rows: usize, nulls: f64) -> ArrayRef {
    let bits = random.random_range(
        0..=match data_type {
            DataType::Decimal128(precision, _) => 3 * usize::from(*precision),
            _ => 8 * data_type.primitive_width().unwrap_or(2),
        },
    );
    let lowest = match data_type.is_unsigned_integer() {
        true => 0,
        false => -(1 << bits) / 2,
    };
    let (repeat, mut last) = ([0.0, 0.97][random.random_range(0..2)], None);
    let numbers = (0..rows).map(|row| {
        if row == 0 || !random.random_bool(repeat) {
            let number = lowest + random.random_range(0..1_i128 << bits);
            last = (!random.random_bool(nulls)).then_some(number);
        }
        last
    });
    let array: ArrayRef = match data_type {
        DataType::Utf8View | DataType::BinaryView => {
            let copies = |number: i128| [0, 1, 1, 2, 3, 4, 30][number as usize % 7];
            let text = |number: i128| format!("{number}é").repeat(copies(number));
            Arc::new(StringViewArray::from_iter(numbers.map(|n| n.map(text))))
        }
        DataType::Boolean => Arc::new(BooleanArray::from_iter(numbers.map(|n| Some(n? % 2 == 0)))),
        DataType::Decimal128(..) => {
            Arc::new(Decimal128Array::from_iter(numbers).with_data_type(data_type.clone()))
        }
        DataType::UInt64 => Arc::new(arrow::array::UInt64Array::from_iter(
            numbers.map(|n| Some(n? as u64)),
        )),
        _ => Arc::new(Int64Array::from_iter(numbers.map(|n| Some(n? as i64)))),
    };
    cast(&array, data_type).unwrap()
}

fn random_writing(random: &mut StdRng, encoding: Encoding) -> WriterProperties {
    let versions = [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0];
    WriterProperties::builder()
        .set_writer_version(*versions.choose(random).unwrap())
        .set_encoding(encoding)
        .set_dictionary_enabled(random.random())
        .set_dictionary_page_size_limit(*[3000, 200_000, 1 << 20].choose(random).unwrap())
        .set_write_batch_size(random.random_range(1..1500))
        .set_data_page_row_count_limit(*[50, 3000, 1 << 20].choose(random).unwrap())
        .build()
}

#[test]
fn the_selected_rows_are_those_that_were_written() {
    let kinds = kinds();
    for seed in 0..2 * kinds.len() as u64 {
        let random = &mut StdRng::seed_from_u64(seed);
        let (data_type, encoding) = &kinds[seed as usize % kinds.len()];
        let null_share = *[0.0, 0.0, 0.0001, 0.3, 0.3, 1.0].choose(random).unwrap();
        let mut array = random_column(random, data_type, ROWS, null_share);
        let (is_nullable, mut stored) = (null_share > 0.0 || random.random(), array.clone());
        // Within a struct, a NULL has one of two levels.
        if random.random_bool(0.1) {
            let outer = random_column(random, &DataType::Int8, ROWS, 0.2);
            let field = Field::new("f", data_type.clone(), true);
            let nulls = outer.nulls().cloned();
            stored = Arc::new(StructArray::new(vec![field].into(), vec![stored], nulls));
            array = nullif(&array, &is_null(&outer).unwrap()).unwrap();
        }
        let is_nullable = is_nullable || stored.data_type().is_nested();
        let file = written(&stored, is_nullable, random_writing(random, *encoding));

        let selection = |rows| {
            let mut selection = Selection::All(rows);
            let share = *[0.0, 0.001, 0.5, 0.999, 1.0, 1.0].choose(random).unwrap();
            selection.retain(|_| random.random_bool(share));
            selection
        };
        let selections: Vec<_> = slice_lengths(ROWS).map(selection).collect();
        let mut rows = vec![];
        for (start, selection) in (0..).step_by(SLICE_ROWS).zip(&selections) {
            match selection {
                Selection::All(count) => rows.extend(start..start + *count as u32),
                Selection::Some(picked) => rows.extend(picked.iter().map(|&r| start + r as u32)),
            }
        }
        let expected = take(&array, &UInt32Array::from(rows), None).unwrap();
        let form = *FORMS.choose(random).unwrap();
        let chunk = decoder(&file, data_type, form).decode(&selections).unwrap();
        assert!(array_of(&chunk) == expected.clone(), "seed {seed}");

        // In batches that end within slices, and as the cache keeps it.
        let mut pieces = vec![];
        for (slice, selection) in selections.iter().enumerate() {
            let (head, tail) = selection
                .rows()
                .split_before(random.random_range(0..SLICE_ROWS));
            pieces.extend([(slice, head), (slice, tail)]);
        }
        let mut batches = decoder(&file, data_type, form);
        let found: Vec<_> = (pieces.chunks(3).map(|it| batches.next_array(it).unwrap())).collect();
        let found = concat(&found.iter().map(Arc::as_ref).collect::<Vec<_>>()).unwrap();
        assert!(found == expected, "seed {seed}");
        let whole = decoder(&file, data_type, form).decode(&all(ROWS)).unwrap();
        let kept = Chunk::parse(data_type, encode_chunk(&whole).unwrap(), Validation::FULL);
        assert!(array_of(&kept.unwrap()) == array, "seed {seed}");
    }
}

#[test]
fn a_damaged_page_is_refused_or_read_as_the_parquet_crate_reads_it() {
    const ROWS: usize = 300;
    let (kinds, mut compared) = (kinds(), 0);
    for seed in 0..2 * kinds.len() as u64 {
        let random = &mut StdRng::seed_from_u64(seed);
        let (data_type, encoding) = &kinds[seed as usize % kinds.len()];
        let null_share = *[0.0, 0.3].choose(random).unwrap();
        let array = random_column(random, data_type, ROWS, null_share);
        let whole = written(&array, true, random_writing(random, *encoding));
        let reader = SerializedFileReader::new(whole.clone()).unwrap();
        let (start, length) = reader.metadata().row_group(0).column(0).byte_range();
        for _ in 0..20 {
            let mut file = whole.to_vec();
            // Headers, levels and lengths come first.
            let reach = length.min(*[60, 200, u64::MAX].choose(random).unwrap());
            file[(start + random.random_range(0..reach)) as usize] ^= random.random_range(1..=255);
            let (file, form) = (Bytes::from(file), *FORMS.choose(random).unwrap());
            // Only the `parquet` crate may panic, so its part is tried alone first.
            let theirs = std::panic::catch_unwind(|| {
                let reader = SerializedFileReader::new(file.clone()).unwrap();
                let mut pages = reader
                    .get_row_group(0)
                    .unwrap()
                    .get_column_page_reader(0)
                    .unwrap();
                while pages.peek_next_page().is_ok() && matches!(pages.next(), Some(Ok(_))) {}
            });
            let ours = theirs
                .ok()
                .and_then(|()| decoder(&file, data_type, form).decode(&all(ROWS)));
            let Some(found) = ours.as_ref().map(array_of) else {
                continue;
            };
            let read = || {
                ParquetRecordBatchReader::try_new(file.clone(), ROWS)
                    .unwrap()
                    .next()
            };
            if let Ok(Some(Ok(batch))) = std::panic::catch_unwind(read) {
                assert!(&found == batch.column(0), "seed {seed}");
                compared += 1;
            }
        }
    }
    assert!(compared > 100);
}

#[test]
fn every_width_is_unpacked() {
    for width in 0..=32_usize {
        let random = &mut StdRng::seed_from_u64(width as u64);
        let number = |_| (random.random::<u64>() & ((1 << width) - 1)) as u32;
        let numbers: Vec<u32> = (0..501).map(number).collect();
        let mut bytes = vec![0; 1 + (numbers.len() * width).div_ceil(8)];
        bytes[0] = 63 << 1 | 1;
        for bit in 0..numbers.len() * width {
            bytes[1 + bit / 8] |= ((numbers[bit / width] >> (bit % width) & 1) << (bit % 8)) as u8;
        }
        let (bytes, out) = (Buffer::from_vec(bytes), &mut vec![]);
        let mut hybrid = Hybrid::new(bytes.clone(), width as u8).unwrap();
        assert_eq!(hybrid.read(3, out).unwrap(), &numbers[..3]);
        hybrid.skip(10).unwrap();
        assert_eq!(hybrid.read(2, out).unwrap(), &numbers[13..15]);
        assert_eq!(hybrid.read(486, out).unwrap(), &numbers[15..]);
        let cut = bytes.slice_with_length(0, bytes.len() - 1);
        assert_eq!(Hybrid::new(cut, width as u8).unwrap().read(501, out), None);
    }
}

#[test]
fn big_endian_decimals_keep_their_sign() {
    let schema = "message m { required fixed_len_byte_array(3) c (DECIMAL(6, 0)); }";
    let schema = parquet::schema::parser::parse_message_type(schema).unwrap();
    let column = parquet::schema::types::SchemaDescriptor::new(Arc::new(schema)).column(0);
    let mut values = numbers::numbers(&column, &DataType::Decimal128(6, 0), Form::Compact).unwrap();
    let bytes: Vec<u8> = vec![0xff, 0xff, 0xfe, 0x7f, 0xff, 0xff, 0x80, 0, 0];
    values.set_page(Buffer::from_vec(bytes), 3).unwrap();
    values.append_plain(0..3, None).unwrap();
    let Some(Slice::Narrow(found)) = values.finish_slice(None) else {
        panic!("not narrow");
    };
    assert_eq!(
        [0, 1, 2].map(|row| found.value(row)),
        [-2, (1 << 23) - 1, -(1 << 23)]
    );
}

#[test]
fn text_that_is_not_utf8_is_left_to_the_parquet_reader() {
    // Each would be valid together with what follows it: the next value, or its length of 0xa9.
    for next in [&b"\xa9b"[..], &[b'b'; 0xa9]] {
        let array: ArrayRef = Arc::new(BinaryViewArray::from_iter_values([b"a\xc3", next]));
        for dictionary in [true, false] {
            let how = WriterProperties::builder().set_dictionary_enabled(dictionary);
            let file = written(&array, false, how.build());
            let decoded = |data_type| decoder(&file, &data_type, Form::Compact).decode(&all(2));
            assert!(decoded(DataType::BinaryView).is_some());
            assert!(decoded(DataType::Utf8View).is_none());
        }
    }
}

#[test]
fn some_slices_of_a_page_do_not_keep_it_alive() {
    let values = (0..3 * SLICE_ROWS).map(|row| format!("{row:016}"));
    let array: ArrayRef = Arc::new(StringViewArray::from_iter_values(values));
    let how = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_data_page_row_count_limit(1 << 20);
    let file = written(&array, false, how.build());
    let selections = [Selection::NONE, Selection::All(SLICE_ROWS), Selection::NONE];
    let chunk = decoder(&file, &DataType::Utf8View, Form::Compact).decode(&selections);
    let found = array_of(&chunk.unwrap());
    assert!(found == array.slice(SLICE_ROWS, SLICE_ROWS));
    // A view, a length and the text.
    assert!(found.get_buffer_memory_size() <= SLICE_ROWS * (16 + 4 + 16) + 1024);
}

#[test]
fn a_pattern_does_not_match_the_lengths_in_a_page() {
    let long = "x".repeat(usize::from(b'a'));
    let values = [Some("b"), Some(long.as_str()), None, Some("ba"), Some("")];
    let array: ArrayRef = Arc::new(StringViewArray::from_iter(values));
    let how = WriterProperties::builder().set_dictionary_enabled(false);
    let file = written(&array, true, how.build());
    let chunk = decoder(&file, &DataType::Utf8View, Form::Compact).decode(&all(5));
    let Slice::Text(text) = &chunk.unwrap().slices[0] else {
        panic!("not text");
    };
    for pattern in ["%a%", "%ba%"] {
        let mut selection = Selection::All(5);
        LikePattern::parse(pattern)
            .unwrap()
            .retain(&mut selection, text, false);
        assert!(matches!(selection.rows(), Rows::Picked([3])));
    }
}

use std::io::Read;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryViewArray, Float64Array, Int64Array, ListArray, RecordBatch, StringArray,
    StructArray,
};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, Int32Type, Schema};
use bytes::Bytes;
use flate2::bufread::GzDecoder;
use nearside_qat_io::{ChunkBytes, Engine, ParquetWriter, page_reader, software_engine};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelector,
};
use parquet::basic::Compression;
use parquet::file::metadata::PageIndexPolicy;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder, WriterVersion};
use parquet::file::serialized_reader::SerializedPageReader;

use crate::samples::{text, usage};

const ROWS: usize = 12_000;

fn gzip_properties() -> WriterPropertiesBuilder {
    WriterProperties::builder().set_compression(Compression::GZIP(Default::default()))
}

fn table() -> RecordBatch {
    let rows = || 0..ROWS as i32;
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(rows().map(i64::from)));
    let words: ArrayRef = Arc::new(StringArray::from_iter(
        rows().map(|row| (row % 7 > 0).then(|| format!("word {}", row % 50))),
    ));
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>(
        rows().map(|row| (row % 5 > 0).then(|| vec![Some(row), None])),
    );
    let pair = StructArray::try_from(vec![("id", ids.clone()), ("word", words.clone())]).unwrap();
    let nulls = Arc::new(Int64Array::new_null(ROWS));
    RecordBatch::try_from_iter([
        ("ids", ids),
        ("pair", Arc::new(pair)),
        ("lists", Arc::new(lists)),
        ("words", words),
        ("nulls", nulls),
    ])
    .unwrap()
}

fn batches(table: &RecordBatch) -> impl Iterator<Item = RecordBatch> {
    let starts = (0..table.num_rows()).step_by(3000);
    starts.map(|start| table.slice(start, 3000.min(table.num_rows() - start)))
}

fn write(table: &RecordBatch, properties: WriterProperties, engine: &Arc<dyn Engine>) -> Bytes {
    let mut writer = ParquetWriter::try_new(table.schema(), properties, engine.clone()).unwrap();
    let mut file = Vec::new();
    for batch in batches(table) {
        writer.write(&batch).unwrap();
        file.extend(writer.take_bytes());
    }
    file.extend(writer.finish().unwrap());
    file.into()
}

fn open(file: &Bytes) -> ParquetRecordBatchReaderBuilder<Bytes> {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Optional);
    ParquetRecordBatchReaderBuilder::try_new_with_options(file.clone(), options).unwrap()
}

fn rows(reader: ParquetRecordBatchReaderBuilder<Bytes>) -> RecordBatch {
    let schema = reader.schema().clone();
    let batches: Vec<_> = reader.build().unwrap().map(Result::unwrap).collect();
    concat_batches(&schema, &batches).unwrap()
}

/// parquet reads what `engine` wrote, and `engine` reads the same pages from it.
pub(crate) fn round_trip(engine: &Arc<dyn Engine>) {
    let table = table();
    for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
        let file = write(
            &table,
            gzip_properties().set_writer_version(version).build(),
            engine,
        );
        assert_eq!(rows(open(&file)), table);
        for column in open(&file).metadata().row_group(0).columns() {
            assert!(matches!(column.compression(), Compression::GZIP(_)));
            let ours = page_reader(
                ChunkBytes::new(vec![(0, file.clone())]),
                column,
                ROWS,
                None,
                engine,
            );
            let theirs = SerializedPageReader::new(Arc::new(file.clone()), column, ROWS, None);
            let ours = ours.unwrap().map(|page| page.unwrap().buffer().clone());
            assert!(ours.eq(theirs.unwrap().map(|page| page.unwrap().buffer().clone())));
        }
    }
}

#[test]
fn statistics_indexes_and_bloom_filters_equal_parquets_own() {
    let table = table();
    let properties = gzip_properties()
        .set_column_compression("words".into(), Compression::SNAPPY)
        .set_max_row_group_row_count(Some(6000))
        .set_data_page_row_count_limit(1000)
        .set_write_batch_size(500)
        .set_bloom_filter_enabled(true)
        .set_bloom_filter_max_ndv(6000)
        .build();
    let file = write(&table, properties.clone(), &software_engine());
    let mut stock = ArrowWriter::try_new(Vec::new(), table.schema(), Some(properties)).unwrap();
    for batch in batches(&table) {
        stock.write(&batch).unwrap();
    }
    let (ours, stock) = (open(&file), open(&stock.into_inner().unwrap().into()));

    assert_eq!(ours.metadata().num_row_groups(), 2);
    assert!(ours.metadata().column_index().is_some());
    assert_eq!(
        ours.metadata().column_index(),
        stock.metadata().column_index()
    );
    for (group, leaf) in (0..2).flat_map(|group| (0..6).map(move |leaf| (group, leaf))) {
        let [ours, stock] = [&ours, &stock].map(|reader| {
            let column = reader.metadata().row_group(group).column(leaf);
            let mut bloom = Vec::new();
            let filter = reader.get_row_group_column_bloom_filter(group, leaf);
            filter.unwrap().unwrap().write(&mut bloom).unwrap();
            (
                column.compression(),
                column.statistics().cloned(),
                column.num_values(),
                bloom,
            )
        });
        assert_eq!(ours, stock);
    }
    // Skipping follows the offset index.
    let selection = vec![RowSelector::skip(8500), RowSelector::select(1000)];
    assert_eq!(
        rows(ours.with_row_selection(selection.into())),
        table.slice(8500, 1000)
    );
}

#[test]
fn other_codecs_do_not_use_the_engine() {
    let (table, engine) = (table(), software_engine());
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    assert_eq!(
        rows(open(&write(&table, properties.build(), &engine))),
        table
    );
    assert_eq!(usage(engine.as_ref(), "software"), (0, 0, 0));
}

#[test]
fn each_page_is_one_member_that_fits_hardware_unless_one_value_does_not() {
    let source = text(700_000);
    let lengths = (0..2000).map(|row| match row {
        1000..1008 => 300_000 + row,
        1500 => 700_000,
        _ => 10 + row % 300,
    });
    let values = BinaryViewArray::from_iter_values(lengths.map(|length| &source[..length]));
    let skewed = RecordBatch::try_from_iter([("values", Arc::new(values) as ArrayRef)]).unwrap();
    let distinct = Arc::new(Int64Array::from_iter_values(0..150_000));
    let distinct = RecordBatch::try_from_iter([("values", distinct as ArrayRef)]).unwrap();

    for (table, expected_oversized) in [(skewed, 1), (distinct, 0)] {
        let properties = gzip_properties().set_data_page_row_count_limit(usize::MAX);
        let file = write(&table, properties.build(), &software_engine());
        assert!(rows(open(&file)) == table);
        let column = open(&file)
            .metadata()
            .row_group(0)
            .column(0)
            .clone()
            .into_builder();
        let raw = column
            .set_compression(Compression::UNCOMPRESSED)
            .build()
            .unwrap();
        let mut oversized = 0;
        for page in SerializedPageReader::new(Arc::new(file), &raw, table.num_rows(), None).unwrap()
        {
            let page = page.unwrap();
            let mut member = GzDecoder::new(&page.buffer()[..]);
            oversized += usize::from(member.read_to_end(&mut Vec::new()).unwrap() > 512 << 10);
            assert!(member.into_inner().is_empty());
        }
        assert_eq!(oversized, expected_oversized);
    }
}

#[test]
fn a_full_row_group_leaves_memory() {
    let table = table();
    let properties = gzip_properties()
        .set_max_row_group_row_count(Some(ROWS))
        .build();
    let mut writer = ParquetWriter::try_new(table.schema(), properties, software_engine()).unwrap();
    writer.write(&table.slice(0, ROWS - 1)).unwrap();
    assert!(writer.memory_size() > ROWS * 8);
    writer.write(&table.slice(0, 1)).unwrap();
    assert!(!writer.take_bytes().is_empty());
    assert_eq!(writer.memory_size(), 0);
}

#[test]
fn a_limit_in_bytes_ends_row_groups_and_no_rows_make_a_file() {
    let table = table();
    let properties = gzip_properties()
        .set_max_row_group_bytes(Some(100_000))
        .build();
    let file = write(&table, properties.clone(), &software_engine());
    assert!(open(&file).metadata().num_row_groups() > 1);
    assert_eq!(rows(open(&file)), table);
    let empty = table.slice(0, 0);
    assert_eq!(
        rows(open(&write(&empty, properties, &software_engine()))),
        empty
    );
}

#[test]
fn threads_and_an_early_row_group_change_no_row() {
    let table = table();
    let properties = gzip_properties().build();
    let writer = ParquetWriter::try_new(table.schema(), properties, software_engine()).unwrap();
    let mut writer = writer.with_threads(3);
    writer.write(&table.slice(0, 10)).unwrap();
    writer.flush().unwrap();
    writer.write(&table.slice(10, ROWS - 10)).unwrap();
    let file = writer.finish().unwrap().into();
    assert_eq!(open(&file).metadata().row_group(0).num_rows(), 10);
    assert_eq!(rows(open(&file)), table);
}

#[test]
fn a_batch_of_another_shape_is_an_error_and_spoils_the_file() {
    let table = table();
    let schema = Schema::new(vec![Field::new("id", DataType::Int64, false)]);
    for columns in [&[0, 1][..], &[3], &[4]] {
        let (schema, properties) = (Arc::new(schema.clone()), gzip_properties().build());
        let mut writer = ParquetWriter::try_new(schema, properties, software_engine()).unwrap();
        assert!(writer.write(&table.project(columns).unwrap()).is_err());
        assert!(writer.finish().is_err());
    }
}

#[test]
fn a_chunk_with_nan_has_no_bounds() {
    let with_nan: ArrayRef = Arc::new(Float64Array::from(vec![1.0, f64::NAN, 2.0, 3.0]));
    let plain: ArrayRef = Arc::new(Float64Array::from(vec![1.0; 4]));
    let pair = StructArray::try_from(vec![("a", plain.clone()), ("b", with_nan.clone())]).unwrap();
    let columns = [("x", with_nan), ("pair", Arc::new(pair)), ("y", plain)];
    let table = RecordBatch::try_from_iter(columns).unwrap();
    for properties in [WriterProperties::builder(), gzip_properties()] {
        let properties = properties.set_max_row_group_row_count(Some(2)).build();
        let file = write(&table, properties, &software_engine());
        let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
        let chunks = (reader.metadata().row_groups().iter()).flat_map(|group| group.columns());
        let bounded = chunks.map(|chunk| {
            let statistics = chunk.statistics().unwrap();
            assert_eq!(statistics.null_count_opt(), Some(0));
            let has_bounds = statistics.max_bytes_opt().is_some();
            assert_eq!(chunk.column_index_offset().is_some(), has_bounds);
            has_bounds
        });
        let expected = [false, true, false, true, true, true, true, true];
        assert_eq!(bounded.collect::<Vec<_>>(), expected);
    }
}

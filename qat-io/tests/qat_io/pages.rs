use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, Int64Array, ListArray, RecordBatch, StringArray};
use arrow::datatypes::Int32Type;
use bytes::Bytes;
use nearside_qat_io::{ChunkBytes, Engine, page_reader, software_engine};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageReader, PageWriter};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::Int64Type;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, PageIndexPolicy, ParquetMetaDataReader};
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::file::reader::ChunkReader;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;

use crate::device::{Fault, fake_engine};
use crate::samples::gzip;

const ROWS: usize = 2000;
const VERSIONS: [WriterVersion; 2] = [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0];

fn gzip_codec() -> Compression {
    Compression::GZIP(Default::default())
}

#[derive(Debug, Default)]
struct CountingEngine(AtomicUsize);

impl Engine for CountingEngine {
    fn name(&self) -> &'static str {
        "counting"
    }

    fn gunzip(&self, input: &[u8], output: &mut [u8]) -> io::Result<()> {
        self.0.fetch_add(1, Ordering::Relaxed);
        software_engine().gunzip(input, output)
    }
}

struct Chunk {
    file: Bytes,
    column: ColumnChunkMetaData,
    locations: Vec<PageLocation>,
}

impl Chunk {
    fn ours(
        &self,
        file: Bytes,
        indexed: bool,
        engine: Arc<dyn Engine>,
    ) -> Result<Box<dyn PageReader>> {
        let locations = indexed.then(|| self.locations.clone());
        page_reader(
            ChunkBytes::new(vec![(0, file)]),
            &self.column,
            ROWS,
            locations,
            &engine,
        )
    }

    fn read(&self, file: Bytes, indexed: bool) -> Result<Vec<Bytes>> {
        buffers(self.ours(file, indexed, software_engine())?)
    }

    /// The pages as parquet itself decompresses them.
    fn expected(&self) -> Vec<Bytes> {
        let file = Arc::new(self.file.clone());
        buffers(SerializedPageReader::new(file, &self.column, ROWS, None).unwrap()).unwrap()
    }
}

fn buffers(pages: impl Iterator<Item = Result<Page>>) -> Result<Vec<Bytes>> {
    pages.map(|page| Ok(page?.buffer().clone())).collect()
}

/// Four columns of four pages: with a dictionary, with NULLs, nested, and all NULL.
fn write(compression: Compression, version: WriterVersion) -> Vec<Chunk> {
    let rows = || 0..ROWS as i32;
    let words = StringArray::from_iter_values(rows().map(|row| format!("the word {}", row % 50)));
    let numbers =
        Int64Array::from_iter(rows().map(|row| (row % 7 > 0).then_some(i64::from(row % 9))));
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>(
        rows().map(|row| Some(vec![Some(row % 3), None])),
    );
    let batch = RecordBatch::try_from_iter([
        ("words", Arc::new(words) as ArrayRef),
        ("numbers", Arc::new(numbers)),
        ("lists", Arc::new(lists)),
        ("nulls", Arc::new(Int64Array::new_null(ROWS))),
    ])
    .unwrap();
    let properties = WriterProperties::builder()
        .set_compression(compression)
        .set_writer_version(version)
        .set_dictionary_enabled(false)
        .set_encoding(Encoding::PLAIN)
        .set_column_dictionary_enabled("words".into(), true)
        .set_write_batch_size(ROWS / 4)
        .set_data_page_row_count_limit(ROWS / 4)
        .build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    let file = Bytes::from(writer.into_inner().unwrap());

    let reader = ParquetMetaDataReader::new().with_offset_index_policy(PageIndexPolicy::Required);
    let metadata = reader.parse_and_finish(&file).unwrap();
    let columns = metadata.row_group(0).columns().iter();
    columns
        .zip(&metadata.offset_index().unwrap()[0])
        .map(|(column, index)| Chunk {
            file: file.clone(),
            column: column.clone(),
            locations: index.page_locations().clone(),
        })
        .collect()
}

#[test]
fn pages_equal_parquets_own_and_only_gzip_uses_the_engine() {
    let zstd = Compression::ZSTD(Default::default());
    for compression in [
        gzip_codec(),
        Compression::SNAPPY,
        zstd,
        Compression::UNCOMPRESSED,
    ] {
        for version in VERSIONS {
            let engine = Arc::new(CountingEngine::default());
            for chunk in write(compression, version) {
                for indexed in [false, true] {
                    let pages = chunk
                        .ours(chunk.file.clone(), indexed, engine.clone())
                        .unwrap();
                    assert_eq!(buffers(pages).unwrap(), chunk.expected());
                }
            }
            assert_eq!(
                engine.0.load(Ordering::Relaxed) > 0,
                compression == gzip_codec()
            );
        }
    }
}

#[test]
fn a_skipped_page_is_not_inflated() {
    for version in VERSIONS {
        let chunk = &write(gzip_codec(), version)[1];
        for (indexed, peeks) in [(false, false), (false, true), (true, false), (true, true)] {
            let engine = Arc::new(CountingEngine::default());
            let mut pages = chunk
                .ours(chunk.file.clone(), indexed, engine.clone())
                .unwrap();
            for (number, expected) in chunk.expected().iter().enumerate() {
                if peeks {
                    assert!(pages.peek_next_page().unwrap().is_some());
                }
                if number % 2 == 0 {
                    pages.skip_next_page().unwrap();
                } else {
                    assert_eq!(pages.get_next_page().unwrap().unwrap().buffer(), expected);
                }
            }
            assert!(pages.get_next_page().unwrap().is_none());
            assert_eq!(engine.0.load(Ordering::Relaxed), 2);
        }
    }
}

#[test]
fn only_the_wanted_pages_need_to_be_fetched() {
    let chunk = &write(gzip_codec(), WriterVersion::PARQUET_1_0)[0];
    let fetch =
        |start: i64, end: i64| (start as u64, chunk.file.slice(start as usize..end as usize));
    let dictionary = fetch(
        chunk.column.dictionary_page_offset().unwrap(),
        chunk.locations[0].offset,
    );
    let bytes = ChunkBytes::new(vec![
        fetch(chunk.locations[1].offset, chunk.locations[2].offset),
        dictionary,
    ]);
    let locations = Some(chunk.locations.clone());
    let expected = chunk.expected();
    for engine in [software_engine(), fake_engine(Fault::None).0] {
        let mut pages = page_reader(
            bytes.clone(),
            &chunk.column,
            ROWS,
            locations.clone(),
            &engine,
        )
        .unwrap();
        assert_eq!(
            pages.get_next_page().unwrap().unwrap().buffer(),
            &expected[0]
        );
        pages.skip_next_page().unwrap();
        assert_eq!(
            pages.get_next_page().unwrap().unwrap().buffer(),
            &expected[2]
        );
        assert!(pages.get_next_page().is_err());
    }
}

#[test]
fn an_absent_range_is_an_error() {
    let bytes = ChunkBytes::new(vec![(10, Bytes::from("abcdef")), (11, Bytes::from("b"))]);
    assert_eq!(bytes.get_bytes(13, 3).unwrap(), "def");
    for (start, length) in [(9, 2), (13, 4), (17, 0), (u64::MAX, usize::MAX)] {
        assert!(bytes.get_bytes(start, length).is_err());
    }
    assert!(ChunkBytes::new(Vec::new()).get_read(0).is_err());
}

#[test]
fn a_page_of_two_gzip_members_is_read_whole() {
    let plain: Vec<u8> = (1..=513i64).flat_map(i64::to_le_bytes).collect();
    let page = Page::DataPage {
        buf: [gzip(&plain[..4096]), gzip(&plain[4096..])].concat().into(),
        num_values: 513,
        encoding: Encoding::PLAIN,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    };
    let mut file = TrackedWrite::new(Vec::new());
    SerializedPageWriter::new(&mut file)
        .write_page(CompressedPage::new(page, plain.len()))
        .unwrap();
    let file = Bytes::from(file.into_inner().unwrap());
    let schema = parse_message_type("message m { required int64 v; }").unwrap();
    let descriptor = SchemaDescriptor::new(Arc::new(schema)).column(0);
    let column = ColumnChunkMetaData::builder(descriptor.clone())
        .set_compression(gzip_codec())
        .set_total_compressed_size(file.len() as i64)
        .build()
        .unwrap();

    let pages = page_reader(
        ChunkBytes::new(vec![(0, file)]),
        &column,
        513,
        None,
        &software_engine(),
    );
    let mut values = Vec::new();
    let mut reader = ColumnReaderImpl::<Int64Type>::new(descriptor, pages.unwrap());
    reader.read_records(1000, None, None, &mut values).unwrap();
    assert_eq!((values.len(), values.iter().sum::<i64>()), (513, 131_841));
}

#[test]
fn every_truncation_is_an_error() {
    for version in VERSIONS {
        let chunk = &write(gzip_codec(), version)[0];
        let (start, length) = chunk.column.byte_range();
        for end in start as usize..(start + length) as usize {
            assert!(
                chunk.read(chunk.file.slice(..end), end % 2 == 0).is_err(),
                "cut at {end}"
            );
        }
    }
}

#[test]
fn a_damaged_byte_never_changes_what_a_page_holds() {
    let chunk = &write(gzip_codec(), WriterVersion::PARQUET_1_0)[1];
    let (start, length) = chunk.column.byte_range();
    let expected = chunk.expected();
    let mut errors = 0;
    for position in start as usize..(start + length) as usize {
        let mut file = chunk.file.to_vec();
        file[position] ^= 0x55;
        match chunk.read(file.into(), position % 2 == 0) {
            // Such as the time in a gzip header, which nothing reads.
            Ok(pages) => assert_eq!(pages, expected, "byte {position}"),
            Err(_) => errors += 1,
        }
    }
    assert!(errors > length / 2);
}

#[test]
fn a_damaged_snappy_or_zstd_page_is_an_error_or_what_parquet_makes_of_it() {
    for compression in [Compression::SNAPPY, Compression::ZSTD(Default::default())] {
        let mut chunk = write(compression, WriterVersion::PARQUET_2_0).remove(1);
        let (whole, page) = (chunk.file.clone(), chunk.locations[0].clone());
        let mut errors = 0;
        for position in page.offset..page.offset + i64::from(page.compressed_page_size) {
            let mut file = whole.to_vec();
            file[position as usize] ^= 0x55;
            chunk.file = file.into();
            match chunk.read(chunk.file.clone(), false) {
                Ok(pages) => assert!(pages == chunk.expected(), "byte {position}"),
                Err(_) => errors += 1,
            }
        }
        assert!(errors > 10);
    }
}

#[test]
fn copied_ranges_stand_alone_and_join_others() {
    let bytes = ChunkBytes::new(vec![(10, Bytes::from("abcdef"))]);
    let copied = bytes.copied(vec![11..13, 14..16]).unwrap();
    assert!(copied.get_bytes(12, 2).is_err() && bytes.copied(vec![9..11, 14..16]).is_none());
    let joined = ChunkBytes::new(vec![(16, Bytes::from("gh"))]).with([&copied].into_iter());
    assert_eq!(
        [11, 14, 16].map(|at| joined.get_bytes(at, 2).unwrap()),
        ["bc", "ef", "gh"]
    );
}

#[test]
fn impossible_offsets_are_an_error() {
    let mut chunk = write(Compression::SNAPPY, WriterVersion::PARQUET_1_0).remove(1);
    chunk.locations.swap(1, 2);
    assert!(chunk.read(chunk.file.clone(), true).is_err());
    chunk.column = chunk
        .column
        .into_builder()
        .set_data_page_offset(-1)
        .build()
        .unwrap();
    assert!(chunk.read(chunk.file.clone(), false).is_err());
}

/// Holds each call until another has begun.
#[derive(Debug, Default)]
struct MeetingEngine(AtomicUsize);

impl Engine for MeetingEngine {
    fn name(&self) -> &'static str {
        "meeting"
    }

    fn gunzip(&self, input: &[u8], output: &mut [u8]) -> io::Result<()> {
        self.0.fetch_add(1, Ordering::SeqCst);
        let start = Instant::now();
        while self.0.load(Ordering::SeqCst) < 2 {
            if start.elapsed() > Duration::from_secs(30) {
                return Err(io::Error::other("only one page is in flight"));
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        software_engine().gunzip(input, output)
    }

    fn calls_in_flight(&self) -> usize {
        3
    }
}

#[test]
fn a_device_gets_several_pages_at_once_and_each_only_once() {
    let chunk = &write(gzip_codec(), WriterVersion::PARQUET_1_0)[0];
    for indexed in [false, true] {
        let engine = Arc::new(MeetingEngine::default());
        let pages = chunk.ours(chunk.file.clone(), indexed, engine.clone());
        assert_eq!(buffers(pages.unwrap()).unwrap(), chunk.expected());
        assert_eq!(engine.0.load(Ordering::SeqCst), chunk.expected().len());
    }
}

#[test]
fn reading_ahead_survives_skips_and_truncation() {
    let (engine, _) = fake_engine(Fault::None);
    for (version, indexed) in VERSIONS.into_iter().flat_map(|v| [(v, false), (v, true)]) {
        let chunk = &write(gzip_codec(), version)[1];
        for skipped in 0..16 {
            let mut pages = chunk
                .ours(chunk.file.clone(), indexed, engine.clone())
                .unwrap();
            for (number, expected) in chunk.expected().iter().enumerate() {
                assert!(pages.peek_next_page().unwrap().is_some());
                if skipped >> number & 1 == 1 {
                    pages.skip_next_page().unwrap();
                } else {
                    assert_eq!(pages.get_next_page().unwrap().unwrap().buffer(), expected);
                }
            }
            assert!(pages.get_next_page().unwrap().is_none());
        }
        let cut = chunk.file.slice(..chunk.locations[2].offset as usize + 30);
        let pages = chunk.ours(cut, indexed, engine.clone()).unwrap();
        let read: Vec<_> = pages.take(3).map(|page| page.is_ok()).collect();
        assert_eq!(read, [true, true, false]);
    }
}

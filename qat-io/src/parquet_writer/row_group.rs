//! Moves an encoded row group into the file, deflating the pages of its gzip columns.

use std::sync::Arc;
use std::thread;

use bytes::Bytes;
use parquet::arrow::arrow_writer::ArrowColumnChunk;
use parquet::basic::Compression;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::ReaderProperties;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::file::writer::{
    OnCloseRowGroup, SerializedFileWriter, SerializedPageWriter, SerializedRowGroupWriter,
    TrackedWrite,
};

use crate::engine::{Engine, threads_per_object};

/// Less than this is not worth a thread.
const MIN_BYTES_PER_THREAD: usize = 256 << 10;

type File = SerializedFileWriter<Vec<u8>>;

pub(super) fn write(
    file: &mut File,
    chunks: Vec<ArrowColumnChunk>,
    is_gzip: &[bool],
    engine: &dyn Engine,
) -> Result<()> {
    if !is_gzip.contains(&true) {
        let mut row_group = file.next_row_group()?;
        for chunk in chunks {
            chunk.append_to_row_group(&mut row_group)?;
        }
        return row_group.close().map(drop);
    }
    let (encoded, columns) = serialize(file, chunks)?;
    let mut row_group = file.next_row_group()?;
    for (mut column, &is_gzip) in columns.into_iter().zip(is_gzip) {
        let bytes = if is_gzip {
            deflate_column(&encoded, &mut column, engine)?
        } else {
            encoded.clone()
        };
        row_group.append_column(&bytes, column)?;
    }
    row_group.close().map(drop)
}

/// Writes the chunks as a row group of their own, the only way to get at their bytes.
fn serialize(
    file: &File,
    chunks: Vec<ArrowColumnChunk>,
) -> Result<(Bytes, Vec<ColumnCloseResult>)> {
    let size = chunks
        .iter()
        .map(|chunk| chunk.close().metadata.compressed_size() as usize)
        .sum();
    let mut sink = TrackedWrite::new(Vec::with_capacity(size));
    let mut columns = Vec::new();
    let on_close: OnCloseRowGroup<'_, Vec<u8>> = Box::new(
        |_, row_group, bloom_filters, column_indexes, offset_indexes| {
            let indexes = column_indexes.into_iter().zip(offset_indexes);
            let described = row_group.columns().iter().zip(bloom_filters).zip(indexes);
            for ((metadata, bloom_filter), (column_index, offset_index)) in described {
                columns.push(ColumnCloseResult {
                    bytes_written: metadata.compressed_size() as u64,
                    rows_written: row_group.num_rows() as u64,
                    metadata: metadata.clone(),
                    bloom_filter,
                    column_index,
                    offset_index,
                });
            }
            Ok(())
        },
    );
    let (schema, properties) = (
        Arc::new(file.schema_descr().clone()),
        Arc::clone(file.properties()),
    );
    let mut row_group =
        SerializedRowGroupWriter::new(schema, properties, &mut sink, 0, Some(on_close));
    for chunk in chunks {
        chunk.append_to_row_group(&mut row_group)?;
    }
    row_group.close()?;
    Ok((sink.into_inner()?.into(), columns))
}

/// Returns the deflated chunk, and corrects the sizes and offsets of `column` to match.
fn deflate_column(
    encoded: &Bytes,
    column: &mut ColumnCloseResult,
    engine: &dyn Engine,
) -> Result<Bytes> {
    let keep_statistics = ReaderProperties::builder()
        .set_read_page_statistics(true)
        .build();
    let pages = SerializedPageReader::new_with_properties(
        Arc::new(encoded.clone()),
        &column.metadata,
        column.rows_written as usize,
        None,
        Arc::new(keep_statistics),
    )?;
    let pages = deflate_pages(&pages.collect::<Result<Vec<_>>>()?, engine)?;

    let mut sink = TrackedWrite::new(Vec::new());
    let mut writer = SerializedPageWriter::new(&mut sink);
    let mut locations = column
        .offset_index
        .iter_mut()
        .flat_map(|index| &mut index.page_locations);
    let (mut plain_bytes, mut dictionary_offset, mut data_offset) = (0, None, None);
    for page in pages {
        let is_dictionary = page.compressed_page().is_dictionary_page();
        let written = writer.write_page(page)?;
        let offset = written.offset as i64;
        plain_bytes += written.uncompressed_size as i64;
        if is_dictionary {
            dictionary_offset = Some(offset);
            continue;
        }
        data_offset.get_or_insert(offset);
        if let Some(location) = locations.next() {
            location.offset = offset;
            location.compressed_page_size = i32::try_from(written.compressed_size)?;
        }
    }
    let bytes = sink.into_inner()?;
    column.bytes_written = bytes.len() as u64;
    column.metadata = (column.metadata.clone().into_builder())
        .set_compression(Compression::GZIP(Default::default()))
        .set_total_compressed_size(bytes.len() as i64)
        .set_total_uncompressed_size(plain_bytes)
        .set_dictionary_page_offset(dictionary_offset)
        .set_data_page_offset(data_offset.unwrap_or(bytes.len() as i64))
        .build()?;
    Ok(bytes.into())
}

fn deflate_pages(pages: &[Page], engine: &dyn Engine) -> Result<Vec<CompressedPage>> {
    let deflate = |share: &[Page]| -> Result<Vec<_>> {
        share
            .iter()
            .map(|page| deflate_page(page.clone(), engine))
            .collect()
    };
    let bytes: usize = pages.iter().map(|page| page.buffer().len()).sum();
    let threads = (bytes / MIN_BYTES_PER_THREAD).min(threads_per_object(engine));
    if threads <= 1 {
        return deflate(pages);
    }
    thread::scope(|scope| {
        let shares = pages.chunks(pages.len().div_ceil(threads));
        let started: Vec<_> = shares
            .map(|share| thread::Builder::new().spawn_scoped(scope, move || deflate(share)))
            .collect();
        let mut deflated = Vec::with_capacity(pages.len());
        for thread in started {
            let panicked = |_| ParquetError::General("the compression engine panicked".to_owned());
            deflated.extend(thread?.join().map_err(panicked)??);
        }
        Ok(deflated)
    })
}

fn deflate_page(mut page: Page, engine: &dyn Engine) -> Result<CompressedPage> {
    let plain_bytes = page.buffer().len();
    match &mut page {
        Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => {
            let mut body = Vec::new();
            engine.gzip(buf, &mut body)?;
            *buf = body.into();
        }
        // Its levels stay plain, and so may values that do not shrink.
        Page::DataPageV2 {
            buf,
            def_levels_byte_len,
            rep_levels_byte_len,
            is_compressed,
            ..
        } => {
            let (levels, values) =
                buf.split_at((*def_levels_byte_len + *rep_levels_byte_len) as usize);
            let mut body = levels.to_vec();
            engine.gzip(values, &mut body)?;
            *is_compressed = body.len() < plain_bytes;
            if *is_compressed {
                *buf = body.into();
            }
        }
    }
    Ok(CompressedPage::new(page, plain_bytes))
}

//! Opens an Avro container file.

use std::ops::Range;

use arrow_avro::errors::AvroError;
use arrow_avro::reader::async_reader::read_header_info;
use arrow_avro::reader::{AsyncAvroFileReader, AsyncFileReader, HeaderInfo};
use bytes::Bytes;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt, TryFutureExt, TryStreamExt, stream};

use super::file::{Batches, Failure, StoredFile};
use super::fit::may_be_wanted;

/// The reader holds all of the range that it is given, so a file is read as several.
const RANGE_BYTES: u64 = 16 << 20;
const HEADER_BYTES: u64 = 16 << 10;
const MARKER_BYTES: u64 = 16;
/// More than a block of most writers.
const SEARCH_BYTES: u64 = 256 << 10;

impl AsyncFileReader for StoredFile {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, AvroError>> {
        self.read(range)
            .map_err(|error| AvroError::External(Box::new(error)))
            .boxed()
    }
}

pub(super) async fn open(
    mut file: StoredFile,
    part: Range<u64>,
    wanted: Option<&Schema>,
    batch_rows: usize,
) -> Result<(SchemaRef, Batches), Failure> {
    let size = file.meta.size;
    let header = read_header_info(&mut file, size, Some(HEADER_BYTES)).await?;
    // Every block ends with the marker, and the reader takes a file that is cut short for a shorter one.
    if file.read(size.saturating_sub(MARKER_BYTES)..size).await? != header.sync()[..] {
        return Err("it is truncated".into());
    }
    let source = file.clone();
    let reader = move || AsyncAvroFileReader::builder(source.clone(), size, batch_rows);
    let schema = reader().build_with_header(header.clone())?.schema();
    let is_wanted = |&column: &usize| may_be_wanted(wanted, schema.field(column).name());
    let mut columns: Vec<usize> = (0..schema.fields().len()).filter(is_wanted).collect();
    // Rows are counted by a column.
    if columns.is_empty() {
        columns.push(0);
    }
    let ranges = whole_blocks(file, header.clone(), part).map(move |range| {
        let range = reader().with_range(range?);
        let batches = range
            .with_projection(columns.clone())
            .build_with_header(header.clone())?;
        Ok::<_, Failure>(batches.map_err(Failure::from))
    });
    Ok((schema, ranges.try_flatten().boxed()))
}

/// Ranges from marker to marker, of the blocks whose leading marker starts in `part`. The reader
/// would lose a block whose marker is cut by, or ends at, the edge of a range.
fn whole_blocks(
    file: StoredFile,
    header: HeaderInfo,
    part: Range<u64>,
) -> impl Stream<Item = Result<Range<u64>, Failure>> {
    let first = (file, header, None);
    stream::try_unfold(first, move |(file, header, start)| async move {
        let start = match start {
            Some(start) => start,
            None => next_marker(&file, &header, part.start).await?,
        };
        let end = part.end.clamp(start, start + RANGE_BYTES);
        let end = match end > start {
            true => next_marker(&file, &header, end).await?,
            false => start,
        };
        Ok((end > start).then(|| (start..end + MARKER_BYTES, (file, header, Some(end)))))
    })
}

/// Where the first marker from `position` on starts, or else the last of the file.
async fn next_marker(
    file: &StoredFile,
    header: &HeaderInfo,
    mut position: u64,
) -> Result<u64, Failure> {
    let (size, marker) = (file.meta.size, header.sync());
    let [first, last] = [header.header_len(), size].map(|end| end.saturating_sub(MARKER_BYTES));
    if position <= first {
        return Ok(first);
    }
    while position < last {
        let bytes = file
            .read(position..size.min(position + SEARCH_BYTES + MARKER_BYTES))
            .await?;
        if let Some(found) = bytes.windows(marker.len()).position(|it| it == marker) {
            return Ok(position + found as u64);
        }
        position += SEARCH_BYTES;
    }
    Ok(last)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_avro::writer::AvroWriter;
    use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
    use datafusion::arrow::datatypes::Int64Type;
    use object_store::memory::InMemory;
    use object_store::{ObjectStoreExt, path::Path};

    use super::*;

    #[tokio::test]
    async fn every_row_is_in_one_part_wherever_a_file_is_cut() {
        let block = |rows: Range<i64>| {
            let column: ArrayRef = Arc::new(Int64Array::from_iter_values(rows));
            RecordBatch::try_from_iter([("n", column)]).unwrap()
        };
        let mut writer = AvroWriter::new(vec![], (*block(0..0).schema()).clone()).unwrap();
        for rows in [0..40, 40..41, 41..70, 70..72] {
            writer.write(&block(rows)).unwrap();
        }
        writer.finish().unwrap();
        let (store, path) = (Arc::new(InMemory::new()), Path::from("t.avro"));
        store.put(&path, writer.into_inner().into()).await.unwrap();
        let file = StoredFile {
            meta: store.head(&path).await.unwrap(),
            store,
            pool: None,
            engine: None,
        };
        let size = file.meta.size;
        for (cut, width) in (0..=size).flat_map(|cut| [1, 20].map(|width| (cut, width))) {
            let (next, mut rows) = (size.min(cut + width), Vec::<i64>::new());
            for part in [0..cut, cut..next, next..size] {
                let (_, mut batches) = open(file.clone(), part, None, 16).await.unwrap();
                while let Some(batch) = batches.try_next().await.unwrap() {
                    rows.extend(batch.column(0).as_primitive::<Int64Type>().values());
                }
            }
            assert_eq!(rows, Vec::from_iter(0..72), "cut at {cut} and {next}");
        }
    }
}

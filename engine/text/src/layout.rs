//! The inferred layout of one file, and the stream of batches read by it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Fields, Schema, SchemaRef};
use encoding_rs::{Encoding, UTF_8};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use crate::batch_size::BatchSize;
use crate::buffer::{Decoding, TextBuffer};
use crate::error::Error;
use crate::options::{Format, Options};
use crate::source::{ByteStream, Source};
use crate::types::common_columns;
use crate::values::LocalZone;
use crate::{csv, encoding, json, other_formats};

/// Keeps a batch of a very wide table small.
const MAX_BATCH_CELLS: usize = 8 << 20;

/// How one file is written: its encoding, separator, header, columns and their spelling.
#[derive(Clone, Debug)]
pub struct Layout {
    decoding: Decoding,
    /// The columns of the table that the file belongs to.
    table: Fields,
    zone: Option<LocalZone>,
    body: Body,
}

#[derive(Clone, Debug)]
enum Body {
    Csv(Arc<csv::CsvLayout>),
    Json(Arc<json::JsonLayout>),
}

impl Layout {
    /// Reads a sample of the file. `declared` are the table's columns if the user gave them,
    /// which are found by name, or else in CSV by position.
    pub async fn infer(
        source: &dyn Source,
        format: Format,
        options: &Options,
        declared: Option<&Schema>,
    ) -> Result<Self, Error> {
        let (head, stream) = peek(source.bytes_from(0), options.head_bytes()).await?;
        let is_whole_file = head.len() < options.head_bytes();
        other_formats::refuse(&head)?;
        let encoding = match options.encoding {
            Some(given) => Encoding::for_bom(&head).map_or(given, |(marked, _)| marked),
            None => encoding::detect(&head, is_whole_file)?,
        };
        let (head, _) = encoding.decode_without_bom_handling(&head);
        let mut first_line = head.bytes().take_while(|byte| !b"\r\n".contains(byte));
        let is_zero_meant = options.encoding.is_some()
            || [options.delimiter, options.terminator].contains(&Some(0));
        if !is_zero_meant && first_line.any(|byte| byte == 0) {
            return Err(Error::new(
                "the first line has a zero byte; if the file is text, name its encoding, as in \
                 OPTIONS (encoding 'utf-16le')",
            ));
        }
        let usual_break = if head.contains('\n') || !head.contains('\r') {
            b'\n'
        } else {
            b'\r'
        };
        let decoding = Decoding {
            encoding,
            line_break: options.terminator.unwrap_or(usual_break),
        };
        let buffer = TextBuffer::new(stream, 0, decoding);
        let body = match format {
            Format::Csv => {
                let start = csv::detect(&head, is_whole_file, options, declared)?;
                Body::Csv(Arc::new(
                    csv::infer(buffer, start, options, declared).await?,
                ))
            }
            Format::Json => Body::Json(Arc::new(json::infer(buffer, options, declared).await?)),
        };
        let table = match declared {
            Some(schema) => schema.fields().clone(),
            None => common_columns(&[body.fields()])?,
        };
        Ok(Self {
            decoding,
            table,
            zone: None,
            body,
        })
    }

    /// The declared columns, or else the file's: none for an empty file, and of type `Null`
    /// where the sample has only empty values.
    pub fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(self.table.clone()))
    }

    /// The file's columns, with what [`Self::common_schema`] needs to know in their metadata.
    pub fn file_columns(&self) -> Fields {
        self.body.fields().clone()
    }

    /// Every column of any of the files, in a type that holds all its values. Names that differ
    /// only in letter case give one column, unless one file has both.
    pub fn common_schema(files: &[Fields]) -> Result<SchemaRef, Error> {
        let fields: Vec<_> = files.iter().collect();
        Ok(Arc::new(Schema::new(common_columns(&fields)?)))
    }

    /// The same file as one of a table with these columns, all of which decide what a name finds.
    pub fn in_table(mut self, table: &Schema) -> Self {
        self.table = table.fields().clone();
        self
    }

    /// Has a column of instants read times without an offset in `zone`, and not in its type's.
    pub fn in_zone(mut self, zone: Option<LocalZone>) -> Self {
        self.zone = zone;
        self
    }

    /// Whether parts can be read in parallel. If not, the part that starts at 0 has every record.
    pub fn can_split(&self) -> bool {
        self.decoding.encoding == UTF_8
            && match &self.body {
                Body::Csv(table) => table.can_split,
                Body::Json(table) => table.has_one_record_a_line,
            }
    }

    /// The records that start in the byte range `part` (`0..u64::MAX` for all), with exactly the
    /// columns of `wanted`. They are matched by name in any letter case, their text is parsed
    /// straight into the wanted type, and one that the file lacks is NULL.
    pub fn read(
        &self,
        source: Arc<dyn Source>,
        part: Range<u64>,
        wanted: SchemaRef,
        batch_rows: usize,
    ) -> BoxStream<'static, Result<RecordBatch, Error>> {
        if part.is_empty() || (part.start > 0 && !self.can_split()) {
            return stream::empty().boxed();
        }
        let part = if self.can_split() { part } else { 0..u64::MAX };
        let max_rows = batch_rows
            .min(MAX_BATCH_CELLS / wanted.fields().len().max(1))
            .max(1);
        let layout = self.clone();
        stream::once(async move {
            let reader = layout.open(source.as_ref(), part, &wanted).await?;
            Ok(stream::try_unfold(reader, move |mut reader| {
                let wanted = Arc::clone(&wanted);
                async move {
                    let batch = reader.next_batch(wanted, max_rows).await?;
                    Ok(batch.map(|batch| (batch, reader)))
                }
            }))
        })
        .try_flatten()
        .boxed()
    }

    async fn open(
        &self,
        source: &dyn Source,
        part: Range<u64>,
        wanted: &Schema,
    ) -> Result<RecordReader, Error> {
        let (decoding, columns) = (self.decoding, (&self.table, wanted));
        Ok(match &self.body {
            Body::Csv(table) => {
                let reader =
                    csv::CsvReader::open(table, source, decoding, part, columns, self.zone);
                RecordReader::Csv(Box::new(reader.await?))
            }
            Body::Json(table) => {
                let reader =
                    json::JsonReader::open(table, source, decoding, part, columns, self.zone);
                RecordReader::Json(Box::new(reader.await?))
            }
        })
    }
}

impl Body {
    fn fields(&self) -> &Fields {
        match self {
            Self::Csv(table) => &table.fields,
            Self::Json(table) => &table.fields,
        }
    }
}

enum RecordReader {
    Csv(Box<csv::CsvReader>),
    Json(Box<json::JsonReader>),
}

impl RecordReader {
    async fn next_batch(
        &mut self,
        wanted: SchemaRef,
        max_rows: usize,
    ) -> Result<Option<RecordBatch>, Error> {
        let mut size = BatchSize::new(max_rows);
        let columns = match self {
            Self::Csv(reader) => reader.next_columns(&mut size).await?,
            Self::Json(reader) => reader.next_columns(&mut size).await?,
        };
        if size.rows == 0 {
            return Ok(None);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(size.rows));
        let batch = RecordBatch::try_new_with_options(wanted, columns, &options);
        batch.map(Some).map_err(Error::caused_by)
    }
}

/// A stream's first bytes, and the whole stream again.
async fn peek(stream: ByteStream, bytes: usize) -> Result<(Vec<u8>, ByteStream), Error> {
    let mut stream = stream.fuse();
    let (mut head, mut chunks) = (Vec::new(), Vec::new());
    while head.len() < bytes
        && let Some(chunk) = stream.next().await
    {
        let chunk = chunk.map_err(Error::caused_by)?;
        head.extend_from_slice(&chunk[..chunk.len().min(bytes - head.len())]);
        chunks.push(chunk);
    }
    Ok((head, stream::iter(chunks).map(Ok).chain(stream).boxed()))
}

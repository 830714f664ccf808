//! Turns batches into the bytes of one file.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::ipc::CompressionType;
use datafusion::arrow::ipc::writer::{FileWriter, IpcWriteOptions};
use datafusion::common::Result;
use datafusion::common::config::TableParquetOptions;
use datafusion::common::runtime::SpawnedTask;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::file_format::write::BatchSerializer;
use datafusion::parquet::file::metadata::SortingColumn;
use datafusion::parquet::file::properties::WriterPropertiesBuilder;
use nearside_operators::joined;
use nearside_physical_plans::{FlatOptions, FlatWriter};
use nearside_qat_io::{Engine, ParquetWriter};
use object_store::path::Path;

/// A format, with the options of a statement.
pub(crate) enum Encoding {
    Parquet(Box<TableParquetOptions>),
    Flat(FlatOptions),
    Arrow,
    /// With the compression of the whole file, and its level.
    Text(Arc<dyn BatchSerializer>, FileCompressionType, Option<u32>),
}

/// What the files of one statement have in common.
pub(crate) struct FileLayout {
    pub(crate) encoding: Encoding,
    /// Of the batches that an encoder gets.
    pub(crate) schema: SchemaRef,
    /// What a Parquet file says that those hold.
    pub(crate) declared: SchemaRef,
    pub(crate) sorted_by: Vec<SortingColumn>,
    pub(crate) engine: Arc<dyn Engine>,
    /// Whether the engine deflates the files on their way.
    pub(crate) is_gzip: bool,
}

pub(super) enum Encoder {
    Parquet(Box<ParquetWriter>),
    /// With the folder of its data files.
    Flat(Box<FlatWriter>, Path),
    Arrow(Box<FileWriter<Vec<u8>>>),
    /// With whether the first batch is still to come.
    Text(Arc<dyn BatchSerializer>, bool),
}

#[derive(Default)]
pub(super) struct Encoded {
    /// More of the file.
    pub(super) pieces: Vec<Bytes>,
    /// Whole files that it names.
    pub(super) beside: Vec<(Path, Bytes)>,
}

impl Encoded {
    pub(super) fn size(&self) -> usize {
        let beside = self.beside.iter().map(|(_, bytes)| bytes);
        self.pieces.iter().chain(beside).map(Bytes::len).sum()
    }

    fn add_beside(&mut self, folder: &Path, files: Vec<(String, Bytes)>) {
        for (name, bytes) in files {
            self.beside.push((folder.clone().join(name), bytes));
        }
    }
}

impl FileLayout {
    pub(super) fn encoder(&self, file: &Path, threads: usize) -> Result<Encoder> {
        Ok(match &self.encoding {
            Encoding::Parquet(options) => {
                let writer = self.parquet_writer(options.as_ref().clone())?;
                Encoder::Parquet(Box::new(writer.with_threads(threads)))
            }
            Encoding::Flat(options) => {
                // The underscore hides it from listings, ours and Spark's.
                let name = format!("_{}", uuid::Uuid::new_v4().simple());
                let folder = file.parent().unwrap_or_default().join(name.as_str());
                let writer = FlatWriter::new(&self.schema, name, *options)?;
                Encoder::Flat(Box::new(writer), folder)
            }
            Encoding::Arrow => {
                let lz4 = Some(CompressionType::LZ4_FRAME);
                let options = IpcWriteOptions::default().try_with_compression(lz4)?;
                let writer = FileWriter::try_new_with_options(vec![], &self.schema, options)?;
                Encoder::Arrow(Box::new(writer))
            }
            Encoding::Text(serializer, ..) => Encoder::Text(serializer.clone(), true),
        })
    }

    fn parquet_writer(&self, mut options: TableParquetOptions) -> Result<ParquetWriter> {
        if !options.global.skip_arrow_metadata {
            options.arrow_schema(&self.declared);
        }
        // DataFusion demands a level, which the engine does not take.
        if let Some(codec) = &mut options.global.compression
            && codec.to_lowercase().starts_with("gzip")
        {
            *codec = "gzip(1)".to_owned();
        }
        let sorted_by = Some(self.sorted_by.clone()).filter(|columns| !columns.is_empty());
        let properties = WriterPropertiesBuilder::try_from(&options)?
            .set_sorting_columns(sorted_by)
            .build();
        let (schema, engine) = (self.schema.clone(), self.engine.clone());
        let writer = ParquetWriter::try_new_as(schema, &self.declared, properties, engine);
        Ok(writer?)
    }
}

impl Encoder {
    /// Ends a row group early rather than hold more than `most_bytes`.
    pub(super) async fn write(
        mut self,
        batches: Vec<RecordBatch>,
        most_bytes: usize,
    ) -> Result<(Self, Encoded)> {
        let mut encoded = Encoded::default();
        if let Self::Text(serializer, is_first) = &mut self
            && batches.len() > 1
        {
            let mut tasks = vec![];
            for batch in batches {
                let (serializer, is_first) = (serializer.clone(), std::mem::take(is_first));
                let serialize = move || serializer.serialize(batch, is_first);
                tasks.push(SpawnedTask::spawn_blocking(serialize));
            }
            for task in tasks {
                encoded.pieces.push(joined(task).await?);
            }
            return Ok((self, encoded));
        }
        let encoding = SpawnedTask::spawn_blocking(move || -> Result<(Self, Encoded)> {
            for batch in batches {
                self.encode(batch, most_bytes, &mut encoded)?;
            }
            Ok((self, encoded))
        });
        joined(encoding).await
    }

    fn encode(&mut self, batch: RecordBatch, most_bytes: usize, into: &mut Encoded) -> Result<()> {
        match self {
            Self::Parquet(writer) => {
                writer.write(&batch)?;
                into.pieces.push(writer.take_bytes().into());
                if writer.memory_size() > most_bytes {
                    writer.flush()?;
                    into.pieces.push(writer.take_bytes().into());
                }
            }
            Self::Flat(writer, folder) => {
                into.add_beside(folder, writer.write(&batch)?);
                if writer.memory_size() > most_bytes {
                    into.add_beside(folder, writer.flush()?);
                }
            }
            Self::Arrow(writer) => {
                writer.write(&batch)?;
                into.pieces.push(std::mem::take(writer.get_mut()).into());
            }
            Self::Text(serializer, is_first) => {
                let is_first = std::mem::take(is_first);
                into.pieces.push(serializer.serialize(batch, is_first)?);
            }
        }
        Ok(())
    }

    pub(super) fn memory_size(&self) -> usize {
        match self {
            Self::Parquet(writer) => writer.memory_size(),
            Self::Flat(writer, _) => writer.memory_size(),
            Self::Arrow(_) | Self::Text(..) => 0,
        }
    }

    pub(super) async fn finish(self) -> Result<Encoded> {
        let finishing = SpawnedTask::spawn_blocking(move || -> Result<Encoded> {
            let mut encoded = Encoded::default();
            let last: Bytes = match self {
                Self::Parquet(writer) => writer.finish()?.into(),
                Self::Flat(writer, folder) => {
                    let (files, index) = writer.finish()?;
                    encoded.add_beside(&folder, files);
                    index
                }
                Self::Arrow(writer) => writer.into_inner()?.into(),
                Self::Text(..) => Bytes::new(),
            };
            encoded.pieces.push(last);
            Ok(encoded)
        });
        joined(finishing).await
    }
}

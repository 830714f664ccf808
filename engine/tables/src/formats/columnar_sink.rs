//! Writes what DataFusion cannot: flat tables, and Parquet whose gzip is the engine's.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::runtime::{JoinSet, SpawnedTask};
use datafusion::common::{DataFusionError, Result, config_err, not_impl_err, plan_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::file_format::write::demux::DemuxedStreamReceiver;
use datafusion::datasource::file_format::write::get_writer_schema;
use datafusion::datasource::physical_plan::{FileSink, FileSinkConfig};
use datafusion::datasource::sink::DataSink;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType};
use nearside_physical_plans::{FLAT_EXTENSION, FlatOptions, FlatWriter};
use nearside_qat_io::{Engine, ParquetWriter};
use object_store::buffered::BufWriter;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc::Receiver;
use tokio::task::JoinError;

pub(super) fn flat_options(options: &HashMap<String, String>) -> Result<FlatOptions> {
    let mut flat = FlatOptions::default();
    for (key, value) in options {
        let setting = match key.trim_start_matches("format.") {
            "row_group_rows" => &mut flat.row_group_rows,
            "column_group_columns" => &mut flat.column_group_columns,
            other if other.starts_with("execution.") => continue,
            other => {
                return config_err!(
                    "a flat table takes row_group_rows and column_group_columns, not {other}"
                );
            }
        };
        match value.parse::<i32>() {
            Ok(number @ 1..) => *setting = number as usize,
            _ => return config_err!("{key} is a positive number, not '{value}'"),
        }
    }
    Ok(flat)
}

#[derive(Debug)]
pub(super) struct ColumnarSink {
    config: FileSinkConfig,
    layout: SinkLayout,
}

#[derive(Debug)]
enum SinkLayout {
    Flat(FlatOptions),
    GzipParquet(Box<WriterProperties>, Arc<dyn Engine>),
}

impl ColumnarSink {
    /// `None` if DataFusion's own sink serves.
    pub(super) fn of(
        declared: &dyn FileFormat,
        flat: Option<FlatOptions>,
        engine: &Arc<dyn Engine>,
        config: &FileSinkConfig,
    ) -> Result<Option<Self>> {
        let is_gzip = |codec: &Option<String>| {
            codec
                .as_ref()
                .is_some_and(|codec| codec.to_lowercase().starts_with("gzip"))
        };
        let layout = match declared
            .downcast_ref::<ParquetFormat>()
            .map(ParquetFormat::options)
        {
            Some(options)
                if is_gzip(&options.global.compression) && options.crypto == Default::default() =>
            {
                let mut options = options.clone();
                options.arrow_schema(&get_writer_schema(config));
                // DataFusion demands a level, which the engine does not take.
                options.global.compression = Some("gzip(1)".to_owned());
                let properties = WriterPropertiesBuilder::try_from(&options)?.build();
                SinkLayout::GzipParquet(Box::new(properties), engine.clone())
            }
            _ if let Some(options) = flat => SinkLayout::Flat(options),
            _ => return Ok(None),
        };
        if config.insert_op != InsertOp::Append {
            return not_impl_err!("INSERT OVERWRITE and REPLACE");
        }
        Ok(Some(Self {
            config: config.clone(),
            layout,
        }))
    }

    fn encoder(&self, path: &Path) -> Result<Encoder> {
        let schema = get_writer_schema(&self.config);
        Ok(match &self.layout {
            SinkLayout::GzipParquet(properties, engine) => Encoder::Parquet(Box::new(
                ParquetWriter::try_new(schema, *properties.clone(), engine.clone())?,
            )),
            SinkLayout::Flat(_) if path.extension() != Some(FLAT_EXTENSION) => {
                return plan_err!(
                    "a flat table is a folder, or a file whose name ends in .{FLAT_EXTENSION}"
                );
            }
            SinkLayout::Flat(options) => {
                // The underscore hides it from listings, ours and Spark's.
                let name = format!("_{}", uuid::Uuid::new_v4().simple());
                let parents = path.parts().take(path.parts().count() - 1);
                let folder = parents.chain([name.as_str().into()]).collect();
                Encoder::Flat(FlatWriter::new(&schema, name, *options)?, folder)
            }
        })
    }
}

enum Encoder {
    Parquet(Box<ParquetWriter>),
    /// With the folder of its data files.
    Flat(FlatWriter, Path),
}

/// More of the file that is being written, and whole files beside it.
type Encoded = (Bytes, Vec<(Path, Bytes)>);

fn in_folder(folder: &Path, files: Vec<(String, Bytes)>) -> Vec<(Path, Bytes)> {
    files
        .into_iter()
        .map(|(name, bytes)| (folder.clone().join(name), bytes))
        .collect()
}

impl Encoder {
    /// `None` ends the file, and the encoder.
    fn encode(mut self, batch: Option<RecordBatch>) -> Result<(Encoded, Option<Self>)> {
        let Some(batch) = batch else {
            return Ok((self.finish()?, None));
        };
        let encoded = match &mut self {
            Self::Parquet(writer) => {
                writer.write(&batch)?;
                (writer.take_bytes().into(), vec![])
            }
            Self::Flat(writer, folder) => (Bytes::new(), in_folder(folder, writer.write(&batch)?)),
        };
        Ok((encoded, Some(self)))
    }

    fn finish(self) -> Result<Encoded> {
        Ok(match self {
            Self::Parquet(writer) => (writer.finish()?.into(), vec![]),
            Self::Flat(writer, folder) => {
                let (files, index) = writer.finish()?;
                (index, in_folder(&folder, files))
            }
        })
    }
}

fn joined<T>(outcome: Result<Result<T>, JoinError>) -> Result<T> {
    outcome.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
}

async fn write_file(
    encoder: Encoder,
    mut batches: Receiver<RecordBatch>,
    store: Arc<dyn ObjectStore>,
    path: Path,
) -> Result<u64> {
    let (mut file, mut rows, mut open) = (BufWriter::new(store.clone(), path), 0, Some(encoder));
    while let Some(encoder) = open {
        let batch = batches.recv().await;
        rows += batch.as_ref().map_or(0, RecordBatch::num_rows) as u64;
        let ((more, beside), rest) =
            joined(SpawnedTask::spawn_blocking(|| encoder.encode(batch)).await)?;
        for (path, bytes) in beside {
            store.put(&path, bytes.into()).await?;
        }
        file.put(more).await?;
        open = rest;
    }
    file.shutdown().await?;
    Ok(rows)
}

impl DisplayAs for ColumnarSink {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.layout {
            SinkLayout::Flat(_) => write!(f, "FlatSink({})", self.config.original_url),
            SinkLayout::GzipParquet(_, engine) => write!(
                f,
                "ParquetSink({}, gzip by {})",
                self.config.original_url,
                engine.name()
            ),
        }
    }
}

#[async_trait]
impl DataSink for ColumnarSink {
    fn schema(&self) -> &SchemaRef {
        self.config.output_schema()
    }

    async fn write_all(
        &self,
        rows: SendableRecordBatchStream,
        context: &Arc<TaskContext>,
    ) -> Result<u64> {
        FileSink::write_all(self, rows, context).await
    }
}

#[async_trait]
impl FileSink for ColumnarSink {
    fn config(&self) -> &FileSinkConfig {
        &self.config
    }

    async fn spawn_writer_tasks_and_join(
        &self,
        _: &Arc<TaskContext>,
        dealer: SpawnedTask<Result<()>>,
        mut files: DemuxedStreamReceiver,
        store: Arc<dyn ObjectStore>,
    ) -> Result<u64> {
        let (mut writers, mut rows) = (JoinSet::new(), 0);
        while let Some((path, batches)) = files.recv().await {
            writers.spawn(write_file(
                self.encoder(&path)?,
                batches,
                store.clone(),
                path,
            ));
        }
        while let Some(written) = writers.join_next().await {
            rows += joined(written)?;
        }
        joined(dealer.await).map(|()| rows)
    }
}

//! The end of every plan that writes files.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::parquet::file::metadata::SortingColumn;
use datafusion::physical_expr::LexRequirement;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};
use futures::TryStreamExt;
use nearside_physical_plans::{FLAT_EXTENSION, same_name};
use nearside_qat_io::gunzipping;
use nearside_stores::WriteScope;

use super::commit::Commit;
use super::encoder::{Encoding, FileLayout};
use super::files::{Files, Writer};
use super::folders::{folders_of, null_folders, partition_column};
use super::options::WriteMode;
use super::partitioned::{placed, write_partitions};
use super::target::Target;
use super::types::{convert, declared_in_parquet, encoded_in_parquet, ordinary_schema, unchanged};
use crate::kind::without_gz;

#[derive(Clone)]
pub(crate) struct FileSink {
    target: Arc<Target>,
    /// Of the rows that it gets.
    schema: SchemaRef,
    /// The positions of the columns that the files hold.
    stored: Arc<[usize]>,
    layout: Arc<FileLayout>,
    /// What the names of new files in a folder end with.
    extension: Arc<str>,
}

impl FileSink {
    /// With `keeps_partitions`, the files hold the partition columns too.
    pub(crate) fn plan(
        mut target: Target,
        (mut encoding, extension): (Encoding, String),
        (input, schema): (Arc<dyn ExecutionPlan>, SchemaRef),
        keeps_partitions: bool,
        order: Option<LexRequirement>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (location, mut stored) = (&target.location, Vec::from_iter(0..schema.fields().len()));
        for (position, column) in &mut target.partitions {
            *column = partition_column(column)?;
            if !stored.contains(position) {
                return plan_err!("the partition column {} is named twice", column.name());
            }
            stored.retain(|other| other != position);
        }
        // A reader would take the folder `p=` for a stored `P`, unless the file has both.
        let has_twin = target.partitions.iter().any(|(_, column)| {
            let mut names = stored.iter().map(|position| schema.field(*position).name());
            names.any(|name| same_name(name, column.name()))
        });
        if keeps_partitions || has_twin {
            stored = (0..schema.fields().len()).collect();
        }
        if stored.is_empty() {
            return plan_err!("a file needs a column that is not a partition column");
        }
        if target.is_file && target.mode == WriteMode::Append {
            return plan_err!("cannot append to {location}, which is one file and not a folder");
        }
        let name = match target.is_file {
            true => location.path.to_string(),
            false => format!(".{extension}"),
        };
        let is_gzip = target.kind.is_text() && without_gz(&name).is_some();
        match &mut encoding {
            Encoding::Text(_, compression, _) if is_gzip => {
                *compression = FileCompressionType::UNCOMPRESSED;
            }
            Encoding::Flat(_) if !name.ends_with(&format!(".{FLAT_EXTENSION}")) => {
                return plan_err!(
                    "a flat table is a folder, or a file whose name ends in .{FLAT_EXTENSION}"
                );
            }
            Encoding::Parquet(options) if options.crypto != Default::default() => {
                return not_impl_err!("writing encrypted Parquet");
            }
            _ => {}
        }

        let columns = schema.project(&stored)?;
        let (encoded, declared) = match encoding {
            Encoding::Parquet(_) => (
                ordinary_schema(&columns, encoded_in_parquet)?,
                ordinary_schema(&columns, declared_in_parquet)?,
            ),
            _ => {
                let ordinary = ordinary_schema(&columns, unchanged)?;
                (ordinary.clone(), ordinary)
            }
        };
        let layout = FileLayout {
            encoding,
            schema: encoded,
            declared,
            sorted_by: sorting_columns(order.as_ref(), &stored, &columns),
            engine: target.lake.scans.engine().clone(),
            is_gzip,
        };
        // Options and types that cannot be written are refused before the query runs.
        layout.encoder(&location.path, 1)?;
        let sink = Self {
            target: Arc::new(target),
            schema,
            stored: stored.into(),
            layout: Arc::new(layout),
            extension: extension.into(),
        };
        Ok(Arc::new(DataSinkExec::new(input, Arc::new(sink), order)))
    }

    fn place(&self, batch: &RecordBatch) -> Result<(RecordBatch, StringArray)> {
        let schema = &self.layout.schema;
        let columns = self.stored.iter().zip(schema.fields());
        let columns = columns.map(|(position, field)| convert(batch.column(*position), field));
        let stored = RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?;
        Ok((stored, folders_of(batch, &self.target.partitions)?))
    }

    async fn write(
        &self,
        rows: SendableRecordBatchStream,
        writer: &Arc<Writer>,
        context: &Arc<TaskContext>,
    ) -> Result<()> {
        let (target, sink) = (&self.target, self.clone());
        let mut rows = placed(rows, writer.threads, move |batch| sink.place(batch));
        let mut files = Files::new(writer.clone());
        if target.partitions.is_empty() {
            let mut number = 0;
            while let Some((batch, _)) = rows.try_next().await? {
                files.write("", number, batch).await?;
                number = (number + 1) % writer.most_open;
            }
        } else {
            write_partitions(rows, writer, context).await?;
        }
        // A table without rows has a file all the same, which gives its columns.
        let is_whole_table = match target.mode {
            WriteMode::Append => false,
            WriteMode::OverwritePartitions => target.partitions.is_empty(),
            _ => true,
        };
        if writer.rows() == 0 && is_whole_table {
            let folders = null_folders(&target.partitions);
            let nothing = RecordBatch::new_empty(self.layout.schema.clone());
            files.write(&folders, 0, nothing).await?;
        }
        files.finish().await
    }
}

/// As much of `order` as a Parquet file can state. It counts leaves, and so no column may be nested.
fn sorting_columns(
    order: Option<&LexRequirement>,
    stored: &[usize],
    columns: &Schema,
) -> Vec<SortingColumn> {
    let is_nested = columns.fields().iter().any(|it| it.data_type().is_nested());
    let Some(order) = order.filter(|_| !is_nested) else {
        return vec![];
    };
    let mut sorted_by = vec![];
    for key in order.iter() {
        let (Some(column), Some(options)) = (key.expr.downcast_ref::<Column>(), key.options) else {
            break;
        };
        // A column that is not stored has one value in each file.
        if let Some(position) = stored.iter().position(|it| *it == column.index()) {
            sorted_by.push(SortingColumn {
                column_idx: position as i32,
                descending: options.descending,
                nulls_first: options.nulls_first,
            });
        }
    }
    sorted_by
}

impl fmt::Debug for FileSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (target, extension) = (&self.target, &self.extension);
        write!(
            f,
            "FileSink({}, {extension}, {:?})",
            target.location, target.mode
        )
    }
}

impl DisplayAs for FileSink {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[async_trait]
impl DataSink for FileSink {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    async fn write_all(
        &self,
        rows: SendableRecordBatchStream,
        context: &Arc<TaskContext>,
    ) -> Result<u64> {
        let target = &self.target;
        target.check().await?;
        let store = target.store()?.objects().clone();
        let scope = WriteScope::new(store.clone());
        let scoped = match self.layout.is_gzip {
            true => gunzipping(scope.store(), self.layout.engine.clone()),
            false => scope.store(),
        };
        let layout = self.layout.clone();
        let writer = Writer::new(target.clone(), layout, &self.extension, scoped, context);
        let writer = Arc::new(writer);
        if let Err(error) = self.write(rows, &writer, context).await {
            scope.abort().await;
            return Err(error);
        }
        scope
            .commit_with(Commit::new(target.clone(), store))
            .await?;
        Ok(writer.rows() as u64)
    }
}

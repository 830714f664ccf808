//! Scans the formats whose crates open one file: Arrow, Avro, ORC and text.

use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions, new_null_array};
use datafusion::arrow::datatypes::{Fields, Schema, SchemaRef};
use datafusion::common::format::DEFAULT_CAST_OPTIONS;
use datafusion::common::nested_struct::cast_column;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, not_impl_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileOpenFuture, FileOpener, FileScanConfig, FileSource,
};
use datafusion::datasource::projection::{ProjectionOpener, SplitProjection};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_plan::apply_expression_roots;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use object_store::ObjectStore;

use super::file::StoredFile;
use super::ipc;
use super::text::TextFormat;
use crate::kind::FileKind;
use crate::merge::merged_columns;

impl StoredFile {
    /// The blocks or stripes that start in `part`, with the columns that `wanted` names, or all.
    /// The crates panic on some damaged files.
    async fn open(
        &self,
        kind: FileKind,
        part: Range<u64>,
        wanted: Option<&Schema>,
        #[allow(unused_variables, reason = "only ORC and Avro take it")] batch_rows: usize,
    ) -> Result<(SchemaRef, BoxStream<'static, Result<RecordBatch>>)> {
        let opening = match kind {
            #[cfg(feature = "orc")]
            FileKind::Orc => super::orc::open(self.clone(), part, wanted, batch_rows).boxed(),
            #[cfg(feature = "avro")]
            FileKind::Avro => super::avro::open(self.clone(), part, wanted, batch_rows).boxed(),
            FileKind::Arrow => ipc::open(self.clone(), part, wanted).boxed(),
            other => return not_impl_err!("{0} without the cargo feature {0}", other.extension()),
        };
        let opened = AssertUnwindSafe(opening)
            .catch_unwind()
            .await
            .unwrap_or_else(|_| Err("it is damaged".into()));
        let ((schema, batches), file) = (
            opened.map_err(|cause| self.unreadable(kind, cause))?,
            self.clone(),
        );
        let batches = AssertUnwindSafe(batches).catch_unwind().map(move |batch| {
            batch
                .unwrap_or_else(|_| Err("it is damaged".into()))
                .map_err(|cause| file.unreadable(kind, cause))
        });
        Ok((schema, batches.boxed()))
    }
}

/// Every column of any of `files`.
pub(super) async fn infer(kind: FileKind, files: Vec<StoredFile>) -> Result<SchemaRef> {
    let mut fields: Option<Fields> = None;
    for file in files {
        let meta = &file.meta;
        let (schema, _) = file.open(kind, 0..meta.size, None, 1).await?;
        let earlier = fields.as_ref().unwrap_or(schema.fields());
        fields = Some(merged_columns(earlier, schema.fields(), &meta.location)?);
    }
    Ok(Arc::new(Schema::new(fields.unwrap_or_default())))
}

pub(super) fn source(
    kind: FileKind,
    text: Option<Arc<TextFormat>>,
    schema: TableSchema,
) -> Arc<dyn FileSource> {
    Arc::new(FormatSource {
        kind,
        text,
        projection: SplitProjection::unprojected(&schema),
        schema,
        batch_rows: 8192,
        metrics: ExecutionPlanMetricsSet::new(),
    })
}

#[derive(Clone)]
struct FormatSource {
    kind: FileKind,
    text: Option<Arc<TextFormat>>,
    schema: TableSchema,
    projection: SplitProjection,
    batch_rows: usize,
    metrics: ExecutionPlanMetricsSet,
}

impl FileSource for FormatSource {
    fn create_file_opener(
        &self,
        store: Arc<dyn ObjectStore>,
        _: &FileScanConfig,
        _: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let stored = self.schema.file_schema();
        let wanted = Arc::new(stored.project(&self.projection.file_indices)?);
        let opener = FormatOpener {
            source: self.clone(),
            store,
            wanted,
        };
        ProjectionOpener::try_new(self.projection.clone(), Arc::new(opener), stored)
    }

    fn table_schema(&self) -> &TableSchema {
        &self.schema
    }

    fn with_batch_size(&self, batch_rows: usize) -> Arc<dyn FileSource> {
        Arc::new(Self {
            batch_rows,
            ..self.clone()
        })
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        Some(&self.projection.source)
    }

    fn try_pushdown_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn FileSource>>> {
        let projection = SplitProjection::new(
            self.schema.file_schema(),
            &self.projection.source.try_merge(projection)?,
        );
        Ok(Some(Arc::new(Self {
            projection,
            ..self.clone()
        })))
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        self.kind.extension()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.projection.source.iter(), visit)
    }
}

struct FormatOpener {
    source: FormatSource,
    store: Arc<dyn ObjectStore>,
    wanted: SchemaRef,
}

impl FileOpener for FormatOpener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let part = file
            .range
            .as_ref()
            .map_or(0..file.object_meta.size, |range| {
                range.start as u64..range.end as u64
            });
        let file = StoredFile {
            store: self.store.clone(),
            meta: file.object_meta,
        };
        let (source, wanted) = (&self.source, self.wanted.clone());
        let (kind, batch_rows) = (source.kind, source.batch_rows);
        let (text, columns) = (source.text.clone(), source.schema.file_schema().clone());
        Ok(Box::pin(async move {
            if let Some(text) = text {
                let batches = text.open(&file, part, &columns, wanted, batch_rows).await;
                let batches = batches.map_err(|cause| file.unreadable(kind, cause))?;
                return Ok(batches
                    .map(move |batch| batch.map_err(|cause| file.unreadable(kind, cause)))
                    .boxed());
            }
            let (_, batches) = file.open(kind, part, Some(&wanted), batch_rows).await?;
            let fitted = batches.map(move |batch| {
                fit(&batch?, &wanted).map_err(|error| file.unreadable(kind, error.message().into()))
            });
            Ok(fitted.boxed())
        }))
    }
}

/// Columns are matched by name and cast. One that the file lacks is NULL.
fn fit(batch: &RecordBatch, wanted: &SchemaRef) -> Result<RecordBatch> {
    let columns = wanted
        .fields()
        .iter()
        .map(|field| match batch.column_by_name(field.name()) {
            Some(column) if column.data_type() == field.data_type() => Ok(column.clone()),
            Some(column) => cast_column(column, field.data_type(), &DEFAULT_CAST_OPTIONS),
            None => Ok(new_null_array(field.data_type(), batch.num_rows())),
        });
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        wanted.clone(),
        columns.collect::<Result<_>>()?,
        &rows,
    )?)
}

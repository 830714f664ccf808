//! The end of every plan that appends to a Delta or Iceberg table.

use std::sync::Arc;
use std::{fmt, io};

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};
use datafusion::prelude::DataFrame;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use nearside_stores::{CommitProtocol, WriteScope, store_error};
use parking_lot::Mutex;

use super::data_files::{DataFiles, Partitions};
use super::fit::are_alike;
use crate::versioned::append::{Append, CommitError, WrittenFile};
use crate::writes::{Encoding, FileLayout, Files, PlacedRows, Writer, placed, write_partitions};

/// Until so many rows have come, they go to one file. Small files slow every later query.
const ROWS_FOR_ONE_FILE: usize = 1 << 20;
/// Each holds a batch that no memory pool knows of.
const MAX_PLACING_THREADS: usize = 8;

/// A plan that appends the rows of `input` when it runs, and gives their count.
pub(crate) fn append_plan(
    append: Arc<dyn Append>,
    input: Arc<dyn ExecutionPlan>,
    session: &dyn Session,
) -> Result<Arc<dyn ExecutionPlan>> {
    let sink = AppendSink::new(append, input.schema(), session)?;
    Ok(Arc::new(DataSinkExec::new(input, Arc::new(sink), None)))
}

/// Appends `rows` now, and gives their count.
pub(crate) async fn append_rows(append: Arc<dyn Append>, rows: DataFrame) -> Result<u64> {
    let (state, plan) = rows.into_parts();
    let sink = AppendSink::new(append, plan.schema().inner().clone(), &state)?;
    let context = state.task_ctx();
    let rows = DataFrame::new(state, plan).execute_stream().boxed().await?;
    sink.write_all(rows, &context).await
}

struct AppendSink {
    append: Arc<dyn Append>,
    /// Of the rows that it gets.
    schema: SchemaRef,
    layout: Arc<FileLayout>,
}

impl AppendSink {
    fn new(append: Arc<dyn Append>, schema: SchemaRef, session: &dyn Session) -> Result<Self> {
        let (storage, (stored, _)) = (append.storage(), append.stored_columns());
        if !are_alike(schema.fields(), append.columns().fields()) {
            return plan_err!(
                "the columns of {} have changed since the statement was planned; run it again",
                storage.table
            );
        }
        if stored.fields().is_empty() {
            return plan_err!("a file needs a column that is not a partition column");
        }
        let mut options = session.default_table_options().parquet;
        // The table's log gives the types.
        options.global.skip_arrow_metadata = true;
        let layout = FileLayout {
            encoding: Encoding::Parquet(Box::new(options)),
            schema: stored.clone(),
            declared: stored,
            sorted_by: vec![],
            engine: storage.scans().engine().clone(),
            is_gzip: false,
        };
        Ok(Self {
            append,
            schema,
            layout: Arc::new(layout),
        })
    }

    fn explain(&self, error: CommitError) -> DataFusionError {
        match error {
            CommitError::Refused(cause) => cause,
            CommitError::Unknown(cause) => DataFusionError::IoError(io::Error::other(format!(
                "it is unknown whether {} has the new rows, so see its history before you \
                 write them again: {}",
                self.append.storage().table,
                cause.message()
            ))),
        }
    }
}

async fn write_unpartitioned(mut rows: PlacedRows, key: &str, writer: &Arc<Writer>) -> Result<()> {
    let (mut files, mut number) = (Files::new(writer.clone()), 0);
    while let Some((batch, _)) = rows.try_next().await? {
        files.write(key, number, batch).await?;
        if writer.rows() > ROWS_FOR_ONE_FILE {
            number = (number + 1) % writer.most_open;
        }
    }
    files.finish().await
}

/// Commits once the files are complete. A scope sees that through, even if its caller has gone.
struct Commit {
    append: Arc<dyn Append>,
    files: Vec<WrittenFile>,
    failure: Arc<Mutex<Option<CommitError>>>,
}

#[async_trait]
impl CommitProtocol for Commit {
    /// An error removes the files.
    async fn check(&mut self) -> object_store::Result<()> {
        let failure = self.append.commit(&self.files).await.err();
        let is_refused = matches!(failure, Some(CommitError::Refused(_)));
        *self.failure.lock() = failure;
        // A new table's folder may have been listed.
        self.append.storage().lake.snapshots.clear();
        match is_refused {
            true => Err(store_error(io::ErrorKind::Other, "the commit was refused")),
            false => Ok(()),
        }
    }
}

impl fmt::Debug for AppendSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AppendSink({})", self.append.storage().table)
    }
}

impl DisplayAs for AppendSink {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[async_trait]
impl DataSink for AppendSink {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    async fn write_all(
        &self,
        rows: SendableRecordBatchStream,
        context: &Arc<TaskContext>,
    ) -> Result<u64> {
        let partitions = Arc::new(Partitions::new(self.append.clone()));
        let (placing, threads) = (
            partitions.clone(),
            context.session_config().target_partitions(),
        );
        let threads = threads.clamp(1, MAX_PLACING_THREADS);
        let mut rows = placed(rows, threads, move |batch| placing.place(batch));
        // Only a row tells where the files go.
        let Some(first) = rows.try_next().await? else {
            let committed = self.append.commit(&[]).await;
            self.append.storage().lake.snapshots.clear();
            return committed.map(|()| 0).map_err(|error| self.explain(error));
        };
        let key = first.1.value(0).to_owned();
        let rows: PlacedRows = stream::iter([Ok(first)]).chain(rows).boxed();
        let (partition, folder) = partitions.find(&key)?;
        let scope = WriteScope::new(self.append.storage().store(&folder)?.objects().clone());
        let data = Arc::new(DataFiles {
            partitions,
            folder,
            is_partitioned: !partition.is_empty(),
            written: Arc::default(),
        });
        let layout = self.layout.clone();
        let writer = Writer::new(data.clone(), layout, "parquet", scope.store(), context);
        let writer = Arc::new(writer);
        let written = match data.is_partitioned {
            true => write_partitions(rows, &writer, context).await,
            false => write_unpartitioned(rows, &key, &writer).await,
        };
        if let Err(error) = written {
            scope.abort().await;
            return Err(error);
        }

        let mut files = std::mem::take(&mut *data.written.lock());
        files.sort_by(|a, b| a.location.path.cmp(&b.location.path));
        let failure = Arc::new(Mutex::new(None));
        let commit = Commit {
            append: self.append.clone(),
            files,
            failure: failure.clone(),
        };
        let completed = scope.commit_with(commit).await;
        if let Some(error) = failure.lock().take() {
            return Err(self.explain(error));
        }
        completed?;
        Ok(writer.rows() as u64)
    }
}

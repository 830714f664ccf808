//! Deals rows to the files of their partitions.
//!
//! The first partitions get their rows at once. If there are more than memory has room for, the
//! rows of the others are sorted, which can spill, and then written one partition after another.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch, StringArray, UInt64Array};
use datafusion::arrow::compute::{take, take_record_batch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};
use nearside_operators::{FastPathExec, Plan, joined};
use parking_lot::Mutex;

use super::files::{Files, Writer};

/// The stored columns of some rows, and each row's folders.
pub(crate) type PlacedRows = BoxStream<'static, Result<(RecordBatch, StringArray)>>;

/// `rows` in their order, with `place` at work on so many batches at once.
pub(crate) fn placed(
    rows: SendableRecordBatchStream,
    threads: usize,
    place: impl Fn(&RecordBatch) -> Result<(RecordBatch, StringArray)> + Send + Sync + 'static,
) -> PlacedRows {
    let place = Arc::new(place);
    let spawn = move |batch: Result<RecordBatch>| {
        let place = place.clone();
        joined(SpawnedTask::spawn(async move { place(&batch?) }))
    };
    rows.try_filter(|batch| future::ready(batch.num_rows() > 0))
        .map(spawn)
        .buffered(threads)
        .boxed()
}

pub(crate) async fn write_partitions(
    rows: PlacedRows,
    writer: &Arc<Writer>,
    context: &Arc<TaskContext>,
) -> Result<()> {
    let schema = &writer.layout.schema;
    let stored = schema.fields().len();
    let mut rest = sorted_rest(rows, writer)?.execute(0, context.clone())?;
    let mut files = Files::new(writer.clone());
    while let Some(batch) = rest.try_next().await? {
        let folders = batch.column(stored).as_string::<i32>().clone();
        let batch = RecordBatch::try_new(schema.clone(), batch.columns()[..stored].to_vec())?;
        for (folders, rows) in grouped(&folders) {
            if !files.is_open(folders) {
                files.close();
            }
            files.write(folders, 0, rows_of(&batch, rows)?).await?;
        }
    }
    files.finish().await
}

/// In the order of the folders' bytes, as a sort has them.
fn grouped(folders: &StringArray) -> Vec<(&str, Vec<u64>)> {
    let mut groups = BTreeMap::<&str, Vec<u64>>::new();
    for (folders, row) in folders.iter().flatten().zip(0..) {
        groups.entry(folders).or_default().push(row);
    }
    groups.into_iter().collect()
}

fn rows_of(batch: &RecordBatch, rows: Vec<u64>) -> Result<RecordBatch> {
    match rows.len() == batch.num_rows() {
        true => Ok(batch.clone()),
        false => Ok(take_record_batch(batch, &UInt64Array::from(rows))?),
    }
}

/// A plan that writes the first partitions, and gives the other rows by their folders.
fn sorted_rest(rows: PlacedRows, writer: &Arc<Writer>) -> Result<Plan> {
    let mut fields = writer.layout.schema.fields().to_vec();
    let keys = [("folders", DataType::Utf8), ("row", DataType::UInt64)].map(|(name, data_type)| {
        let key = Column::new(name, fields.len());
        fields.push(Arc::new(Field::new(name, data_type, false)));
        PhysicalSortExpr::new_default(Arc::new(key))
    });
    let schema = Arc::new(Schema::new(fields));
    let dealer = Dealer {
        rows,
        files: Files::new(writer.clone()),
        schema: schema.clone(),
        dealt: 0,
    };
    let rest = Rest(schema.clone(), Mutex::new(Some(dealer)));
    let rest = StreamingTableExec::try_new(schema, vec![Arc::new(rest)], None, [], false, None)?;
    let sort: Plan = Arc::new(SortExec::new(LexOrdering::from(keys), Arc::new(rest)));
    Ok(FastPathExec::of(&sort).unwrap_or(sort))
}

struct Dealer {
    rows: PlacedRows,
    files: Files,
    /// The stored columns, the folders, and a number that keeps the rows in their order.
    schema: SchemaRef,
    dealt: u64,
}

impl Dealer {
    /// The next rows for which no file can be open.
    async fn next(mut self) -> Result<Option<(RecordBatch, Self)>> {
        while let Some((batch, folders)) = self.rows.try_next().await? {
            let (mut rest, first) = (Vec::<u64>::new(), self.dealt);
            self.dealt += batch.num_rows() as u64;
            for (folders, rows) in grouped(&folders) {
                if self.files.is_open(folders) || !self.files.is_full() {
                    self.files.write(folders, 0, rows_of(&batch, rows)?).await?;
                } else {
                    rest.extend(rows);
                }
            }
            if !rest.is_empty() {
                let numbers = UInt64Array::from_iter_values(rest.iter().map(|row| first + row));
                let rest = UInt64Array::from(rest);
                let mut columns = take_record_batch(&batch, &rest)?.columns().to_vec();
                columns.push(take(&folders, &rest, None)?);
                columns.push(Arc::new(numbers));
                let rest = RecordBatch::try_new(self.schema.clone(), columns)?;
                return Ok(Some((rest, self)));
            }
        }
        self.files.finish().await?;
        Ok(None)
    }
}

struct Rest(SchemaRef, Mutex<Option<Dealer>>);

impl fmt::Debug for Rest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Rest")
    }
}

impl PartitionStream for Rest {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let dealer = stream::iter(self.1.lock().take());
        let rows = dealer.flat_map(|dealer| stream::try_unfold(dealer, Dealer::next));
        Box::pin(RecordBatchStreamAdapter::new(self.0.clone(), rows))
    }
}

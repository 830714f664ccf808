//! Counts the rows of tables in memory against the limit, for as long as anything has them.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::arrow::array::{ArrayData, RecordBatch, make_array};
use datafusion::arrow::buffer::Buffer;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, LogicalPlan, TableType, WriteOp};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType};
use futures::StreamExt;
use nearside_operators::{Plan, batch_of, compacted, output_stream, row_bytes};

/// Whether the rows of `query` count. The others are about as large as their statement.
pub(crate) fn is_counted(query: &LogicalPlan) -> Result<bool> {
    use LogicalPlan::{TableScan, Unnest};
    query.exists(|node| Ok(matches!(node, TableScan(_) | Unnest(_))))
}

/// An empty reservation for [`counted`].
pub(crate) fn table_memory(pool: &Arc<dyn MemoryPool>) -> MemoryReservation {
    MemoryConsumer::new("a table in memory").register(pool)
}

/// `batch` with the columns of `schema`. Its buffers keep its bytes reserved beside `memory`.
pub(crate) fn counted(
    batch: &RecordBatch,
    schema: SchemaRef,
    memory: &MemoryReservation,
) -> Result<RecordBatch> {
    let (batch, memory) = (compacted(batch)?, Arc::new(memory.new_empty()));
    memory.try_grow(row_bytes(&batch))?;
    let columns = batch.columns().iter();
    let columns = columns.map(|column| Ok(make_array(holding(column.to_data(), &memory)?)));
    batch_of(schema, columns.collect::<Result<_>>()?, batch.num_rows())
}

struct Counted {
    buffer: Buffer,
    _memory: Arc<MemoryReservation>,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.buffer
    }
}

/// The same array, whose buffers keep `memory` reserved.
fn holding(data: ArrayData, memory: &Arc<MemoryReservation>) -> Result<ArrayData> {
    let counted = |buffer: &Buffer| match buffer.is_empty() {
        // It would lose its alignment.
        true => buffer.clone(),
        false => Buffer::from(Bytes::from_owner(Counted {
            buffer: buffer.clone(),
            _memory: memory.clone(),
        })),
    };
    let buffers = data.buffers().iter().map(counted).collect();
    let children = data.child_data().iter();
    let children = children.map(|child| holding(child.clone(), memory));
    let children = children.collect::<Result<_>>()?;
    Ok(data
        .into_builder()
        .buffers(buffers)
        .child_data(children)
        .build()?)
}

/// What runs in the place of `plan`, if that inserts rows that count into a table in memory.
pub(crate) fn counting_insert(plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    Ok(match plan {
        LogicalPlan::Analyze(analyze) => counting_insert(&analyze.input)?.map(|input| {
            let mut analyze = analyze.clone();
            analyze.input = Arc::new(input);
            LogicalPlan::Analyze(analyze)
        }),
        LogicalPlan::Dml(write) if matches!(write.op, WriteOp::Insert(_)) => {
            match source_as_provider(&write.target) {
                Ok(table) if table.is::<MemTable>() && is_counted(&write.input)? => {
                    let mut write = write.clone();
                    write.target = provider_as_source(Arc::new(CountingTable(table)));
                    Some(LogicalPlan::Dml(write))
                }
                _ => None,
            }
        }
        _ => None,
    })
}

#[derive(Debug)]
struct CountingTable(Arc<dyn TableProvider>);

#[async_trait]
impl TableProvider for CountingTable {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn table_type(&self) -> TableType {
        self.0.table_type()
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Plan> {
        self.0.scan(session, projection, filters, limit).await
    }

    async fn insert_into(&self, session: &dyn Session, input: Plan, op: InsertOp) -> Result<Plan> {
        let plan = self.0.insert_into(session, input.clone(), op).await?;
        let Some(insert) = plan.downcast_ref::<DataSinkExec>().cloned() else {
            return Ok(plan);
        };
        let sink = Arc::new(CountingSink(insert));
        let counting: Plan = Arc::new(DataSinkExec::new(input, sink, None));
        Ok(counting)
    }
}

/// The operator is there only for its sink, which it does not give away.
#[derive(Debug)]
struct CountingSink(DataSinkExec);

impl DisplayAs for CountingSink {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.sink().fmt_as(format, f)
    }
}

#[async_trait]
impl DataSink for CountingSink {
    fn schema(&self) -> &SchemaRef {
        self.0.sink().schema()
    }

    async fn write_all(
        &self,
        rows: SendableRecordBatchStream,
        context: &Arc<TaskContext>,
    ) -> Result<u64> {
        let (schema, memory) = (rows.schema(), table_memory(context.memory_pool()));
        let rows = rows.map(move |batch| batch.and_then(|it| counted(&it, it.schema(), &memory)));
        let rows = output_stream(schema, rows);
        self.0.sink().write_all(rows, context).await
    }
}

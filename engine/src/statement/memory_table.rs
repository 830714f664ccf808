//! Counts the rows of a table that `CREATE TABLE ... AS` keeps in memory against the memory limit.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::{ArrayData, RecordBatch, make_array};
use datafusion::arrow::buffer::Buffer;
use datafusion::catalog::MemTable;
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::provider_as_source;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::logical_expr::{CreateMemoryTable, LogicalPlan, LogicalPlanBuilder, UNNAMED_TABLE};
use datafusion::physical_plan::execute_stream_partitioned;
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;
use futures::future::try_join_all;
use nearside_operators::{batch_of, compacted, joined, row_bytes};

/// Runs the query of `table`, and puts its rows in its place. They count for as long as anything has them.
pub(super) async fn count_rows(
    table: &mut CreateMemoryTable,
    context: &SessionContext,
) -> Result<()> {
    let columns = table.input.schema().fields();
    let is_unique = |name| columns.iter().filter(|it| it.name() == name).count() == 1;
    // DataFusion skips or refuses the others. Rows that read no table are about as large as their statement.
    let is_made = !table.temporary
        && columns.iter().all(|column| is_unique(column.name()))
        && (table.input).exists(|node| Ok(matches!(node, LogicalPlan::TableScan(_))))?
        && (table.or_replace && !table.if_not_exists
            || context.table_provider(table.name.clone()).await.is_err());
    if !is_made {
        return Ok(());
    }
    let state = context.state();
    let query = state.optimize(&table.input)?;
    let planner = state.query_planner();
    let plan = planner.create_physical_plan(&query, &state).await?;
    let pool = &state.runtime_env().memory_pool;
    let memory = MemoryConsumer::new("a table in memory").register(pool);
    let partitions = execute_stream_partitioned(plan, state.task_ctx())?.into_iter();
    let tasks =
        partitions.map(|rows| joined(SpawnedTask::spawn(collect(rows, memory.new_empty()))));
    let tasks: Vec<_> = tasks.collect();
    let rows = MemTable::try_new(query.schema().inner().clone(), try_join_all(tasks).await?)?;
    let scan = LogicalPlanBuilder::scan(UNNAMED_TABLE, provider_as_source(Arc::new(rows)), None)?;
    table.input = Arc::new(scan.build()?);
    Ok(())
}

async fn collect(
    mut rows: SendableRecordBatchStream,
    memory: MemoryReservation,
) -> Result<Vec<RecordBatch>> {
    let mut batches = vec![];
    while let Some(batch) = rows.try_next().await? {
        let (batch, memory) = (compacted(&batch)?, Arc::new(memory.new_empty()));
        memory.try_grow(row_bytes(&batch))?;
        let columns = batch.columns().iter();
        let columns = columns.map(|column| Ok(make_array(holding(column.to_data(), &memory)?)));
        let columns = columns.collect::<Result<_>>()?;
        batches.push(batch_of(batch.schema(), columns, batch.num_rows())?);
    }
    Ok(batches)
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

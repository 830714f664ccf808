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
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryPool, MemoryReservation, UnboundedMemoryPool,
};
use datafusion::logical_expr::{CreateMemoryTable, LogicalPlan, LogicalPlanBuilder, UNNAMED_TABLE};
use datafusion::physical_plan::execute_stream_partitioned;
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;
use futures::future::try_join_all;
use nearside_operators::{batch_of, compacted, joined, row_bytes};

use super::nullability::Required;

/// Runs the query of `table`, and puts its rows in its place. They count for as long as anything has them.
pub(super) async fn count_rows(
    table: &mut CreateMemoryTable,
    sql: &str,
    context: &SessionContext,
) -> Result<()> {
    let state = context.state();
    let Some(required) = Required::of(table, sql, state.config_options()) else {
        return Ok(());
    };
    let columns = table.input.schema().fields();
    let is_unique = |name| columns.iter().filter(|it| it.name() == name).count() == 1;
    // DataFusion skips or refuses the others.
    let is_made = !table.temporary
        && columns.iter().all(|column| is_unique(column.name()))
        && (table.or_replace && !table.if_not_exists
            || context.table_provider(table.name.clone()).await.is_err());
    if !is_made {
        return Ok(());
    }
    let query = state.optimize(&table.input)?;
    let planner = state.query_planner();
    let plan = planner.create_physical_plan(&query, &state).await?;
    // Rows that read no table are about as large as their statement.
    let reads = (table.input).exists(|node| Ok(matches!(node, LogicalPlan::TableScan(_))))?;
    let pool: Arc<dyn MemoryPool> = match reads {
        true => state.runtime_env().memory_pool.clone(),
        false => Arc::new(UnboundedMemoryPool::default()),
    };
    let memory = MemoryConsumer::new("a table in memory").register(&pool);
    let partitions = execute_stream_partitioned(plan, state.task_ctx())?.into_iter();
    let tasks = partitions.map(|rows| {
        let batches = collect(rows, required.clone(), memory.new_empty());
        joined(SpawnedTask::spawn(batches))
    });
    let tasks: Vec<_> = tasks.collect();
    let schema = required.applied_to(query.schema().as_arrow());
    let rows = MemTable::try_new(schema, try_join_all(tasks).await?)?;
    let scan = LogicalPlanBuilder::scan(UNNAMED_TABLE, provider_as_source(Arc::new(rows)), None)?;
    table.input = Arc::new(scan.build()?);
    Ok(())
}

async fn collect(
    mut rows: SendableRecordBatchStream,
    required: Required,
    memory: MemoryReservation,
) -> Result<Vec<RecordBatch>> {
    let mut batches = vec![];
    while let Some(batch) = rows.try_next().await? {
        let (batch, memory) = (compacted(&batch)?, Arc::new(memory.new_empty()));
        memory.try_grow(row_bytes(&batch))?;
        let columns = batch.columns().iter();
        let columns = columns.map(|column| Ok(make_array(holding(column.to_data(), &memory)?)));
        let columns = columns.collect::<Result<_>>()?;
        let schema = required.applied_to(batch.schema_ref());
        batches.push(batch_of(schema, columns, batch.num_rows())?);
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

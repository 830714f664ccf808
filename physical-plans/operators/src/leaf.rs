//! A stream of batches as the input of an operator that is made at run time.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use parking_lot::Mutex;

use crate::{Plan, output_stream};

pub(crate) type BatchStream = BoxStream<'static, Result<RecordBatch>>;

/// A plan of one partition, which yields `batches` the first time that it runs.
pub fn leaf(schema: &SchemaRef, batches: BatchStream) -> Result<Plan> {
    ordered_leaf(schema, batches, None)
}

/// A [`leaf`] that claims `order`.
pub(crate) fn ordered_leaf(
    schema: &SchemaRef,
    batches: BatchStream,
    order: Option<LexOrdering>,
) -> Result<Plan> {
    let partitions: Vec<Arc<dyn PartitionStream>> = vec![Arc::new(Once {
        schema: schema.clone(),
        batches: Mutex::new(Some(batches)),
    })];
    let leaf = StreamingTableExec::try_new(schema.clone(), partitions, None, order, false, None)?;
    Ok(Arc::new(leaf))
}

struct Once {
    schema: SchemaRef,
    batches: Mutex<Option<BatchStream>>,
}

impl fmt::Debug for Once {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Once").finish_non_exhaustive()
    }
}

impl PartitionStream for Once {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = stream::iter(self.batches.lock().take()).flatten();
        output_stream(self.schema.clone(), batches)
    }
}

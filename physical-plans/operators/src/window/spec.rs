//! What a window computes, taken from DataFusion's operator.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::{DataType, SchemaRef};
use arrow::row::{RowConverter, SortField};
use datafusion::common::Result;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_expr::{LexOrdering, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use futures::{StreamExt, stream};

use super::batches::hashes;
use super::function::Function;
use super::partitions::Partitions;
use crate::leaf::{BatchStream, ordered_leaf};
use crate::{Plan, batch_of};

/// Evaluation does not yield to the runtime, so these keep it to about a second.
const MAX_VECTORIZED_ROWS: usize = 1 << 24;
const MAX_ROWS_ONE_BY_ONE: usize = 1 << 15;

#[derive(Debug)]
pub(super) struct Window {
    pub(super) exprs: Vec<Arc<dyn WindowExpr>>,
    /// For each of `exprs`.
    pub(super) functions: Vec<Option<Function>>,
    pub(super) partition_by: Vec<Arc<dyn PhysicalExpr>>,
    pub(super) order_by: Vec<PhysicalSortExpr>,
    /// An order that has each partition together and in its order.
    pub(super) ordering: LexOrdering,
    pub(super) input_schema: SchemaRef,
    schema: SchemaRef,
    /// Whether DataFusion's operator needs less than whole partitions.
    is_streaming: bool,
}

impl Window {
    /// `None` unless `plan` is a window with keys, over an input that is sorted by them.
    pub(super) fn of(plan: &Plan) -> Option<Self> {
        let (exprs, is_streaming) = match plan.downcast_ref::<BoundedWindowAggExec>() {
            Some(window) if window.input_order_mode == InputOrderMode::Sorted => {
                (window.window_expr(), true)
            }
            _ => (plan.downcast_ref::<WindowAggExec>()?.window_expr(), false),
        };
        let (partition_by, order_by) = (exprs.first()?.partition_by(), exprs[0].order_by());
        let partition_order = (partition_by.iter().cloned()).map(PhysicalSortExpr::new_default);
        let window = Self {
            exprs: exprs.to_vec(),
            functions: exprs.iter().map(|it| Function::of(it.as_ref())).collect(),
            partition_by: partition_by.to_vec(),
            order_by: order_by.to_vec(),
            ordering: LexOrdering::new(partition_order.chain(order_by.iter().cloned()))?,
            input_schema: plan.children()[0].schema(),
            schema: plan.schema(),
            is_streaming,
        };
        let suits = (exprs.iter())
            .all(|it| it.partition_by() == partition_by && it.order_by() == order_by)
            && window.ordering.iter().all(|key| window.is_key(&key.expr))
            && !window.input_schema.fields().is_empty()
            && window.builtin(stream::empty().boxed()).is_ok();
        suits.then_some(window)
    }

    /// Keys are evaluated more than once, and are hashed and compared.
    fn is_key(&self, key: &Arc<dyn PhysicalExpr>) -> bool {
        let is_supported = |data_type: DataType| {
            RowConverter::supports_fields(&[SortField::new(data_type.clone())])
                && hashes(&[new_null_array(&data_type, 1)], 1).is_ok()
        };
        (key.is::<Column>() || key.is::<Literal>())
            && key.data_type(&self.input_schema).is_ok_and(is_supported)
    }

    /// DataFusion's operator over `batches`, which have each partition together and in its order.
    pub(super) fn builtin(&self, batches: BatchStream) -> Result<Plan> {
        // It only looks for changes of the partition keys, so the direction in which they run is no matter.
        let input = ordered_leaf(&self.input_schema, batches, Some(self.ordering.clone()))?;
        let (exprs, mode) = (self.exprs.clone(), InputOrderMode::Sorted);
        Ok(match self.is_streaming {
            true => Arc::new(BoundedWindowAggExec::try_new(exprs, input, mode, false)?),
            false => Arc::new(WindowAggExec::try_new(exprs, input, false)?),
        })
    }

    /// How many rows [`Self::evaluate`] takes.
    pub(super) fn max_rows(&self) -> usize {
        match self.functions.iter().all(Option::is_some) {
            true => MAX_VECTORIZED_ROWS,
            false => MAX_ROWS_ONE_BY_ONE,
        }
    }

    /// The memory in which `rows` that take `bytes` are gathered and evaluated.
    pub(super) fn working_bytes(&self, rows: usize, bytes: usize) -> usize {
        2 * bytes + rows * (64 + 16 * self.exprs.len())
    }

    /// Adds the window's columns to whole partitions, each of which is in its order.
    pub(super) fn evaluate(&self, batch: &RecordBatch, bounds: &[u32]) -> Result<RecordBatch> {
        let partitions = Partitions {
            batch,
            bounds,
            order_by: &self.order_by,
        };
        let mut columns = batch.columns().to_vec();
        for (expr, function) in self.exprs.iter().zip(&self.functions) {
            let data_type = self.schema.field(columns.len()).data_type();
            // Where ours fails, as on an overflow, the function itself has the answer or the error.
            let column = (function.as_ref())
                .and_then(|function| function.evaluate(expr.as_ref(), &partitions).ok())
                .filter(|column| column.data_type() == data_type);
            columns.push(match column {
                Some(column) => column,
                None => one_by_one(expr.as_ref(), &partitions)?,
            });
        }
        batch_of(self.schema.clone(), columns, batch.num_rows())
    }
}

fn one_by_one(expr: &dyn WindowExpr, partitions: &Partitions<'_>) -> Result<ArrayRef> {
    let parts = (partitions.iter())
        .map(|rows| expr.evaluate(&partitions.batch.slice(rows.start, rows.len())))
        .collect::<Result<Vec<_>>>()?;
    let parts: Vec<&dyn Array> = parts.iter().map(AsRef::as_ref).collect();
    Ok(concat(&parts)?)
}

//! What a window computes, taken from DataFusion's operator.

use std::sync::Arc;

use arrow::array::new_null_array;
use arrow::datatypes::{DataType, SchemaRef};
use arrow::row::{RowConverter, SortField};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use super::batches::hashes;
use super::function::Function;
use crate::Plan;

/// About a batch.
const FEW_ROWS: u64 = 8192;

#[derive(Debug)]
pub(super) struct Window {
    pub(super) exprs: Vec<Arc<dyn WindowExpr>>,
    /// For each of `exprs`.
    pub(super) functions: Vec<Option<Function>>,
    /// The keys of the first of `exprs`. The others have the same partitions and peers.
    pub(super) partition_by: Vec<Arc<dyn PhysicalExpr>>,
    pub(super) order_by: Vec<PhysicalSortExpr>,
    pub(super) input_schema: SchemaRef,
    pub(super) schema: SchemaRef,
}

impl Window {
    /// `None` unless `plan` is a window over an input that is sorted by its keys.
    pub(super) fn of(plan: &Plan) -> Option<Self> {
        let exprs = match plan.downcast_ref::<BoundedWindowAggExec>() {
            Some(window) if window.input_order_mode == InputOrderMode::Sorted => {
                window.window_expr()
            }
            _ => plan.downcast_ref::<WindowAggExec>()?.window_expr(),
        };
        let input_schema = plan.children()[0].schema();
        let function = |expr: &Arc<dyn WindowExpr>| Function::of(expr.as_ref(), &input_schema);
        Some(Self {
            exprs: exprs.to_vec(),
            functions: exprs.iter().map(function).collect(),
            partition_by: exprs.first()?.partition_by().to_vec(),
            order_by: exprs[0].order_by().to_vec(),
            input_schema,
            schema: plan.schema(),
        })
    }

    /// An order that has each partition together and in its order.
    pub(super) fn ordering(&self) -> impl Iterator<Item = PhysicalSortExpr> {
        let partitions = (self.partition_by.iter().cloned()).map(PhysicalSortExpr::new_default);
        partitions.chain(self.order_by.iter().cloned())
    }

    /// Whether it has keys that can be evaluated more than once, hashed and compared.
    pub(super) fn has_plain_keys(&self) -> bool {
        let is_supported = |data_type: DataType| {
            RowConverter::supports_fields(&[SortField::new(data_type.clone())])
                && hashes(&[new_null_array(&data_type, 1)], 1).is_ok()
        };
        let is_plain = |PhysicalSortExpr { expr: key, .. }| {
            (key.is::<Column>() || key.is::<Literal>())
                && key.data_type(&self.input_schema).is_ok_and(is_supported)
        };
        (self.exprs.iter())
            .all(|it| it.partition_by() == self.partition_by && it.order_by() == self.order_by)
            && self.ordering().next().is_some()
            && self.ordering().all(is_plain)
            && !self.input_schema.fields().is_empty()
    }

    /// Whether DataFusion's operator would hold only a few rows, whatever they are.
    pub(super) fn streams(&self) -> bool {
        let is_near = |bound: &WindowFrameBound| match bound {
            WindowFrameBound::CurrentRow => true,
            WindowFrameBound::Preceding(rows) | WindowFrameBound::Following(rows) => {
                matches!(rows, ScalarValue::UInt64(Some(..=FEW_ROWS)))
            }
        };
        self.exprs
            .iter()
            .zip(&self.functions)
            .all(|(expr, function)| {
                let frame = expr.get_window_frame();
                let ends_near = frame.units == WindowFrameUnits::Rows && is_near(&frame.end_bound);
                let is_short = ends_near && is_near(&frame.start_bound);
                let is_running = ends_near && frame.start_bound.is_unbounded();
                match function {
                    Some(Function::Ranking(_)) => true,
                    Some(Function::Shift { steps, .. }) => steps.unsigned_abs() <= FEW_ROWS,
                    Some(Function::Nth { n, ignores_nulls }) => {
                        is_short || (is_running && n.abs() == 1 && !ignores_nulls)
                    }
                    Some(Function::Aggregate(it)) => {
                        it.method.is_some() && (is_short || is_running)
                    }
                    _ => false,
                }
            })
    }

    /// The memory in which `rows` that take `bytes` are gathered, ordered and evaluated at once.
    pub(super) fn working_bytes(&self, rows: usize, bytes: usize) -> usize {
        3 * bytes + rows * (64 + 16 * self.exprs.len())
    }
}

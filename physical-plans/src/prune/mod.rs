//! Rules out files, row groups and pages that cannot hold a matching row.
//!
//! Pruning only ever drops what cannot match. Whatever it keeps is filtered row
//! by row, and a failure to prune is never an error.

mod bloom;
mod pages;

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{Expr, Operator};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr, conjunction};
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};

use crate::bounds::Bounds;
use crate::expression::CANONICAL_FLOATS;
use crate::parquet_file::DataFile;

#[derive(Debug)]
pub(crate) struct Pruner {
    predicate: PruningPredicate,
    schema: SchemaRef,
    /// The fragment's columns whose bounds may be used.
    columns: Vec<usize>,
}

impl Pruner {
    /// `None` if the filters can prune nothing. `physical` are `filters`, planned.
    pub(crate) fn new(
        filters: &[Expr],
        physical: &[Arc<dyn PhysicalExpr>],
        schema: &SchemaRef,
    ) -> Option<Self> {
        let filter = conjunction(physical.iter().cloned()).transform_up(|expr| {
            Ok(match expr.downcast_ref::<ScalarFunctionExpr>() {
                Some(call) if call.name() == CANONICAL_FLOATS => {
                    Transformed::yes(call.args()[0].clone())
                }
                _ => Transformed::no(expr),
            })
        });
        let predicate = PruningPredicateBuilder::new()
            .with_file_schema(schema.clone())
            .try_build(filter.ok()?.data)
            .ok()
            .filter(|predicate| !predicate.always_true())?;
        let named: HashSet<&str> = filters
            .iter()
            .flat_map(Expr::column_refs)
            .map(Column::name)
            .collect();
        let usable = |&column: &usize| {
            let field = schema.field(column);
            named.contains(field.name().as_str())
                && (!field.data_type().is_floating() || excludes_nan(filters, field.name()))
        };
        Some(Self {
            predicate,
            schema: schema.clone(),
            columns: (0..schema.fields().len()).filter(usable).collect(),
        })
    }

    /// The name, table type and position in a file of each usable column that is read from it.
    /// `stored` has that position for each of the fragment's columns.
    fn columns_in<'a>(
        &'a self,
        stored: &'a [Option<usize>],
    ) -> impl Iterator<Item = (&'a str, &'a DataType, usize)> {
        self.columns.iter().filter_map(move |&column| {
            let field = self.schema.field(column);
            Some((field.name().as_str(), field.data_type(), stored[column]?))
        })
    }

    /// For each row group of `file`, whether its statistics allow a match.
    pub(crate) fn row_groups(
        &self,
        file: &DataFile,
        stored: &[Option<usize>],
    ) -> Option<Vec<bool>> {
        let columns = self
            .columns_in(stored)
            .filter_map(|(name, data_type, column)| {
                Some((name, file.row_group_bounds(column)?.cast(data_type)?))
            });
        let groups = 0..file.metadata.num_row_groups();
        self.evaluate(
            columns.collect(),
            UInt64Array::from_iter_values(groups.map(|group| file.rows(group) as u64)),
        )
    }

    /// For each file of a log, whether its statistics allow a match. `rows` has their sizes.
    pub(crate) fn files(
        &self,
        rows: &UInt64Array,
        bounds: impl Fn(&Field) -> Option<Arc<Bounds>>,
    ) -> Option<Vec<bool>> {
        let columns = self.columns.iter().filter_map(|&column| {
            let field = self.schema.field(column);
            let bounds = bounds(field)?.cast(field.data_type())?;
            Some((field.name().as_str(), bounds))
        });
        self.evaluate(columns.collect(), rows.clone())
    }

    fn evaluate(&self, columns: Vec<(&str, Bounds)>, rows: UInt64Array) -> Option<Vec<bool>> {
        let fits = |bounds: &Bounds| {
            [
                bounds.lows.len(),
                bounds.highs.len(),
                bounds.null_counts.len(),
            ] == [rows.len(); 3]
        };
        if columns.is_empty() || !columns.iter().all(|(_, bounds)| fits(bounds)) {
            return None;
        }
        self.predicate.prune(&Containers { columns, rows }).ok()
    }
}

/// Float statistics leave out NaN, which sorts beyond every number. They decide
/// a filter only if it has an ordinary number on each side of the column.
fn excludes_nan(filters: &[Expr], name: &str) -> bool {
    let is_number = |value: &ScalarValue| matches!(value.cast_to(&DataType::Float64), Ok(ScalarValue::Float64(Some(v))) if !v.is_nan());
    let bounded_by = |operators: [Operator; 3]| {
        filters.iter().any(|filter| match filter {
            Expr::BinaryExpr(binary) if operators.contains(&binary.op) => matches!(
                (compared(&binary.left), binary.right.as_ref()),
                (Expr::Column(column), Expr::Literal(value, _)) if column.name == name && is_number(value)
            ),
            _ => false,
        })
    };
    bounded_by([Operator::Eq, Operator::Gt, Operator::GtEq])
        && bounded_by([Operator::Eq, Operator::Lt, Operator::LtEq])
}

fn compared(operand: &Expr) -> &Expr {
    match operand {
        Expr::ScalarFunction(call) if call.name() == CANONICAL_FLOATS => &call.args[0],
        _ => operand,
    }
}

/// Files, row groups or pages, as DataFusion's pruning predicate sees them.
struct Containers<'a> {
    columns: Vec<(&'a str, Bounds)>,
    rows: UInt64Array,
}

impl Containers<'_> {
    fn of(&self, column: &Column) -> Option<&Bounds> {
        let found = self.columns.iter().find(|(name, _)| *name == column.name);
        found.map(|(_, bounds)| bounds)
    }
}

impl PruningStatistics for Containers<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(self.of(column)?.lows.clone())
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(self.of(column)?.highs.clone())
    }

    fn num_containers(&self) -> usize {
        self.rows.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::new(self.of(column)?.null_counts.clone()))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(self.rows.clone()))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}

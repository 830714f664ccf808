//! The part of a query that runs on each row group.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, Volatility};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};

use crate::filter::Conjunct;
use crate::prune::Pruner;
use crate::struct_field::StructFields;
use crate::{ColumnMapping, FieldMapping, StructField, WasmFunction, built_ins};

/// Filters and a projection over some of a table's columns.
#[derive(Debug)]
pub struct Fragment {
    /// The columns that the filters and the projection read, in the table's types.
    pub(crate) schema: SchemaRef,
    /// Of the whole table, of which `schema` is a part.
    pub(crate) mapping: ColumnMapping,
    /// The columns that stand for fields of the table's structs.
    pub(crate) struct_fields: StructFields,
    pub(crate) filters: Vec<Expr>,
    pub(crate) projection: Vec<usize>,
    pub(crate) output: SchemaRef,
    pub(crate) options: Arc<ConfigOptions>,
    pub(crate) conjuncts: Vec<Arc<Conjunct>>,
    pub(crate) pruner: Option<Pruner>,
}

impl Fragment {
    /// `filters` name columns of `table` without a qualifier, and `projection` numbers them.
    pub(crate) fn new(
        table: &Schema,
        mapping: ColumnMapping,
        filters: Vec<Expr>,
        projection: &[usize],
        options: Arc<ConfigOptions>,
    ) -> Result<Self> {
        let mapping = mapping.in_session(&options);
        let mut columns = projection.to_vec();
        for column in filters.iter().flat_map(Expr::column_refs) {
            columns.push(table.index_of(&column.name)?);
        }
        columns.sort_unstable();
        columns.dedup();
        let schema = Arc::new(table.project(&columns)?);
        let position = |column: &usize| columns.partition_point(|other| other < column);
        let projection: Vec<usize> = projection.iter().map(position).collect();

        let physical = plan_filters(&filters, &schema, &options)?;
        let conjuncts = physical
            .iter()
            .map(|expr| Ok(Arc::new(Conjunct::new(expr.clone(), &schema)?)));
        Ok(Self {
            conjuncts: conjuncts.collect::<Result<_>>()?,
            pruner: Pruner::new(&filters, &physical, &schema),
            output: Arc::new(schema.project(&projection)?),
            schema,
            mapping,
            struct_fields: StructFields::new(),
            filters,
            projection,
            options,
        })
    }

    /// The columns that it yields.
    pub fn output(&self) -> &SchemaRef {
        &self.output
    }

    /// The conditions that a row must all meet.
    pub fn filters(&self) -> &[Expr] {
        &self.filters
    }

    pub(crate) fn data_type(&self, column: usize) -> &DataType {
        self.schema.field(column).data_type()
    }

    /// The zone in which stored times are converted. `None` for a table with a log, which says
    /// what its files' timestamps mean however they are labelled.
    pub(crate) fn zone(&self) -> Option<&str> {
        let zone = self.mapping.zone.as_deref().unwrap_or("UTC");
        self.mapping.fields.is_empty().then_some(zone)
    }

    /// A column's type; how the table's column is stored, if its table has a log; and the field
    /// within the table's column, if it stands for one.
    pub(crate) fn mapped_type(
        &self,
        column: usize,
    ) -> (&DataType, Option<&FieldMapping>, Option<&StructField>) {
        let field = self.schema.field(column);
        let within = self.struct_fields.get(field.name());
        let root = within.map_or(field.name(), |it| it.root.name());
        (field.data_type(), self.mapping.fields.get(root), within)
    }

    /// Whether no row passes where some columns have the one value that `constant` gives.
    pub(crate) fn fails_on_constants(
        &self,
        constant: impl Fn(&Field) -> Option<ScalarValue>,
    ) -> bool {
        self.conjuncts.iter().any(|conjunct| {
            let value = |&column: &usize| constant(self.schema.field(column))?.to_array().ok();
            let row: Option<Vec<_>> = conjunct.columns.iter().map(value).collect();
            row.and_then(|row| conjunct.evaluate(row, 1).ok())
                .is_some_and(|verdict| verdict.true_count() == 0)
        })
    }

    /// The filters as `EXPLAIN` shows them.
    pub(crate) fn condition(&self) -> String {
        let filters: Vec<String> = self.filters.iter().map(ToString::to_string).collect();
        filters.join(" AND ")
    }
}

pub(crate) fn unqualified(filters: &[Expr]) -> Vec<Expr> {
    let plain = |filter: &Expr| unnormalize_col(filter.clone()).unalias_nested().data;
    filters.iter().map(plain).collect()
}

pub(crate) fn plan_filters(
    filters: &[Expr],
    schema: &SchemaRef,
    options: &Arc<ConfigOptions>,
) -> Result<Vec<Arc<dyn PhysicalExpr>>> {
    let schema = DFSchema::try_from(schema.clone())?;
    let mut props = ExecutionProps::new();
    props.config_options = Some(options.clone());
    let planning = PhysicalPlanningContext::default();
    let plan = |filter| create_physical_expr(filter, &schema, &props, &planning);
    filters.iter().map(plan).collect()
}

/// Whether any process of ours gives `filter` the same answer for a row. That
/// leaves out users' native functions, volatile ones and those bound to a time zone.
pub(crate) fn is_portable(filter: &Expr) -> bool {
    let foreign = filter.exists(|expr| {
        Ok(match expr {
            Expr::ScalarFunction(call) if WasmFunction::inside(&call.func).is_some() => false,
            Expr::ScalarFunction(call) => {
                call.func.signature().volatility != Volatility::Immutable
                    || built_ins().scalar_functions().get(call.name()) != Some(&call.func)
            }
            Expr::Alias(_)
            | Expr::Between(_)
            | Expr::BinaryExpr(_)
            | Expr::Case(_)
            | Expr::Cast(_)
            | Expr::Column(_)
            | Expr::InList(_)
            | Expr::IsFalse(_)
            | Expr::IsNotFalse(_)
            | Expr::IsNotNull(_)
            | Expr::IsNotTrue(_)
            | Expr::IsNotUnknown(_)
            | Expr::IsNull(_)
            | Expr::IsTrue(_)
            | Expr::IsUnknown(_)
            | Expr::Like(_)
            | Expr::Literal(..)
            | Expr::Negative(_)
            | Expr::Not(_)
            | Expr::SimilarTo(_)
            | Expr::TryCast(_) => false,
            _ => true,
        })
    });
    matches!(foreign, Ok(false))
}

//! Which columns of `CREATE TABLE ... AS` may be NULL. DataFusion takes that from the query.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Constraint, Result};
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::{CreateMemoryTable, LogicalPlan, LogicalPlanBuilder, UNNAMED_TABLE};
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, ColumnOption};
use futures::{StreamExt, TryStreamExt, stream};
use nearside_operators::{Plan, batch_of, output_stream};

/// The positions of the columns that refuse NULL. All others take it, whatever the first rows have.
#[derive(Clone)]
pub(super) struct Required(Vec<usize>);

impl Required {
    /// `None` if `table` has no query, and so has the columns that `sql` declares.
    pub(super) fn of(table: &CreateMemoryTable, sql: &str, config: &ConfigOptions) -> Option<Self> {
        if matches!(table.input.as_ref(), LogicalPlan::EmptyRelation(it) if !it.produce_one_row) {
            return None;
        }
        let mut required = vec![];
        // The plan has lost `NOT NULL`.
        if let Ok(Statement::Statement(statement)) = nearside_sql::parse(sql, config)
            && let ast::Statement::CreateTable(create) = statement.as_ref()
        {
            for (position, column) in create.columns.iter().enumerate() {
                if column
                    .options
                    .iter()
                    .any(|it| it.option == ColumnOption::NotNull)
                {
                    required.push(position);
                }
            }
        }
        for constraint in table.constraints.iter() {
            if let Constraint::PrimaryKey(columns) = constraint {
                required.extend_from_slice(columns);
            }
        }
        Some(Self(required))
    }

    /// The table's columns, given those of its query.
    pub(super) fn applied_to(&self, query: &Schema) -> SchemaRef {
        let fields = query.fields().iter().enumerate();
        let fields =
            fields.map(|(at, field)| Field::clone(field).with_nullable(!self.0.contains(&at)));
        let fields: Vec<Field> = fields.collect();
        Arc::new(Schema::new_with_metadata(fields, query.metadata().clone()))
    }

    /// The optimized `query`, whose required columns are not nullable. It fails at a NULL in one.
    pub(super) async fn enforced(
        &self,
        query: LogicalPlan,
        state: &SessionState,
    ) -> Result<LogicalPlan> {
        let planner = state.query_planner();
        let plan = planner.create_physical_plan(&query, state).await?;
        let schema = self.applied_to(&plan.schema());
        let rows: Arc<dyn PartitionStream> = Arc::new(Checked {
            plan,
            schema: schema.clone(),
        });
        let rows = provider_as_source(Arc::new(StreamingTable::try_new(schema, vec![rows])?));
        LogicalPlanBuilder::scan(UNNAMED_TABLE, rows, None)?.build()
    }

    /// Whether `query` may give a NULL that the table refuses.
    pub(super) fn may_fail(&self, query: &Schema) -> bool {
        let mut fields = query.fields().iter().enumerate();
        fields.any(|(at, field)| field.is_nullable() && self.0.contains(&at))
    }
}

/// The rows of `plan`, if they fit `schema`.
#[derive(Debug)]
struct Checked {
    plan: Plan,
    schema: SchemaRef,
}

impl PartitionStream for Checked {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let schema = self.schema.clone();
        let rows = stream::iter([execute_stream(self.plan.clone(), context)]).try_flatten();
        let rows = rows.map(move |batch| {
            batch.and_then(|it| batch_of(schema.clone(), it.columns().to_vec(), it.num_rows()))
        });
        output_stream(self.schema.clone(), rows)
    }
}

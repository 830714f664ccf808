//! Which columns of `CREATE TABLE ... AS` may be NULL. DataFusion takes that from the query.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::Constraint;
use datafusion::common::config::ConfigOptions;
use datafusion::logical_expr::{CreateMemoryTable, LogicalPlan};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, ColumnOption};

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
}

//! The calls with which a tool browses the server.

mod capabilities;
mod type_info;

use std::sync::Arc;

use arrow_flight::sql::metadata::SqlInfoDataBuilder;
use arrow_flight::sql::{Command, CommandGetTables};
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::SchemaProvider;
use datafusion::catalog::information_schema::{INFORMATION_SCHEMA, InformationSchemaProvider};
use datafusion::logical_expr::TableType;
use nearside::Access;

use crate::failure::{Outcome, status, unsupported};
use crate::sessions::Session;
use crate::types::client_column;

const TABLE: &str = "TABLE";
const VIEW: &str = "VIEW";
const SYSTEM_TABLE: &str = "SYSTEM TABLE";

/// The columns of the answer to `command`. An error if it is not a metadata command.
pub(crate) fn schema(command: &Command) -> Outcome<SchemaRef> {
    let text = |name, nullable| Field::new(name, DataType::Utf8, nullable);
    let sequence = Field::new("key_sequence", DataType::Int32, false);
    Ok(match command.clone() {
        Command::CommandGetCatalogs(command) => command.into_builder().schema(),
        Command::CommandGetDbSchemas(command) => command.into_builder().schema(),
        Command::CommandGetTables(command) => command.into_builder().schema(),
        Command::CommandGetTableTypes(command) => command.into_builder().schema(),
        Command::CommandGetSqlInfo(_) => Arc::new(SqlInfoDataBuilder::schema().clone()),
        Command::CommandGetXdbcTypeInfo(_) => type_info::all()?.schema(),
        Command::CommandGetPrimaryKeys(_) => Arc::new(Schema::new(vec![
            text("catalog_name", true),
            text("db_schema_name", true),
            text("table_name", false),
            text("column_name", false),
            sequence,
            text("key_name", true),
        ])),
        Command::CommandGetExportedKeys(_)
        | Command::CommandGetImportedKeys(_)
        | Command::CommandGetCrossReference(_) => Arc::new(Schema::new(vec![
            text("pk_catalog_name", true),
            text("pk_db_schema_name", true),
            text("pk_table_name", false),
            text("pk_column_name", false),
            text("fk_catalog_name", true),
            text("fk_db_schema_name", true),
            text("fk_table_name", false),
            text("fk_column_name", false),
            sequence,
            text("fk_key_name", true),
            text("pk_key_name", true),
            Field::new("update_rule", DataType::UInt8, false),
            Field::new("delete_rule", DataType::UInt8, false),
        ])),
        other => return Err(unsupported(&other)),
    })
}

pub(crate) async fn rows(command: Command, session: &Session) -> Outcome<RecordBatch> {
    let built = match command {
        Command::CommandGetCatalogs(command) => {
            let mut builder = command.into_builder();
            for name in session.nearside.context().catalog_names() {
                builder.append(name);
            }
            builder.build()
        }
        Command::CommandGetDbSchemas(command) => {
            // For the attached catalogs. The other schemas are known even if their tables cannot be listed.
            _ = session.nearside.refresh_tables().await;
            let mut builder = command.into_builder();
            schemas(session)
                .iter()
                .for_each(|(catalog, name, _)| builder.append(catalog, name));
            builder.build()
        }
        Command::CommandGetTables(command) => return tables(command, session).await,
        Command::CommandGetTableTypes(command) => {
            let mut builder = command.into_builder();
            [SYSTEM_TABLE, TABLE, VIEW]
                .into_iter()
                .for_each(|name| builder.append(name));
            builder.build()
        }
        Command::CommandGetSqlInfo(command) => {
            let is_read_only = session.user.access == Access::ReadOnly;
            command
                .into_builder(&capabilities::all(is_read_only)?)
                .build()
        }
        Command::CommandGetXdbcTypeInfo(command) => {
            command.into_builder(&type_info::all()?).build()
        }
        // Parquet tables have no keys.
        other => return Ok(RecordBatch::new_empty(schema(&other)?)),
    };
    Ok(built?)
}

/// Each with its catalog's name and its own.
fn schemas(session: &Session) -> Vec<(String, String, Arc<dyn SchemaProvider>)> {
    let state = session.nearside.context().state_ref();
    let catalogs = state.read().catalog_list().clone();
    let mut schemas: Vec<(_, _, Arc<dyn SchemaProvider>)> = vec![];
    for name in catalogs.catalog_names() {
        let Some(catalog) = catalogs.catalog(&name) else {
            continue;
        };
        let named = |schema: String| Some((name.clone(), schema.clone(), catalog.schema(&schema)?));
        schemas.extend(catalog.schema_names().into_iter().filter_map(named));
        let information = Arc::new(InformationSchemaProvider::new(catalogs.clone()));
        schemas.push((name, INFORMATION_SCHEMA.to_owned(), information));
    }
    schemas
}

async fn tables(command: CommandGetTables, session: &Session) -> Outcome<RecordBatch> {
    session.nearside.refresh_tables().await.map_err(status)?;
    // The names are filtered first, so that only the tables asked for have their footers read.
    let mut listed = CommandGetTables {
        include_schema: false,
        ..command.clone()
    }
    .into_builder();
    let schemas = schemas(session);
    for (catalog, schema_name, schema) in &schemas {
        for name in schema.table_names() {
            let kind = match schema.table_type(&name).await.map_err(status)? {
                _ if [INFORMATION_SCHEMA, "system"].contains(&schema_name.as_str()) => SYSTEM_TABLE,
                Some(TableType::View) => VIEW,
                _ => TABLE,
            };
            listed.append(catalog, schema_name, name, kind, &Schema::empty())?;
        }
    }
    let listed = listed.build()?;
    if !command.include_schema {
        return Ok(listed);
    }

    let mut builder = command.into_builder();
    for row in 0..listed.num_rows() {
        let [catalog, schema_name, name, kind] =
            [0, 1, 2, 3].map(|column| listed.column(column).as_string::<i32>().value(row));
        let schema = schemas
            .iter()
            .find(|(of, named, _)| of == catalog && named == schema_name);
        let table = match schema {
            Some((_, _, schema)) => schema.table(name).await,
            None => Ok(None),
        };
        // One table that cannot be read must not hide the others. A query of it says why.
        let table = table.inspect_err(|error| {
            log::warn!(
                "{schema_name}.{name} is listed without columns: {}",
                error.message()
            )
        });
        let mut columns: Vec<Field> = vec![];
        if let Ok(Some(table)) = table {
            columns.extend(table.schema().fields().iter().map(|it| client_column(it)));
        }
        builder.append(catalog, schema_name, name, kind, &Schema::new(columns))?;
    }
    Ok(builder.build()?)
}

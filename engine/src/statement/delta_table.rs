//! `CREATE TABLE ... USING DELTA`.

use std::sync::Arc;

use datafusion::common::{Result, TableReference, internal_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{CreateMemoryTable, LogicalPlan};
use datafusion::prelude::DataFrame;
use nearside_physical_plans::LakeTable;
use nearside_tables::{Lake, Location};

use super::ddl;
use super::new_table::{delta_location, rows_of};
use super::table_clauses::TableClauses;
use crate::Nearside;

/// Writes the table, and then gives it its name as `CREATE EXTERNAL TABLE` does.
pub(super) async fn create(
    table: &CreateMemoryTable,
    clauses: &TableClauses,
    session: &Nearside,
    state: SessionState,
) -> Result<()> {
    let (name, lake) = (&table.name, &session.shared.lake);
    let location = delta_location(name, clauses)?;
    let target = lake.stores.locate_target(location)?;
    let sql = format!(
        "CREATE EXTERNAL TABLE {} STORED AS DELTA LOCATION '{}'",
        name.to_quoted_string(),
        location.replace('\'', "''")
    );
    let mut definition = None;
    if clauses.location.is_some() {
        let statement = nearside_sql::parse(&sql, state.config_options())?;
        // Planning looks the name up, and so finds a table that has just appeared under a data location.
        let LogicalPlan::Ddl(planned) = Box::pin(nearside_sql::plan(&state, statement)).await?
        else {
            return internal_err!("{sql} is not DDL");
        };
        if !ddl::is_free(name, table.if_not_exists, session, &state)? {
            return Ok(());
        }
        definition = Some(planned);
    }

    if !table.if_not_exists || lake.table_at(target.clone()).await.is_err() {
        let rows = rows_of(table, &state)?;
        let columns: Vec<_> = clauses.partition_by.iter().map(|it| unquoted(it)).collect();
        write(lake, &target, &columns, rows).await?;
    }

    let Some(definition) = definition else {
        return Ok(());
    };
    // Another statement may have listed the new folder under a data location, by this very name.
    let schema = state.schema_for_ref(name.clone())?;
    if schema.table_exist(name.table())
        && let Some(found) = schema.table(name.table()).await?
        && (found.downcast_ref::<LakeTable>()).is_some_and(|it| it.location() == target.to_string())
    {
        return Ok(());
    }
    ddl::apply(definition, &sql, session, state).await.map(drop)
}

/// What is not a column's name stays as it is, for the message.
fn unquoted(field: &str) -> String {
    match TableReference::parse_str_normalized(field, true) {
        TableReference::Bare { table } => table.to_string(),
        _ => field.to_owned(),
    }
}

#[cfg(feature = "delta")]
async fn write(
    lake: &Arc<Lake>,
    target: &Location,
    partition_by: &[String],
    rows: DataFrame,
) -> Result<u64> {
    Box::pin(lake.create_delta_table(target, partition_by, rows)).await
}

#[cfg(not(feature = "delta"))]
async fn write(_: &Arc<Lake>, _: &Location, _: &[String], _: DataFrame) -> Result<u64> {
    datafusion::common::not_impl_err!("Delta tables, in a build without the feature delta")
}

//! From a statement's text to its logical plan, which can take several tries.

use datafusion::common::DataFusionError;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::tokenizer::Location;

use super::spelling::respelled;
use crate::lake::Lookups;
use crate::{Error, Nearside, Result, formats};

/// Each plans the statement again.
const MOST_RESPELLINGS: usize = 2000;

impl Nearside {
    /// The plan, and the text that gives it with no further try.
    pub(super) async fn logical_plan(
        &self,
        sql: &str,
        state: &SessionState,
    ) -> Result<(LogicalPlan, String)> {
        let lookups = Lookups::new(true);
        let mut outcome = lookups.during(self.plan_respelling(sql, state)).await;
        if lookups.has_sampled() {
            let holds = match &outcome {
                Ok((plan, _)) => lookups.samples_hold(plan, state).await.unwrap_or(false),
                Err(_) => false,
            };
            if !holds {
                outcome = Lookups::new(false)
                    .during(self.plan_respelling(sql, state))
                    .await;
            }
        }
        let (plan, sql) = outcome?;
        if let Some(opens_tables) = catalog_use(&plan) {
            for schema in self.shared.data_schemas.values() {
                schema.hide_unreadable(opens_tables).await;
            }
        }
        Ok((plan, sql))
    }

    async fn plan_respelling(
        &self,
        sql: &str,
        state: &SessionState,
    ) -> Result<(LogicalPlan, String)> {
        let (mut sql, mut quoted) = (sql.to_owned(), Vec::<Vec<Location>>::new());
        loop {
            let mut statement =
                state.sql_to_statement(&sql, &state.config_options().sql_parser.dialect)?;
            formats::name_target_format(&mut statement);
            let names = state.resolve_table_references(&statement)?;
            if names
                .iter()
                .any(|name| name.schema() == Some("information_schema"))
            {
                self.refresh_tables().await?;
            }
            let error = match state.statement_to_plan(statement).await {
                Ok(plan) => return Ok((plan, sql)),
                Err(error) => error,
            };
            let statement =
                state.sql_to_statement(&sql, &state.config_options().sql_parser.dialect)?;
            match respelled(&sql, &statement, &error, state).await {
                Some((text, places)) if quoted.len() < MOST_RESPELLINGS => {
                    sql = text;
                    quoted.push(places);
                }
                _ => return Err(as_written(error, &quoted)),
            }
        }
    }
}

/// Points into the text as it was before each round of quotes was added.
fn as_written(error: DataFusionError, rounds: &[Vec<Location>]) -> Error {
    let error = Error::from(error);
    let Some((line, mut column)) = error.position() else {
        return error;
    };
    for places in rounds.iter().rev() {
        for place in places.iter().filter(|place| place.line == line) {
            if place.column < column {
                column = column.saturating_sub(2).max(1);
            }
        }
    }
    error.at(Some((line, column)))
}

/// For a plan that reads `information_schema`, whether it opens every table.
fn catalog_use(plan: &LogicalPlan) -> Option<bool> {
    let mut opens_tables = None;
    let search = plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && scan.table_name.schema() == Some("information_schema")
        {
            *opens_tables.get_or_insert(false) |=
                matches!(scan.table_name.table(), "columns" | "views");
        }
        Ok(TreeNodeRecursion::Continue)
    });
    search.ok().and(opens_tables)
}

//! `PREPARE`, `EXECUTE` and `DEALLOCATE`.
//!
//! DataFusion optimizes a prepared plan before any analyzer has seen it, so it folds constants and
//! unnests subqueries by its own meaning, and it cuts the fraction off a value for an integer.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Execute, LogicalPlan, Prepare, Statement, cast};
use datafusion::prelude::{DataFrame, SessionContext};
use parking_lot::Mutex;

use crate::{correlation, parameters, plans, time};

/// The prepared statements of one session.
#[derive(Debug, Default)]
pub struct PreparedStatements(Mutex<HashMap<String, Prepare>>);

impl PreparedStatements {
    /// As [`SessionContext::execute_logical_plan`], which gets every other statement.
    pub async fn execute(&self, plan: LogicalPlan, session: &SessionContext) -> Result<DataFrame> {
        let missing = |name: &str| plan_datafusion_err!("there is no prepared statement {name}");
        let state = session.state();
        let rows = match plan {
            LogicalPlan::Statement(Statement::Prepare(prepared)) => {
                match self.0.lock().entry(prepared.name.clone()) {
                    Entry::Vacant(entry) => entry.insert(prepared),
                    Entry::Occupied(_) => {
                        return plan_err!("prepared statement {} already exists", prepared.name);
                    }
                };
                LogicalPlan::default()
            }
            LogicalPlan::Statement(Statement::Deallocate(statement)) => {
                let removed = self.0.lock().remove(&statement.name);
                removed.ok_or_else(|| missing(&statement.name))?;
                LogicalPlan::default()
            }
            LogicalPlan::Statement(Statement::Execute(call)) => {
                let prepared = self.0.lock().get(&call.name).cloned();
                let prepared = prepared.ok_or_else(|| missing(&call.name))?;
                let values = values(call, &prepared, &state).await?;
                let plan = parameters::bind_parameters(prepared.input.as_ref().clone(), values)?;
                time::in_session_zone(plan, state.config_options())?
            }
            other => return session.execute_logical_plan(other).await,
        };
        Ok(DataFrame::new(state, rows))
    }
}

/// The arguments of `call`, in the types that were declared for them.
async fn values(
    call: Execute,
    prepared: &Prepare,
    state: &SessionState,
) -> Result<Vec<ScalarValue>> {
    let used = parameters::parameter_types(&prepared.input)?.len();
    let (expected, given) = (used.max(prepared.fields.len()), call.parameters.len());
    if expected != given {
        let name = call.name;
        return plan_err!("{name} has {expected} parameters, and {given} were given");
    }
    if call.parameters.iter().any(correlation::has_subquery) {
        return plan_err!("a parameter of EXECUTE cannot be a subquery");
    }
    if given == 0 {
        return Ok(vec![]);
    }
    let arguments = call.parameters.into_iter().enumerate();
    let arguments = arguments.map(|(position, value)| {
        let value = match prepared.fields.get(position) {
            Some(declared) => cast(value, declared.data_type().clone()),
            None => value,
        };
        value.alias(format!("${}", position + 1))
    });
    let row = plans::project(plans::one_row(), arguments.collect())?;
    let batches = DataFrame::new(state.clone(), row).collect().await?;
    let rows = batches.iter().filter(|batch| batch.num_rows() > 0);
    rows.flat_map(|row| row.columns())
        .map(|column| ScalarValue::try_from_array(column, 0))
        .collect()
}

//! DataFusion's session, with Nearside's reading of SQL text.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, SQLOptions, SessionContext};
use nearside_sql::PreparedStatements;

/// A [`SessionContext`], which it dereferences to, whose `sql` reads a statement as Nearside does.
///
/// DataFusion has no seam for parsing or for resolving names, so its own `sql` does both its own way.
#[derive(Clone)]
pub struct Context {
    session: SessionContext,
    prepared: Arc<PreparedStatements>,
}

impl Context {
    pub(crate) fn new(session: SessionContext) -> Self {
        Self {
            session,
            prepared: Arc::default(),
        }
    }

    /// As [`SessionContext::sql`].
    pub async fn sql(&self, sql: &str) -> Result<DataFrame> {
        self.sql_with_options(sql, SQLOptions::new()).await
    }

    /// As [`SessionContext::sql_with_options`].
    pub async fn sql_with_options(&self, sql: &str, options: SQLOptions) -> Result<DataFrame> {
        let state = self.state();
        let statement = nearside_sql::parse(sql, state.config_options())?;
        let plan = nearside_sql::plan(&state, statement).await?;
        options.verify_plan(&plan)?;
        self.execute_logical_plan(plan).await
    }

    /// As [`SessionContext::execute_logical_plan`].
    pub async fn execute_logical_plan(&self, plan: LogicalPlan) -> Result<DataFrame> {
        self.prepared.execute(plan, &self.session).await
    }
}

impl Deref for Context {
    type Target = SessionContext;

    fn deref(&self) -> &SessionContext {
        &self.session
    }
}

impl From<Context> for SessionContext {
    fn from(context: Context) -> Self {
        context.session
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(&self.session_id()).finish()
    }
}

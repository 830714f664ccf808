//! DataFusion's session, with Nearside's reading of SQL text.

use std::fmt;
use std::ops::Deref;

use datafusion::common::Result;
use datafusion::prelude::{DataFrame, SQLOptions, SessionContext};

/// A [`SessionContext`], which it dereferences to, whose `sql` reads a statement as Nearside does.
///
/// DataFusion has no seam for parsing or for resolving names, so its own `sql` does both its own way.
#[derive(Clone)]
pub struct Context(pub(crate) SessionContext);

impl Context {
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
}

impl Deref for Context {
    type Target = SessionContext;

    fn deref(&self) -> &SessionContext {
        &self.0
    }
}

impl From<Context> for SessionContext {
    fn from(context: Context) -> Self {
        context.0
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(&self.session_id()).finish()
    }
}

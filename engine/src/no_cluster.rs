//! Stands for `cluster` in a build without that feature, where a session has no workers.

use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use nearside_tables::Lake;

use crate::{Builder, Result, Statistics};

#[derive(Debug, Clone)]
pub(crate) enum Workers {}

impl Workers {
    pub(crate) fn of(_: &Builder, _: &Lake, _: &RuntimeEnv) -> Result<Option<Self>> {
        Ok(None)
    }

    pub(crate) async fn plan(
        &self,
        _: &LogicalPlan,
        _: &SessionState,
        _: [Arc<dyn QueryPlanner + Send + Sync>; 2],
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        match *self {}
    }

    pub(crate) fn statistics(&self) -> Statistics {
        match *self {}
    }
}

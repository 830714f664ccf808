//! `run_program`, and chains of tasks for embedders.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use nearside_optimizer_rules::Options;
use nearside_physical_plans::program_error;
use nearside_sandbox::{Chain, Error, Module, Stage};
use nearside_tables::{Lake, Location};

use super::{Programs, exact_location};
use crate::{Access, Pushdown};

const FUNCTION_NAME: &str = "run_program";

/// One link of a chain for [`Nearside::run_tasks`](crate::Nearside::run_tasks).
#[derive(Debug, Clone)]
#[must_use]
pub struct Task {
    module: String,
    name: Option<String>,
    arguments: Vec<ScalarValue>,
    copies: usize,
}

impl Task {
    /// The task `main`, or the only one, of the WebAssembly module at this path or URL.
    pub fn new(module: impl Into<String>) -> Self {
        Self {
            module: module.into(),
            name: None,
            arguments: vec![],
            copies: 1,
        }
    }

    /// Another of the module's tasks.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Adds its next argument.
    pub fn with_argument(mut self, value: impl Into<ScalarValue>) -> Self {
        self.arguments.push(value.into());
        self
    }

    /// Runs this many instances at once. The task before has a port to each.
    pub fn with_copies(mut self, copies: usize) -> Self {
        self.copies = copies;
        self
    }

    fn stage(&self, module: Arc<Module>) -> Result<Stage> {
        let arguments = self.arguments.iter().map(ScalarValue::to_array);
        let arguments: Vec<_> = arguments.collect::<Result<_>>()?;
        Stage::new(module, self.name.as_deref(), &arguments, self.copies).map_err(program_error)
    }
}

impl Programs {
    /// What the last of `tasks` emits, as a table.
    pub(crate) async fn chain(
        self: &Arc<Self>,
        path: &str,
        tasks: impl IntoIterator<Item = Task>,
    ) -> crate::Result<Arc<dyn TableProvider>> {
        let mut stages = vec![];
        for task in tasks {
            stages.push(task.stage(self.clone().module(&task.module).await?)?);
        }
        Ok(table(&self.lake, path, stages)?)
    }
}

#[derive(Debug)]
pub(crate) struct RunProgram {
    programs: Arc<Programs>,
    access: Option<Access>,
}

impl RunProgram {
    pub(crate) fn register(
        state: &mut SessionState,
        programs: &Arc<Programs>,
        access: Option<Access>,
    ) {
        let programs = programs.clone();
        state.register_udtf(FUNCTION_NAME, Arc::new(Self { programs, access }));
    }
}

impl TableFunctionImpl for RunProgram {
    fn call_with_args(&self, call: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        self.access.map_or(Ok(()), Access::check_loading)?;
        let values: Option<Vec<_>> = call.exprs().iter().map(Expr::as_literal).collect();
        let values = values.unwrap_or_default();
        let text = |position: usize| values.get(position)?.try_as_str()?;
        let Some((path, module)) = text(0).zip(text(1)) else {
            return plan_err!(
                "{FUNCTION_NAME} takes a path, a module and the task's arguments, all constants"
            );
        };
        let arguments = values[2..].iter().copied().cloned();
        let task = arguments.fold(Task::new(module), Task::with_argument);
        let stage = task.stage(self.programs.module_now(module)?)?;
        table(&self.programs.lake, path, vec![stage])
    }
}

fn table(lake: &Arc<Lake>, path: &str, stages: Vec<Stage>) -> Result<Arc<dyn TableProvider>> {
    let run = ChainRun {
        chain: Chain::new(stages).map_err(program_error)?,
        location: exact_location(lake, path)?,
        lake: lake.clone(),
    };
    lake.stores.check_reach(&run.location)?;
    let schema = run.chain.schema().clone();
    Ok(Arc::new(StreamingTable::try_new(
        schema,
        vec![Arc::new(run)],
    )?))
}

#[derive(Debug, Clone)]
struct ChainRun {
    chain: Chain,
    location: Location,
    lake: Arc<Lake>,
}

impl ChainRun {
    async fn start(self, pushdown: Pushdown) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (stores, Location { store, path, .. }) = (&self.lake.stores, &self.location);
        let objects = stores.store(store)?.objects().clone();
        match stores
            .node_of(store, path)
            .filter(|_| pushdown != Pushdown::Never)
        {
            Some(node) => {
                stores
                    .node_at(&node.place())?
                    .run_tasks(&self.chain, path)
                    .await
            }
            None => {
                let batches = self.chain.run(objects, path).await;
                let batches =
                    batches.map_err(|error| program_error(located(error, &self.location)))?;
                Ok(batches.map_err(program_error).boxed())
            }
        }
    }
}

/// With the whole location, where the sandbox knows only the path in the store.
fn located(mut error: Error, location: &Location) -> Error {
    if let Error::Store(object_store::Error::NotFound { path, .. }) = &mut error {
        *path = location.to_string();
    }
    error
}

impl PartitionStream for ChainRun {
    fn schema(&self) -> &SchemaRef {
        self.chain.schema()
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let pushdown = Options::of(context.session_config().options()).pushdown;
        let batches = stream::once(self.clone().start(pushdown)).try_flatten();
        Box::pin(RecordBatchStreamAdapter::new(
            self.schema().clone(),
            batches,
        ))
    }
}

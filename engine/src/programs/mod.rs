//! Users' WebAssembly modules in a session: functions, and tasks that run where their data is.

mod functions;
mod tasks;

use std::sync::Arc;

use datafusion::common::{Result, exec_datafusion_err, plan_datafusion_err, plan_err};
use nearside_operators::job_cancellation;
use nearside_sandbox::{MAX_MODULE_BYTES, Module, ProgramLimits, Sandbox};
use nearside_stores::io_runtime;
use nearside_tables::{Lake, Location};
use object_store::ObjectStoreExt;

pub(crate) use functions::{FunctionChange, forget_functions, share_functions};
pub(crate) use tasks::RunProgram;
pub use tasks::Task;

/// All programs together may take half of `memory_limit`, beside it.
pub(crate) fn sandbox(limits: ProgramLimits, memory_limit: Option<u64>) -> Sandbox {
    Sandbox::new(limits, memory_limit.unwrap_or(u64::MAX) / 2)
}

#[derive(Debug)]
pub(crate) struct Programs {
    pub(crate) lake: Arc<Lake>,
    pub(crate) sandbox: Arc<Sandbox>,
}

impl Programs {
    /// The file is read each time, and compiled if it has changed.
    async fn module(self: Arc<Self>, url: &str) -> Result<Arc<Module>> {
        let location = exact_location(&self.lake, url)?;
        let store = self.lake.stores.store(&location.store)?;
        let file = store.objects().get(&location.path).await?;
        if file.meta.size > MAX_MODULE_BYTES as u64 {
            return plan_err!(
                "cannot load {url}: the module is larger than {} MiB",
                MAX_MODULE_BYTES >> 20
            );
        }
        let bytes = file.bytes().await?;
        let module = self.sandbox.load(bytes).await;
        module.map_err(|error| plan_datafusion_err!("cannot load {url}: {error}"))
    }

    /// For DataFusion's table functions, which cannot await.
    fn module_now(self: &Arc<Self>, url: &str) -> Result<Arc<Module>> {
        let (programs, url, io) = (self.clone(), url.to_owned(), io_runtime()?);
        // On a thread of its own, since the caller's may be one of that runtime's.
        let stop = job_cancellation();
        let load = move || io.block_on(stop.run_until_cancelled(programs.module(&url)));
        let loaded = std::thread::Builder::new().spawn(load)?.join();
        (loaded.ok().flatten())
            .ok_or_else(|| exec_datafusion_err!("the module could not be loaded"))?
    }
}

fn exact_location(lake: &Lake, url: &str) -> Result<Location> {
    let location = lake.stores.locate(url)?;
    match location.glob {
        Some(_) => plan_err!("a module or a task's path cannot be a pattern, as {url} is"),
        None => Ok(location),
    }
}

//! The `nearside` command.

mod cache;
mod demo;
mod doctor;
mod failure;
mod messages;
mod options;
mod output;
mod shell;
mod storage;

use std::process::ExitCode;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

use crate::failure::{Context, Failure, Result};
use crate::options::{Invocation, ResourceOptions, Role};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Planning recurses as deeply as a statement is nested.
const WORKER_STACK_BYTES: usize = 16 << 20;
/// How long cancelled work may take to remove its temporary files at exit.
const EXIT_GRACE: Duration = Duration::from_secs(2);

fn main() -> ExitCode {
    messages::show_warnings();
    match options::parse().and_then(run) {
        Ok(()) | Err(Failure::OutputClosed) => ExitCode::SUCCESS,
        Err(failure) => {
            messages::error(&failure);
            ExitCode::FAILURE
        }
    }
}

fn run(invocation: Invocation) -> Result<()> {
    match &invocation.role {
        None => {
            let options = &invocation.shell;
            with_runtime(&options.resources, |runtime| {
                shell::run(runtime, options, &invocation.scripts)
            })
        }
        Some(Role::Storage(options)) => with_runtime(&options.resources, |runtime| {
            runtime.block_on(storage::run(options))
        }),
        Some(Role::Demo(options)) => with_runtime(&options.resources, |runtime| {
            runtime.block_on(demo::run(options))
        }),
        Some(Role::Cache(options)) => cache::run(options),
        Some(Role::Doctor(options)) => doctor::run(options),
    }
}

fn with_runtime(
    resources: &ResourceOptions,
    role: impl FnOnce(&Runtime) -> Result<()>,
) -> Result<()> {
    let runtime = Builder::new_multi_thread()
        .worker_threads(resources.threads())
        .thread_name("nearside-worker")
        .thread_stack_size(WORKER_STACK_BYTES)
        .enable_all()
        .build()
        .context("cannot start the worker threads")?;
    let outcome = {
        let _entered = runtime.enter();
        role(&runtime)
    };
    runtime.shutdown_timeout(EXIT_GRACE);
    outcome
}

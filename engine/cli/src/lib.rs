//! The `nearside` command, for its executable and for the Python package. It brings the global allocator.

mod allocator;
mod cache;
mod demo;
mod doctor;
mod failure;
mod messages;
mod options;
mod output;
mod password;
mod server_log;
mod servers;
mod shell;
mod threads;

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use nearside::Nearside;
use nearside_operators::Levels;
use tokio::runtime::Runtime;

use crate::failure::{Failure, Result};
use crate::options::{Invocation, ProcessRole, ResourceOptions};

/// How long cancelled work may take to remove its temporary files at exit.
const EXIT_GRACE: Duration = Duration::from_secs(2);

/// Runs the command that `arguments` name, after the program's own name. It takes over the log and the signals.
pub fn main(arguments: Vec<OsString>) -> ExitCode {
    nearside_operators::follow_jobs();
    messages::hide_handled_panics();
    match options::parse(arguments).and_then(run) {
        Ok(()) | Err(Failure::OutputClosed) => ExitCode::SUCCESS,
        Err(failure) => {
            messages::error(&failure);
            ExitCode::FAILURE
        }
    }
}

/// Sets up a process that is not the command as the shell would be, and starts the threads for its queries.
pub fn start_embedded() -> Result<Runtime, String> {
    nearside_operators::follow_jobs();
    messages::hide_handled_panics();
    messages::show_warnings();
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    if let Some(limit) = Nearside::builder().memory_limit() {
        allocator::keep_freed_memory(limit, threads);
    }
    threads::start(threads).map_err(|failure| failure.to_string())
}

fn run(invocation: Invocation) -> Result<()> {
    let _log = match invocation.role {
        Some(ProcessRole::Serve(_) | ProcessRole::Storage(_) | ProcessRole::Worker(_)) => {
            Some(server_log::start())
        }
        _ => {
            messages::show_warnings();
            None
        }
    };
    match &invocation.role {
        None => {
            let options = &invocation.shell;
            with_runtime(&options.session.resources, |runtime| {
                shell::run(runtime, options, &invocation.scripts)
            })
        }
        Some(ProcessRole::Storage(options)) => with_runtime(&options.resources, |runtime| {
            runtime.block_on(servers::storage(options))
        }),
        Some(ProcessRole::Serve(options)) => with_runtime(&options.session.resources, |runtime| {
            let lower = threads::start_lower(options.session.resources.threads())?;
            let levels = Levels::new([runtime, &lower[0], &lower[1]].map(|it| it.handle().clone()));
            let outcome = runtime.block_on(servers::serve(options, levels));
            for runtime in lower {
                runtime.shutdown_timeout(EXIT_GRACE);
            }
            outcome
        }),
        Some(ProcessRole::Worker(options)) => with_runtime(&options.resources, |runtime| {
            runtime.block_on(servers::worker(options))
        }),
        Some(ProcessRole::Completions { shell }) => output::print(options::completions(*shell)),
        Some(ProcessRole::HashPassword) => password::run(),
        Some(ProcessRole::Demo(options)) => with_runtime(&options.resources, |runtime| {
            runtime.block_on(demo::run(options))
        }),
        Some(ProcessRole::Cache(options)) => cache::run(options),
        Some(ProcessRole::Doctor(options)) => doctor::run(options),
    }
}

fn with_runtime(
    resources: &ResourceOptions,
    role: impl FnOnce(&Runtime) -> Result<()>,
) -> Result<()> {
    if let Some(limit) = resources.apply(Nearside::builder()).memory_limit() {
        allocator::keep_freed_memory(limit, resources.threads());
    }
    let runtime = threads::start(resources.threads())?;
    let outcome = {
        let _entered = runtime.enter();
        role(&runtime)
    };
    runtime.shutdown_timeout(EXIT_GRACE);
    // A write begins to clean up only once its task has been dropped.
    futures::executor::block_on(nearside_stores::finish_aborts());
    shell::end_if_signalled();
    outcome
}

//! The SQL shell: statements from flags, files, a pipe or a terminal.

mod backend;
mod execution;
mod interrupt;
mod meta;
mod session;
mod splitter;
mod statistics;
mod terminal;

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::ops::ControlFlow;
use std::path::Path;

use tokio::runtime::Runtime;

use self::backend::Backend;
use self::session::Session;
use self::splitter::Splitter;
use self::statistics::StatisticsFile;
use crate::failure::{Context, Result};
use crate::options::{Script, ShellOptions};

pub(crate) fn run(runtime: &Runtime, options: &ShellOptions, scripts: &[Script]) -> Result<()> {
    let statistics = options
        .stats
        .as_deref()
        .map(StatisticsFile::open)
        .transpose()?;
    let backend = runtime.block_on(Backend::open(options))?;
    let mut session = Session::new(
        backend.clone(),
        runtime.handle(),
        options.format,
        statistics,
    )?;

    let outcome = match scripts {
        [] if io::stdin().is_terminal() => terminal::run(&mut session),
        [] => run_standard_input(&mut session).map(drop),
        scripts => run_scripts(&mut session, scripts),
    };
    runtime.block_on(backend.close());
    outcome
}

fn run_scripts(session: &mut Session, scripts: &[Script]) -> Result<()> {
    for script in scripts {
        let flow = match script {
            Script::Text(text) => run_lines(session, text.as_bytes(), "the command")?,
            Script::File(path) if path == Path::new("-") => run_standard_input(session)?,
            Script::File(path) => {
                let name = path.display().to_string();
                let file = File::open(path).context(format_args!("cannot read {name}"))?;
                run_lines(session, BufReader::new(file), &name)?
            }
        };
        if flow.is_break() {
            break;
        }
    }
    Ok(())
}

fn run_standard_input(session: &mut Session) -> Result<ControlFlow<()>> {
    run_lines(session, io::stdin().lock(), "standard input")
}

/// Runs each statement as soon as its line has arrived, up to the first failure.
fn run_lines(
    session: &mut Session,
    mut input: impl BufRead,
    name: &str,
) -> Result<ControlFlow<()>> {
    let mut splitter = Splitter::default();
    let mut line = String::new();
    while input
        .read_line(&mut line)
        .context(format_args!("cannot read {name}"))?
        > 0
    {
        if session.run_all(splitter.push_line(&line))?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
        line.clear();
    }
    session.run_all(splitter.finish())
}

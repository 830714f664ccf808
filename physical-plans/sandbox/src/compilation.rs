//! Compiling within a time limit. Cranelift cannot be interrupted, and a small module can keep it
//! busy for hours, so where it can the work goes to a process that can be killed.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use wasmtime::{Config, Engine, Module};

use crate::error::quoted;
use crate::{Error, Result};

/// The only argument of a process that is to compile.
const ARGUMENT: &str = "--compile-webassembly";
/// The first byte of that process's output.
const COMPILED: u8 = 1;
const REFUSED: u8 = 0;
const POLL: Duration = Duration::from_millis(50);
const COMPILER_STACK_BYTES: usize = 16 << 20;
/// A function runs on the stack of its caller.
const STACK_BYTES: usize = 256 << 10;

static PROGRAM: OnceLock<PathBuf> = OnceLock::new();

/// Has each WebAssembly module compiled by a new process of this program, which is killed at a cancel
/// or at the time limit. Otherwise the statement fails then too, but a thread goes on compiling.
///
/// Call it first in `main`: in such a process it does not return.
pub fn compile_programs_apart() {
    if std::env::args_os().skip(1).eq([ARGUMENT]) {
        std::process::exit(i32::from(answer_parent().is_err()));
    }
    // It is the same build even if the file has been replaced.
    let own = Some(PathBuf::from("/proc/self/exe")).filter(|path| path.exists());
    if let Some(program) = own.or_else(|| std::env::current_exe().ok()) {
        PROGRAM.get_or_init(|| program);
    }
}

pub(crate) fn engine() -> wasmtime::Result<Engine> {
    let mut config = Config::new();
    config
        .epoch_interruption(true)
        .max_wasm_stack(STACK_BYTES)
        .wasm_memory64(false)
        .wasm_multi_memory(false)
        .wasm_backtrace_max_frames(None)
        // With these two, a function gives the same bits on any processor.
        .cranelift_nan_canonicalization(true)
        .relaxed_simd_deterministic(true);
    Engine::new(&config)
}

pub(crate) fn refused(what: &str, error: &wasmtime::Error) -> Error {
    let cause = error.root_cause().to_string();
    let cause = cause.split_whitespace().collect::<Vec<_>>().join(" ");
    Error::Refused(format!("{what}: {}", quoted(cause.as_bytes())))
}

fn invalid(error: wasmtime::Error) -> Error {
    refused("the module is not valid WebAssembly", &error)
}

fn abrupt(cause: impl std::fmt::Display) -> Error {
    Error::Refused(format!("the module could not be compiled: {cause}"))
}

fn answer_parent() -> io::Result<()> {
    let mut length = [0; 8];
    io::stdin().read_exact(&mut length)?;
    let mut bytes = vec![];
    (io::stdin().take(u64::from_le_bytes(length))).read_to_end(&mut bytes)?;
    // The input ends when the parent does, however that happens.
    std::thread::Builder::new().spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        std::process::exit(1);
    })?;
    let (outcome, answer) = match engine().and_then(|engine| engine.precompile_module(&bytes)) {
        Ok(code) => (COMPILED, code),
        Err(error) => (REFUSED, invalid(error).to_string().into_bytes()),
    };
    let mut output = io::stdout().lock();
    output.write_all(&[outcome])?;
    output.write_all(&(answer.len() as u64).to_le_bytes())?;
    output.write_all(&answer)?;
    output.flush()
}

/// It is killed when dropped.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn ask_child(
    engine: &Engine,
    bytes: &[u8],
    mut input: impl Write,
    mut output: impl Read,
) -> Result<Module> {
    let (mut outcome, mut length, mut answer) = ([0], [0; 8], vec![]);
    let mut exchange = || {
        input.write_all(&(bytes.len() as u64).to_le_bytes())?;
        input.write_all(bytes)?;
        output.read_exact(&mut outcome)?;
        output.read_exact(&mut length)?;
        output.read_to_end(&mut answer)
    };
    if !exchange().is_ok_and(|read| read as u64 == u64::from_le_bytes(length)) {
        return Err(abrupt(
            "the compiler ended early, perhaps for lack of memory",
        ));
    }
    if outcome != [COMPILED] {
        return Err(Error::Refused(String::from_utf8_lossy(&answer).into()));
    }
    // SAFETY: this program has just made the bytes, with `precompile_module`, and they are whole.
    unsafe { Module::deserialize(engine, answer) }.map_err(abrupt)
}

/// `turn` is held by a thread that compiles, so that those given up on take one core at most.
pub(crate) fn compile(
    engine: &Engine,
    turn: &Arc<Mutex<()>>,
    bytes: Bytes,
    time: Duration,
    stop: &CancellationToken,
) -> Result<Module> {
    let (engine, turn, given_up) = (engine.clone(), turn.clone(), CancellationToken::new());
    let _giving_up = given_up.clone().drop_guard();
    let start = |program| {
        let mut command = Command::new(program);
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        piped.stderr(Stdio::null()).arg(ARGUMENT).spawn()
    };
    let process = PROGRAM.get().map(start).transpose().map_err(abrupt)?;
    let mut process = process.map(Process);
    let pipes = (process.as_mut()).and_then(|it| it.0.stdin.take().zip(it.0.stdout.take()));
    let (sender, compiled) = mpsc::channel();
    let work = move || {
        let _turn = turn.lock();
        let _ = sender.send(match pipes {
            _ if given_up.is_cancelled() => return,
            Some((input, output)) => ask_child(&engine, &bytes, input, output),
            None => Module::from_binary(&engine, &bytes).map_err(invalid),
        });
    };
    let thread = std::thread::Builder::new().stack_size(COMPILER_STACK_BYTES);
    thread.spawn(work).map_err(abrupt)?;
    let started = Instant::now();
    while started.elapsed() < time {
        match compiled.recv_timeout(POLL) {
            Ok(module) => return module,
            Err(RecvTimeoutError::Disconnected) => return Err(abrupt("the compiler failed")),
            Err(_) if stop.is_cancelled() => return Err(Error::Stopped),
            Err(_) => {}
        }
    }
    Err(Error::Limit(format!(
        "compiling the module took more than {} s; raise --program-timeout",
        time.as_secs_f64()
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compilation_that_does_not_end_is_given_up_at_its_limit_or_a_cancel() {
        let (engine, turn, stop) = (engine().unwrap(), Arc::default(), CancellationToken::new());
        let empty = Bytes::from_static(b"\0asm\x01\0\0\0");
        let within = |time| compile(&engine, &turn, empty.clone(), time, &stop);
        within(Duration::MAX).unwrap();
        let _stuck = turn.lock();
        let late = within(Duration::from_millis(1)).unwrap_err().to_string();
        assert!(late.contains("took more than 0.001 s"), "{late}");
        stop.cancel();
        assert!(matches!(within(Duration::MAX), Err(Error::Stopped)));
    }
}

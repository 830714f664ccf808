//! Compiled modules, kept by the hash of their bytes.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use sha2::{Digest as _, Sha256};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::host::{Grant, ModuleHost};
use crate::layout::Offered;
use crate::limits::{Allowance, mebibytes};
use crate::runtime::{Code, Compiler};
use crate::signature::{ExportKind, Signature, listed};
use crate::{Error, MAX_MODULE_BYTES, ProgramLimits, Result};

const MAX_MODULES: usize = 64;
/// Each is a thread.
const MAX_RUNNING_TASKS: usize = 256;
/// A short limit for running is no reason to refuse an ordinary module.
const MIN_COMPILE_TIME: Duration = Duration::from_secs(10);

/// SHA-256, so that no client can put its module in the place of another's.
pub type Digest = [u8; 32];

/// The modules of one engine or node, and what their programs share.
pub struct Sandbox {
    limits: ProgramLimits,
    free_memory: Arc<AtomicU64>,
    threads: Arc<Semaphore>,
    /// Started for the first module. Held while one is compiled, so that one is at a time.
    compiler: Mutex<Option<Compiler>>,
    /// Each with when it was last wanted.
    modules: Mutex<HashMap<Digest, (Arc<Module>, Instant)>>,
}

/// A module that has been checked and compiled.
pub struct Module {
    digest: Digest,
    bytes: Bytes,
    signatures: Vec<Arc<Signature>>,
    code: Code,
    limits: ProgramLimits,
    free_memory: Arc<AtomicU64>,
    pub(crate) threads: Arc<Semaphore>,
}

impl Sandbox {
    /// All programs together have `memory_bytes`.
    pub fn new(limits: ProgramLimits, memory_bytes: u64) -> Self {
        Self {
            limits,
            free_memory: Arc::new(memory_bytes.into()),
            threads: Arc::new(Semaphore::new(MAX_RUNNING_TASKS)),
            compiler: Mutex::default(),
            modules: Mutex::default(),
        }
    }

    /// Compiles the module if it is new, and nothing of it runs. Dropping the future stops that.
    pub async fn load(self: &Arc<Self>, bytes: Bytes) -> Result<Arc<Module>> {
        let (sandbox, stop) = (self.clone(), CancellationToken::new());
        let _stop_on_drop = stop.clone().drop_guard();
        let loaded = tokio::task::spawn_blocking(move || sandbox.load_now(bytes, &stop)).await;
        loaded.map_err(|_| Error::Refused("the module could not be compiled".to_owned()))?
    }

    fn load_now(&self, bytes: Bytes, stop: &CancellationToken) -> Result<Arc<Module>> {
        if bytes.len() > MAX_MODULE_BYTES {
            let most = mebibytes(MAX_MODULE_BYTES as u64);
            return Err(Error::Refused(format!("the module is larger than {most}")));
        }
        if !bytes.starts_with(b"\0asm") {
            return Err(Error::Refused("the module is not WebAssembly".to_owned()));
        }
        let digest = Sha256::digest(&bytes).into();
        if let Some(module) = self.get(&digest) {
            return Ok(module);
        }
        // Another caller may compile the same one meanwhile.
        let mut compiler = self.compiler.lock();
        if let Some(module) = self.get(&digest) {
            return Ok(module);
        }
        let compiler = match &mut *compiler {
            Some(compiler) => compiler,
            none => none.insert(Compiler::new()?),
        };
        let time = self.limits.time.max(MIN_COMPILE_TIME);
        let (code, signatures) = compiler.compile(bytes.clone(), time, stop)?;
        let module = Arc::new(Module {
            digest,
            bytes,
            signatures: signatures.into_iter().map(Arc::new).collect(),
            code,
            limits: self.limits,
            free_memory: self.free_memory.clone(),
            threads: self.threads.clone(),
        });
        self.unload_idle();
        let mut modules = self.modules.lock();
        let by_age = modules
            .iter()
            .map(|(digest, (_, wanted))| (*wanted, *digest));
        if let Some((_, oldest)) = by_age.min().filter(|_| modules.len() >= MAX_MODULES) {
            modules.remove(&oldest);
        }
        modules.insert(digest, (module.clone(), Instant::now()));
        Ok(module)
    }

    /// The module, if it is loaded.
    pub fn get(&self, digest: &Digest) -> Option<Arc<Module>> {
        let mut modules = self.modules.lock();
        let (module, wanted) = modules.get_mut(digest)?;
        *wanted = Instant::now();
        Some(module.clone())
    }

    /// Forgets the modules that nothing has wanted for the idle time. Programs that are running go on.
    pub fn unload_idle(&self) {
        let mut modules = self.modules.lock();
        modules.retain(|_, (_, wanted)| wanted.elapsed() < self.limits.idle);
    }

    /// How long an unused module stays.
    pub fn idle_time(&self) -> Duration {
        self.limits.idle
    }

    /// How many modules are loaded.
    pub fn loaded(&self) -> usize {
        self.modules.lock().len()
    }

    /// How many copies of tasks are running.
    pub fn running(&self) -> usize {
        MAX_RUNNING_TASKS - self.threads.available_permits()
    }
}

impl Module {
    /// Runs an export on `arguments`, and returns what has become of its grant.
    pub(crate) fn run(
        &self,
        signature: &Signature,
        arguments: Offered,
        grant: Grant,
    ) -> Result<Grant> {
        let memory = Allowance::new(self.free_memory.clone(), self.limits.memory_bytes);
        let host = ModuleHost::new(&self.limits, memory, signature, arguments, grant);
        Ok(self.code.run(signature, host)?.grant)
    }

    /// What names it.
    pub fn digest(&self) -> &Digest {
        &self.digest
    }

    /// What it was compiled from.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// With `or_only`, the module's one export of that kind may have any name.
    pub(crate) fn export(
        &self,
        kind: ExportKind,
        name: &str,
        or_only: bool,
    ) -> Result<Arc<Signature>> {
        let all: Vec<_> = self
            .signatures
            .iter()
            .filter(|export| export.kind == kind)
            .collect();
        let only = all.first().filter(|_| or_only && all.len() == 1);
        let found = all.iter().find(|export| export.name == name).or(only);
        found.map(|export| Arc::clone(export)).ok_or_else(|| {
            Error::Refused(match all.is_empty() {
                true => format!("the module has no {kind}"),
                false => {
                    let names = listed(all.iter().map(|export| &export.name));
                    format!("the module has no {kind} {name}, but {names}")
                }
            })
        })
    }
}

impl fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sandbox").finish_non_exhaustive()
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Module({:02x?})", self.digest)
    }
}

//! Checks a compiled module, links it to the [`ModuleHost`], and runs it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use wasmtime::{
    Caller, Engine, Extern, ExternType, InstancePre, Linker, ResourceLimiter, Store, Trap,
    UpdateDeadline,
};

use crate::compilation::{self, refused};
use crate::host::ModuleHost;
use crate::signature::{INTERFACE, Signature};
use crate::{Error, Result};

/// How often running code is asked whether it may go on.
const TICK: Duration = Duration::from_millis(100);
const MEMORY: &str = "memory";

pub(crate) struct Compiler(Linker<ModuleHost>, Arc<Mutex<()>>);

pub(crate) struct Code(InstancePre<ModuleHost>);

impl Compiler {
    pub(crate) fn new() -> Result<Self> {
        Self::start().map_err(|error| refused("this machine cannot run WebAssembly", &error))
    }

    fn start() -> wasmtime::Result<Self> {
        let engine = compilation::engine()?;
        let weak = engine.weak();
        let tick = move || {
            while weak.upgrade().inspect(Engine::increment_epoch).is_some() {
                std::thread::sleep(TICK);
            }
        };
        std::thread::Builder::new()
            .name("program-clock".to_owned())
            .spawn(tick)?;
        let mut linker = Linker::new(&engine);
        link(&mut linker)?;
        Ok(Self(linker, Arc::default()))
    }

    pub(crate) fn compile(
        &self,
        bytes: Bytes,
        time: Duration,
        stop: &CancellationToken,
    ) -> Result<(Code, Vec<Signature>)> {
        let module = compilation::compile(self.0.engine(), &self.1, bytes, time, stop)?;
        let mut signatures = vec![];
        for export in module.exports() {
            let Some(signature) = Signature::of(export.name()).transpose()? else {
                continue;
            };
            let is_entry = export.ty().func().is_some_and(|entry| {
                let parameters: Vec<_> = entry.params().collect();
                matches!(&parameters[..], [size] if size.is_i32()) && entry.results().len() == 0
            });
            if !is_entry {
                return Err(Error::Refused(format!(
                    "{signature} must take one 32-bit integer and return nothing"
                )));
            }
            signatures.push(signature);
        }
        if !matches!(module.get_export(MEMORY), Some(ExternType::Memory(_))) {
            return Err(Error::Refused(
                "the module does not export its memory".to_owned(),
            ));
        }
        let linked = self.0.instantiate_pre(&module).map_err(|error| {
            refused(
                &format!("the module may import only the calls of {INTERFACE}"),
                &error,
            )
        })?;
        Ok((Code(linked), signatures))
    }
}

impl Code {
    /// In a new instance, so that no run depends on an earlier one.
    pub(crate) fn run(&self, signature: &Signature, host: ModuleHost) -> Result<ModuleHost> {
        let size = host.offered_size();
        let mut store = Store::new(self.0.module().engine(), host);
        store.limiter(|host| host);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|store| {
            store.data().check()?;
            Ok(UpdateDeadline::Continue(1))
        });
        let outcome = self.0.instantiate(&mut store).and_then(|instance| {
            if let Ok(constructors) = instance.get_typed_func::<(), ()>(&mut store, "_initialize") {
                constructors.call(&mut store, ())?;
            }
            let entry = instance.get_typed_func::<u32, ()>(&mut store, &signature.export)?;
            entry.call(&mut store, size)
        });
        let host = store.into_data();
        outcome.map_err(|error| failure(error).by(signature))?;
        Ok(host)
    }
}

fn failure(error: wasmtime::Error) -> Error {
    error.downcast().unwrap_or_else(|error| {
        Error::Failed(match error.downcast_ref::<Trap>() {
            Some(trap) => trap.to_string().replace("wasm trap", "trapped"),
            None => format!("could not run: {}", error.root_cause()),
        })
    })
}

impl ResourceLimiter for ModuleHost {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        most: Option<usize>,
    ) -> wasmtime::Result<bool> {
        // Beyond the module's own maximum, growing fails as WebAssembly says.
        if most.is_some_and(|most| desired > most) {
            return Ok(false);
        }
        self.memory.grow(desired.saturating_sub(current) as u64)?;
        Ok(true)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        most: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let bytes = |elements: usize| elements.saturating_mul(size_of::<usize>());
        self.memory_growing(bytes(current), bytes(desired), most.map(bytes))
    }
}

type Call<'a> = Caller<'a, ModuleHost>;

fn answer<T>(
    mut call: Call<'_>,
    work: impl FnOnce(&mut ModuleHost, &mut [u8]) -> Result<T>,
) -> wasmtime::Result<T> {
    let Some(Extern::Memory(memory)) = call.get_export(MEMORY) else {
        wasmtime::bail!("it has no memory");
    };
    let (memory, host) = memory.data_and_store_mut(&mut call);
    // Code with no loop is never interrupted, however many calls it makes.
    host.check()?;
    Ok(work(host, memory)?)
}

fn link(linker: &mut Linker<ModuleHost>) -> wasmtime::Result<()> {
    macro_rules! calls {
        ($($name:ident($($argument:ident: $of:ty),*) => $work:expr;)*) => {
            $(linker.func_wrap(INTERFACE, stringify!($name), |call: Call<'_>, $($argument: $of),*| {
                answer(call, $work)
            })?;)*
        };
    }
    calls! {
        take(place: u32) => |host, memory| host.take(memory, place);
        emit(port: u32, rows: u32, columns: u32) => |host, memory| host.emit(memory, port, rows, columns);
        fail(message: u32, length: u32) => |host, memory| host.fail(memory, message, length);
        receive() => |host, _| host.receive();
        copy() => |host, _| Ok(host.ports()?.copy);
        copies() => |host, _| Ok(host.ports()?.copies);
        ports() => |host, _| Ok(host.ports()?.outputs.len() as u32);
        objects() => |host, _| Ok(host.ports()?.objects.count());
        object_size(object: u32) => |host, _| Ok(host.ports()?.objects.get(object)?.1.size);
        object_name(object: u32, place: u32, room: u32) => |host, memory| host.object_name(memory, object, place, room);
        open(name: u32, length: u32) => |host, memory| host.open(memory, name, length);
        read(object: u32, offset: u64, place: u32, room: u32) => |host, memory| host.read(memory, object, offset, place, room);
    }
    Ok(())
}

//! Stands for the runtime in a build without it.

use std::time::Duration;

use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use crate::host::ModuleHost;
use crate::signature::Signature;
use crate::{Error, Result};

/// Does nothing in a build that cannot run WebAssembly.
pub fn compile_programs_apart() {}

pub(crate) enum Compiler {}

pub(crate) enum Code {}

impl Compiler {
    pub(crate) fn new() -> Result<Self> {
        Err(Error::Refused(
            "this build cannot run WebAssembly; turn on Nearside's cargo feature `programs`"
                .to_owned(),
        ))
    }

    pub(crate) fn compile(
        &self,
        _: Bytes,
        _: Duration,
        _: &CancellationToken,
    ) -> Result<(Code, Vec<Signature>)> {
        match *self {}
    }
}

impl Code {
    pub(crate) fn run(&self, _: &Signature, _: ModuleHost) -> Result<ModuleHost> {
        match *self {}
    }
}

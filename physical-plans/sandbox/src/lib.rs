//! Runs users' WebAssembly modules, which see nothing but the batches and objects that they are given.
//!
//! The engine and the storage node run the same code. `docs/programs.md` has the interface.
//!
//! This crate is a part of `nearside`, which is the supported interface.

#![cfg_attr(not(feature = "runtime"), allow(dead_code))]

mod chain;
#[cfg(feature = "runtime")]
mod compilation;
mod error;
mod function;
mod host;
mod layout;
mod limits;
mod modules;
mod objects;
mod ports;
#[cfg_attr(not(feature = "runtime"), path = "no_runtime.rs")]
mod runtime;
mod signature;

pub use chain::{Chain, Stage};
#[cfg(feature = "runtime")]
pub use compilation::compile_programs_apart;
pub use error::{Error, Result};
pub use function::Function;
pub use limits::{MAX_MODULE_BYTES, ProgramLimits};
pub use modules::{Digest, Module, Sandbox};
#[cfg(not(feature = "runtime"))]
pub use runtime::compile_programs_apart;
pub use signature::Type;

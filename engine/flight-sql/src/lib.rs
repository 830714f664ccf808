//! Nearside's Arrow Flight SQL server, and a client of it.
//!
//! This crate is a part of the `nearside` command, which is the supported interface.

mod actions;
mod admission;
mod client;
mod credentials;
mod encoding;
mod failure;
mod handles;
mod history;
mod jdbc;
mod metadata;
mod pages;
mod runner;
mod server;
mod service;
mod sessions;
mod shared;
mod statements;
mod types;
mod users;

pub use client::Client;
pub use failure::Error;
pub use runner::Limits;
pub use server::Server;
pub use users::{Users, hash_password};

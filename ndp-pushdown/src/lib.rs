//! Nearside's storage node, its protocol and its client.
//!
//! A node lists and serves the objects under its root, and runs scan fragments
//! and users' tasks on them. All go over Arrow Flight; `docs/protocols.md` has the protocol.
//!
//! This crate is a part of `nearside`, which is the supported interface.

mod admission;
mod client;
mod link;
mod node;
mod programs;
mod protocol;
mod reply;
mod responders;
mod service;
mod store;
mod tasks;

pub use client::{Client, PrefixNode};
pub use node::Node;
pub use store::NodeStore;

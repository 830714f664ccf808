//! A file's bytes between the request for them and their decoding.

mod held;
mod memory;
mod spilled;

pub(crate) use held::{Fetch, Fetches, Held, coalesced, total_bytes};
pub(crate) use memory::{Allowance, ScanMemory, Share};
pub(crate) use spilled::spilled;

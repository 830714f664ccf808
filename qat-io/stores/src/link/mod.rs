//! Downloads that keep the link to a store full, from what they measure of it.

mod download;
mod measures;

pub use download::{Link, Queue};
pub use measures::ReadSizes;

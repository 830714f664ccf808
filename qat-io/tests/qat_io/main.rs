//! The stores, the engine and the page reader, through their public interface.

mod engine;
mod local;
mod pages;
mod s3;

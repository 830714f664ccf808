//! Bytes in and out: object stores, compression engines, and the object and
//! Parquet readers and writers over them.

mod azure;
mod chunk_bytes;
mod counted;
mod engine;
mod gcs;
mod local;
mod member;
mod page_reader;
mod parquet_writer;
mod remote;
mod runtime;
mod s3;
mod store;
mod traffic;
mod upload;
mod web;
mod whole_object;
mod write_scope;

pub use chunk_bytes::ChunkBytes;
pub use counted::counted;
pub use engine::{
    Codec, Device, DeviceSession, Engine, Progress, Usage, device_engine, open_engine,
    software_engine,
};
pub use local::{LocalStore, follow_links};
pub use page_reader::page_reader;
pub use parquet_writer::ParquetWriter;
pub use runtime::io_runtime;
pub use store::{OpenedStore, StoreOptions, open_store};
pub use traffic::Traffic;
pub use whole_object::{gunzip_stream, gunzipping};
pub use write_scope::{WriteScope, finish_aborts};

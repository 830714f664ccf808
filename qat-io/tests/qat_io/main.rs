//! The stores, the engines, the readers and the writers, through their public interface.

mod device;
mod engine;
mod local;
mod minio;
mod pages;
mod parquet_writer;
mod s3;
mod samples;
mod stores;
mod whole_object;
mod write_scope;
mod write_scope_local;

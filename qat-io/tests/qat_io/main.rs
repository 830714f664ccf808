//! The engines, the readers and the writers, through their public interface.

mod device;
mod engine;
mod minio;
mod pages;
mod parquet_writer;
mod samples;
mod whole_object;

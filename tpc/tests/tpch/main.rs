//! Nearside end to end: the official TPC-H answers on every path, and its conduct on real S3.
//!
//! The `minio_` tests need a server: `.ci/with-minio cargo test --workspace -- --ignored minio_`.

mod answers;
mod freshness;
mod messages;
mod minio;
mod support;

//! The MinIO server that `.ci/with-minio` starts.

use std::{env, fs};

use nearside::{Builder, Nearside};
use object_store::ObjectStoreExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use tokio::sync::OnceCell;

use crate::support;

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run this under .ci/with-minio"))
}

fn store_options() -> [(&'static str, String); 4] {
    [
        ("aws_endpoint", variable("MINIO_ENDPOINT")),
        ("aws_access_key_id", variable("MINIO_ROOT_USER")),
        ("aws_secret_access_key", variable("MINIO_ROOT_PASSWORD")),
        ("aws_region", "us-east-1".into()),
    ]
}

/// A builder that can reach the server.
pub(crate) fn builder() -> Builder {
    let options = store_options().into_iter();
    options.fold(Nearside::builder(), |builder, (key, value)| {
        builder.with_store_option(key, value)
    })
}

/// A client of the tests' bucket that does not go through Nearside.
pub(crate) fn bucket() -> AmazonS3 {
    let builder = AmazonS3Builder::new()
        .with_bucket_name(variable("MINIO_BUCKET"))
        .with_allow_http(true);
    let options = store_options().into_iter();
    options
        .fold(builder, |builder, (key, value)| {
            builder.with_config(key.parse().unwrap(), value)
        })
        .build()
        .unwrap()
}

pub(crate) fn url(path: &str) -> String {
    format!("s3://{}/{path}", variable("MINIO_BUCKET"))
}

/// The URL of the tables at scale 1, uploaded once a run.
pub(crate) async fn tables() -> &'static str {
    static TABLES: OnceCell<String> = OnceCell::const_new();
    let upload = async || {
        let bucket = bucket();
        for table in nearside_tpch_data::table_names() {
            let bytes = fs::read(format!("{}/{table}.parquet", support::tables())).unwrap();
            let path = format!("tpch/{table}.parquet").into();
            bucket.put(&path, bytes.into()).await.unwrap();
        }
        url("tpch")
    };
    TABLES.get_or_init(upload).await
}

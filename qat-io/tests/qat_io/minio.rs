//! Writes to a real S3 server.

use std::process::Command;
use std::sync::Arc;

use nearside_qat_io::{StoreOptions, WriteScope, gunzipping, open_store, software_engine};
use object_store::ObjectStore;
use object_store::buffered::BufWriter;
use object_store::prefix::PrefixStore;
use tokio::io::AsyncWriteExt;

use crate::samples::{gunzip, noise};
use crate::whole_object::read;
use crate::write_scope::conforms;

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run under .ci/with-minio"))
}

fn store_under(prefix: &str) -> Arc<dyn ObjectStore> {
    let options = StoreOptions::default()
        .with("aws_endpoint", setting("MINIO_ENDPOINT"))
        .with("aws_region", "us-east-1")
        .with("aws_access_key_id", setting("MINIO_ROOT_USER"))
        .with("aws_secret_access_key", setting("MINIO_ROOT_PASSWORD"));
    let url = format!("s3://{}", setting("MINIO_BUCKET")).parse().unwrap();
    let opened = open_store(&url, &options, Arc::default()).unwrap();
    Arc::new(PrefixStore::new(opened.store, prefix))
}

/// object_store cannot list them. MinIO lists those of one exact key.
fn open_uploads(key: &str) -> usize {
    let (endpoint, bucket) = (setting("MINIO_ENDPOINT"), setting("MINIO_BUCKET"));
    let key = key.replace('/', "%2F");
    let empty_hash = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
    let output = Command::new("curl")
        .args(["--silent", "--fail-with-body", "--noproxy", "*"])
        .args(["--aws-sigv4", "aws:amz:us-east-1:s3", "--user"])
        .arg(format!(
            "{}:{}",
            setting("MINIO_ROOT_USER"),
            setting("MINIO_ROOT_PASSWORD")
        ))
        .args(["--header", &format!("x-amz-content-sha256: {empty_hash}")])
        .arg(format!("{endpoint}/{bucket}?prefix={key}&uploads="))
        .output()
        .unwrap();
    let listing = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{listing}");
    listing.matches("<Upload>").count()
}

#[tokio::test]
#[ignore = "needs MinIO: run under .ci/with-minio"]
async fn minio_conforms_and_no_upload_stays_open() {
    conforms(store_under("write-scope")).await;
    for name in ["old", "t/open", "t/unfinished", "withdrawn"] {
        assert_eq!(open_uploads(&format!("write-scope/{name}")), 0, "{name}");
    }
}

#[tokio::test]
#[ignore = "needs MinIO: run under .ci/with-minio"]
async fn minio_takes_gzip_in_parts_that_shrank_below_its_minimum() {
    let stored = store_under("gzip-parts");
    let scope = WriteScope::new(stored.clone());
    let plain = [vec![0; 12 << 20], noise(12 << 20)].concat();
    let mut writer = BufWriter::new(gunzipping(scope.store(), software_engine()), "a.gz".into());
    writer.write_all(&plain).await.unwrap();
    writer.shutdown().await.unwrap();
    assert!(read(&stored, "a.gz").await.is_err());
    assert_eq!(open_uploads("gzip-parts/a.gz"), 1);

    scope.commit().await.unwrap();
    assert!(gunzip(&read(&stored, "a.gz").await.unwrap()) == plain);
    assert!(
        read(&gunzipping(stored, software_engine()), "a.gz")
            .await
            .unwrap()
            == plain
    );
}

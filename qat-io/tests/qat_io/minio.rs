//! Writes gzip to a real S3 server.

use std::sync::Arc;

use nearside_qat_io::{gunzipping, software_engine};
use nearside_stores::{StoreOptions, WriteScope, open_store};
use object_store::ObjectStore;
use object_store::buffered::BufWriter;
use object_store::prefix::PrefixStore;
use tokio::io::AsyncWriteExt;

use crate::samples::{gunzip, noise};
use crate::whole_object::read;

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

    scope.commit().await.unwrap();
    assert!(gunzip(&read(&stored, "a.gz").await.unwrap()) == plain);
    assert!(
        read(&gunzipping(stored, software_engine()), "a.gz")
            .await
            .unwrap()
            == plain
    );
}

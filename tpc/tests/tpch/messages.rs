//! A mistake in reaching S3 gives one plain message that names its cause.

use nearside::Builder;

use crate::{minio, support};

const WRONG_SECRET: &str = "not-the-secret";

/// The error from reading the tables under `url`, whether it comes at the start or with the query.
async fn message(builder: Builder, url: &str) -> String {
    let message = match builder.without_cache().with_data(url).build().await {
        Ok(nearside) => support::rows(&nearside, "select * from nation")
            .await
            .unwrap_err()
            .to_string(),
        Err(error) => error.to_string(),
    };
    assert_eq!(message.lines().count(), 1, "{message}");
    assert!(
        !message.contains(['<', '{']),
        "XML or a debug dump in: {message}"
    );
    message
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO"]
async fn minio_missing_bucket_is_named() {
    let message = message(minio::builder(), "s3://misspelt/tpch").await;
    assert!(message.contains("misspelt"), "{message}");
    assert!(message.contains("bucket"), "{message}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO"]
async fn minio_wrong_credentials_are_named_and_not_shown() {
    for option in ["aws_access_key_id", "aws_secret_access_key"] {
        let builder = minio::builder().with_store_option(option, WRONG_SECRET);
        let message = message(builder, minio::tables().await).await;
        assert!(message.contains("credentials"), "{message}");
        assert!(!message.contains(WRONG_SECRET), "{message}");
    }
}

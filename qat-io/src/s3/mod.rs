//! S3 and its imitators: object_store's client, with our settings, transport
//! and messages.

mod explain;
mod profile;
mod settings;
mod transport;
mod upload;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{
    BackoffConfig, ClientOptions, CopyOptions, GetOptions, GetResult, GetResultPayload, ListResult,
    MultipartUpload, ObjectMeta, ObjectStore, PutMultipartOptions, PutOptions, PutPayload,
    PutResult, Result, RetryConfig,
};

use self::explain::Bucket;
use self::settings::Settings;
use self::transport::Connector;
use self::upload::ExplainedUpload;
use crate::store::{failure, invalid};
use crate::{OpenedStore, StoreOptions, Traffic, io_runtime};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BACKOFF: Duration = Duration::from_secs(2);
const RETRY_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) fn open(
    bucket: &str,
    options: &StoreOptions,
    traffic: Arc<Traffic>,
) -> Result<OpenedStore> {
    if !bucket
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
    {
        return Err(invalid(format!("{bucket:?} is not a valid bucket name")));
    }
    let settings = Settings::gather(options)?;
    let endpoint = settings.endpoint()?;
    let runtime = io_runtime().map_err(|error| {
        failure(
            error.kind(),
            format!("cannot start the I/O threads: {error}"),
        )
    })?;
    // The transport times out on silence instead, whatever the size of a body.
    let client = ClientOptions::new()
        .with_timeout_disabled()
        .with_connect_timeout(CONNECT_TIMEOUT)
        .with_allow_http(
            endpoint
                .as_ref()
                .is_some_and(|url| url.starts_with("http:")),
        );
    let retry = RetryConfig {
        backoff: BackoffConfig {
            max_backoff: MAX_BACKOFF,
            ..BackoffConfig::default()
        },
        retry_timeout: RETRY_TIMEOUT,
        ..RetryConfig::default()
    };
    let builder = AmazonS3Builder::new()
        .with_client_options(client)
        .with_retry(retry)
        .with_http_connector(Connector { runtime, traffic });
    let client = settings.apply(builder).with_bucket_name(bucket).build()?;
    let identity = match &endpoint {
        Some(endpoint) => format!("s3://{bucket} at {endpoint}"),
        None => format!("s3://{bucket}"),
    };
    let bucket = Arc::new(Bucket {
        name: bucket.to_owned(),
        endpoint: endpoint.unwrap_or_else(|| "Amazon S3".to_owned()),
    });
    Ok(OpenedStore {
        store: Arc::new(S3Store { client, bucket }),
        identity,
    })
}

/// An S3 client whose errors are plain sentences.
struct S3Store {
    client: AmazonS3,
    bucket: Arc<Bucket>,
}

impl S3Store {
    fn explainer(
        &self,
        location: Option<&Path>,
    ) -> impl Fn(object_store::Error) -> object_store::Error + use<> {
        let (bucket, location) = (
            Arc::clone(&self.bucket),
            location.cloned().unwrap_or_default(),
        );
        move |error| bucket.explain(&location, error)
    }
}

impl fmt::Display for S3Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s3://{}", self.bucket.name)
    }
}

/// Leaves out the client, which holds secrets.
impl fmt::Debug for S3Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("S3Store").field(&self.bucket).finish()
    }
}

#[async_trait]
impl ObjectStore for S3Store {
    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        let explain = self.explainer(Some(location));
        let mut result = self
            .client
            .get_opts(location, options)
            .await
            .map_err(&explain)?;
        if let GetResultPayload::Stream(body) = result.payload {
            result.payload = GetResultPayload::Stream(body.map_err(explain).boxed());
        }
        Ok(result)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.client
            .list(prefix)
            .map_err(self.explainer(prefix))
            .boxed()
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        self.client
            .list_with_offset(prefix, offset)
            .map_err(self.explainer(prefix))
            .boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.client
            .list_with_delimiter(prefix)
            .await
            .map_err(self.explainer(prefix))
    }

    async fn put_opts(
        &self,
        location: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.client
            .put_opts(location, payload, options)
            .await
            .map_err(self.explainer(Some(location)))
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let upload = self.client.put_multipart_opts(location, options).await;
        Ok(Box::new(ExplainedUpload {
            upload: upload.map_err(self.explainer(Some(location)))?,
            bucket: Arc::clone(&self.bucket),
            location: location.clone(),
        }))
    }

    fn delete_stream(
        &self,
        locations: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.client
            .delete_stream(locations)
            .map_err(self.explainer(None))
            .boxed()
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.client
            .copy_opts(from, to, options)
            .await
            .map_err(self.explainer(Some(from)))
    }
}

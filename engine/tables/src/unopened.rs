//! Stands for a store that the session cannot open, and fails every request.

use std::fmt;

use async_trait::async_trait;
use datafusion::common::DataFusionError;
use datafusion::execution::object_store::ObjectStoreUrl;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

#[derive(Debug)]
pub(crate) struct Unopened {
    url: ObjectStoreUrl,
    cause: String,
}

impl Unopened {
    pub(crate) fn new(url: ObjectStoreUrl, error: &DataFusionError) -> Self {
        let error: &(dyn std::error::Error + 'static) = error;
        let causes = std::iter::successors(Some(error), |&it| it.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        Self { url, cause }
    }

    fn refusal<T>(&self) -> Result<T> {
        Err(Error::PermissionDenied {
            path: self.url.to_string(),
            source: self.cause.clone().into(),
        })
    }
}

impl fmt::Display for Unopened {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.url, f)
    }
}

#[async_trait]
impl ObjectStore for Unopened {
    async fn get_opts(&self, _: &Path, _: GetOptions) -> Result<GetResult> {
        self.refusal()
    }

    fn list(&self, _: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        stream::iter([self.refusal::<ObjectMeta>()]).boxed()
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        self.refusal()
    }

    async fn put_opts(&self, _: &Path, _: PutPayload, _: PutOptions) -> Result<PutResult> {
        self.refusal()
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.refusal()
    }

    fn delete_stream(
        &self,
        _: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        stream::iter([self.refusal::<Path>()]).boxed()
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        self.refusal()
    }
}

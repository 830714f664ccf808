//! A multipart upload whose errors are plain sentences that echo no secret.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{FutureExt, TryFutureExt};
use object_store::path::Path;
use object_store::{MultipartUpload, PutPayload, PutResult, Result, UploadPart};

use super::explain::ErrorContext;

pub(super) struct ExplainedUpload {
    pub(super) upload: Box<dyn MultipartUpload>,
    pub(super) context: Arc<ErrorContext>,
    pub(super) location: Path,
}

/// Leaves out the client, which holds secrets.
impl fmt::Debug for ExplainedUpload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ExplainedUpload")
            .field(&self.location)
            .finish()
    }
}

#[async_trait]
impl MultipartUpload for ExplainedUpload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        let (context, location) = (Arc::clone(&self.context), self.location.clone());
        let part = self.upload.put_part(data);
        part.map_err(move |error| context.explain(&location, error))
            .boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let result = self.upload.complete().await;
        result.map_err(|error| self.context.explain(&self.location, error))
    }

    async fn abort(&mut self) -> Result<()> {
        let result = self.upload.abort().await;
        result.map_err(|error| self.context.explain(&self.location, error))
    }
}

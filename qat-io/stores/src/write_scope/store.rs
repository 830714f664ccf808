//! The store of a scope, in which nothing that is written appears yet.

use std::fmt;
use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
    UploadPart,
};
use parking_lot::Mutex;
use tokio::sync::RwLock;

use super::background;
use crate::error::store_error;
use crate::upload::SharedUpload;

/// An object has no version before the commit.
const UNCOMMITTED: PutResult = PutResult {
    e_tag: None,
    version: None,
};

#[derive(Clone, Debug)]
pub(super) struct ScopedStore {
    pub(super) store: Arc<dyn ObjectStore>,
    writes: Arc<Writes>,
}

#[derive(Debug, Default)]
struct Writes {
    /// Held for reading while an upload is created, so that closing misses none.
    is_closed: RwLock<bool>,
    started: Mutex<Vec<Arc<Write>>>,
}

/// One object on its way.
#[derive(Debug)]
pub(super) struct Write {
    pub(super) upload: SharedUpload,
    pub(super) stage: Mutex<WriteStage>,
}

/// What the writer of an object has said.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum WriteStage {
    Writing,
    Finished,
    Withdrawn,
}

impl ScopedStore {
    pub(super) fn new(store: Arc<dyn ObjectStore>) -> Self {
        Self {
            store,
            writes: Arc::default(),
        }
    }

    /// Refuses further writes, and gives those that were started, oldest first.
    pub(super) async fn close(&self) -> Vec<Arc<Write>> {
        *self.writes.is_closed.write().await = true;
        std::mem::take(&mut self.writes.started.lock())
    }

    async fn start(self, location: Path, options: PutMultipartOptions) -> Result<Arc<Write>> {
        let is_closed = self.writes.is_closed.read().await;
        if *is_closed {
            let message = format!("cannot write {location}: the write has ended");
            return Err(store_error(ErrorKind::Other, message));
        }
        let upload = self.store.put_multipart_opts(&location, options).await?;
        let write = Arc::new(Write {
            upload: SharedUpload::new(upload, location),
            stage: Mutex::new(WriteStage::Writing),
        });
        self.writes.started.lock().push(Arc::clone(&write));
        Ok(write)
    }
}

fn cannot_defer(operation: &str, location: &Path) -> Error {
    let message = format!("cannot {operation} {location} as part of a write that may be undone");
    store_error(ErrorKind::Unsupported, message)
}

impl fmt::Display for ScopedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.store, f)
    }
}

#[async_trait]
impl ObjectStore for ScopedStore {
    async fn put_opts(
        &self,
        location: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        let PutOptions {
            mode,
            tags,
            attributes,
            extensions,
        } = options;
        if mode != PutMode::Overwrite {
            return Err(cannot_defer("conditionally put", location));
        }
        let options = PutMultipartOptions {
            tags,
            attributes,
            extensions,
        };
        let mut upload = self.put_multipart_opts(location, options).await?;
        upload.put_part(payload).await?;
        upload.complete().await
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        // Cancelled halfway, this would leave an upload whose id nobody knows.
        let write = background::spawn(self.clone().start(location.clone(), options))?.await??;
        Ok(Box::new(DeferredUpload(write)))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.store.get_opts(location, options).await
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.store.get_ranges(location, ranges).await
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.store.list(prefix)
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        self.store.list_with_offset(prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.store.list_with_delimiter(prefix).await
    }

    fn delete_stream(
        &self,
        locations: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        locations
            .map(|location| Err(cannot_defer("delete", &location?)))
            .boxed()
    }

    async fn copy_opts(&self, from: &Path, _to: &Path, _options: CopyOptions) -> Result<()> {
        Err(cannot_defer("copy or rename", from))
    }
}

#[derive(Debug)]
struct DeferredUpload(Arc<Write>);

#[async_trait]
impl MultipartUpload for DeferredUpload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        self.0.upload.put_part(data)
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.0.upload.check_parts()?;
        *self.0.stage.lock() = WriteStage::Finished;
        Ok(UNCOMMITTED)
    }

    /// The scope aborts the upload when it ends, where that cannot be cancelled.
    async fn abort(&mut self) -> Result<()> {
        *self.0.stage.lock() = WriteStage::Withdrawn;
        Ok(())
    }
}

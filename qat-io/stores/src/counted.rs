//! A store that counts what is read through it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, RenameOptions, Result,
};

use crate::traffic::Traffic;

/// Adds the reads of `store` to `traffic`: one request for each get, range,
/// head and listing, and the bytes of objects as they arrive.
pub fn counted(store: Arc<dyn ObjectStore>, traffic: Arc<Traffic>) -> Arc<dyn ObjectStore> {
    Arc::new(CountingStore { store, traffic })
}

#[derive(Debug)]
struct CountingStore {
    store: Arc<dyn ObjectStore>,
    traffic: Arc<Traffic>,
}

impl fmt::Display for CountingStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.store, f)
    }
}

#[async_trait]
impl ObjectStore for CountingStore {
    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.traffic.record(1, 0);
        let head = options.head;
        let mut result = self.store.get_opts(location, options).await?;
        result.payload = match result.payload {
            payload if head => payload,
            GetResultPayload::Stream(stream) => {
                let traffic = Arc::clone(&self.traffic);
                let stream = stream.inspect_ok(move |bytes| traffic.record(0, bytes.len() as u64));
                GetResultPayload::Stream(stream.boxed())
            }
            file @ GetResultPayload::File(..) => {
                self.traffic
                    .record(0, result.range.end - result.range.start);
                file
            }
        };
        Ok(result)
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.traffic.record(ranges.len() as u64, 0);
        let parts = self.store.get_ranges(location, ranges).await?;
        let bytes = parts.iter().map(|part| part.len() as u64).sum();
        self.traffic.record(0, bytes);
        Ok(parts)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.traffic.record(1, 0);
        self.store.list(prefix)
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        self.traffic.record(1, 0);
        self.store.list_with_offset(prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.traffic.record(1, 0);
        self.store.list_with_delimiter(prefix).await
    }

    async fn put_opts(
        &self,
        location: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.store.put_opts(location, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.store.put_multipart_opts(location, options).await
    }

    fn delete_stream(
        &self,
        locations: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.store.delete_stream(locations)
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.store.copy_opts(from, to, options).await
    }

    async fn rename_opts(&self, from: &Path, to: &Path, options: RenameOptions) -> Result<()> {
        self.store.rename_opts(from, to, options).await
    }
}

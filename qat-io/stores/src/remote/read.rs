//! Reads that go on where a body broke off, in the same version of the object.
//!
//! object_store can resume too, but it takes a whole object for the range that it asked for,
//! does not say that an object was replaced, and has one budget of retries for a whole download.

use std::io::ErrorKind;
use std::ops::Range;
use std::time::Instant;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    Error, GetOptions, GetResult, GetResultPayload, ObjectMeta, ObjectStore, Result,
};

use super::explain::causes;
use super::store::RemoteStore;
use super::transport::DownloadMarker;
use crate::error::{invalid_input, store_error};

impl RemoteStore {
    pub(super) async fn get_resuming(
        &self,
        location: &Path,
        mut options: GetOptions,
    ) -> Result<GetResult> {
        let mut tags = options.if_match.iter().chain(&options.if_none_match);
        if tags.any(|tag| http::HeaderValue::from_str(tag).is_err()) {
            let url = self.context.url_of(location);
            return Err(invalid_input(format!("the ETag of {url} is not valid")));
        }
        let download = DownloadMarker::default();
        if !options.head {
            options.extensions.insert(download.clone());
        }
        let result = self.request(location, options.clone()).await?;
        if options.head {
            return Ok(result);
        }
        let (meta, range) = (result.meta.clone(), result.range.clone());
        let attributes = result.attributes.clone();
        let reading = ResumableBody {
            store: self.clone(),
            options,
            download,
            meta: meta.clone(),
            rest: range.clone(),
            body: result.into_stream(),
        };
        let body = stream::try_unfold(reading, |mut reading| async move {
            Ok(reading.next().await?.map(|bytes| (bytes, reading)))
        });
        Ok(GetResult {
            payload: GetResultPayload::Stream(body.boxed()),
            meta,
            range,
            attributes,
        })
    }

    async fn request(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        let result = self.client.get_opts(location, options).await;
        result.map_err(|error| self.context.explain(location, error))
    }
}

struct ResumableBody {
    store: RemoteStore,
    options: GetOptions,
    download: DownloadMarker,
    meta: ObjectMeta,
    rest: Range<u64>,
    body: BoxStream<'static, Result<Bytes>>,
}

impl ResumableBody {
    /// The limits on retries start again with each piece, so that a long
    /// download outlives any number of breaks while it makes progress.
    async fn next(&mut self) -> Result<Option<Bytes>> {
        let (retry, start) = (self.store.retry, Instant::now());
        let mut retries = 0;
        loop {
            let piece = self.body.try_next().await;
            match piece.map_err(|error| self.store.context.explain(&self.meta.location, error))? {
                Some(bytes) if bytes.is_empty() => continue,
                Some(bytes) if bytes.len() as u64 > self.rest.end - self.rest.start => {
                    return Err(store_error(
                        ErrorKind::InvalidData,
                        format!("the server sent more of {} than it announced", self.url()),
                    ));
                }
                Some(bytes) => {
                    self.rest.start += bytes.len() as u64;
                    return Ok(Some(bytes));
                }
                None if self.rest.is_empty() => return Ok(None),
                None => {}
            }
            if self.meta.e_tag.is_none() {
                return Err(self.broken("and cannot resume without an ETag"));
            }
            if retries >= retry.max_retries || start.elapsed() > retry.retry_timeout {
                return Err(self.broken(&format!("after {retries} retries")));
            }
            tokio::time::sleep(retry.backoff(retries)).await;
            retries += 1;
            self.resume().await?;
        }
    }

    async fn resume(&mut self) -> Result<()> {
        let options = GetOptions {
            range: Some(self.rest.clone().into()),
            if_match: self.meta.e_tag.clone(),
            ..self.options.clone()
        };
        let result = self.store.request(&self.meta.location, options).await?;
        // Not every server heeds If-Match.
        if (&result.meta.e_tag, result.meta.size) != (&self.meta.e_tag, self.meta.size) {
            return Err(self.store.context.replaced(&self.meta.location));
        }
        self.body = result.into_stream();
        Ok(())
    }

    fn broken(&self, outcome: &str) -> Error {
        let error = self.download.0.lock().take();
        let cause = error.and_then(|error| Some(causes(&error).last()?.to_string()));
        store_error(
            ErrorKind::ConnectionReset,
            format!(
                "the download of {} broke off at byte {} ({}) {outcome}; try again later",
                self.url(),
                self.rest.start,
                cause.as_deref().unwrap_or("the answer ended early"),
            ),
        )
    }

    fn url(&self) -> String {
        self.store.context.url_of(&self.meta.location)
    }
}

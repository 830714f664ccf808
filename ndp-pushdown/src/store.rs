//! A storage node's files as a read-only object store.

use std::fmt;
use std::sync::Arc;

use arrow_flight::FlightData;
use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetRange, GetResult, GetResultPayload, ListResult,
    MultipartUpload, ObjectMeta, ObjectStore, PutMultipartOptions, PutOptions, PutPayload,
    PutResult, Result,
};
use prost::Message;
use tonic::Status;

use crate::Client;
use crate::protocol::{FoundObject, Get, List, ListingPage, NodeOperation, store_error};

/// The store `ndp://HOST:PORT`.
#[derive(Debug, Clone)]
pub struct NodeStore(Arc<Client>);

impl NodeStore {
    /// The files of the node that `client` reaches.
    pub fn new(client: Arc<Client>) -> Self {
        Self(client)
    }

    fn request(
        &self,
        path: &Path,
        operation: NodeOperation,
    ) -> BoxStream<'static, Result<FlightData>> {
        let url = self.0.url_of(path);
        let reply = self.0.request(path, operation);
        reply
            .map_err(move |status| store_error(&status, url.clone()))
            .boxed()
    }

    fn decode<M: Message + Default>(&self, path: &Path, data: Option<FlightData>) -> Result<M> {
        data.and_then(|data| M::decode(data.app_metadata).ok())
            .ok_or_else(|| {
                store_error(
                    &Status::unknown("its reply is malformed"),
                    self.0.url_of(path),
                )
            })
    }

    fn listings(
        &self,
        prefix: Option<&Path>,
        one_level: bool,
    ) -> BoxStream<'static, Result<ListingPage>> {
        let (store, path) = (self.clone(), prefix.cloned().unwrap_or_default());
        let reply = self.request(&path, NodeOperation::List(List { one_level }));
        reply
            .map(move |data| store.decode(&path, Some(data?)))
            .boxed()
    }

    fn read_only(&self) -> Error {
        Error::Generic {
            store: "storage",
            source: format!("{self} is a storage node, which is read-only").into(),
        }
    }
}

impl fmt::Display for NodeStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.url_of(&Path::default()))
    }
}

#[async_trait]
impl ObjectStore for NodeStore {
    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        let (start, end) = match &options.range {
            Some(GetRange::Bounded(range)) => (Some(range.start), Some(range.end)),
            Some(GetRange::Offset(start)) => (Some(*start), None),
            Some(GetRange::Suffix(length)) => (None, Some(*length)),
            None => (None, None),
        };
        let get = Get {
            start,
            end,
            if_match: options.if_match.clone(),
            head: options.head,
        };
        let mut reply = self.request(location, NodeOperation::Get(get));
        let found: FoundObject = self.decode(location, reply.try_next().await?)?;
        let meta = found.object.try_into()?;
        // The node has checked `if_match`; the other conditions need only the metadata.
        GetOptions {
            if_match: None,
            ..options
        }
        .check_preconditions(&meta)?;
        Ok(GetResult {
            payload: GetResultPayload::Stream(reply.map_ok(|data| data.data_body).boxed()),
            meta,
            range: found.start..found.end.max(found.start),
            attributes: Default::default(),
        })
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let objects =
            |page: ListingPage| stream::iter(page.objects.into_iter().map(TryInto::try_into));
        self.listings(prefix, false)
            .map_ok(objects)
            .try_flatten()
            .boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let mut result = ListResult {
            common_prefixes: vec![],
            objects: vec![],
        };
        let mut pages = self.listings(prefix, true);
        while let Some(page) = pages.try_next().await? {
            for object in page.objects {
                result.objects.push(object.try_into()?);
            }
            for folder in page.folders {
                result.common_prefixes.push(Path::parse(folder)?);
            }
        }
        Ok(result)
    }

    async fn put_opts(&self, _: &Path, _: PutPayload, _: PutOptions) -> Result<PutResult> {
        Err(self.read_only())
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        Err(self.read_only())
    }

    fn delete_stream(
        &self,
        _: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        stream::iter([Err(self.read_only())]).boxed()
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(self.read_only())
    }
}

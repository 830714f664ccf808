//! Keeps a session within the locations that it was given. Every read and write
//! goes through a store, so the check is there and not on SQL.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::execution::object_store::ObjectStoreUrl;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use super::Location;

#[derive(Debug)]
pub(crate) struct Confinement {
    allowed: Vec<Location>,
    /// Local files and folders that are out of reach even under an allowed location.
    hidden: Vec<PathBuf>,
}

/// Where `path` is, or would be made, once links are followed.
fn followed(path: &std::path::Path) -> PathBuf {
    let existing = path.ancestors().find_map(|start| {
        let (real, rest) = (start.canonicalize().ok()?, path.strip_prefix(start).ok()?);
        Some(real.iter().chain(rest).collect())
    });
    existing.unwrap_or_else(|| path.to_owned())
}

fn refusal(location: impl fmt::Display) -> Error {
    Error::PermissionDenied {
        path: location.to_string(),
        source: "it is outside the locations that the server was given".into(),
    }
}

impl Confinement {
    pub(crate) fn new(allowed: Vec<Location>, hidden: &[PathBuf]) -> std::io::Result<Self> {
        let hidden = hidden
            .iter()
            .map(|path| Ok(followed(&std::path::absolute(path)?)));
        let hidden = hidden.collect::<std::io::Result<_>>()?;
        Ok(Self { allowed, hidden })
    }

    /// Before a store is opened, so that no other host or bucket is even contacted.
    pub(super) fn check_store(&self, url: &ObjectStoreUrl) -> Result<()> {
        let is_known = self.allowed.iter().any(|location| &location.store == url);
        is_known.then_some(()).ok_or_else(|| refusal(url))
    }

    pub(super) fn check_folder(&self, wanted: &Location) -> Result<()> {
        self.allows(wanted, false)
            .then_some(())
            .ok_or_else(|| refusal(wanted))
    }

    pub(super) fn around(
        self: &Arc<Self>,
        url: &ObjectStoreUrl,
        store: Arc<dyn ObjectStore>,
    ) -> Arc<dyn ObjectStore> {
        let (confinement, url) = (self.clone(), url.clone());
        Arc::new(Confined {
            confinement,
            url,
            store,
        })
    }

    /// A folder above a pattern's matches may be listed, but nothing in it read.
    fn allows(&self, wanted: &Location, is_listing: bool) -> bool {
        let real = wanted.local_path().map(|path| followed(&path));
        let is_under = |root: &Location| {
            let is_named = root.store == wanted.store
                && match is_listing {
                    true => wanted.path.prefix_matches(&root.path),
                    false => root.segments_below(&wanted.path).is_some(),
                };
            let stays = |(real, root): (&PathBuf, PathBuf)| real.starts_with(followed(&root));
            is_named && real.as_ref().zip(root.local_path()).is_none_or(stays)
        };
        let is_hidden = |real: &PathBuf| self.hidden.iter().any(|hidden| real.starts_with(hidden));
        self.allowed.iter().any(is_under) && !real.as_ref().is_some_and(is_hidden)
    }
}

#[derive(Debug, Clone)]
struct Confined {
    confinement: Arc<Confinement>,
    url: ObjectStoreUrl,
    store: Arc<dyn ObjectStore>,
}

impl Confined {
    fn check_for(&self, path: &Path, is_listing: bool) -> Result<&dyn ObjectStore> {
        let (store, path) = (self.url.clone(), path.clone());
        let wanted = Location {
            store,
            path,
            glob: None,
        };
        match self.confinement.allows(&wanted, is_listing) {
            true => Ok(self.store.as_ref()),
            false => Err(refusal(wanted)),
        }
    }

    fn at(&self, path: &Path) -> Result<&dyn ObjectStore> {
        self.check_for(path, false)
    }

    fn under(&self, prefix: Option<&Path>) -> Result<&dyn ObjectStore> {
        self.check_for(&prefix.cloned().unwrap_or_default(), true)
    }
}

impl fmt::Display for Confined {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.store, f)
    }
}

#[async_trait]
impl ObjectStore for Confined {
    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.at(path)?.get_opts(path, options).await
    }

    async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.at(path)?.get_ranges(path, ranges).await
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        match self.under(prefix) {
            Ok(store) => {
                // A cache or a worker could serve a listed file without this store being asked for it.
                let confined = self.clone();
                let is_inside = move |object: &ObjectMeta| {
                    std::future::ready(confined.at(&object.location).is_ok())
                };
                store.list(prefix).try_filter(is_inside).boxed()
            }
            Err(refusal) => stream::iter([Err(refusal)]).boxed(),
        }
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let mut listed = self.under(prefix)?.list_with_delimiter(prefix).await?;
        listed
            .objects
            .retain(|object| self.at(&object.location).is_ok());
        listed
            .common_prefixes
            .retain(|folder| self.under(Some(folder)).is_ok());
        Ok(listed)
    }

    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.at(path)?.put_opts(path, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.at(path)?.put_multipart_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let confined = self.clone();
        let checked = move |path: Path| std::future::ready(confined.at(&path).map(|_| path));
        self.store.delete_stream(paths.and_then(checked).boxed())
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.at(from)?;
        self.at(to)?.copy_opts(from, to, options).await
    }
}

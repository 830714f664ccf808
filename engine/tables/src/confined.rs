//! Keeps a session within the locations that it was given. Every read and write
//! goes through a store, so the check is there and not on SQL.

use std::fmt;
use std::ops::Range;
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

use crate::Location;
use crate::confinement::{Confinement, refusal};
use crate::protocol::Governed;

#[derive(Debug, Clone)]
pub(crate) struct Confined {
    pub(crate) confinement: Arc<Confinement>,
    pub(crate) url: ObjectStoreUrl,
    pub(crate) store: Arc<dyn ObjectStore>,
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

    /// Whether a listing shows `path`. Without its log, a table would pass for a plain folder
    /// and show the rows that were removed from it.
    fn shows(&self, path: &Path, is_folder: bool) -> Result<bool> {
        if self.check_for(path, is_folder).is_ok() {
            return Ok(true);
        }
        let is_in_reach = |table: &Governed| self.at(&table.folder).is_ok();
        match Governed::shown_by(path).filter(is_in_reach) {
            Some(table) => Err(refusal(format_args!("the log of /{}", table.folder))),
            None => Ok(false),
        }
    }

    fn listed(
        &self,
        prefix: Option<&Path>,
        list: impl FnOnce(&dyn ObjectStore) -> BoxStream<'static, Result<ObjectMeta>>,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        match self.under(prefix) {
            Ok(store) => {
                // A cache or a worker could serve a listed file without this store being asked for it.
                let confined = self.clone();
                let shown = move |object: ObjectMeta| {
                    let is_shown = confined.shows(&object.location, false);
                    std::future::ready(is_shown.map(|it| it.then_some(object)))
                };
                // The walk follows links, and its errors would name the folders behind them.
                let confinement = self.confinement.clone();
                let is_local = self.url == ObjectStoreUrl::local_filesystem();
                let folder = prefix.cloned().unwrap_or_default();
                let unnamed = move |error| match &error {
                    Error::PermissionDenied { path, .. }
                        if is_local && !confinement.allows_local(path.as_ref()) =>
                    {
                        refusal(format_args!("a part of /{folder}"))
                    }
                    _ => error,
                };
                list(store).map_err(unnamed).try_filter_map(shown).boxed()
            }
            Err(refusal) => stream::iter([Err(refusal)]).boxed(),
        }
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
        self.listed(prefix, |store| store.list(prefix))
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        self.listed(prefix, |store| store.list_with_offset(prefix, offset))
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let mut listed = self.under(prefix)?.list_with_delimiter(prefix).await?;
        listed
            .objects
            .retain(|object| self.at(&object.location).is_ok());
        for folder in std::mem::take(&mut listed.common_prefixes) {
            if self.shows(&folder, true)? {
                listed.common_prefixes.push(folder);
            }
        }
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

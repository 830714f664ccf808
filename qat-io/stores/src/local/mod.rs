//! Local files as an object store with trustworthy versions.

mod blocking;
mod delete;
mod file;
mod folders;
mod links;
mod listing;
mod root;
mod upload;

use std::ops::Range;
use std::sync::Arc;
use std::{fmt, io};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    Attributes, CopyOptions, GetOptions, GetRange, GetResult, GetResultPayload, ListResult,
    MultipartUpload, ObjectMeta, ObjectStore, PutMode, PutMultipartOptions, PutOptions, PutPayload,
    PutResult, RenameOptions, Result,
};

use self::blocking::blocking;
use self::file::OpenFile;
pub use self::links::follow_links;
use self::root::Root;
use self::upload::{UNVERSIONED, Upload};
use crate::error::store_error;

/// A read up to this size is done at once. A longer one streams.
const EAGER_READ_BYTES: u64 = 64 << 20;
const STREAMED_CHUNK_BYTES: u64 = 4 << 20;
const DELETES_AT_ONCE: usize = 16;

/// The local file system.
///
/// An ETag holds the file's inode, size, mtime and ctime. It is checked on the
/// descriptor that is read, before and after each read, so a file that changes
/// gives [`object_store::Error::Precondition`] and never a mix of versions.
/// Writes return no ETag: ask for it with `head`.
///
/// A multipart upload fills a hidden file, which takes its name on completion.
/// Aborting or dropping the upload removes that file, and the folders made for it.
/// A completion, a put and a deletion are synced, with their folders.
///
/// A listing leaves out a dangling link with a warning. It fails, naming the
/// folder, rather than leave out a folder of data that it may not read.
#[derive(Clone, Debug)]
pub struct LocalStore {
    root: Arc<Root>,
    /// `None` in a read-only store.
    writer: Option<LocalFileSystem>,
}

impl LocalStore {
    /// A store rooted at `/`.
    pub fn new() -> Self {
        Self {
            root: Arc::new(Root::Everything),
            writer: Some(LocalFileSystem::new()),
        }
    }

    /// A read-only store of what is under `root`. A link that leads outside is
    /// refused, and left out of listings.
    pub fn confined(root: &std::path::Path) -> Result<Self> {
        let confined = Root::confined(root).map_err(|error| {
            store_error(
                error.kind(),
                format!("cannot open the folder {}: {error}", root.display()),
            )
        })?;
        Ok(Self {
            root: Arc::new(confined),
            writer: None,
        })
    }

    fn writer(&self) -> Result<&LocalFileSystem> {
        self.writer
            .as_ref()
            .ok_or_else(|| store_error(io::ErrorKind::PermissionDenied, "this store is read-only"))
    }
}

impl Default for LocalStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Display for LocalStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("LocalStore")
    }
}

fn get(root: &Root, location: Path, options: &GetOptions) -> Result<GetResult> {
    let file = OpenFile::open(root, location)?;
    let meta = file.meta().clone();
    options.check_preconditions(&meta)?;
    let range = match &options.range {
        Some(range) => file.resolve(range)?,
        None => 0..meta.size,
    };
    let body = if options.head {
        stream::empty().boxed()
    } else if range.end - range.start <= EAGER_READ_BYTES {
        stream::iter([Ok(file.read(range.clone())?)]).boxed()
    } else {
        let (file, end) = (Arc::new(file), range.end);
        stream::iter(range.clone().step_by(STREAMED_CHUNK_BYTES as usize))
            .then(move |start| {
                let file = Arc::clone(&file);
                blocking(move || file.read(start..end.min(start + STREAMED_CHUNK_BYTES)))
            })
            .boxed()
    };
    Ok(GetResult {
        payload: GetResultPayload::Stream(body),
        meta,
        range,
        attributes: Attributes::default(),
    })
}

#[async_trait]
impl ObjectStore for LocalStore {
    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        let (root, location) = (Arc::clone(&self.root), location.clone());
        blocking(move || get(&root, location, &options)).await
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let (root, location, ranges) = (Arc::clone(&self.root), location.clone(), ranges.to_vec());
        blocking(move || {
            let file = OpenFile::open(&root, location)?;
            let read = |range| file.read(file.resolve(&GetRange::Bounded(range))?);
            ranges.into_iter().map(read).collect()
        })
        .await
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.list_with_offset(prefix, &Path::default())
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        let (root, prefix) = (Arc::clone(&self.root), prefix.cloned().unwrap_or_default());
        let offset = offset.to_string();
        const PAGE: usize = 1000;
        let next_page = move |walk: Option<listing::Walk>| {
            let (root, prefix, offset) = (Arc::clone(&root), prefix.clone(), offset.clone());
            blocking(move || {
                let start = || listing::Walk::start(root, &prefix, offset);
                let mut walk = walk.map_or_else(start, Ok)?;
                let page = walk.next_page(PAGE)?;
                Ok((!page.is_empty()).then_some((page, Some(walk))))
            })
        };
        stream::try_unfold(None, next_page)
            .map_ok(|objects| stream::iter(objects).map(Ok))
            .try_flatten()
            .boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let (root, prefix) = (Arc::clone(&self.root), prefix.cloned().unwrap_or_default());
        blocking(move || listing::shallow(&root, &prefix)).await
    }

    async fn put_opts(
        &self,
        location: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        if matches!(options.mode, PutMode::Update(_)) || !options.attributes.is_empty() {
            self.writer()?.put_opts(location, payload, options).await?;
            return Ok(UNVERSIONED);
        }
        let path = self.writer()?.path_to_filesystem(location)?;
        let may_replace = options.mode == PutMode::Overwrite;
        let mut upload = blocking(move || Upload::start(path, may_replace)).await?;
        upload.put_part(payload).await?;
        upload.complete().await
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let path = self.writer()?.path_to_filesystem(location)?;
        if !options.attributes.is_empty() {
            return Err(store_error(
                io::ErrorKind::Unsupported,
                "a local file has no attributes",
            ));
        }
        Ok(Box::new(blocking(move || Upload::start(path, true)).await?))
    }

    fn delete_stream(
        &self,
        locations: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let deleted = locations.map(move |location| {
            let store = store.clone();
            blocking(move || {
                let location = location?;
                delete::delete(&store.writer()?.path_to_filesystem(&location)?)?;
                Ok(location)
            })
        });
        deleted.buffered(DELETES_AT_ONCE).boxed()
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.writer()?.copy_opts(from, to, options).await
    }

    async fn rename_opts(&self, from: &Path, to: &Path, options: RenameOptions) -> Result<()> {
        self.writer()?.rename_opts(from, to, options).await
    }
}

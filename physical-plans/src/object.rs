//! Reads of one version of an object.

use std::fmt::Display;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_plan::metrics::Count;
use futures::FutureExt;
use futures::future::{BoxFuture, try_join_all};
use nearside_columns::FORMAT_VERSION;
use nearside_pmem_cache::{Cache, Key, Label};
use nearside_stores::{Link, Queue, ReadSizes};
use object_store::path::Path;
use object_store::{GetOptions, GetResult, ObjectMeta, ObjectStore, ObjectStoreExt};

/// What a cloud's or a web server's latency is taken to be until it has been measured.
const CLOUD_LATENCY: Duration = Duration::from_millis(20);

/// Part of every cache key. Raise it when a file's bytes come to decode to other values or to an
/// error, so that what an earlier release cached is not served.
const DECODING_VERSION: u8 = 2;

/// Starts the version of a file that a table's log names. No store knows that version.
const IMMUTABLE: &str = "immutable:";

/// A file that never changes. `tag` stands in for its ETag in cache keys.
pub fn immutable_object(location: Path, size: u64, tag: &str) -> ObjectMeta {
    ObjectMeta {
        location,
        last_modified: Default::default(),
        size,
        e_tag: Some(format!("{IMMUTABLE}{tag}")),
        version: None,
    }
}

/// An object store, with the name that its objects are cached under.
#[derive(Debug)]
pub struct Store {
    pub(crate) url: ObjectStoreUrl,
    identity: String,
    objects: Arc<dyn ObjectStore>,
    pub(crate) local_root: Option<std::path::PathBuf>,
    pub(crate) is_named: bool,
    /// `None` for local files, and for a storage node, whose link the scan measures itself.
    link: Option<Arc<Link>>,
}

impl Store {
    /// Two stores with one `identity` must hold the same bytes for a path and ETag.
    pub fn new(url: ObjectStoreUrl, identity: String, objects: Arc<dyn ObjectStore>) -> Self {
        let link = match url.as_str().split(':').next() {
            Some("file" | "ndp") => None,
            Some("s3" | "s3a" | "gs" | "az" | "abfs" | "abfss" | "http" | "https") => {
                Some(Link::new(CLOUD_LATENCY))
            }
            _ => Some(Link::new(Duration::ZERO)),
        };
        Self {
            link,
            url,
            identity,
            objects,
            local_root: None,
            is_named: false,
        }
    }

    /// Says that its objects are the files under `root`, so that they can be mapped.
    pub fn with_local_root(self, root: Option<std::path::PathBuf>) -> Self {
        Self {
            local_root: root,
            ..self
        }
    }

    /// Whether another process that opens its URL gets the same store.
    pub fn is_named(&self) -> bool {
        self.is_named
    }

    /// Whether it is this machine's file system.
    pub fn is_local(&self) -> bool {
        self.url.as_str().starts_with("file:")
    }

    /// Says whether another process that opens its URL gets the same store.
    pub fn with_named(self, is_named: bool) -> Self {
        Self { is_named, ..self }
    }

    /// The same objects, with cache keys of their own.
    pub(crate) fn derived(&self, name: &str) -> Self {
        let identity = format!("{} as {name}", self.identity);
        Self {
            link: self.link.clone(),
            ..Self::new(self.url.clone(), identity, self.objects.clone())
        }
    }

    /// How it is best read, if it is remote.
    pub(crate) fn sizes(&self) -> Option<ReadSizes> {
        self.link.as_ref().map(|link| link.sizes())
    }

    /// Whether its bytes come over a network.
    pub fn is_remote(&self) -> bool {
        self.link.is_some()
    }

    /// The store itself.
    pub fn objects(&self) -> &Arc<dyn ObjectStore> {
        &self.objects
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Object {
    pub(crate) store: Arc<Store>,
    pub(crate) meta: ObjectMeta,
}

impl Object {
    /// A weak ETag does not promise the same bytes.
    fn version(&self) -> Option<&str> {
        let tag = self.meta.e_tag.as_deref();
        tag.filter(|tag| !tag.is_empty() && !tag.starts_with("W/"))
    }

    fn is_immutable(&self) -> bool {
        self.version().is_some_and(|it| it.starts_with(IMMUTABLE))
    }

    /// `None` unless a table's log has given it a wrong size, as some writers' logs do.
    pub(crate) async fn with_true_size(mut self) -> Option<Self> {
        self.is_immutable().then_some(())?;
        let found = self.store.objects.head(&self.meta.location).await.ok()?;
        let logged = std::mem::replace(&mut self.meta.size, found.size);
        (logged != found.size).then_some(self)
    }

    /// The cache key of something derived from this version. An object with no version has none.
    pub(crate) fn key(&self, derived: &[&[u8]]) -> Option<Key> {
        let (format, size) = (FORMAT_VERSION.to_le_bytes(), self.meta.size.to_le_bytes());
        let object: [&[u8]; 6] = [
            &format,
            &[DECODING_VERSION],
            self.store.identity.as_bytes(),
            self.meta.location.as_ref().as_bytes(),
            self.version()?.trim_matches('"').as_bytes(),
            &size,
        ];
        Some(Key::of(&[&object, derived].concat()))
    }

    pub(crate) fn unreadable(&self, cause: impl Display) -> DataFusionError {
        let store = self.store.url.as_str();
        let cause = cause.to_string();
        let cause = cause.trim_start_matches("Parquet argument error: ");
        let cause = cause.trim_start_matches("Parquet error: ");
        exec_datafusion_err!(
            "cannot read {store}{} as {}: {cause}",
            self.meta.location,
            if self.is_flat() {
                "a flat table"
            } else {
                "Parquet"
            }
        )
    }

    pub(crate) fn is_flat(&self) -> bool {
        self.meta.location.extension() == Some(FLAT_EXTENSION)
    }

    /// Fails, rather than mix versions, if the object has been replaced.
    pub(crate) async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.start_read(range, None, &Count::new()).await
    }

    /// The same, counted in `requests`. From a remote store, it goes on whether it is polled or not.
    pub(crate) fn start_read(
        &self,
        range: Range<u64>,
        queue: Option<&Queue>,
        requests: &Count,
    ) -> BoxFuture<'static, Result<Bytes>> {
        let is_valid = range.start <= range.end && range.end <= self.meta.size;
        let (object, length) = (
            Arc::new(self.clone()),
            range.end.saturating_sub(range.start),
        );
        let read = match &self.store.link {
            _ if !is_valid => {
                let error = self.unreadable("its metadata points past the end of the file");
                return async { Err(error) }.boxed();
            }
            _ if length == 0 => return async { Ok(Bytes::new()) }.boxed(),
            Some(link) => object.download(link, range, queue, requests),
            None => {
                requests.add(1);
                let object = object.clone();
                async move { Ok(object.request(range).await?.bytes().await?) }.boxed()
            }
        };
        let checked = read.map(move |bytes| match bytes? {
            bytes if bytes.len() as u64 == length => Ok(bytes),
            _ => Err(object.unreadable("it is shorter than its listed size")),
        });
        checked.boxed()
    }

    fn download(
        self: &Arc<Self>,
        link: &Arc<Link>,
        range: Range<u64>,
        queue: Option<&Queue>,
        requests: &Count,
    ) -> BoxFuture<'static, Result<Bytes>> {
        let length = range.end - range.start;
        let step = length.div_ceil(length.div_ceil(link.sizes().max_request));
        let download = |start: u64| {
            let part = start..range.end.min(start.saturating_add(step));
            let (object, requests) = (self.clone(), requests.clone());
            link.download(part.end - start, queue.cloned(), move || {
                requests.add(1);
                let (object, part) = (object.clone(), part.clone());
                async move { object.request(part).await }.boxed()
            })
        };
        let parts = try_join_all(range.clone().step_by(step as usize).map(download));
        let whole = parts.map(|parts| match parts?.as_slice() {
            [only] => Ok(only.clone()),
            parts => Ok(parts.concat().into()),
        });
        whole.boxed()
    }

    async fn request(&self, range: Range<u64>) -> Result<GetResult> {
        let is_immutable = self.is_immutable();
        let options = GetOptions {
            range: Some(range.into()),
            if_match: self.version().filter(|_| !is_immutable).map(str::to_owned),
            ..GetOptions::default()
        };
        let reply = self
            .store
            .objects
            .get_opts(&self.meta.location, options)
            .await?;
        nearside_stores::check_version(&self.meta, &reply.meta)?;
        if is_immutable && reply.meta.size != self.meta.size {
            let (found, logged) = (reply.meta.size, self.meta.size);
            return Err(self.unreadable(format!(
                "it has {found} bytes, and its table's log says {logged}"
            )));
        }
        Ok(reply)
    }

    /// The bytes that `fetch` gives, from the cache if they are there under `name`.
    pub(crate) async fn cached(
        &self,
        cache: Option<&Cache>,
        label: &Label,
        name: &[&[u8]],
        fetch: impl Future<Output = Result<Bytes>>,
    ) -> Result<Bytes> {
        let Some((cache, key)) = cache.zip(self.key(name)) else {
            return fetch.await;
        };
        if let Some(bytes) = cache.get(key, label).and_then(|mut parts| parts.pop()) {
            return Ok(bytes);
        }
        let bytes = fetch.await?;
        cache.offer(key, label, vec![bytes.clone()]);
        Ok(bytes)
    }
}

/// Runs the `parquet` crate on a file's bytes. It panics on some damaged input.
pub(crate) fn guarded<T, E: Display>(
    object: &Object,
    run: impl FnOnce() -> Result<T, E>,
) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(run)) {
        Ok(result) => result.map_err(|error| object.unreadable(error)),
        Err(_) => Err(object.unreadable("it is damaged")),
    }
}

/// What an index file's name ends with.
pub const FLAT_EXTENSION: &str = "flat";

//! Nearside's settings.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use nearside_stores::StoreOptions;
use nearside_tables::StandardInput;

use crate::attached::Attachment;
use crate::{Codec, ProgramLimits, Pushdown, Security};

/// Settings for a session, a worker or a storage node. Start from [`Nearside::builder`](crate::Nearside::builder).
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Builder {
    /// Locations, each with the schema that its tables go in.
    pub(crate) data: Vec<(Option<String>, String)>,
    pub(crate) attachments: Vec<Attachment>,
    pub(crate) cache_dir: Option<PathBuf>,
    pub(crate) extra_cache_dirs: Vec<PathBuf>,
    pub(crate) cache_size: Option<u64>,
    pub(crate) no_cache: bool,
    /// Prefixes, each with the address of the node that holds it.
    pub(crate) nodes: Vec<(String, String)>,
    pub(crate) pushdown: Pushdown,
    pub(crate) store_options: StoreOptions,
    pub(crate) security: Security,
    pub(crate) max_staleness: Duration,
    pub(crate) threads: Option<usize>,
    pub(crate) memory_limit: Option<u64>,
    pub(crate) temp_dir: Option<PathBuf>,
    pub(crate) catalog: Option<PathBuf>,
    pub(crate) standard_input: Option<Arc<StandardInput>>,
    /// With these, the session reaches nothing but them and `data`.
    pub(crate) allowed: Option<Vec<String>>,
    pub(crate) hidden: Vec<PathBuf>,
    pub(crate) codec: Codec,
    #[cfg(feature = "cluster")]
    pub(crate) cluster: crate::cluster_settings::ClusterSettings,
    pub(crate) allows_programs: bool,
    pub(crate) program_limits: ProgramLimits,
}

impl Builder {
    /// Makes each data file or folder directly under `url` a table, named by its stem.
    ///
    /// `url` is a local path, a store's URL such as `s3://bucket/prefix`, or `ndp://host:port/prefix`.
    pub fn with_data(mut self, url: impl Into<String>) -> Self {
        self.data.push((None, url.into()));
        self
    }

    /// As [`with_data`](Self::with_data), with the tables in `schema`.
    pub fn with_data_as(mut self, schema: impl Into<String>, url: impl Into<String>) -> Self {
        self.data.push((Some(schema.into()), url.into()));
        self
    }

    /// Attaches the Iceberg REST catalog at `url` as `name`, for the session and all its connections.
    ///
    /// `url` and `options`, such as `warehouse` and `token`, are as in `ATTACH`. A catalog that
    /// cannot be reached does not fail the build, and is tried again whenever it is used.
    #[cfg(feature = "iceberg")]
    pub fn with_iceberg_catalog(
        mut self,
        name: impl Into<String>,
        url: impl Into<String>,
        options: &[(&str, &str)],
    ) -> Self {
        let mut attachment = Attachment::new(name.into(), url.into());
        for (option, value) in options {
            attachment.set(option, (*value).to_owned());
        }
        self.attachments.push(attachment);
        self
    }

    /// Keeps the cache pool in `dir` instead of the user's cache folder.
    pub fn with_cache_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.cache_dir = Some(dir.into());
        self
    }

    /// Gives the cache one more pool. With a pool in the persistent memory of each NUMA node, a row
    /// group is cached and scanned on one node.
    pub fn with_extra_cache_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.extra_cache_dirs.push(dir.into());
        self
    }

    /// Bounds each pool. Without it an existing pool keeps its size, and a new one has 8 GiB.
    pub fn with_cache_size(mut self, bytes: u64) -> Self {
        self.cache_size = Some(bytes);
        self
    }

    /// Turns the cache off.
    pub fn without_cache(mut self) -> Self {
        self.no_cache = true;
        self
    }

    /// Says that the storage node at `address` has `prefix` as its root. Plain reads still go to the store.
    pub fn with_ndp(mut self, prefix: impl Into<String>, address: impl Into<String>) -> Self {
        self.nodes.push((prefix.into(), address.into()));
        self
    }

    /// When scans run at a storage node. `SET nearside.pushdown` changes it later.
    pub fn with_pushdown(mut self, pushdown: Pushdown) -> Self {
        self.pushdown = pushdown;
        self
    }

    /// An `object_store` S3 setting, such as `aws_endpoint`. It overrides the `AWS_*` variables and profiles.
    pub fn with_store_option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.store_options = self.store_options.with(key, value);
        self
    }

    /// As [`with_store_option`](Self::with_store_option), for the one bucket at `url`, such as `s3://sales`.
    pub fn with_bucket_option(
        mut self,
        url: &str,
        key: impl Into<String>,
        value: impl Into<String>,
    ) -> Self {
        self.store_options = self.store_options.with_for(url, key, value);
        self
    }

    /// The token and TLS settings for reaching storage nodes and workers, or for being one.
    pub fn with_security(mut self, security: Security) -> Self {
        self.security = security;
        self
    }

    /// Lets queries reuse a table's listing for this long. By default each query checks every version.
    pub fn with_max_staleness(mut self, staleness: Duration) -> Self {
        self.max_staleness = staleness;
        self
    }

    /// How many partitions a query runs in. With 1, a plain scan keeps file order.
    pub fn with_threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Bounds the memory of queries and of Nearside's buffers, or of a storage node's work. By default
    /// it is that of your own memory pool, or 70% of what the machine or its control group has.
    pub fn with_memory_limit(mut self, bytes: u64) -> Self {
        self.memory_limit = Some(bytes);
        self
    }

    /// The limit that was set, or else the machine's default, if its memory is known.
    pub fn memory_limit(&self) -> Option<u64> {
        self.memory_limit.or_else(crate::memory::default_limit)
    }

    /// Keeps the tables, views and schemas that [`Nearside::sql`](crate::Nearside::sql) defines
    /// in this file. Several processes may share it.
    pub fn with_catalog(mut self, file: impl Into<PathBuf>) -> Self {
        self.catalog = Some(file.into());
        self
    }

    /// Refuses every location but those of [`with_data`](Self::with_data), the catalog's tables and `others`.
    pub fn confined_to(mut self, others: impl IntoIterator<Item = String>) -> Self {
        self.allowed.get_or_insert_default().extend(others);
        self
    }

    /// Keeps a local file or folder, such as a key, from a [confined](Self::confined_to) session wherever it lies.
    pub fn hiding(mut self, path: impl Into<PathBuf>) -> Self {
        self.hidden.push(path.into());
        self
    }

    /// Lets statements read `input` as `'/dev/stdin'`, unless the session is [confined](Self::confined_to).
    /// The first that does copies it to a file in the [temporary folder](Self::with_temp_dir).
    pub fn with_standard_input(mut self, input: impl Read + Send + 'static) -> Self {
        self.standard_input = Some(Arc::new(StandardInput::new(input)));
        self
    }

    /// Which engine does gzip.
    pub fn with_codec(mut self, codec: Codec) -> Self {
        self.codec = codec;
        self
    }

    /// Lets a storage node run the WebAssembly modules that engines send. It needs the feature `programs`.
    pub fn allowing_programs(mut self) -> Self {
        self.allows_programs = true;
        self
    }

    /// What a function or a task may take when it runs in this session, or at this storage node.
    pub fn with_program_limits(mut self, limits: ProgramLimits) -> Self {
        self.program_limits = limits;
        self
    }

    /// Where sorts and aggregates spill.
    pub fn with_temp_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.temp_dir = Some(dir.into());
        self
    }
}

//! Options that several roles share, and what each does to the library's builder.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use clap::builder::BoolishValueParser;
use nearside::{Builder, Codec, ProgramLimits, Pushdown, Security, Transport};

use super::sources::{Secrets, TOKEN_VARIABLE, variable};
use super::values::{self, Data, IcebergAddress, NodeAddress};
use crate::failure::{Explain, Failure, Result};

// Those of a process that plans queries: the shell or a server. A doc comment would become help.
#[derive(Args)]
pub(crate) struct SessionOptions {
    #[command(flatten)]
    tables: TableOptions,
    #[command(flatten)]
    cluster: ClusterOptions,
    #[command(flatten)]
    cache: CacheOptions,
    #[command(flatten)]
    pub(crate) resources: ResourceOptions,
    #[command(flatten)]
    programs: ProgramOptions,
    #[command(flatten)]
    pub(crate) security: SecurityOptions,
}

impl SessionOptions {
    /// All but `security`, which the caller needs for itself too.
    pub(crate) fn apply(&self, builder: Builder) -> Builder {
        let builder = self.cluster.apply(self.programs.apply(builder));
        let builder = self.cache.apply(self.resources.apply(builder));
        self.tables.apply(builder, &self.resources.secrets)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Tables")]
struct TableOptions {
    /// Each file or folder directly under URL is a table, named by its stem; repeatable
    #[arg(long, value_name = "[SCHEMA=]URL", value_parser = values::data)]
    data: Vec<Data>,
    /// Attach this Iceberg REST catalog; its options are variables such as NEARSIDE_ICEBERG__NAME__TOKEN; repeatable
    #[arg(long, value_name = "NAME=URL", value_parser = values::iceberg)]
    iceberg: Vec<IcebergAddress>,
    /// That storage node holds these objects; repeatable
    #[arg(long, value_name = "s3://BUCKET/PREFIX=HOST:PORT", value_parser = values::node)]
    ndp: Vec<NodeAddress>,
    /// Which scans run at a storage node [default: auto]
    #[arg(long, value_name = "auto|always|never", value_parser = values::pushdown)]
    pushdown: Option<Pushdown>,
    /// Keep the tables and views that SQL defines in this file [default for serve: nearside/catalog.json in the user's data folder]
    #[arg(long, value_name = "FILE")]
    catalog: Option<PathBuf>,
}

impl TableOptions {
    fn apply(&self, mut builder: Builder, secrets: &Secrets) -> Builder {
        for Data { schema, url } in &self.data {
            builder = match schema {
                Some(schema) => builder.with_data_as(schema, url),
                None => builder.with_data(url),
            };
        }
        for IcebergAddress { name, url } in &self.iceberg {
            builder = builder.with_iceberg_catalog(name, url, &secrets.of_catalog(name));
        }
        for NodeAddress { prefix, address } in &self.ndp {
            builder = builder.with_ndp(prefix, address);
        }
        if let Some(file) = &self.catalog {
            builder = builder.with_catalog(file);
        }
        if let Some(pushdown) = self.pushdown {
            builder = builder.with_pushdown(pushdown);
        }
        builder
    }
}

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
struct ClusterOptions {
    /// Run large queries on these workers; a host name stands for all its addresses
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',')]
    workers: Vec<String>,
    #[command(flatten)]
    transport: TransportOptions,
}

impl ClusterOptions {
    fn apply(&self, builder: Builder) -> Builder {
        let workers = self
            .workers
            .iter()
            .map(|address| address.trim())
            .filter(|address| !address.is_empty());
        self.transport.apply(builder.with_workers(workers))
    }
}

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct TransportOptions {
    /// How batches travel to and from workers
    #[arg(long, value_name = "auto|rdma|tcp", default_value = "auto", value_parser = values::transport)]
    transport: Transport,
}

impl TransportOptions {
    pub(crate) fn apply(&self, builder: Builder) -> Builder {
        builder
            .with_transport(self.transport)
            .with_rdma(nearside_rdma::open)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Cache")]
pub(crate) struct CacheOptions {
    /// The folder of the cache [default: nearside/cache in the user's cache folder]
    #[arg(long, value_name = "DIR")]
    cache_dir: Option<PathBuf>,
    /// One more pool of the cache, such as on another socket's persistent memory; repeatable
    #[arg(long, value_name = "DIR")]
    extra_cache_dir: Vec<PathBuf>,
    /// The size of each pool of the cache [default: that of the existing pool, or 8GiB]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    cache_size: Option<u64>,
    /// Neither read nor fill the cache
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", value_parser = BoolishValueParser::new())]
    no_cache: Option<bool>,
    /// Trust listings and versions for this long, instead of checking them in each query
    #[arg(long, value_name = "SECONDS", value_parser = values::seconds)]
    max_staleness: Option<Duration>,
}

impl CacheOptions {
    pub(crate) fn apply(&self, mut builder: Builder) -> Builder {
        if let Some(folder) = &self.cache_dir {
            builder = builder.with_cache_dir(folder);
        }
        for folder in &self.extra_cache_dir {
            builder = builder.with_extra_cache_dir(folder);
        }
        if let Some(size) = self.cache_size {
            builder = builder.with_cache_size(size);
        }
        if let Some(staleness) = self.max_staleness {
            builder = builder.with_max_staleness(staleness);
        }
        if self.no_cache == Some(true) {
            builder = builder.without_cache();
        }
        builder
    }
}

#[derive(Args)]
#[command(next_help_heading = "Resources")]
pub(crate) struct ResourceOptions {
    /// Threads that run queries [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,
    /// The memory that queries may use, such as 2GiB [default: 70% of that of the machine or its control group]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    memory_limit: Option<u64>,
    /// Where queries spill [default: the system's temporary folder]
    #[arg(long, value_name = "DIR")]
    pub(crate) temp_dir: Option<PathBuf>,
    #[command(flatten)]
    codec: CodecOptions,
    #[arg(skip)]
    pub(crate) secrets: Secrets,
}

#[derive(Args)]
pub(crate) struct CodecOptions {
    /// What does gzip: a QAT device, the QAT library without one, or libdeflate
    #[arg(
        long,
        value_name = "auto|qat|qat-software|software",
        default_value = "auto"
    )]
    pub(crate) codec: Codec,
}

impl ResourceOptions {
    pub(crate) fn threads(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        self.threads.map_or_else(cores, usize::from)
    }

    pub(crate) fn apply(&self, mut builder: Builder) -> Builder {
        for (url, key, value) in &self.secrets.stores {
            builder = builder.with_bucket_option(url, key, value);
        }
        if let Some(limit) = self.memory_limit {
            builder = builder.with_memory_limit(limit);
        }
        if let Some(folder) = &self.temp_dir {
            builder = builder.with_temp_dir(folder);
        }
        builder
            .with_threads(self.threads())
            .with_codec(self.codec.codec)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Programs")]
pub(crate) struct ProgramOptions {
    /// The memory of one WebAssembly function or task that runs in this process [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    program_memory: Option<u64>,
    /// How long a task may run; a function has a tenth for each batch [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = values::seconds)]
    program_timeout: Option<Duration>,
    /// The most that one emits [default: 4GiB]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    program_output: Option<u64>,
}

impl ProgramOptions {
    pub(crate) fn apply(&self, builder: Builder) -> Builder {
        let mut limits = ProgramLimits::default();
        if let Some(bytes) = self.program_memory {
            limits = limits.with_memory(bytes);
        }
        if let Some(time) = self.program_timeout {
            limits = limits.with_time(time);
        }
        if let Some(bytes) = self.program_output {
            limits = limits.with_output(bytes);
        }
        builder.with_program_limits(limits)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Security")]
pub(crate) struct SecurityOptions {
    /// Read the token from this file instead of NEARSIDE_TOKEN
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Server: its certificate chain, in PEM
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// Server: its private key, in PEM
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// Client: use TLS, and trust this authority, in PEM
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// Client: use TLS even on loopback, and trust the system's authorities
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", value_parser = BoolishValueParser::new())]
    tls: Option<bool>,
    /// Allow a non-loopback address without TLS
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", value_parser = BoolishValueParser::new())]
    insecure: Option<bool>,
}

impl SecurityOptions {
    pub(crate) fn apply(&self, builder: Builder) -> Result<Builder> {
        Ok(builder.with_security(self.settings()?))
    }

    pub(crate) fn secret_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.token_file.iter().chain(&self.tls_key)
    }

    pub(crate) fn settings(&self) -> Result<Security> {
        let mut security = Security::default()
            .with_tls(self.tls == Some(true))
            .with_insecure(self.is_insecure());
        if let Some(token) = self.token()? {
            security = security.with_token(token);
        }
        if let Some((cert, key)) = self.identity()? {
            security = security.with_identity(cert, key);
        }
        if let Some(authority) = &self.tls_ca {
            security = security.with_authority(read(authority)?);
        }
        Ok(security)
    }

    pub(crate) fn is_insecure(&self) -> bool {
        self.insecure == Some(true)
    }

    /// A server's certificate chain and private key.
    pub(crate) fn identity(&self) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
        match (&self.tls_cert, &self.tls_key) {
            (Some(cert), Some(key)) => Ok(Some((read(cert)?, read(key)?))),
            (None, None) => Ok(None),
            _ => Err(Failure::new(
                "--tls-cert and --tls-key must be given together",
            )),
        }
    }

    fn token(&self) -> Result<Option<String>> {
        let Some(file) = &self.token_file else {
            return variable(TOKEN_VARIABLE);
        };
        match String::from_utf8_lossy(&read(file)?).trim() {
            "" => Err(Failure::new(format!(
                "the token file {} is empty",
                file.display()
            ))),
            token => Ok(Some(token.to_owned())),
        }
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).context(format_args!("cannot read {}", path.display()))
}

//! The `SET nearside.*` options.

use std::any::Any;
use std::fmt;
use std::str::FromStr;

use datafusion::common::config::{
    ConfigEntry, ConfigExtension, ConfigField, ConfigOptions, ExtensionOptions, Visit,
};
use datafusion::common::{DataFusionError, Result, config_err, extensions_options};
use nearside_physical_plans::ScanOptions;

/// When scans run at a storage node.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pushdown {
    /// Where sampling shows that it saves enough bytes, and the data is not cached.
    #[default]
    Auto,
    /// Every scan that a node can run, however small.
    Always,
    /// Not at all: a node only serves byte ranges.
    Never,
}

impl FromStr for Pushdown {
    type Err = DataFusionError;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "always" => Ok(Self::Always),
            "never" => Ok(Self::Never),
            _ => config_err!("pushdown is auto, always or never, not '{text}'"),
        }
    }
}

impl fmt::Display for Pushdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Auto => "auto",
            Self::Always => "always",
            Self::Never => "never",
        })
    }
}

impl ConfigField for Pushdown {
    fn visit<V: Visit>(&self, visitor: &mut V, key: &str, description: &'static str) {
        visitor.some(key, self, description);
    }

    fn set(&mut self, _: &str, value: &str) -> Result<()> {
        *self = value.parse()?;
        Ok(())
    }
}

extensions_options! {
    /// The thresholds and switches of Nearside's rules.
    pub struct Options {
        /// When scans run at a storage node: auto, always or never
        pub pushdown: Pushdown, default = Pushdown::Auto
        /// A scan that reads fewer Parquet bytes is not pushed
        pub min_table_bytes: u64, default = 1 << 20
        /// Filters with a lower limiting score are no reason to push a scan
        pub min_limiting_score: u32, default = 2
        /// How many row groups of a table are sampled; 0 turns sampling off
        pub sample_row_groups: usize, default = 4
        /// A scan is pushed if the reply is at most this share of the bytes that it would read
        pub max_reply_share: f64, default = ScanOptions::default().max_reply_share
        /// The speed of the link to storage nodes in Mbit/s; 0 measures it
        pub link_megabits: f64, default = 0.0
        /// Row groups that each partition of a scan fetches ahead
        pub prefetch_row_groups: usize, default = ScanOptions::default().prefetch_row_groups
        /// Search pages for a filter's constants before decoding them
        pub byte_matcher: bool, default = true
        /// Run the exact filter at the node, after the byte matcher
        pub exact_node_filter: bool, default = true
        /// Let a node answer with the positions of matching rows
        pub match_hints: bool, default = true
        /// Run partial aggregates, top-k, limits and expressions at the node
        pub node_reductions: bool, default = true
        /// Order joins and choose their build sides by cost
        pub join_order: bool, default = true
        /// Send the keys of each join's build side to the scans on its probe side
        pub key_filters: bool, default = true
        /// Compute a repeated subplan once
        pub common_subplans: bool, default = true
        /// Run joins, aggregates and decimal arithmetic by their fast paths
        pub fast_paths: bool, default = true
        /// Compress what storage nodes and workers send, with the gzip engine
        pub gzip_links: bool, default = false
        /// A query that scans fewer Parquet bytes does not go to the workers
        pub min_distributed_bytes: u64, default = 64 << 20
        /// A worker that is silent for so many milliseconds, from 100 to 30000, counts as lost
        pub worker_timeout_ms: u64, default = 30_000
        /// So much of the workers' result is held back until it is complete, in case one is lost
        pub max_held_result_bytes: u64, default = 4 << 30
        /// INSERT OVERWRITE also removes the partitions that it does not write
        pub overwrite_all_partitions: bool, default = false
    }
}

impl Options {
    pub(crate) fn for_scans(&self) -> ScanOptions {
        ScanOptions {
            max_reply_share: self.max_reply_share,
            link_rate: (self.link_megabits > 0.0).then_some(self.link_megabits * 1e6 / 8.0),
            prefetch_row_groups: self.prefetch_row_groups,
            byte_matcher: self.byte_matcher,
            exact_node_filter: self.exact_node_filter,
            match_hints: self.match_hints,
            gzip_links: self.gzip_links,
        }
    }

    /// Those of a session.
    pub fn of(config: &ConfigOptions) -> Self {
        let registered = config.extensions.get::<Prefixed>();
        registered
            .map(|options| options.0.clone())
            .unwrap_or_default()
    }

    /// Makes these the options of a session.
    pub fn store_in(self, config: &mut ConfigOptions) {
        config.extensions.insert(Prefixed(self));
    }
}

/// The options as `SHOW` needs them: DataFusion's macro lists them without their prefix.
#[derive(Debug, Clone)]
pub(crate) struct Prefixed(pub(crate) Options);

impl ConfigExtension for Prefixed {
    const PREFIX: &'static str = "nearside";
}

impl ExtensionOptions for Prefixed {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        ExtensionOptions::set(&mut self.0, key, value)
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        let prefixed = |entry: ConfigEntry| ConfigEntry {
            key: format!("{}.{}", Self::PREFIX, entry.key),
            ..entry
        };
        self.0.entries().into_iter().map(prefixed).collect()
    }
}

//! The `SET nearside.*` options.

use std::any::Any;
use std::fmt;
use std::str::FromStr;

use datafusion::common::config::{
    ConfigEntry, ConfigExtension, ConfigField, ConfigOptions, ExtensionOptions, Visit,
};
use datafusion::common::{DataFusionError, Result, config_err, extensions_options};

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
        pub max_reply_share: f64, default = 0.7
        /// Order joins and choose their build sides by cost
        pub join_order: bool, default = true
        /// Send the keys of each join's build side to the scans on its probe side
        pub key_filters: bool, default = true
        /// Compute a repeated subplan once
        pub common_subplans: bool, default = true
    }
}

impl Options {
    pub(crate) fn of(config: &ConfigOptions) -> Self {
        let registered = config.extensions.get::<Prefixed>();
        registered
            .map(|options| options.0.clone())
            .unwrap_or_default()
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

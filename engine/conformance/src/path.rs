//! The ways that rows can take to a query.

use std::fmt;

use clap::ValueEnum;

/// Where a query's rows come from, and what computes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Path {
    /// From the files, with no cache.
    Plain,
    /// From the cache.
    Cached,
    /// Through a storage node, which runs all that it can.
    Pushed,
    /// On two workers, in small batches.
    Workers,
    /// DataFusion without Nearside.
    Stock,
}

impl Path {
    /// Those that must give the same answer.
    pub const NEARSIDE: [Self; 4] = [Self::Plain, Self::Cached, Self::Pushed, Self::Workers];

    /// As in `onlyif` and `skipif`.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Cached => "cached",
            Self::Pushed => "pushed",
            Self::Workers => "workers",
            Self::Stock => "stock",
        }
    }

    /// One partition gives other plans than several do.
    pub(crate) fn partitions(self) -> usize {
        match self {
            Self::Cached => 1,
            Self::Plain | Self::Pushed | Self::Stock => 2,
            Self::Workers => 3,
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

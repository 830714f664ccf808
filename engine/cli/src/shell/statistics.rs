//! What a statement cost, and the `--stats` file.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::failure::{Explain, Result};

#[derive(Serialize)]
pub(super) struct QueryCost {
    pub(super) elapsed_ms: f64,
    pub(super) rows: u64,
    pub(super) storage_bytes: u64,
    pub(super) storage_requests: u64,
    pub(super) storage_wait_ms: f64,
    pub(super) pushed_row_groups: u64,
    pub(super) cache_bytes: u64,
    pub(super) shuffle_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) error: Option<String>,
}

pub(super) struct StatisticsFile {
    file: File,
    path: PathBuf,
}

impl StatisticsFile {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let file = File::options().create(true).append(true).open(path);
        Ok(Self {
            file: file.context(format_args!("cannot open {}", path.display()))?,
            path: path.to_owned(),
        })
    }

    /// In one write, so that processes can share the file.
    pub(super) fn append(&mut self, cost: &QueryCost) -> Result<()> {
        let line = serde_json::to_string(cost).context("cannot encode the statistics")? + "\n";
        self.file
            .write_all(line.as_bytes())
            .context(format_args!("cannot write {}", self.path.display()))
    }
}

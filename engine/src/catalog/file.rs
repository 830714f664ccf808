//! The catalog's file: JSON with a format number, replaced in one step.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

/// Definitions by schema and name.
pub(crate) type Schemas = BTreeMap<String, BTreeMap<String, Definition>>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Definition {
    /// The statement is planned at each use, with unqualified names in `default_schema`.
    View { sql: String, default_schema: String },
    /// `locations` are the statement's, made absolute.
    External { sql: String, locations: Vec<String> },
    /// Parquet files in that folder among the catalog's own.
    Managed { folder: String },
}

#[derive(Serialize, Deserialize)]
struct Contents<S> {
    format: u32,
    schemas: S,
}

#[derive(Debug)]
pub(crate) struct CatalogFile(pub(crate) PathBuf);

impl CatalogFile {
    /// The file's path with something appended.
    pub(crate) fn sibling(&self, ending: &str) -> PathBuf {
        let mut path = self.0.clone().into_os_string();
        path.push(ending);
        path.into()
    }

    fn failure(&self, cause: impl std::fmt::Display) -> DataFusionError {
        exec_datafusion_err!("cannot use the catalog {}: {cause}", self.0.display())
    }

    /// Other processes may change it, so it is read for each use. A missing file is an empty catalog.
    pub(crate) fn read(&self) -> Result<Schemas> {
        let bytes = match fs::read(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Schemas::new()),
            bytes => bytes.map_err(|error| self.failure(error))?,
        };
        let damaged =
            |error| self.failure(format_args!("it is damaged or not a catalog ({error})"));
        let head: Contents<Option<serde::de::IgnoredAny>> =
            serde_json::from_slice(&bytes).map_err(damaged)?;
        if head.format != FORMAT {
            let (path, format) = (self.0.display(), head.format);
            return exec_err!(
                "the catalog {path} has format {format}, and this release reads {FORMAT}"
            );
        }
        Ok(serde_json::from_slice::<Contents<Schemas>>(&bytes)
            .map_err(damaged)?
            .schemas)
    }

    /// One process changes it at a time, and a crash leaves the old contents or the new.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Schemas) -> Result<T>) -> Result<T> {
        let _lock = self.lock().map_err(|error| self.failure(error))?;
        let mut schemas = self.read()?;
        let outcome = change(&mut schemas)?;
        let contents = Contents {
            format: FORMAT,
            schemas,
        };
        let json = serde_json::to_vec_pretty(&contents).map_err(|error| self.failure(error))?;
        self.replace(&json).map_err(|error| self.failure(error))?;
        Ok(outcome)
    }

    fn folder(&self) -> &Path {
        self.0.parent().unwrap_or(&self.0)
    }

    fn lock(&self) -> io::Result<File> {
        fs::create_dir_all(self.folder())?;
        let file = File::options()
            .create(true)
            .append(true)
            .open(self.sibling(".lock"))?;
        file.lock()?;
        Ok(file)
    }

    fn replace(&self, bytes: &[u8]) -> io::Result<()> {
        let new = self.sibling(".new");
        let mut file = File::create(&new)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(new, &self.0)?;
        File::open(self.folder())?.sync_all()
    }
}

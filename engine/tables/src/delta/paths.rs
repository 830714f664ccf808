//! The URLs by which the kernel knows a table's files.
//!
//! The table's own store has a made-up scheme. With a real one the kernel would ask the file system
//! about the table's folder, and its engine would fetch web addresses with a client of its own.

use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};
use object_store::path::Path;
use url::{Position, Url};

use crate::Location;

const OWN_STORE: &str = "table://store/";

/// A table's folder.
#[derive(Debug, Clone)]
pub(super) struct TableRoot {
    pub(super) location: Location,
    /// What the kernel calls it.
    pub(super) url: Url,
}

impl TableRoot {
    pub(super) fn new(location: Location) -> Self {
        let mut url = url_of(&location.path);
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("");
        }
        Self { location, url }
    }

    /// The folder of the log.
    pub(super) fn log(&self) -> Location {
        (self.location).at(self.location.path.clone().join("_delta_log"))
    }

    /// Where a path in the log leads. It is percent-encoded, and relative to the table or absolute.
    pub(super) fn resolve(&self, path: &str) -> Result<Location> {
        let url = self.url.join(&path.replace('#', "%23"));
        self.locate(&url.map_err(|_| self.invalid(path))?)
    }

    /// Where a URL from the kernel leads.
    pub(super) fn locate(&self, url: &Url) -> Result<Location> {
        if url.query().is_some() {
            let (table, file) = (
                &self.location,
                self.with_real_urls(&url[..Position::AfterPath]),
            );
            return exec_err!(
                "the log of {table} names {file} with a query, as a presigned address has; Nearside does not follow those"
            );
        }
        if !url.has_authority() {
            return Err(self.invalid(url.as_str()));
        }
        let path = Path::from_url_path(url.path()).map_err(|_| self.invalid(url.path()))?;
        Ok(match url.as_str().starts_with(OWN_STORE) {
            true => self.location.at(path),
            false => Location::from_log(&format!("{}/", &url[..Position::BeforePath]))?.at(path),
        })
    }

    /// A message of the kernel's, with the store as users know it.
    pub(super) fn with_real_urls(&self, message: &str) -> String {
        message.replace(OWN_STORE, &self.location.at(Path::default()).to_string())
    }

    fn invalid(&self, path: &str) -> DataFusionError {
        let table = &self.location;
        exec_datafusion_err!("the log of {table} names '{path}', which is not a valid path")
    }
}

/// The URL of `path` in the table's own store.
pub(super) fn url_of(path: &Path) -> Url {
    let mut url = Url::parse(OWN_STORE).expect("it is a constant");
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(path.parts());
    }
    url
}

//! Opening the cache pool, and controlling it from SQL.

mod cached_result;
mod result_scan;
mod sources;
mod statement;
mod system_table;

use std::path::PathBuf;

use nearside_pmem_cache::{Cache as Pool, Options, Status, Verification};

use cached_result::CachedResult;
pub(crate) use cached_result::Results;
pub(crate) use statement::CacheStatement;
pub(crate) use system_table::{cache_table, numa_table};

use crate::{Builder, Error, Result};

/// A cache pool, for its administration. Other processes may be using it meanwhile.
#[derive(Debug, Clone)]
pub struct Cache(Pool);

impl Cache {
    /// Its size and contents. A label is a table's location and a column.
    pub fn status(&self) -> Result<Status> {
        self.0.status().map_err(pool_error)
    }

    /// Checks every entry against its checksum, and drops the damaged ones that can be read again.
    pub fn verify(&self) -> Result<Verification> {
        self.0.verify().map_err(pool_error)
    }

    /// Drops everything but cached results, which are the only copy. Returns the bytes freed.
    pub fn clear(&self) -> Result<u64> {
        self.0.clear().map_err(pool_error)
    }
}

pub(crate) fn default_pool_dir() -> Option<PathBuf> {
    Some(dirs::cache_dir()?.join("nearside").join("cache"))
}

fn pool_error(error: nearside_pmem_cache::Error) -> Error {
    std::io::Error::other(error.to_string()).into()
}

impl Builder {
    /// The pool that a session with these settings would use.
    pub fn open_cache(&self) -> Result<Cache> {
        Pool::open(self.pool_options()?)
            .map(Cache)
            .map_err(pool_error)
    }

    fn pool_options(&self) -> Result<Options> {
        let first = Options::new(self.pool_dir()?);
        let options = (self.extra_cache_dirs.iter()).fold(first, Options::with_extra_dir);
        Ok(match self.cache_size {
            Some(bytes) => options.with_size(bytes),
            None => options,
        })
    }

    pub(crate) fn pool_dir(&self) -> Result<PathBuf> {
        if self.no_cache {
            return Err(Error::configuration("the cache is turned off"));
        }
        let dir = self.cache_dir.clone().or_else(default_pool_dir);
        dir.ok_or_else(|| {
            Error::configuration("this user has no cache folder; name one with --cache-dir")
        })
    }

    /// Queries are right without a cache, so one that cannot be opened stops nothing.
    pub(crate) fn pool_or_warning(&self, queue_bytes: u64) -> Option<Pool> {
        let open =
            || Pool::open(self.pool_options()?.with_queue_size(queue_bytes)).map_err(pool_error);
        let opened = (!self.no_cache).then(open)?;
        opened
            .inspect_err(|error| log::warn!("running without the cache: {error}"))
            .ok()
    }
}

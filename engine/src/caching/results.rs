//! The cached results that one session may use.

use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use nearside_pmem_cache::Cache;

use super::CachedResult;

/// A result does not record where its rows came from. So the sessions that are confined to
/// the same locations share a scope, and see no result from outside it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Results<'a> {
    pub(crate) cache: &'a Cache,
    pub(crate) scope: Option<&'a str>,
}

impl Results<'_> {
    /// No name that SQL gives a result has a slash.
    fn stored_name(&self, name: &str) -> String {
        match self.scope {
            Some(scope) => format!("{scope}/{name}"),
            None => name.to_owned(),
        }
    }

    /// What this session calls a stored result, if it is in its scope.
    pub(super) fn name_of<'n>(&self, stored: &'n str) -> Option<&'n str> {
        match self.scope {
            Some(scope) => stored.strip_prefix(scope)?.strip_prefix('/'),
            None => (!stored.contains('/')).then_some(stored),
        }
    }

    pub(crate) fn names(&self) -> Vec<String> {
        let stored = CachedResult::names(self.cache);
        let names = stored.iter().filter_map(|stored| self.name_of(stored));
        names.map(str::to_owned).collect()
    }

    pub(crate) fn exists(&self, name: &str) -> bool {
        CachedResult::exists(self.cache, &self.stored_name(name))
    }

    pub(crate) fn open(&self, name: &str) -> Result<Option<CachedResult>> {
        CachedResult::open(self.cache, &self.stored_name(name))
    }

    pub(super) fn remove(&self, name: &str) -> Result<u64> {
        CachedResult::remove(self.cache, &self.stored_name(name))
    }

    pub(super) async fn write(&self, name: &str, rows: SendableRecordBatchStream) -> Result<u64> {
        CachedResult::write(self.cache, &self.stored_name(name), rows).await
    }
}

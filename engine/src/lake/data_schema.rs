//! A schema whose tables need no definition.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::TableType;
use futures::future::try_join_all;
use object_store::ObjectStoreExt;
use parking_lot::RwLock;

use super::file_table::FileTable;
use super::listing::Listing;
use super::objects::{Search, is_hidden, is_other_format};
use super::{Lake, Location, Lookups};
use crate::caching::Results;
use crate::formats::Kind;

/// Looks a name up among the tables that SQL has defined, then the files and
/// folders under its roots, then cached results, and last as a path or URL.
#[derive(Debug)]
pub(crate) struct DataSchema {
    defined: Arc<dyn SchemaProvider>,
    roots: Vec<Location>,
    /// Names and locations, as last listed.
    entries: RwLock<Vec<(String, Location)>>,
    /// Names that are left out of `table_names`, so that the columns of the others can be listed.
    unreadable: RwLock<HashSet<String>>,
    lake: Arc<Lake>,
    /// Only the default schema has cached results and paths.
    is_default: bool,
}

impl DataSchema {
    pub(crate) async fn open(
        defined: Arc<dyn SchemaProvider>,
        roots: Vec<Location>,
        lake: Arc<Lake>,
        is_default: bool,
    ) -> Result<Self> {
        let schema = Self {
            defined,
            roots,
            entries: RwLock::default(),
            unreadable: RwLock::default(),
            lake,
            is_default,
        };
        schema.refresh().await?;
        Ok(schema)
    }

    pub(crate) async fn refresh(&self) -> Result<()> {
        let entries = try_join_all(self.roots.iter().map(|root| self.entries_under(root))).await?;
        let mut entries = entries.concat();
        entries.sort_by_cached_key(|(name, location)| (name.clone(), location.to_string()));
        entries.dedup();
        // A CSV file beside the Parquet that was made from it does not take that table's name away.
        let scanned: HashSet<String> = entries
            .iter()
            .filter(|(_, location)| !is_unscanned(location))
            .map(|(name, _)| name.clone())
            .collect();
        entries.retain(|(name, location)| !is_unscanned(location) || !scanned.contains(name));
        *self.entries.write() = entries;
        Ok(())
    }

    /// DataFusion's listing of columns and views fails as a whole if one table cannot be opened.
    pub(crate) async fn hide_unreadable(&self, hide: bool) {
        let entries = if hide {
            self.entries.read().clone()
        } else {
            vec![]
        };
        let mut unreadable = HashSet::new();
        for (name, _) in entries {
            if let Err(error) = self.table(&name).await {
                log::warn!("{name} is not listed: {}", crate::Error::from(error));
                unreadable.insert(name);
            }
        }
        *self.unreadable.write() = unreadable;
    }

    async fn entries_under(&self, root: &Location) -> Result<Vec<(String, Location)>> {
        let store = self.lake.stores.store(&root.store)?;
        let listed = store
            .objects()
            .list_with_delimiter(Some(&root.path))
            .await?;
        let search = Search {
            store: &store,
            location: root,
            is_wanted: &|_| true,
        };
        for folder in &listed.common_prefixes {
            search.refuse_table_format(folder.filename().unwrap_or_default(), "")?;
        }
        let mut paths: Vec<_> = listed
            .objects
            .into_iter()
            .map(|meta| meta.location)
            .collect();
        paths.extend(listed.common_prefixes);
        paths.retain(|path| path != &root.path);
        if paths.is_empty() && root.path.filename().is_some() {
            match store.objects().head(&root.path).await {
                Ok(file) => paths.push(file.location),
                Err(object_store::Error::NotFound { .. })
                    if root.local_path().is_some_and(|dir| dir.is_dir()) => {}
                Err(object_store::Error::NotFound { .. }) => {
                    return plan_err!("{root} does not exist, or is empty");
                }
                Err(error) => return Err(error.into()),
            }
        }

        let entry = |path: object_store::path::Path| {
            let name = path.filename().filter(|name| {
                !is_hidden(name) && (!is_other_format(name) || Kind::of(name).is_some())
            })?;
            root.segments_below(&path)?;
            Some((stem(name).to_owned(), root.at(path.clone())))
        };
        Ok(paths.into_iter().filter_map(entry).collect())
    }

    /// SQL folds unquoted names to lower case, so a name in another case will do if none is exact.
    fn locations_named(&self, name: &str) -> Vec<Location> {
        let entries = self.entries.read();
        let exact = entries.iter().any(|(other, _)| other == name);
        let named = entries.iter().filter(|(other, _)| {
            if exact {
                other == name
            } else {
                other.to_lowercase() == name
            }
        });
        named.map(|(_, location)| location.clone()).collect()
    }

    fn results(&self) -> Option<Results<'_>> {
        let cache = self.lake.scans.cache().filter(|_| self.is_default)?;
        let scope = self.lake.stores.scope();
        Some(Results { cache, scope })
    }

    async fn table_at(&self, location: Location) -> Result<Option<Arc<dyn TableProvider>>> {
        Lookups::current()
            .table(location.to_string(), self.open_table(location))
            .await
            .map(Some)
    }

    async fn open_table(&self, location: Location) -> Result<Arc<dyn TableProvider>> {
        let listing = Listing::new(self.lake.clone(), vec![location.clone()], vec![])?;
        if !is_unscanned(&location)
            && let Some(table) = listing.into_table_if_any().await?
        {
            return Ok(Arc::new(table));
        }
        match FileTable::infer(&self.lake, location.clone()).await? {
            Some(table) => Ok(Arc::new(table)),
            None => {
                plan_err!("{location} does not exist, or has no Parquet files or other data files")
            }
        }
    }
}

/// Whether its name is that of a format that Nearside's scan does not read.
fn is_unscanned(location: &Location) -> bool {
    Kind::of(&location.to_string()).is_some_and(|(kind, _)| !kind.is_scanned())
}

/// `orders.snappy.parquet` is `orders`, and `sales.2024.parquet` is `sales.2024`.
pub(crate) fn stem(name: &str) -> &str {
    const ENDINGS: [&str; 8] = [
        "parquet", "parq", "pq", "snappy", "zstd", "gzip", "gz", "lz4",
    ];
    if let Some((kind, rest)) = Kind::of(name)
        && kind != Kind::Parquet
    {
        return stem(rest);
    }
    match name.rsplit_once('.') {
        Some((rest, ending)) if ENDINGS.contains(&ending.to_ascii_lowercase().as_str()) => {
            stem(rest)
        }
        _ => name,
    }
}

#[async_trait]
impl SchemaProvider for DataSchema {
    fn table_names(&self) -> Vec<String> {
        let mut names = self.defined.table_names();
        names.extend(self.entries.read().iter().map(|(name, _)| name.clone()));
        names.retain(|name| !self.unreadable.read().contains(name));
        names.extend(
            self.results()
                .map(|results| results.names())
                .unwrap_or_default(),
        );
        names.sort();
        names.dedup();
        names
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        if let Some(table) = self.defined.table(name).await? {
            return Ok(Some(table));
        }
        if self.locations_named(name).is_empty() && !name.contains('/') {
            if let Some(result) = self
                .results()
                .map(|results| results.open(name))
                .transpose()?
                .flatten()
            {
                return Ok(Some(Arc::new(result)));
            }
            self.refresh().await?;
        }
        match self.locations_named(name).as_slice() {
            [location] => match self.table_at(location.clone()).await {
                // The entry may have gone, or a folder have taken a file's place.
                Err(_)
                    if self.refresh().await.is_ok()
                        && self.locations_named(name) != [location.clone()] =>
                {
                    self.table(name).await
                }
                found => found,
            },
            [first, second, ..] => plan_err!(
                "the table {name} could be {first} or {second}; use its location in quotes"
            ),
            [] if !self.is_default || !name.contains(['/', '.', '*']) => Ok(None),
            [] if is_other_format(name) && Kind::of(name).is_none() => {
                plan_err!(
                    "the name {name} does not tell its format; define it with CREATE EXTERNAL TABLE ... STORED AS"
                )
            }
            [] => self.table_at(self.lake.stores.locate(name)?).await,
        }
    }

    async fn table_type(&self, name: &str) -> Result<Option<TableType>> {
        // Listing the tables reads no footers.
        let found = self.defined.table_type(name).await?;
        Ok(found.or_else(|| self.table_exist(name).then_some(TableType::Base)))
    }

    fn register_table(
        &self,
        name: String,
        table: Arc<dyn TableProvider>,
    ) -> Result<Option<Arc<dyn TableProvider>>> {
        self.defined.register_table(name, table)
    }

    fn deregister_table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        if self.defined.table_exist(name) || !self.table_exist(name) {
            return self.defined.deregister_table(name);
        }
        match self.locations_named(name).first() {
            Some(location) => plan_err!(
                "{name} stands for the files at {location}, and cannot be dropped or replaced"
            ),
            None => plan_err!("{name} is a cached result; remove it with UNCACHE TABLE"),
        }
    }

    fn table_exist(&self, name: &str) -> bool {
        self.defined.table_exist(name)
            || !self.locations_named(name).is_empty()
            || self.results().is_some_and(|results| results.exists(name))
    }
}

//! A catalog's namespaces and tables.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::ErrorKind;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::Result;
use datafusion::prelude::DataFrame;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::json;

use super::answer::cannot;
use super::client::Client;
use super::names::{dotted, unique};
use super::properties::{Properties, web_url};
use super::table::{CatalogTable, Connection};
use crate::iceberg::append::begin_new;
use crate::iceberg::log::IcebergLog;
use crate::versioned::{VersionedTable, append_rows};
use crate::{Lake, Lookups};

const CONCURRENT_LISTINGS: usize = 8;
/// Ends the listing of a catalog that makes up a child for every namespace.
const MAX_LEVELS: usize = 32;
/// What catalogs say of a parent that is gone or closed to the user, or if namespaces do not nest.
const NO_CHILDREN: [u16; 6] = [400, 403, 404, 405, 406, 501];

/// An Iceberg REST catalog.
#[derive(Debug)]
pub struct IcebergCatalog {
    connection: Arc<Connection>,
}

/// A part of a list of namespaces or of tables.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Page {
    namespaces: Option<Vec<Vec<String>>>,
    identifiers: Option<Vec<Identifier>>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
struct Identifier {
    name: String,
}

impl IcebergCatalog {
    /// Signs in to the catalog at `uri`, and reads its configuration.
    ///
    /// `properties` have Iceberg's own names: `warehouse`, `prefix`, `token`, `credential`,
    /// `scope`, `audience`, `resource`, `oauth2-server-uri`, `rest.sigv4-enabled`,
    /// `rest.signing-name`, `rest.signing-region` and `header.NAME`.
    pub async fn connect(
        lake: Arc<Lake>,
        uri: &str,
        properties: HashMap<String, String>,
    ) -> Result<Arc<Self>> {
        let uri = web_url(uri, "the address of an Iceberg catalog")?;
        let properties = Properties::new(properties)?;
        let client = Client::connect(&lake.stores, &uri, &properties).await?;
        let address = uri.as_str().trim_end_matches('/');
        let name = match properties.get("warehouse") {
            Some(warehouse) => unique(&format!("{warehouse} at {address}")),
            None => unique(address),
        };
        let connection = Arc::new(Connection::new(lake, client, name));
        Ok(Arc::new(Self { connection }))
    }

    /// All of them, the nested ones too, in order.
    pub async fn namespaces(&self) -> Result<Vec<Vec<String>>> {
        let (mut all, mut parents) = (BTreeSet::new(), vec![Vec::<String>::new()]);
        for _ in 0..=MAX_LEVELS {
            let listings: Vec<_> = (parents.into_iter())
                .map(|parent| self.children(parent).boxed())
                .collect();
            let listings = stream::iter(listings).buffer_unordered(CONCURRENT_LISTINGS);
            parents = listings.try_concat().boxed().await?;
            parents.retain(|child| all.insert(child.clone()));
            if parents.is_empty() {
                return Ok(all.into_iter().collect());
            }
        }
        let action = format!("list the namespaces of {}", self.connection.name);
        let cause = format!("they have more than {MAX_LEVELS} levels");
        Err(cannot(ErrorKind::InvalidData, &action, &cause))
    }

    async fn children(&self, parent: Vec<String>) -> Result<Vec<Vec<String>>> {
        let action = format!("list the namespaces of {}", self.connection.name);
        let pages = match self.connection.client.joined(&parent) {
            _ if parent.is_empty() => self.pages("namespaces", None, &[], &action).await?,
            Ok(joined) => (self.pages("namespaces", Some(&joined), &NO_CHILDREN, &action)).await?,
            Err(_) => vec![],
        };
        let listed = pages.into_iter().filter_map(|page| page.namespaces);
        let mut children: Vec<Vec<String>> = listed.flatten().collect();
        // A catalog without nesting may ignore the parent.
        children.retain(|child| child.len() > parent.len() && child.starts_with(&parent));
        Ok(children)
    }

    /// The tables directly in `namespace`, in order.
    pub async fn table_names(&self, namespace: &[String]) -> Result<Vec<String>> {
        let (shown, catalog) = (dotted(namespace), &self.connection.name);
        let action = format!("list the namespace {shown} in {catalog}");
        let path = self.connection.client.tables_path(namespace)?;
        let pages = self.pages(&path, None, &[], &action).await?;
        let tables = pages.into_iter().filter_map(|page| page.identifiers);
        let names: BTreeSet<_> = tables.flatten().map(|table| table.name).collect();
        Ok(names.into_iter().collect())
    }

    /// There are none if the first answer has one of the statuses `as_empty`.
    async fn pages(
        &self,
        path: &str,
        parent: Option<&str>,
        as_empty: &[u16],
        action: &str,
    ) -> Result<Vec<Page>> {
        let client = &self.connection.client;
        let (mut pages, mut tokens) = (Vec::<Page>::new(), HashSet::new());
        let mut token = None::<String>;
        loop {
            let mut query = Vec::from_iter(parent.map(|parent| ("parent", parent)));
            query.extend(token.as_deref().map(|token| ("pageToken", token)));
            let url = client.url(path, &query);
            let answer = client.get(&url, None).await?;
            if pages.is_empty() && as_empty.contains(&answer.status.as_u16()) {
                return Ok(pages);
            }
            let mut page: Page = answer.json(action)?;
            token = page.next_page_token.take().filter(|next| !next.is_empty());
            pages.push(page);
            let Some(next) = token.clone() else {
                return Ok(pages);
            };
            if !tokens.insert(next) {
                let cause = "the catalog gives the same page again and again";
                return Err(cannot(ErrorKind::InvalidData, action, cause));
            }
        }
    }

    /// The table as it is now, or `None` if there is none. A statement gets one version of it.
    pub async fn table(
        self: &Arc<Self>,
        namespace: &[String],
        name: &str,
    ) -> Result<Option<Arc<dyn TableProvider>>> {
        let Ok(table) = CatalogTable::new(self.connection.clone(), namespace, name) else {
            return Ok(None);
        };
        let (table, lake) = (Arc::new(table), self.connection.lake.clone());
        let name = table.full_name().to_owned();
        let log = Arc::new(IcebergLog::of(name.clone(), table.clone()));
        let open = async move {
            let opened = VersionedTable::open(lake, log, None).await?;
            Result::<_>::Ok(Arc::new(opened) as Arc<dyn TableProvider>)
        };
        let lookups = Lookups::current();
        match lookups.table(name, open.boxed()).await {
            Err(_) if table.is_missing() => Ok(None),
            found => found.map(Some),
        }
    }

    /// Fails if it exists.
    pub async fn create_namespace(&self, namespace: &[String]) -> Result<()> {
        let (client, catalog) = (&self.connection.client, &self.connection.name);
        // No URL could name it later.
        client.joined(namespace)?;
        let body = json!({"namespace": namespace, "properties": {}});
        let answer = client.post(&client.url("namespaces", &[]), &body).await?;
        let action = format!("create the namespace {} in {catalog}", dotted(namespace));
        match answer.status.is_success() {
            true => Ok(()),
            false => Err(answer.failure(&action)),
        }
    }

    /// Creates a table with `rows` in one commit, and says how many they were.
    ///
    /// `partition_by` is as typed: `region`, `day(ts)`, `bucket(16, id)` or `truncate(4, name)`.
    pub async fn create_table(
        self: &Arc<Self>,
        namespace: &[String],
        name: &str,
        partition_by: &[String],
        rows: DataFrame,
    ) -> Result<u64> {
        let table = CatalogTable::new(self.connection.clone(), namespace, name)?;
        let columns = rows.schema().inner().clone();
        let append = begin_new(Arc::new(table), &columns, partition_by).await?;
        append_rows(append, rows).await
    }
}

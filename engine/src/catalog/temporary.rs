//! One connection's view of the shared catalogs: what it registers, only it sees.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProviderList, SchemaProvider, TableProvider,
};
use datafusion::common::Result;
use datafusion::logical_expr::TableType;
use parking_lot::Mutex;

use super::KeptSchema;
use crate::attached::AttachedCatalogs;

/// The attached catalogs take no views, and the connection sees them come and go.
pub(crate) fn with_temporary_views(
    shared: &dyn CatalogProviderList,
    attached: &AttachedCatalogs,
) -> Arc<dyn CatalogProviderList> {
    let list = MemoryCatalogProviderList::new();
    for name in shared.catalog_names() {
        if let Some(shared) = shared.catalog(&name)
            && attached.get(&name).is_none()
        {
            let temporary = Mutex::default();
            list.register_catalog(name, Arc::new(TemporaryCatalog { shared, temporary }));
        }
    }
    attached.beside(Arc::new(list))
}

#[derive(Debug)]
struct TemporaryCatalog {
    shared: Arc<dyn CatalogProvider>,
    temporary: Mutex<HashMap<String, Arc<KeptSchema>>>,
}

impl CatalogProvider for TemporaryCatalog {
    fn schema_names(&self) -> Vec<String> {
        self.shared.schema_names()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        Some(Arc::new(Schema {
            shared: self.shared.schema(name)?,
            temporary: self
                .temporary
                .lock()
                .entry(name.to_owned())
                .or_default()
                .clone(),
        }))
    }
}

#[derive(Debug)]
struct Schema {
    shared: Arc<dyn SchemaProvider>,
    temporary: Arc<KeptSchema>,
}

impl Schema {
    fn holder_of(&self, name: &str) -> &dyn SchemaProvider {
        match self.temporary.table_exist(name) {
            true => self.temporary.as_ref(),
            false => self.shared.as_ref(),
        }
    }
}

#[async_trait]
impl SchemaProvider for Schema {
    fn table_names(&self) -> Vec<String> {
        let mut names = [self.temporary.table_names(), self.shared.table_names()].concat();
        names.sort();
        names.dedup();
        names
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        self.holder_of(name).table(name).await
    }

    async fn table_type(&self, name: &str) -> Result<Option<TableType>> {
        self.holder_of(name).table_type(name).await
    }

    fn register_table(
        &self,
        name: String,
        table: Arc<dyn TableProvider>,
    ) -> Result<Option<Arc<dyn TableProvider>>> {
        self.temporary.register_table(name, table)
    }

    fn deregister_table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        self.holder_of(name).deregister_table(name)
    }

    fn table_exist(&self, name: &str) -> bool {
        self.holder_of(name).table_exist(name)
    }
}

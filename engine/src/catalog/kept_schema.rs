//! The tables that a session holds in memory.

use std::sync::Arc;

use datafusion::catalog::{MemorySchemaProvider, SchemaProvider, TableProvider};
use datafusion::common::Result;
use datafusion::logical_expr::TableType;
use futures::future::BoxFuture;

/// Gives each statement a Delta or Iceberg table with the columns that it has now.
#[derive(Debug)]
pub(crate) struct KeptSchema(pub(crate) Arc<dyn SchemaProvider>);

impl Default for KeptSchema {
    fn default() -> Self {
        Self(Arc::new(MemorySchemaProvider::new()))
    }
}

impl KeptSchema {
    fn find<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Arc<dyn TableProvider>>>> {
        Box::pin(async move {
            let Some(kept) = self.0.table(name).await? else {
                return Ok(None);
            };
            // One whose log has gone can still be dropped or replaced. A scan of it says what is wrong.
            let current = nearside_tables::current_table(kept.clone()).await;
            Ok(Some(current.unwrap_or(kept)))
        })
    }
}

// Not `#[async_trait]`, under whose lifetime bounds the compiler takes seconds to prove these `Send`.
impl SchemaProvider for KeptSchema {
    fn table_names(&self) -> Vec<String> {
        self.0.table_names()
    }

    fn table<'a: 'f, 'b: 'f, 'f>(
        &'a self,
        name: &'b str,
    ) -> BoxFuture<'f, Result<Option<Arc<dyn TableProvider>>>> {
        self.find(name)
    }

    fn table_type<'a: 'f, 'b: 'f, 'f>(
        &'a self,
        name: &'b str,
    ) -> BoxFuture<'f, Result<Option<TableType>>> {
        self.0.table_type(name)
    }

    fn register_table(
        &self,
        name: String,
        table: Arc<dyn TableProvider>,
    ) -> Result<Option<Arc<dyn TableProvider>>> {
        self.0.register_table(name, table)
    }

    fn deregister_table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        self.0.deregister_table(name)
    }

    fn table_exist(&self, name: &str) -> bool {
        self.0.table_exist(name)
    }
}

//! How a statement looks its tables up.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::{MemTable, Session, TableProvider, TableProviderFactory};
use datafusion::common::Result;
use datafusion::logical_expr::CreateExternalTable;
use parking_lot::Mutex;

use crate::lake::Lake;
use crate::query::{expect, open, rows};

/// Notes when it begins and ends opening a table.
#[derive(Debug, Default)]
struct Noted(Mutex<Vec<&'static str>>);

#[async_trait]
impl TableProviderFactory for Noted {
    async fn create(
        &self,
        _: &dyn Session,
        _: &CreateExternalTable,
    ) -> Result<Arc<dyn TableProvider>> {
        self.0.lock().push("begin");
        tokio::task::yield_now().await;
        self.0.lock().push("end");
        let schema = Schema::new(vec![Field::new("n", DataType::Int64, true)]);
        Ok(Arc::new(MemTable::try_new(Arc::new(schema), vec![vec![]])?))
    }
}

#[tokio::test]
async fn stored_remote_tables_are_opened_together_and_once() {
    let lake = Lake::new();
    let session = open(lake.uncached().with_catalog(lake.path("../catalog.json"))).await;
    let (noted, state) = (Arc::new(Noted::default()), session.context().state_ref());
    let factory: Arc<dyn TableProviderFactory> = noted.clone();
    (state.write().table_factories_mut()).insert("NOTED".to_owned(), factory);
    for name in ["a", "b"] {
        let sql = format!("CREATE EXTERNAL TABLE {name} STORED AS NOTED LOCATION 'mem://b/{name}'");
        rows(&session, &sql).await;
    }
    noted.0.lock().clear();
    expect(&session, "SELECT count(*) FROM a JOIN b USING (n)", &["0"]).await;
    assert_eq!(*noted.0.lock(), ["begin", "begin", "end", "end"]);
}

//! Gives SQL the earlier versions and the history of Delta and Iceberg tables.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::future::BoxFuture;
use nearside_physical_plans::AsOf;
use nearside_sql::TimeTravel;
use nearside_tables::{Freshness, table_as_of, table_history};

type Table = Arc<dyn TableProvider>;

pub(crate) fn extension(stores_views: bool) -> Arc<TimeTravel> {
    Arc::new(TimeTravel {
        table_as_of: earlier,
        table_history: history,
        stores_views,
    })
}

fn earlier(table: Table, name: String, as_of: AsOf) -> BoxFuture<'static, Result<Table>> {
    Box::pin(async move { table_as_of(table.as_ref(), &name, as_of).await })
}

fn history(table: Table, name: String) -> BoxFuture<'static, Result<Table>> {
    Box::pin(async move {
        let freshness = Freshness::from_now();
        let commits = table_history(table.as_ref(), &name).await?;
        Ok(Arc::new(History {
            table,
            name,
            commits,
            freshness,
        }) as Table)
    })
}

/// A view or a prepared statement may keep it, and must show later commits too.
#[derive(Debug)]
pub(crate) struct History {
    pub(crate) table: Table,
    name: String,
    commits: Table,
    freshness: Freshness,
}

#[async_trait]
impl TableProvider for History {
    fn schema(&self) -> SchemaRef {
        self.commits.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let commits = match self.freshness.serves(session) {
            true => self.commits.clone(),
            false => table_history(self.table.as_ref(), &self.name).await?,
        };
        commits.scan(session, projection, filters, limit).await
    }
}

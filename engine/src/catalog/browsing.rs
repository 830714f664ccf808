//! The tables of `information_schema` that list other tables.
//!
//! DataFusion's own cannot wait for a listing, open every table whatever the query asks for, and
//! fail as a whole if one cannot be opened.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::information_schema::{INFORMATION_SCHEMA, InformationSchemaProvider};
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList,
    SchemaProvider, Session, TableProvider,
};
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{
    Expr, LogicalPlan, Operator, TableProviderFilterPushDown, TableScan, TableType,
};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, stream};

use crate::attached::AttachedCatalogs;

const CONCURRENT_TABLES: usize = 16;

/// `plan`, with our tables in place of DataFusion's.
pub(crate) fn with_browsing(
    plan: LogicalPlan,
    state: &SessionState,
    attached: &AttachedCatalogs,
) -> Result<LogicalPlan> {
    let is_listing = |scan: &TableScan| {
        let name = &scan.table_name;
        let schema = name.schema();
        let schema = schema.unwrap_or(&state.config_options().catalog.default_schema);
        state.config().information_schema()
            && schema == INFORMATION_SCHEMA
            && matches!(name.table(), "columns" | "schemata" | "tables" | "views")
    };
    let mut browses = false;
    plan.apply_with_subqueries(|node| {
        browses |= matches!(node, LogicalPlan::TableScan(scan) if is_listing(scan));
        Ok(TreeNodeRecursion::Continue)
    })?;
    if !browses {
        return Ok(plan);
    }
    let replacing = plan.transform_up_with_subqueries(|node| match node {
        LogicalPlan::TableScan(mut scan) if is_listing(&scan) => {
            scan.source = provider_as_source(Arc::new(BrowsedTable {
                name: scan.table_name.table().to_owned(),
                schema: scan.source.schema(),
                catalogs: state.catalog_list().clone(),
                attached: attached.clone(),
            }));
            Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(replacing?.data)
}

#[derive(Debug)]
struct BrowsedTable {
    name: String,
    schema: SchemaRef,
    catalogs: Arc<dyn CatalogProviderList>,
    attached: AttachedCatalogs,
}

#[async_trait]
impl TableProvider for BrowsedTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let is_wanted = |name: &str| {
            allows(filters, "table_catalog", name) && allows(filters, "catalog_name", name)
        };
        self.attached.refresh(is_wanted).await;
        let wanted = MemoryCatalogProviderList::new();
        for name in self.catalogs.catalog_names() {
            let Some(mut catalog) = self.catalogs.catalog(&name).filter(|_| is_wanted(&name))
            else {
                continue;
            };
            if matches!(self.name.as_str(), "columns" | "views") {
                catalog = opened(catalog, filters).await?;
            }
            wanted.register_catalog(name, catalog);
        }
        let information = InformationSchemaProvider::new(Arc::new(wanted));
        let table = information.table(&self.name).await?;
        let table = table.ok_or_else(|| internal_datafusion_err!("{} has gone", self.name))?;
        table.scan(session, projection, &[], limit).await
    }
}

/// False only if a filter compares `column` with a constant that rules `value` out.
fn allows(filters: &[Expr], column: &str, value: &str) -> bool {
    filters.iter().all(|filter| {
        let Expr::BinaryExpr(test) = filter else {
            return true;
        };
        let (Expr::Column(left), Expr::Literal(right, _)) = (&*test.left, &*test.right) else {
            return true;
        };
        let text = right.try_as_str().flatten().filter(|_| left.name == column);
        match (test.op, text) {
            (Operator::Eq, Some(text)) => text == value,
            (Operator::NotEq, Some(text)) => text != value,
            _ => true,
        }
    })
}

/// The tables of `catalog` that `filters` allow and that can be opened.
async fn opened(
    catalog: Arc<dyn CatalogProvider>,
    filters: &[Expr],
) -> Result<Arc<dyn CatalogProvider>> {
    let opened = MemoryCatalogProvider::new();
    for schema_name in catalog.schema_names() {
        let is_wanted = allows(filters, "table_schema", &schema_name);
        let Some(schema) = catalog.schema(&schema_name).filter(|_| is_wanted) else {
            continue;
        };
        let mut openings = vec![];
        for name in schema.table_names() {
            if allows(filters, "table_name", &name) {
                let schema = schema.clone();
                openings.push(async move {
                    let table = schema.table(&name).await;
                    (name, table)
                });
            }
        }
        let mut outcomes = stream::iter(openings).buffered(CONCURRENT_TABLES);
        let mut tables = vec![];
        while let Some((name, outcome)) = outcomes.next().await {
            match outcome {
                Ok(table) => tables.extend(table.map(|table| (name, table))),
                Err(error) => log::warn!("{name} is not listed: {}", crate::Error::from(error)),
            }
        }
        opened.register_schema(&schema_name, Arc::new(OpenedSchema(tables)))?;
    }
    Ok(Arc::new(opened))
}

/// Unlike DataFusion's schema in memory, it keeps the order of the names.
#[derive(Debug)]
struct OpenedSchema(Vec<(String, Arc<dyn TableProvider>)>);

#[async_trait]
impl SchemaProvider for OpenedSchema {
    fn table_names(&self) -> Vec<String> {
        self.0.iter().map(|(name, _)| name.clone()).collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let found = self.0.iter().find(|(other, _)| other == name);
        Ok(found.map(|(_, table)| table.clone()))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.0.iter().any(|(other, _)| other == name)
    }
}

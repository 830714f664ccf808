//! `CREATE EXTERNAL TABLE`.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::{Session, TableProvider, TableProviderFactory};
use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::datasource::provider::DefaultTableFactory;
use datafusion::logical_expr::CreateExternalTable;
use nearside_physical_plans::Snapshot;

use super::Lake;
use super::file_table::FileTable;
use super::listing::Listing;
use crate::formats::Kind;

#[derive(Debug)]
pub(crate) struct TableFactory(pub(crate) Arc<Lake>, pub(crate) Kind);

#[async_trait]
impl TableProviderFactory for TableFactory {
    async fn create(
        &self,
        session: &dyn Session,
        command: &CreateExternalTable,
    ) -> Result<Arc<dyn TableProvider>> {
        if !self.1.is_scanned() {
            return self.unscanned(session, command).await;
        }
        if let Some(option) = command.options.keys().min() {
            return not_impl_err!(
                "the option {option} on a Parquet or flat table; stores take the AWS_* variables"
            );
        }
        let locations = command
            .locations
            .iter()
            .map(|location| self.0.stores.locate(location));
        let partitions = command.table_partition_cols.clone();
        let mut listing = Listing::new(
            self.0.clone(),
            locations.collect::<Result<_>>()?,
            partitions,
        )?;

        listing.kind = self.1;
        let declared = command.schema.as_arrow();
        let table = if declared.fields().is_empty() {
            listing.into_inferred_table().await?
        } else {
            let glance = listing.glance(true).await?;
            check_spelling(declared, &glance.snapshot)?;
            // Partition columns go last, as in DataFusion's own tables.
            let mut fields = declared.fields().to_vec();
            fields.sort_by_key(|field| {
                command
                    .table_partition_cols
                    .iter()
                    .position(|name| name == field.name())
            });
            Arc::new(listing).into_table(Arc::new(Schema::new(fields)), &glance)
        };
        Ok(Arc::new(table.with_definition(command.definition.clone())))
    }
}

impl TableFactory {
    /// What only DataFusion's own table does, such as `WITH ORDER` or a pipe, is left to it.
    async fn unscanned(
        &self,
        session: &dyn Session,
        command: &CreateExternalTable,
    ) -> Result<Arc<dyn TableProvider>> {
        let is_plain = !command.unbounded
            && command.order_exprs.is_empty()
            && command.constraints.is_empty()
            && command.column_defaults.is_empty();
        match command.locations.as_slice() {
            [location] if is_plain => {
                let table = FileTable::defined(
                    &self.0,
                    self.0.stores.locate(location)?,
                    self.1,
                    session,
                    command,
                );
                Ok(Arc::new(table.await?))
            }
            _ => DefaultTableFactory::new().create(session, command).await,
        }
    }
}

/// SQL folds unquoted names to lower case, and a column that no file has reads as NULL.
fn check_spelling(declared: &Schema, snapshot: &Snapshot) -> Result<()> {
    for file in &snapshot.files {
        let stored = file.data.schema().fields().iter().map(|field| field.name());
        let names: Vec<&String> = stored
            .chain(file.partition.iter().map(|(name, _)| name))
            .collect();
        for name in declared
            .fields()
            .iter()
            .map(|field| field.name())
            .filter(|name| !names.contains(name))
        {
            if let Some(similar) = names.iter().find(|other| other.eq_ignore_ascii_case(name)) {
                return plan_err!(
                    "the files spell the column {name} as {similar}; declare it as \"{similar}\""
                );
            }
        }
    }
    Ok(())
}

//! `CREATE EXTERNAL TABLE ... STORED AS PARQUET`.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::{Session, TableProvider, TableProviderFactory};
use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::logical_expr::CreateExternalTable;
use nearside_physical_plans::Snapshot;

use super::listing::Listing;
use super::{Lake, Location};

#[derive(Debug)]
pub(crate) struct ParquetFactory(pub(crate) Arc<Lake>, pub(crate) crate::formats::Kind);

#[async_trait]
impl TableProviderFactory for ParquetFactory {
    async fn create(
        &self,
        _: &dyn Session,
        command: &CreateExternalTable,
    ) -> Result<Arc<dyn TableProvider>> {
        if let Some(option) = command.options.keys().min() {
            return not_impl_err!(
                "the option {option} on a Parquet or flat table; stores take the AWS_* variables"
            );
        }
        let locations = command
            .locations
            .iter()
            .map(|location| Location::parse(location));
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
            check_spelling(declared, listing.list().await?.as_ref())?;
            // Partition columns go last, as in DataFusion's own tables.
            let mut fields = declared.fields().to_vec();
            fields.sort_by_key(|field| {
                command
                    .table_partition_cols
                    .iter()
                    .position(|name| name == field.name())
            });
            listing.into_table(Arc::new(Schema::new(fields)))
        };
        Ok(Arc::new(table.with_definition(command.definition.clone())))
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

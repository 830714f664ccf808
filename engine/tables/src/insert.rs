//! Adds files to a table's folder.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::listing::{
    ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl,
};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::physical_plan::ExecutionPlan;
use nearside_physical_plans::SnapshotFile;

use crate::Location;

pub(crate) struct InsertTarget<'a> {
    pub(crate) location: &'a Location,
    pub(crate) files: &'a [SnapshotFile],
    /// Those that were declared. The files' folders may name more.
    pub(crate) partition_columns: &'a [String],
    pub(crate) format: Arc<dyn FileFormat>,
}

impl InsertTarget<'_> {
    pub(crate) async fn insert(
        self,
        session: &dyn Session,
        schema: SchemaRef,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Self {
            location, files, ..
        } = self;
        if location.glob.is_some() {
            return not_impl_err!("INSERT into {location}, which is not one folder");
        }
        if files.iter().any(|file| file.meta.location == location.path) {
            return plan_err!("cannot insert into {location}, which is one file and not a folder");
        }
        let in_folders = |name: &String| {
            let mut folders = files.iter().flat_map(|file| &file.partition);
            self.partition_columns.contains(name) || folders.any(|(column, _)| column == name)
        };
        let stored = schema
            .fields()
            .iter()
            .take_while(|field| !in_folders(field.name()))
            .count();
        let (stored, partitions) = schema.fields().split_at(stored);
        if !partitions.iter().all(|field| in_folders(field.name())) {
            return not_impl_err!(
                "INSERT into {location}, whose partition columns are not its last"
            );
        }

        let mut url: url::Url = AsRef::<url::Url>::as_ref(&location.store).clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments
                .pop_if_empty()
                .extend(location.path.parts())
                .push("");
        }
        let partitions = partitions
            .iter()
            .map(|field| (field.name().clone(), field.data_type().clone()));
        let options =
            ListingOptions::new(self.format).with_table_partition_cols(partitions.collect());
        let config = ListingTableConfig::new(ListingTableUrl::try_new(url, None)?)
            .with_listing_options(options)
            .with_schema(Arc::new(Schema::new(stored.to_vec())));
        ListingTable::try_new(config)?
            .insert_into(session, input, operation)
            .await
    }
}

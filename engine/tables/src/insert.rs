//! Adds files to a table's folder, or replaces those that it has.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::{Result, SchemaExt, internal_err, not_impl_err, plan_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::physical_plan::ExecutionPlan;
use nearside_optimizer_rules::Options;
use nearside_physical_plans::{ColumnMapping, SnapshotFile};

use crate::formats::LakeFormat;
use crate::objects::WantedFiles;
use crate::writes::{FileSink, Target, WriteMode};
use crate::{Lake, Location};

pub(crate) struct InsertTarget<'a> {
    pub(crate) lake: Arc<Lake>,
    pub(crate) location: &'a Location,
    pub(crate) wanted: WantedFiles,
    pub(crate) files: &'a [SnapshotFile],
    /// Those that were declared. The files' folders may name more.
    pub(crate) partition_columns: &'a [String],
    pub(crate) format: Arc<dyn FileFormat>,
}

impl InsertTarget<'_> {
    pub(crate) fn insert(
        &self,
        session: &dyn Session,
        schema: SchemaRef,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (location, options) = (self.location, session.config_options());
        let Some(format) = self.format.downcast_ref::<LakeFormat>() else {
            return internal_err!("{location} has a format that is not ours");
        };
        if location.glob.is_some() {
            return not_impl_err!("INSERT into {location}, which is not one folder");
        }
        let mode = match operation {
            InsertOp::Append => WriteMode::Append,
            InsertOp::Overwrite if Options::of(options).overwrite_all_partitions => {
                WriteMode::Overwrite
            }
            InsertOp::Overwrite => WriteMode::OverwritePartitions,
            InsertOp::Replace => return not_impl_err!("REPLACE INTO; use INSERT OVERWRITE"),
        };
        let is_file = (self.files.iter()).any(|file| file.meta.location == location.path);
        // Text would lose the layout that was detected in it.
        if is_file && (mode == WriteMode::Append || format.kind.is_text()) {
            return plan_err!("cannot insert into {location}, which is one file and not a folder");
        }
        schema.logically_equivalent_names_and_types(&input.schema())?;

        let partitions = match is_file {
            true => vec![],
            false => self.partitions(&schema)?,
        };
        // Columns that only folders give come last.
        let stored = schema.fields().len() - partitions.len();
        let keeps_partitions = options.execution.keep_partition_by_columns
            || partitions.iter().any(|(position, _)| *position < stored);
        let extension = match format.compression_type() {
            Some(compression) => format.get_ext_with_compression(&compression)?,
            None => format.get_ext(),
        };
        let target = Target {
            lake: self.lake.clone(),
            location: location.clone(),
            mapping: ColumnMapping::default().in_session(session.config_options()),
            is_file,
            mode,
            kind: format.kind,
            table: Some(self.wanted),
            partitions,
        };
        let files = (format.encoding(session)?, extension);
        FileSink::plan(target, files, (input, schema), keeps_partitions, None)
    }

    /// In the order and the spelling of the folders that there are.
    fn partitions(&self, schema: &Schema) -> Result<Vec<(usize, Field)>> {
        let folders = self.files.iter().flat_map(|file| &file.partition);
        let names = folders.map(|(name, _)| name).chain(self.partition_columns);
        let (columns, mut seen) = (ColumnMapping::of(schema.fields()), HashSet::new());
        let mut partitions: Vec<(usize, Field)> = vec![];
        for name in names.filter(|name| seen.insert(*name)) {
            if let Some(position) = columns.find_field(name, schema.fields())?
                && partitions.iter().all(|(other, _)| *other != position)
            {
                partitions.push((position, schema.field(position).clone().with_name(name)));
            }
        }
        Ok(partitions)
    }
}

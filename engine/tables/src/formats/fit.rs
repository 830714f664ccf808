//! Makes a table's columns of a file's and its folders', for the formats that the scan does not read.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err};
use nearside_physical_plans::{ColumnMapping, conform_in, same_name};

use crate::common_type::decoded;

/// Whether a file's column has to be read for `wanted`, or for all columns. [`Fitting`] chooses among those read.
pub(super) fn may_be_wanted(wanted: Option<&Schema>, name: &str) -> bool {
    wanted.is_none_or(|wanted| wanted.fields().iter().any(|it| same_name(it.name(), name)))
}

/// The columns that a query wants of one file.
pub(super) struct Fitting {
    pub(super) wanted: SchemaRef,
    pub(super) mapping: Arc<ColumnMapping>,
    /// For each wanted column, the value that a folder gives it. That wins over a stored one.
    pub(super) constants: Vec<Option<ScalarValue>>,
    /// The session's.
    pub(super) zone: Option<String>,
}

impl Fitting {
    /// The wanted columns that are left to the file.
    pub(super) fn stored(&self) -> SchemaRef {
        let columns = self.wanted.fields().iter().zip(&self.constants);
        let stored = columns.filter(|(_, constant)| constant.is_none());
        let plain = stored.map(|(field, _)| {
            Field::clone(field).with_data_type(decoded(field.data_type()).clone())
        });
        Arc::new(Schema::new(plain.collect::<Vec<_>>()))
    }

    pub(super) fn fit(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = vec![];
        for (field, constant) in self.wanted.fields().iter().zip(&self.constants) {
            columns.push(match constant {
                Some(value) => value.to_array_of_size(batch.num_rows())?,
                None => self.column(batch, field).map_err(|error| {
                    exec_datafusion_err!("column {}: {}", field.name(), error.message())
                })?,
            });
        }
        let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        let batch = RecordBatch::try_new_with_options(self.wanted.clone(), columns, &rows)?;
        Ok(batch)
    }

    /// One that the file lacks is NULL.
    fn column(&self, batch: &RecordBatch, field: &Field) -> Result<ArrayRef> {
        let found = batch.schema_ref().fields();
        let zone = self.zone.as_deref().unwrap_or("UTC");
        match self.mapping.find_field(field.name(), found)? {
            Some(position) => conform_in(batch.column(position), field.data_type(), Some(zone)),
            None => Ok(new_null_array(field.data_type(), batch.num_rows())),
        }
    }
}

//! A schema's columns as the scan takes them.

use std::sync::Arc;

use ::iceberg::spec::{NestedFieldRef, Transform};
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err};
use nearside_physical_plans::{Constants, FieldMapping, TableColumns};

use super::manifest::Entry;
use super::metadata::{Metadata, Spec, unsupported};
use super::schema::{arrow_type, deserialized, fields_of, scalar};

pub(super) fn table_columns(
    fields: &[NestedFieldRef],
    metadata: &Metadata,
) -> Result<TableColumns> {
    let columns = fields.iter().map(|field| {
        arrow_type(&field.field_type).map(|it| Field::new(&field.name, it, !field.required))
    });
    Ok(TableColumns {
        schema: Arc::new(Schema::new(columns.collect::<Result<Vec<_>>>()?)),
        fields: mappings(fields, metadata)?,
    })
}

fn mappings(fields: &[NestedFieldRef], metadata: &Metadata) -> Result<Vec<FieldMapping>> {
    let mut mapped = vec![];
    for field in fields {
        let default = field.initial_default.as_ref();
        let default = default.map(|value| scalar(Some(value), &field.field_type));
        mapped.push(FieldMapping {
            name: field.name.clone(),
            id: Some(field.id),
            stored_names: metadata.names.of(field),
            shared_names: metadata.names.shared_by(field),
            default: default.transpose()?,
            children: mappings(&fields_of(&field.field_type), metadata)?,
            unsupported: unsupported(field),
        });
    }
    Ok(mapped)
}

/// The field id of a column.
pub(super) fn id_of(columns: &TableColumns, name: &str) -> Option<i32> {
    columns.fields.iter().find(|it| it.name == name)?.id
}

/// The column that has a field id.
pub(super) fn column_of(columns: &TableColumns, id: Option<i32>) -> Option<&Field> {
    let position = columns.fields.iter().position(|it| it.id == id)?;
    Some(columns.schema.field(position))
}

/// The values of those of `columns` that are identity partitions of `file`. It may not store them.
pub(super) fn constants(columns: &TableColumns, spec: &Spec, file: &Entry) -> Result<Constants> {
    let mut constants = vec![];
    let fields = spec.fields.iter().zip(&file.partition);
    for (field, value) in fields.filter(|(field, _)| field.transform == Transform::Identity) {
        let Some(column) = column_of(columns, field.source) else {
            continue;
        };
        let (name, path) = (column.name(), &file.path);
        let value = match value {
            Some(value) => deserialized(value, column.data_type()).ok_or_else(|| {
                exec_datafusion_err!("the partition value of {path} does not fit the column {name}")
            })?,
            None => ScalarValue::try_from(column.data_type())?,
        };
        constants.push((name.clone(), value));
    }
    Ok(constants)
}

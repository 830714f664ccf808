//! One schema for files that were written with different ones.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use datafusion::common::{Result, plan_datafusion_err};
use datafusion::logical_expr::type_coercion::binary::binary_numeric_coercion;
use nearside_physical_plans::{PartitionValues, TableFile};
use object_store::path::Path;

use crate::partitions::partition_type;

/// Every column of any file, in the order first met, and then the partition columns.
/// Those have types that hold the values of `more_folders` too.
pub(crate) fn table_schema(
    files: &[Arc<TableFile>],
    more_folders: &[PartitionValues],
) -> Result<SchemaRef> {
    let mut fields = files
        .first()
        .map(|file| file.data.schema().fields().clone())
        .unwrap_or_default();
    for file in files.iter().skip(1).map(|file| &file.data) {
        fields = merged_columns(&fields, file.schema().fields(), &file.meta().location)?;
    }
    let folders = files.iter().map(|file| &file.partition).chain(more_folders);
    let partitions = partition_columns(folders, &fields);
    Ok(Arc::new(Schema::new(
        [fields.to_vec(), partitions].concat(),
    )))
}

/// The columns of a table that had `earlier`, once it has the file at `path` too.
pub(crate) fn merged_columns(earlier: &Fields, found: &Fields, path: &Path) -> Result<Fields> {
    merged(earlier, found).map_err(|(name, earlier, found)| {
        plan_datafusion_err!(
            "column {name} is {found} in {path} and {earlier} in other files of the table; \
             give it a type with CREATE EXTERNAL TABLE"
        )
    })
}

/// The columns that only the files' folders give.
pub(crate) fn partition_columns<'a>(
    folders: impl Iterator<Item = &'a PartitionValues>,
    stored: &Fields,
) -> Vec<FieldRef> {
    let mut partitions: Vec<(&str, Vec<&str>)> = vec![];
    for (name, value) in folders.flatten() {
        let known = partitions
            .iter()
            .position(|(other, _)| other == name)
            .unwrap_or_else(|| {
                partitions.push((name, vec![]));
                partitions.len() - 1
            });
        partitions[known].1.extend(value.as_deref());
    }
    partitions.retain(|(name, _)| stored.find(name).is_none());
    let column = |(name, values): &(&str, Vec<&str>)| {
        Arc::new(Field::new(*name, partition_type(values), true))
    };
    partitions.iter().map(column).collect()
}

/// The error is a column's name and its two types.
fn merged(earlier: &Fields, later: &Fields) -> Result<Fields, (String, DataType, DataType)> {
    if earlier == later {
        return Ok(earlier.clone());
    }
    let mut unmatched: HashMap<&String, &Field> = later
        .iter()
        .map(|field| (field.name(), field.as_ref()))
        .collect();
    let mut fields = vec![];
    for field in earlier {
        fields.push(match unmatched.remove(field.name()) {
            Some(other) => wider_field(field, other).ok_or_else(|| {
                (
                    field.name().clone(),
                    field.data_type().clone(),
                    other.data_type().clone(),
                )
            })?,
            None => field.as_ref().clone().with_nullable(true),
        });
    }
    let added = later
        .iter()
        .filter(|field| unmatched.contains_key(field.name()));
    fields.extend(added.map(|field| field.as_ref().clone().with_nullable(true)));
    Ok(fields.into())
}

fn wider_field(a: &Field, b: &Field) -> Option<Field> {
    let data_type = wider(a.data_type(), b.data_type())?;
    Some(
        a.clone()
            .with_data_type(data_type)
            .with_nullable(a.is_nullable() || b.is_nullable()),
    )
}

fn wider(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Struct(a), Struct(b)) => Struct(merged(a, b).ok()?),
        (List(a), List(b)) => List(Arc::new(wider_field(a, b)?)),
        (List(a) | LargeList(a), List(b) | LargeList(b)) => LargeList(Arc::new(wider_field(a, b)?)),
        // Two zones name the same instants. A time without a zone is not an instant.
        (Timestamp(a_unit, zone), Timestamp(b_unit, other))
            if zone.is_some() == other.is_some() =>
        {
            Timestamp(*a_unit.max(b_unit), zone.clone())
        }
        _ if a.is_string() && b.is_string() => Utf8View,
        _ if a.is_numeric() && b.is_numeric() && (a.is_floating() || b.is_floating()) => Float64,
        _ => binary_numeric_coercion(a, b)?,
    })
}

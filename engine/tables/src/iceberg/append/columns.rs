//! A table's columns as its data files hold them, and the changes that those files survive.

use std::collections::HashMap;
use std::sync::Arc;

use ::iceberg::spec::{NestedField, NestedFieldRef, PrimitiveType, Type};
use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::{Result, exec_err, not_impl_err};
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use crate::iceberg::schema::{arrow_type, fields_of};

/// With a field id and the declared nullability at every depth.
pub(super) fn stored_fields(fields: &[NestedFieldRef]) -> Result<Fields> {
    fields.iter().map(|it| stored(&it.name, it)).collect()
}

fn stored(name: &str, field: &NestedField) -> Result<Field> {
    let data_type = match field.field_type.as_ref() {
        Type::Variant(_) => return not_impl_err!("writing the Iceberg variant column {name}"),
        Type::Primitive(PrimitiveType::Fixed(0)) => {
            return not_impl_err!("writing the Iceberg column {name}, whose type is unknown");
        }
        primitive @ Type::Primitive(_) => arrow_type(primitive)?,
        Type::Struct(of) => DataType::Struct(stored_fields(of.fields())?),
        Type::List(list) => DataType::List(Arc::new(stored("element", &list.element_field)?)),
        Type::Map(map) => {
            let (key, value) = (&map.key_field, &map.value_field);
            let pair = vec![stored("key", key)?, stored("value", value)?];
            DataType::Map(Arc::new(Field::new_struct("key_value", pair, false)), false)
        }
    };
    let id = (PARQUET_FIELD_ID_META_KEY.to_owned(), field.id.to_string());
    Ok(Field::new(name, data_type, !field.required).with_metadata(HashMap::from([id])))
}

/// Fails on a NULL in a field that has a `write-default`. It may stand for a field that the
/// statement left out, which must not be stored as NULL. `absent` are the NULLs of their struct.
pub(super) fn check_defaults(
    fields: &[NestedFieldRef],
    arrays: &[ArrayRef],
    absent: Option<&NullBuffer>,
) -> Result<()> {
    for (field, array) in fields.iter().zip(arrays) {
        let nulls = NullBuffer::union(absent, array.nulls());
        let count = |nulls: Option<&NullBuffer>| nulls.map_or(0, NullBuffer::null_count);
        if field.write_default.is_some() && count(nulls.as_ref()) > count(absent) {
            return not_impl_err!(
                "leaving out the Iceberg column {} or writing NULL to it, since it has a \
                 write-default; give it a value",
                field.name
            );
        }
        let inner = fields_of(&field.field_type);
        match array.data_type() {
            DataType::Struct(_) => {
                check_defaults(&inner, array.as_struct().columns(), nulls.as_ref())?;
            }
            DataType::List(_) => {
                let items = array.as_list::<i32>().values();
                check_defaults(&inner, std::slice::from_ref(items), None)?;
            }
            DataType::Map(..) => check_defaults(&inner, array.as_map().entries().columns(), None)?,
            _ => {}
        }
    }
    Ok(())
}

/// Fails unless files that have the fields `written` are right for a table that has `now`.
pub(super) fn check_evolution(written: &[NestedFieldRef], now: &[NestedFieldRef]) -> Result<()> {
    let changed = |name: &str, how: &str| {
        exec_err!("the column {name} was {how} while the rows were written; none was added")
    };
    let is_gone = |field: &&NestedFieldRef| now.iter().all(|it| it.id != field.id);
    if let Some(field) = written.iter().find(is_gone) {
        return changed(&field.name, "dropped");
    }
    for field in now {
        match written.iter().find(|it| it.id == field.id) {
            Some(ours) if field.required && !ours.required => {
                return changed(&field.name, "made required");
            }
            Some(ours) if !is_readable_as(&ours.field_type, &field.field_type) => {
                return changed(&field.name, "given another type");
            }
            Some(ours) => {
                check_evolution(&fields_of(&ours.field_type), &fields_of(&field.field_type))?;
            }
            None if field.required && field.initial_default.is_none() => {
                return changed(&field.name, "added as required");
            }
            None => {}
        }
    }
    Ok(())
}

/// Replacing a table keeps the ids of its columns, whatever types they get.
fn is_readable_as(written: &Type, now: &Type) -> bool {
    use PrimitiveType::{Decimal, Double, Float, Int, Long};
    match (written.as_primitive_type(), now.as_primitive_type()) {
        (Some(Int), Some(Long)) | (Some(Float), Some(Double)) => true,
        (
            Some(Decimal { precision, scale }),
            Some(Decimal {
                precision: wider,
                scale: same,
            }),
        ) => precision <= wider && scale == same,
        (written, now) => written == now,
    }
}

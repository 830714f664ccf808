//! Iceberg's types and values as Arrow's.

use std::sync::Arc;

use ::iceberg::spec::{
    Literal, NestedField, NestedFieldRef, PrimitiveLiteral, PrimitiveType, Type,
};
use datafusion::arrow::array::{ArrayRef, ListArray, MapArray, StructArray, new_empty_array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use datafusion::common::{Result, ScalarValue, not_impl_err, plan_datafusion_err, plan_err};

/// The library has no `unknown`, so it is parsed as this type, which has no values either.
pub(super) const UNKNOWN: &str = "fixed[0]";

/// The type that queries see: text and bytes are views, and nested fields are nullable but for a
/// map's key.
pub(crate) fn arrow_type(of: &Type) -> Result<DataType> {
    let nullable = |name: &str, field: &NestedField| {
        arrow_type(&field.field_type).map(|data_type| Field::new(name, data_type, true))
    };
    Ok(match of {
        Type::Primitive(primitive) => primitive_type(primitive)?,
        Type::Struct(of) => {
            let fields = of.fields().iter().map(|field| nullable(&field.name, field));
            DataType::Struct(fields.collect::<Result<Fields>>()?)
        }
        Type::List(list) => DataType::new_list(arrow_type(&list.element_field.field_type)?, true),
        Type::Map(map) => {
            let key = nullable("key", &map.key_field)?.with_nullable(false);
            let pair = vec![key, nullable("value", &map.value_field)?];
            DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
        }
        Type::Variant(_) => return not_impl_err!("Iceberg's type variant"),
    })
}

/// A struct's fields, a list's element, or a map's key and value.
pub(super) fn fields_of(of: &Type) -> Vec<NestedFieldRef> {
    match of {
        Type::Struct(of) => of.fields().to_vec(),
        Type::List(list) => vec![list.element_field.clone()],
        Type::Map(map) => vec![map.key_field.clone(), map.value_field.clone()],
        Type::Primitive(_) | Type::Variant(_) => vec![],
    }
}

fn primitive_type(of: &PrimitiveType) -> Result<DataType> {
    let utc = || Some("UTC".into());
    Ok(match *of {
        PrimitiveType::Boolean => DataType::Boolean,
        PrimitiveType::Int => DataType::Int32,
        PrimitiveType::Long => DataType::Int64,
        PrimitiveType::Float => DataType::Float32,
        PrimitiveType::Double => DataType::Float64,
        PrimitiveType::Decimal { precision, scale } => {
            if !(1..=38).contains(&precision) || scale > precision {
                return plan_err!("{of} is not a valid Iceberg type");
            }
            DataType::Decimal128(precision as u8, scale as i8)
        }
        PrimitiveType::Date => DataType::Date32,
        PrimitiveType::Time => DataType::Time64(TimeUnit::Microsecond),
        PrimitiveType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        PrimitiveType::Timestamptz => DataType::Timestamp(TimeUnit::Microsecond, utc()),
        PrimitiveType::TimestampNs => DataType::Timestamp(TimeUnit::Nanosecond, None),
        PrimitiveType::TimestamptzNs => DataType::Timestamp(TimeUnit::Nanosecond, utc()),
        PrimitiveType::String => DataType::Utf8View,
        PrimitiveType::Uuid => DataType::FixedSizeBinary(16),
        PrimitiveType::Fixed(0) => DataType::Null,
        PrimitiveType::Fixed(size) => match i32::try_from(size) {
            Ok(size) => DataType::FixedSizeBinary(size),
            Err(_) => return plan_err!("{of} is not a valid Iceberg type"),
        },
        PrimitiveType::Binary => DataType::BinaryView,
    })
}

/// A value in the [`arrow_type`] of `of`. A struct's field that it lacks has its initial default.
pub(crate) fn scalar(value: Option<&Literal>, of: &Type) -> Result<ScalarValue> {
    let data_type = arrow_type(of)?;
    let misfit = || plan_datafusion_err!("{value:?} is not a value of the Iceberg type {of}");
    let Some(literal) = value else {
        return ScalarValue::try_from(&data_type);
    };
    Ok(match (literal, of, &data_type) {
        (Literal::Primitive(value), ..) => {
            let bytes = serialized(value).ok_or_else(misfit)?;
            deserialized(&bytes, &data_type).ok_or_else(misfit)?
        }
        (Literal::Struct(values), Type::Struct(of), DataType::Struct(fields)) => {
            let columns = values.iter().zip(of.fields()).map(|(value, field)| {
                scalar(value.or(field.initial_default.as_ref()), &field.field_type)?.to_array()
            });
            let columns = columns.collect::<Result<Vec<_>>>()?;
            let row = StructArray::try_new_with_length(fields.clone(), columns, None, 1)?;
            ScalarValue::Struct(Arc::new(row))
        }
        (Literal::List(items), Type::List(of), DataType::List(item)) => {
            let offsets = OffsetBuffer::from_lengths([items.len()]);
            let items = array(items, &of.element_field.field_type)?;
            let list = ListArray::try_new(item.clone(), offsets, items, None)?;
            ScalarValue::List(Arc::new(list))
        }
        (Literal::Map(pairs), Type::Map(of), DataType::Map(entries, _)) => {
            let DataType::Struct(fields) = entries.data_type() else {
                return Err(misfit());
            };
            let offsets = OffsetBuffer::from_lengths([pairs.len()]);
            let pairs = pairs
                .clone()
                .into_iter()
                .map(|(key, value)| (Some(key), value));
            let (keys, values): (Vec<_>, Vec<_>) = pairs.unzip();
            let keys = array(&keys, &of.key_field.field_type)?;
            let values = array(&values, &of.value_field.field_type)?;
            let pairs = StructArray::try_new(fields.clone(), vec![keys, values], None)?;
            let map = MapArray::try_new(entries.clone(), offsets, pairs, None, false)?;
            ScalarValue::Map(Arc::new(map))
        }
        _ => return Err(misfit()),
    })
}

fn array(values: &[Option<Literal>], of: &Type) -> Result<ArrayRef> {
    if values.is_empty() {
        return Ok(new_empty_array(&arrow_type(of)?));
    }
    let values = values.iter().map(|value| scalar(value.as_ref(), of));
    ScalarValue::iter_to_array(values.collect::<Result<Vec<_>>>()?)
}

fn serialized(value: &PrimitiveLiteral) -> Option<Vec<u8>> {
    Some(match value {
        PrimitiveLiteral::Boolean(value) => vec![u8::from(*value)],
        PrimitiveLiteral::Int(value) => value.to_le_bytes().to_vec(),
        PrimitiveLiteral::Long(value) => value.to_le_bytes().to_vec(),
        PrimitiveLiteral::Float(value) => value.0.to_le_bytes().to_vec(),
        PrimitiveLiteral::Double(value) => value.0.to_le_bytes().to_vec(),
        PrimitiveLiteral::String(value) => value.as_bytes().to_vec(),
        PrimitiveLiteral::Binary(value) => value.clone(),
        PrimitiveLiteral::Int128(value) => value.to_be_bytes().to_vec(),
        PrimitiveLiteral::UInt128(value) => value.to_be_bytes().to_vec(),
        PrimitiveLiteral::AboveMax | PrimitiveLiteral::BelowMin => return None,
    })
}

/// An `int` or a `long` in Iceberg's binary form.
pub(super) fn integer(bytes: &[u8]) -> Option<i64> {
    match bytes.try_into() {
        Ok(narrow) => Some(i32::from_le_bytes(narrow).into()),
        Err(_) => bytes.try_into().ok().map(i64::from_le_bytes),
    }
}

/// How many of `unit` a day has.
pub(super) fn per_day(unit: TimeUnit) -> i64 {
    86_400
        * match unit {
            TimeUnit::Second => 1,
            TimeUnit::Millisecond => 1_000,
            TimeUnit::Microsecond => 1_000_000,
            TimeUnit::Nanosecond => 1_000_000_000,
        }
}

/// A value in Iceberg's binary form, which may be that of a type that has been promoted since.
pub(super) fn deserialized(bytes: &[u8], to: &DataType) -> Option<ScalarValue> {
    let float = || bytes.try_into().ok().map(f32::from_le_bytes);
    Some(match to {
        DataType::Boolean => ScalarValue::Boolean(Some(*bytes.first()? != 0)),
        DataType::Int32 => ScalarValue::Int32(Some(integer(bytes)?.try_into().ok()?)),
        DataType::Int64 => ScalarValue::Int64(Some(integer(bytes)?)),
        DataType::Float32 => ScalarValue::Float32(Some(float()?)),
        DataType::Float64 => {
            let double = bytes.try_into().ok().map(f64::from_le_bytes);
            ScalarValue::Float64(Some(double.or_else(|| float().map(f64::from))?))
        }
        DataType::Decimal128(precision, scale) => {
            let mut wide = [if *bytes.first()? < 0x80 { 0 } else { 0xFF }; 16];
            wide[16usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
            ScalarValue::Decimal128(Some(i128::from_be_bytes(wide)), *precision, *scale)
        }
        DataType::Date32 => ScalarValue::Date32(Some(integer(bytes)?.try_into().ok()?)),
        DataType::Time64(_) => ScalarValue::Time64Microsecond(Some(integer(bytes)?)),
        DataType::Timestamp(unit, zone) => {
            // Four bytes are a date.
            let factor = if bytes.len() == 4 { per_day(*unit) } else { 1 };
            let time = Some(integer(bytes)?.checked_mul(factor)?);
            match unit {
                TimeUnit::Nanosecond => ScalarValue::TimestampNanosecond(time, zone.clone()),
                _ => ScalarValue::TimestampMicrosecond(time, zone.clone()),
            }
        }
        DataType::Utf8View => ScalarValue::Utf8View(Some(str::from_utf8(bytes).ok()?.to_owned())),
        DataType::BinaryView => ScalarValue::BinaryView(Some(bytes.to_vec())),
        DataType::FixedSizeBinary(size) if bytes.len() == *size as usize => {
            ScalarValue::FixedSizeBinary(*size, Some(bytes.to_vec()))
        }
        // Some writers give a partition's UUID as text.
        DataType::FixedSizeBinary(16) if bytes.len() == 36 => {
            let uuid = uuid::Uuid::try_parse_ascii(bytes).ok()?;
            ScalarValue::FixedSizeBinary(16, Some(uuid.as_bytes().to_vec()))
        }
        _ => return None,
    })
}

//! A partition spec's transforms on Arrow arrays, and the folders of its partitions.

use std::sync::Arc;

use ::iceberg::spec::{PartitionField, PrimitiveType, Schema, StructType, Transform, Type};
use chrono::{Datelike, NaiveDate};
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, Int32Array, Int64Array, RecordBatch,
    StringViewArray, new_null_array,
};
use datafusion::arrow::compute::{is_null, nullif};
use datafusion::arrow::datatypes::{DataType, Date32Type, Decimal128Type, Int32Type, Int64Type};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::{
    DataFusionError, Result, ScalarValue, exec_datafusion_err, internal_datafusion_err,
    not_impl_err, plan_err,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::values::{bytes_prefix, text_prefix};
use crate::iceberg::bucket::{buckets, integers};
use crate::iceberg::schema::arrow_type;

const MICROS_PER_HOUR: i64 = 3_600_000_000;
/// 1970-01-01, counted as chrono counts.
const EPOCH_FROM_CE: i32 = 719_163;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// File systems limit a name's length, and no reader takes a value from a folder.
const LONGEST_IN_FOLDER: usize = 96;

/// A field of a partition spec, with its source found in the table's columns.
#[derive(Debug)]
pub(super) struct Partitioner {
    pub(super) field: PartitionField,
    /// The type of its values.
    pub(super) result: PrimitiveType,
    /// The source's position among the columns, and then within each struct.
    path: Vec<usize>,
}

impl Partitioner {
    pub(super) fn new(field: &PartitionField, schema: &Schema) -> Result<Self> {
        let (name, transform) = (&field.name, field.transform);
        if transform == Transform::Unknown {
            return not_impl_err!(
                "writing to an Iceberg table whose partition field {name} has an unknown transform"
            );
        }
        let source = schema.field_by_id(field.source_id);
        let result = source.and_then(|source| transform.result_type(&source.field_type).ok());
        let (result, path) = match (result, path_to(field.source_id, schema.as_struct())) {
            _ if matches!(transform, Transform::Bucket(0) | Transform::Truncate(0)) => {
                return plan_err!("the partition field {name} has the invalid {transform}");
            }
            (Some(Type::Primitive(result)), Some(path)) => (result, path),
            // It outlives its source.
            _ if transform == Transform::Void => (PrimitiveType::Int, vec![]),
            _ => {
                return plan_err!(
                    "the partition field {name} has no source column that {transform} takes"
                );
            }
        };
        Ok(Self {
            field: field.clone(),
            result,
            path,
        })
    }

    /// Its value for each row of `batch`, whose columns have their stored types.
    pub(super) fn values(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let source = || self.source(batch);
        let hours = || -> Result<Int64Array> {
            Ok(integers(&source()?)?.unary(|micros| micros.div_euclid(MICROS_PER_HOUR)))
        };
        let days = || -> Result<Int32Array> {
            match source()?.as_primitive_opt::<Date32Type>() {
                Some(dates) => Ok(dates.reinterpret_cast()),
                None => hours()?.try_unary(|hours| self.narrow(hours.div_euclid(24))),
            }
        };
        let of_dates = |ordinal: fn(NaiveDate) -> i32| -> Result<ArrayRef> {
            let of_day = |day| date(day).map(ordinal).ok_or_else(|| self.out_of_range());
            Ok(Arc::new(days()?.try_unary::<_, Int32Type, _>(of_day)?))
        };
        match self.field.transform {
            Transform::Identity => source(),
            Transform::Year => of_dates(|date| date.year() - 1970),
            Transform::Month => of_dates(|date| (date.year() - 1970) * 12 + date.month0() as i32),
            Transform::Day => Ok(Arc::new(days()?.reinterpret_cast::<Date32Type>())),
            Transform::Hour => {
                let hours: Int32Array = hours()?.try_unary(|hours| self.narrow(hours))?;
                Ok(Arc::new(hours))
            }
            Transform::Bucket(count) => Ok(Arc::new(buckets(&source()?, count)?)),
            Transform::Truncate(width) => self.truncated(&source()?, width),
            Transform::Void | Transform::Unknown => {
                let values = arrow_type(&Type::Primitive(self.result.clone()))?;
                Ok(new_null_array(&values, batch.num_rows()))
            }
        }
    }

    fn source(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let missing = || internal_datafusion_err!("{} has no source", self.field.name);
        let (column, within) = self.path.split_first().ok_or_else(missing)?;
        let mut source = batch.column(*column).clone();
        for position in within {
            let parent = source.as_struct_opt().ok_or_else(missing)?;
            // A NULL struct may have anything in its fields.
            source = nullif(parent.column(*position), &is_null(parent)?)?;
        }
        Ok(source)
    }

    /// A result that wrapped around would make readers skip its file.
    fn out_of_range(&self) -> DataFusionError {
        let (name, transform) = (&self.field.name, self.field.transform);
        exec_datafusion_err!("a value is out of range for the partition field {name}, {transform}")
    }

    fn narrow(&self, value: i64) -> Result<i32> {
        i32::try_from(value).map_err(|_| self.out_of_range())
    }

    fn truncated(&self, source: &ArrayRef, width: u32) -> Result<ArrayRef> {
        let floor = |value: i64| {
            let floor = value.checked_sub(value.rem_euclid(width.into()));
            floor.ok_or_else(|| self.out_of_range())
        };
        Ok(match source.data_type() {
            DataType::Int32 => {
                let values = source.as_primitive::<Int32Type>();
                let floor = |value: i32| self.narrow(floor(value.into())?);
                Arc::new(values.try_unary::<_, Int32Type, _>(floor)?)
            }
            DataType::Decimal128(precision, scale) => {
                let values = source.as_primitive::<Decimal128Type>();
                let floors = values
                    .unary::<_, Decimal128Type>(|it| it.wrapping_sub(it.rem_euclid(width.into())))
                    .with_precision_and_scale(*precision, *scale)?;
                (floors.validate_decimal_precision(*precision)).map_err(|_| self.out_of_range())?;
                Arc::new(floors)
            }
            DataType::Utf8View => {
                let texts = source.as_string_view().iter();
                let cut = texts.map(|text| text.map(|text| text_prefix(text, width as usize)));
                Arc::new(cut.collect::<StringViewArray>())
            }
            DataType::BinaryView => {
                let values = source.as_binary_view().iter();
                let cut = values.map(|it| it.map(|bytes| bytes_prefix(bytes, width as usize)));
                Arc::new(cut.collect::<BinaryViewArray>())
            }
            _ => Arc::new(integers(source)?.try_unary::<_, Int64Type, _>(floor)?),
        })
    }

    /// `name=value`, as other writers name a partition's folder.
    pub(super) fn folder(&self, value: &ScalarValue) -> Result<String> {
        let shown = match (self.field.transform, value) {
            _ if value.is_null() => "null".to_owned(),
            (Transform::Year, ScalarValue::Int32(Some(years))) => format!("{:04}", 1970 + years),
            (Transform::Month, ScalarValue::Int32(Some(months))) => {
                let (year, month) = (1970 + months.div_euclid(12), 1 + months.rem_euclid(12));
                format!("{year:04}-{month:02}")
            }
            (Transform::Hour, ScalarValue::Int32(Some(hours))) => {
                let day = date(hours.div_euclid(24)).ok_or_else(|| self.out_of_range())?;
                format!("{day}-{:02}", hours.rem_euclid(24))
            }
            // A time that is beyond the calendar has no text.
            _ => array_value_to_string(&value.to_array()?, 0).unwrap_or_default(),
        };
        Ok(format!("{}={}", escaped(&self.field.name), escaped(&shown)))
    }
}

fn path_to(id: i32, within: &StructType) -> Option<Vec<usize>> {
    let mut fields = within.fields().iter().enumerate();
    fields.find_map(|(position, field)| match field.field_type.as_ref() {
        _ if field.id == id => Some(vec![position]),
        Type::Struct(inner) => Some([vec![position], path_to(id, inner)?].concat()),
        _ => None,
    })
}

fn date(day: i32) -> Option<NaiveDate> {
    NaiveDate::from_num_days_from_ce_opt(day.checked_add(EPOCH_FROM_CE)?)
}

fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for letter in text.chars() {
        if escaped.len() >= LONGEST_IN_FOLDER {
            break;
        }
        escaped.extend(utf8_percent_encode(
            letter.encode_utf8(&mut [0; 4]),
            ESCAPED,
        ));
    }
    escaped
}

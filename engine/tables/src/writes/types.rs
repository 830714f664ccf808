//! The types in which columns are written: those that other programs expect.

use std::mem::discriminant;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeBinaryBuilder, UInt64Array, make_array,
};
use datafusion::arrow::compute::{CastOptions, cast_with_options, take};
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::arrow::datatypes::IntervalUnit::MonthDayNano;
use datafusion::arrow::datatypes::TimeUnit::{Millisecond, Second};
use datafusion::arrow::datatypes::{
    Date64Type, Field, FieldRef, IntervalMonthDayNanoType, Schema, SchemaRef,
};
use datafusion::common::{Result, exec_datafusion_err, exec_err, not_impl_err};

/// Months, days and milliseconds, each in 32 bits without a sign.
const INTERVAL_BYTES: i32 = 12;
const NANOS_PER_MILLI: i64 = 1_000_000;
const MILLIS_PER_DAY: i64 = 86_400_000;

/// What a format makes of a type that has no children.
pub(crate) type LeafType = fn(&DataType) -> Result<DataType>;

pub(crate) fn unchanged(leaf: &DataType) -> Result<DataType> {
    Ok(leaf.clone())
}

/// As they are, these would be bare numbers to other readers, or unknown to them.
pub(super) fn declared_in_parquet(leaf: &DataType) -> Result<DataType> {
    Ok(match leaf {
        Timestamp(Second, zone) => Timestamp(Millisecond, zone.clone()),
        Time32(Second) => Time32(Millisecond),
        Date64 => Date32,
        Float16 => Float32,
        Interval(_) => Interval(MonthDayNano),
        Union(..) => {
            return not_impl_err!("a union in Parquet; write Arrow, or select its members");
        }
        other => other.clone(),
    })
}

/// The `parquet` crate cannot encode an interval with both months and days.
pub(super) fn encoded_in_parquet(leaf: &DataType) -> Result<DataType> {
    match leaf {
        Interval(_) => Ok(FixedSizeBinary(INTERVAL_BYTES)),
        other => declared_in_parquet(other),
    }
}

pub(super) fn ordinary_schema(schema: &Schema, leaf: LeafType) -> Result<SchemaRef> {
    let fields = schema.fields().iter().map(|it| ordinary_field(it, leaf));
    let fields: Vec<FieldRef> = fields.collect::<Result<_>>()?;
    let metadata = schema.metadata().clone();
    Ok(Arc::new(Schema::new_with_metadata(fields, metadata)))
}

fn ordinary_field(field: &Field, leaf: LeafType) -> Result<FieldRef> {
    let data_type = ordinary_type(field.data_type(), leaf)?;
    Ok(Arc::new(field.clone().with_data_type(data_type)))
}

/// Without views, dictionaries and runs, at any depth.
pub(crate) fn ordinary_type(data_type: &DataType, leaf: LeafType) -> Result<DataType> {
    let child = |field: &FieldRef| ordinary_field(field, leaf);
    Ok(match data_type {
        Utf8View => Utf8,
        BinaryView => Binary,
        Dictionary(_, values) => ordinary_type(values, leaf)?,
        RunEndEncoded(_, values) => ordinary_type(values.data_type(), leaf)?,
        List(item) | ListView(item) => List(child(item)?),
        LargeList(item) | LargeListView(item) => LargeList(child(item)?),
        FixedSizeList(item, length) => FixedSizeList(child(item)?, *length),
        Map(entries, is_sorted) => Map(child(entries)?, *is_sorted),
        Struct(fields) => Struct(fields.iter().map(child).collect::<Result<_>>()?),
        other => leaf(other)?,
    })
}

/// The same values in the type of `column`, or an error that names it.
pub(crate) fn convert(array: &ArrayRef, column: &Field) -> Result<ArrayRef> {
    converted(array, column.data_type()).map_err(|error| {
        let (name, cause) = (column.name(), error.message());
        exec_datafusion_err!("cannot write the column {name}: {cause}")
    })
}

fn converted(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let is_too_long = |bytes: usize| bytes > i32::MAX as usize;
    match (array.data_type(), to) {
        (from, _) if from == to => Ok(array.clone()),
        (Dictionary(..), _) => {
            let dictionary = array.as_any_dictionary();
            converted(&take(dictionary.values(), dictionary.keys(), None)?, to)
        }
        (RunEndEncoded(_, values), _) => converted(&cast(array, values.data_type())?, to),
        (ListView(item), _) => converted(&cast(array, &List(item.clone()))?, to),
        (LargeListView(item), _) => converted(&cast(array, &LargeList(item.clone()))?, to),
        (from, _) if to.is_nested() && discriminant(from) == discriminant(to) => nested(array, to),
        (Interval(_), FixedSizeBinary(_)) => packed(&cast(array, &Interval(MonthDayNano))?),
        (Date64, Date32) if has_time_of_day(array) => {
            exec_err!("a date in it has a time of day; cast it to DATE or TIMESTAMP")
        }
        (Utf8View, _) if is_too_long(array.as_string_view().total_bytes_len()) => too_long(),
        (BinaryView, _) if is_too_long(array.as_binary_view().total_bytes_len()) => too_long(),
        _ => cast(array, to),
    }
}

fn too_long() -> Result<ArrayRef> {
    exec_err!("one batch of it has over 2 GiB; lower datafusion.execution.batch_size")
}

pub(crate) fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let strict = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    Ok(cast_with_options(array, to, &strict)?)
}

fn nested(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let fields: &[FieldRef] = match to {
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => {
            std::slice::from_ref(item)
        }
        Struct(fields) => &fields[..],
        _ => &[],
    };
    // A slice of a list has the children of all its rows.
    let rows = UInt64Array::from_iter_values(0..array.len() as u64);
    let data = take(array, &rows, None)?.to_data();
    let mut children = vec![];
    for (child, field) in data.child_data().iter().zip(fields) {
        children.push(converted(&make_array(child.clone()), field.data_type())?.to_data());
    }
    let builder = data.into_builder().data_type(to.clone());
    Ok(make_array(builder.child_data(children).build()?))
}

fn has_time_of_day(dates: &ArrayRef) -> bool {
    let mut dates = dates.as_primitive::<Date64Type>().iter().flatten();
    dates.any(|millis| millis % MILLIS_PER_DAY != 0)
}

fn packed(intervals: &ArrayRef) -> Result<ArrayRef> {
    let mut packed = FixedSizeBinaryBuilder::with_capacity(intervals.len(), INTERVAL_BYTES);
    for interval in intervals.as_primitive::<IntervalMonthDayNanoType>() {
        let Some(interval) = interval else {
            packed.append_null();
            continue;
        };
        let millis = interval.nanoseconds / NANOS_PER_MILLI;
        let parts = [interval.months.into(), interval.days.into(), millis].map(u32::try_from);
        match parts {
            [Ok(months), Ok(days), Ok(millis)] if interval.nanoseconds % NANOS_PER_MILLI == 0 => {
                packed.append_value([months, days, millis].map(u32::to_le_bytes).concat())?
            }
            _ => {
                return exec_err!(
                    "an interval in Parquet has no negative part, whole milliseconds and at most 1193 hours; \
                     cast it to text, or write Arrow or a flat table"
                );
            }
        }
    }
    Ok(Arc::new(packed.finish()))
}

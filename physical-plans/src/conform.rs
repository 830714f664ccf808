//! Gives a file's column the type that it has in the table.
//!
//! DataFusion's `cast_column` minds the letter case of a struct's fields, and leaves maps and
//! lists of different kinds to Arrow, which falls back on the fields' positions.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, MapArray, StringArray, StructArray, make_array,
    new_null_array,
};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{cast, cast_with_options};
use arrow::datatypes::{DataType, FieldRef, Fields, Float64Type, Int64Type, TimeUnit};
use arrow::util::display::array_value_to_string;
use datafusion::common::format::DEFAULT_CAST_OPTIONS;
use datafusion::common::{Result, exec_datafusion_err, exec_err};

use crate::local_time::{offset_at_instant, offset_at_local, with_offset};
use crate::{ColumnMapping, with_leaf_types};

/// `array` in the type `to`. Structs are matched by name at any depth, and a field that `array`
/// lacks is NULL. A value that `to` cannot hold is an error.
pub fn conform(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    conform_in(array, to, None)
}

/// The same, where the clocks of `zone` relate instants to dates and plain times, as in a cast.
/// Without a zone, a plain timestamp is an instant that lacks its label.
pub fn conform_in(array: &ArrayRef, to: &DataType, zone: Option<&str>) -> Result<ArrayRef> {
    use DataType::*;
    let from = array.data_type();
    if from == to {
        return Ok(array.clone());
    } else if array.logical_null_count() == array.len() {
        return Ok(new_null_array(to, array.len()));
    }
    if let Some(zone) = zone
        && let Some(converted) = by_the_clocks(array, to, zone)?
    {
        return Ok(converted);
    }
    match (from, to) {
        (Dictionary(_, values), _) => conform_in(&strict_cast(array, values)?, to, zone),
        (_, Dictionary(_, values)) => strict_cast(&conform_in(array, values, zone)?, to),
        (Struct(_), Struct(fields)) => conform_struct(array.as_struct(), fields, zone),
        (Map(..), Map(entries, is_sorted)) => {
            conform_map(array.as_map(), entries, *is_sorted, zone)
        }
        (
            _,
            List(element)
            | LargeList(element)
            | FixedSizeList(element, _)
            | ListView(element)
            | LargeListView(element),
        ) => strict_cast(&with_element(array, element, zone)?, to),
        _ if to.is_nested() || (from.is_nested() && !to.is_string()) => {
            exec_err!("{from} cannot be read as {to}")
        }
        // Arrow's own cast to a finer unit wraps.
        (Date64, Timestamp(..)) => {
            let millis = strict_cast(array, &Timestamp(TimeUnit::Millisecond, None))?;
            conform(&millis, to)
        }
        (Timestamp(unit, _), Timestamp(finer, _)) if unit < finer => strict_cast(array, to)
            .map_err(|_| {
                exec_datafusion_err!(
                    "a time does not fit {to}; declare the column TIMESTAMP or TIMESTAMPTZ"
                )
            }),
        _ => {
            let converted = strict_cast(array, to)?;
            match first_changed(array, &converted)? {
                Some(row) => exec_err!(
                    "{to} cannot hold {} exactly; declare a type that can",
                    array_value_to_string(array.as_ref(), row)?
                ),
                None => Ok(converted),
            }
        }
    }
}

/// Whether the zone may decide what [`conform_in`] makes of `from`.
pub(crate) fn depends_on_zone(from: &DataType, to: &DataType) -> bool {
    match from.is_nested() {
        true => from != to && (has_instants(from) || has_instants(to)),
        false => has_instants(from) != has_instants(to),
    }
}

fn has_instants(data_type: &DataType) -> bool {
    let mut found = false;
    with_leaf_types(data_type, &mut |leaf| {
        found |= match leaf {
            DataType::Dictionary(_, values) => has_instants(values),
            _ => matches!(leaf, DataType::Timestamp(_, Some(_))),
        };
        leaf.clone()
    });
    found
}

/// `None` unless one of the two types is an instant, and the other a reading of the clocks.
fn by_the_clocks(array: &ArrayRef, to: &DataType, zone: &str) -> Result<Option<ArrayRef>> {
    use DataType::*;
    Ok(Some(match (array.data_type(), to) {
        (Timestamp(_, None) | Date32 | Date64, Timestamp(unit, Some(_))) => {
            let local = conform(array, &Timestamp(*unit, None))?;
            let ticks = moved(&local, *unit, zone, |zone, at| -offset_at_local(zone, at))?;
            strict_cast(&ticks, to)?
        }
        (
            Timestamp(unit, Some(_)),
            Timestamp(_, None) | Date32 | Date64 | Time32(_) | Time64(_),
        ) => {
            let ticks = moved(array, *unit, zone, offset_at_instant)?;
            conform(&strict_cast(&ticks, &Timestamp(*unit, None))?, to)?
        }
        (Utf8 | LargeUtf8 | Utf8View, Timestamp(_, Some(_))) if zone != "UTC" => {
            let (texts, mut instants) = (strict_cast(array, &Utf8View)?, vec![]);
            for text in texts.as_string_view() {
                instants.push(match text {
                    Some(text) => with_offset(text, zone)?.or_else(|| Some(text.to_owned())),
                    None => None,
                });
            }
            let instants: ArrayRef = Arc::new(StringArray::from(instants));
            strict_cast(&instants, to)?
        }
        _ => return Ok(None),
    }))
}

/// The numbers in `times`, each later by the seconds that `shift` gives for its own second.
fn moved(
    times: &ArrayRef,
    unit: TimeUnit,
    zone: &str,
    shift: fn(Tz, i64) -> i64,
) -> Result<ArrayRef> {
    let ticks = strict_cast(times, &DataType::Int64)?;
    if zone == "UTC" {
        return Ok(ticks);
    }
    let zone: Tz = zone.parse()?;
    let second: i64 = match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    };
    let later: Int64Array = ticks.as_primitive::<Int64Type>().try_unary(|tick: i64| {
        let later = tick.checked_add(shift(zone, tick.div_euclid(second)) * second);
        later.ok_or_else(|| exec_datafusion_err!("a time is out of range in the zone {zone}"))
    })?;
    Ok(Arc::new(later))
}

fn strict_cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let converted = cast_with_options(array.as_ref(), to, &DEFAULT_CAST_OPTIONS);
    Ok(converted?)
}

fn conform_struct(array: &StructArray, fields: &Fields, zone: Option<&str>) -> Result<ArrayRef> {
    let (mapping, rows) = (ColumnMapping::of(fields), array.len());
    let child = |field: &FieldRef| match mapping.find_field(field.name(), array.fields())? {
        Some(position) => conform_in(array.column(position), field.data_type(), zone),
        None => Ok(new_null_array(field.data_type(), rows)),
    };
    let children = fields.iter().map(child).collect::<Result<_>>()?;
    let nulls = array.nulls().cloned();
    let conformed = StructArray::try_new_with_length(fields.clone(), children, nulls, rows)?;
    Ok(Arc::new(conformed))
}

/// The key comes first and the value second, whatever a writer has named them.
fn conform_map(
    map: &MapArray,
    entries: &FieldRef,
    is_sorted: bool,
    zone: Option<&str>,
) -> Result<ArrayRef> {
    let DataType::Struct(pair) = entries.data_type() else {
        return exec_err!("a map's entries are not a struct");
    };
    let children = map.entries().columns().iter().zip(pair.iter());
    let children = children.map(|(child, field)| conform_in(child, field.data_type(), zone));
    let pairs = StructArray::try_new(pair.clone(), children.collect::<Result<_>>()?, None)?;
    let (offsets, nulls) = (map.offsets().clone(), map.nulls().cloned());
    let conformed = MapArray::try_new(entries.clone(), offsets, pairs, nulls, is_sorted)?;
    Ok(Arc::new(conformed))
}

/// The same kind of list, of `element`.
fn with_element(list: &ArrayRef, element: &FieldRef, zone: Option<&str>) -> Result<ArrayRef> {
    use DataType::*;
    let data_type = match list.data_type() {
        List(_) => List(element.clone()),
        LargeList(_) => LargeList(element.clone()),
        FixedSizeList(_, length) => FixedSizeList(element.clone(), *length),
        ListView(_) => ListView(element.clone()),
        LargeListView(_) => LargeListView(element.clone()),
        other => return exec_err!("{other} cannot be read as a list"),
    };
    let data = list.to_data();
    let values = make_array(data.child_data()[0].clone());
    let values = conform_in(&values, element.data_type(), zone)?.to_data();
    let list = data.into_builder().data_type(data_type);
    Ok(make_array(list.child_data(vec![values]).build()?))
}

/// Arrow's casts between numbers drop digits without an error.
fn first_changed(array: &ArrayRef, converted: &ArrayRef) -> Result<Option<usize>> {
    let (from, to) = (array.data_type(), converted.data_type());
    if from.is_floating() && to.is_integer() {
        let doubles = cast(array.as_ref(), &DataType::Float64)?;
        let mut doubles = doubles.as_primitive::<Float64Type>().iter();
        return Ok(doubles.position(|value| value.is_some_and(|value| value.fract() != 0.0)));
    }
    let may_round = (from.is_integer() && to.is_floating())
        || (from.is_decimal() && (to.is_decimal() || to.is_integer()));
    if !may_round {
        return Ok(None);
    }
    let changed = distinct(array, &cast(converted.as_ref(), from)?)?;
    Ok(changed.values().set_indices().next())
}

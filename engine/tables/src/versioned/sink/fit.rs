//! Gives rows the types of a table, and fails rather than change a value.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, UInt64Array, new_null_array,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::{is_null, nullif, take};
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::arrow::datatypes::{Decimal128Type, Field, Fields};
use datafusion::common::{Result, exec_datafusion_err, exec_err};

use crate::writes::{cast, convert, ordinary_type, unchanged};

/// Whether rows of `given` are meant for `columns`: the same names at every depth, and types of
/// the same kinds.
pub(super) fn are_alike(given: &Fields, columns: &Fields) -> bool {
    let same =
        |a: &Field, b: &Field| a.name() == b.name() && is_alike(a.data_type(), b.data_type());
    given.len() == columns.len() && given.iter().zip(columns).all(|(a, b)| same(a, b))
}

fn is_alike(given: &DataType, column: &DataType) -> bool {
    match (given, column) {
        (Null, _) | (Date32 | Date64, Date32) | (Time32(_) | Time64(_), Time64(_)) => true,
        (Dictionary(_, values), _) => is_alike(values, column),
        (RunEndEncoded(_, values), _) => is_alike(values.data_type(), column),
        (Struct(a), Struct(b)) => are_alike(a, b),
        (
            List(a) | LargeList(a) | ListView(a) | LargeListView(a) | FixedSizeList(a, _),
            List(b),
        ) => is_alike(a.data_type(), b.data_type()),
        (Map(a, _), Map(b, _)) => match (a.data_type(), b.data_type()) {
            (Struct(a), Struct(b)) => {
                (a.iter().zip(b)).all(|(a, b)| is_alike(a.data_type(), b.data_type()))
            }
            _ => false,
        },
        (Timestamp(_, a), Timestamp(_, b)) => a.is_some() == b.is_some(),
        (a, b) => {
            a == b
                || (a.is_numeric() && b.is_numeric())
                || (a.is_string() && b.is_string())
                || (a.is_binary() && b.is_binary())
        }
    }
}

/// The same values in the type of `column`, whose nested fields go by position.
pub(super) fn fit(array: &ArrayRef, column: &Field) -> Result<ArrayRef> {
    let array = match array.data_type() == column.data_type() {
        true => array.clone(),
        false => {
            let ordinary = ordinary_type(array.data_type(), unchanged)?;
            convert(array, &Field::new(column.name(), ordinary, true))?
        }
    };
    fitted(&array, column, column.name(), 0)
}

/// `absent` of the NULLs only stand for structs that are NULL.
fn fitted(array: &ArrayRef, field: &Field, name: &str, absent: usize) -> Result<ArrayRef> {
    if !field.is_nullable() && array.logical_null_count() > absent {
        return exec_err!("cannot write NULL to the column {name}, which is NOT NULL");
    }
    let within = |field: &Field| format!("{name}.{}", field.name());
    Ok(match (array.data_type(), field.data_type()) {
        (Null, to) => new_null_array(to, array.len()),
        (Struct(_), Struct(fields)) => Arc::new(fitted_struct(array.as_struct(), fields, name)?),
        (LargeList(item) | FixedSizeList(item, _), List(_)) => {
            fitted(&cast(array, &List(item.clone()))?, field, name, absent)?
        }
        (List(_), List(item)) => {
            let lists = array.as_list::<i32>();
            let (offsets, items) = items_of(lists.offsets(), lists.nulls(), lists.values())?;
            let (items, nulls) = (fitted(&items, item, &within(item), 0)?, lists.nulls());
            Arc::new(ListArray::try_new(
                item.clone(),
                offsets,
                items,
                nulls.cloned(),
            )?)
        }
        (Map(..), Map(entry, is_sorted)) => {
            let maps = array.as_map();
            let entries: ArrayRef = Arc::new(maps.entries().clone());
            let (offsets, entries) = items_of(maps.offsets(), maps.nulls(), &entries)?;
            let entries = fitted(&entries, entry, name, 0)?.as_struct().clone();
            let (entry, nulls) = (entry.clone(), maps.nulls().cloned());
            Arc::new(MapArray::try_new(
                entry, offsets, entries, nulls, *is_sorted,
            )?)
        }
        (_, to) => fitted_leaf(array, to).map_err(|error| {
            exec_datafusion_err!("cannot write the column {name}: {}", error.message())
        })?,
    })
}

fn fitted_struct(structs: &StructArray, fields: &Fields, name: &str) -> Result<StructArray> {
    let (absent, mut children) = (structs.null_count(), vec![]);
    for (child, field) in structs.columns().iter().zip(fields) {
        // What lies under a NULL is no value of the table.
        let child = match absent > 0 {
            true => nullif(child, &is_null(structs)?)?,
            false => child.clone(),
        };
        let name = format!("{name}.{}", field.name());
        children.push(fitted(&child, field, &name, absent)?);
    }
    let (fields, nulls) = (fields.clone(), structs.nulls().cloned());
    let structs = StructArray::try_new_with_length(fields, children, nulls, structs.len());
    Ok(structs?)
}

/// Only the items that some list has. A slice has those of all its rows, and a NULL may have some.
fn items_of(
    offsets: &OffsetBuffer<i32>,
    nulls: Option<&NullBuffer>,
    items: &ArrayRef,
) -> Result<(OffsetBuffer<i32>, ArrayRef)> {
    let ranges = || {
        (0..offsets.len() - 1).map(move |row| match nulls.is_some_and(|it| it.is_null(row)) {
            true => 0..0,
            false => offsets[row] as usize..offsets[row + 1] as usize,
        })
    };
    let kept = OffsetBuffer::<i32>::from_lengths(ranges().map(|range| range.len()));
    let items = match kept[kept.len() - 1] as usize == items.len() {
        true => items.clone(),
        false => {
            let positions = ranges().flatten().map(|position| position as u64);
            take(items, &UInt64Array::from_iter_values(positions), None)?
        }
    };
    Ok((kept, items))
}

fn fitted_leaf(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let from = array.data_type();
    let fitted = cast(array, to)?;
    let may_round = from != to && (from.is_numeric() || from.is_temporal());
    if may_round && cast(&fitted, from)?.to_data() != array.to_data() {
        return exec_err!("a value in it would be rounded to fit {to}; round or cast it first");
    }
    // Parquet would cut off the digits that are too many.
    if let Decimal128(precision, _) = to {
        let decimals = fitted.as_primitive::<Decimal128Type>();
        decimals.validate_decimal_precision(*precision)?;
    }
    Ok(fitted)
}

//! One type for a column that two files have.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields};

/// The type that holds the values of both. Structs and lists merge; text holds the rest.
pub fn common_type(a: &DataType, b: &DataType) -> DataType {
    use DataType::{Date32, Float64, Int64, List, Null, Struct, Timestamp, Utf8View};
    match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Int64, Float64) | (Float64, Int64) => Float64,
        (Date32, time @ Timestamp(_, None)) | (time @ Timestamp(_, None), Date32) => time.clone(),
        (Timestamp(a, zone), Timestamp(b, other_zone)) if zone == other_zone => {
            Timestamp(*a.max(b), zone.clone())
        }
        (List(a), List(b)) => List(Arc::new(common_field(a, b))),
        (Struct(a), Struct(b)) => Struct(common_fields(a, b)),
        _ => Utf8View,
    }
}

fn common_field(a: &Field, b: &Field) -> Field {
    Field::new(a.name(), common_type(a.data_type(), b.data_type()), true)
}

fn common_fields(a: &Fields, b: &Fields) -> Fields {
    let positions = positions_by_name(a);
    let mut merged = a.to_vec();
    for field in b {
        match positions.get(field.name()) {
            Some(&at) => merged[at] = Arc::new(common_field(&a[at], field)),
            None => merged.push(Arc::clone(field)),
        }
    }
    merged.into()
}

pub(crate) fn positions_by_name(fields: &Fields) -> HashMap<String, usize> {
    fields
        .iter()
        .enumerate()
        .map(|(at, field)| (field.name().clone(), at))
        .collect()
}

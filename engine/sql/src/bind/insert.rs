//! What an `INSERT` refuses, although `CAST` would do it.

use datafusion::arrow::datatypes::DataType::{self, FixedSizeList, LargeList, List, Map, Struct};
use datafusion::arrow::datatypes::Field;
use datafusion::common::{Result, plan_err};

/// A cast matches the fields of structs by name, and drops those that `column` lacks.
pub(super) fn check_loses_no_field(given: &DataType, column: &Field) -> Result<()> {
    match lost_field(given, column.data_type()) {
        Some(field) => plan_err!(
            "cannot insert into the column {}, which has no field {field}",
            column.name()
        ),
        None => Ok(()),
    }
}

fn lost_field<'a>(given: &'a DataType, column: &DataType) -> Option<&'a str> {
    match (given, column) {
        (Struct(given), Struct(kept)) => given.iter().find_map(|it| match kept.find(it.name()) {
            Some((_, kept)) => lost_field(it.data_type(), kept.data_type()),
            None => Some(it.name().as_str()),
        }),
        (
            List(given) | LargeList(given) | FixedSizeList(given, _),
            List(kept) | LargeList(kept) | FixedSizeList(kept, _),
        ) => lost_field(given.data_type(), kept.data_type()),
        // Keys and values go by position.
        (Map(given, _), Map(kept, _)) => match (given.data_type(), kept.data_type()) {
            (Struct(given), Struct(kept)) => (given.iter().zip(kept))
                .find_map(|(given, kept)| lost_field(given.data_type(), kept.data_type())),
            _ => None,
        },
        _ => None,
    }
}

//! Hive partitions: columns that a file gets from `name=value` folders.

use datafusion::arrow::compute::kernels::cast_utils::Parser;
use datafusion::arrow::datatypes::{DataType, Date32Type};
use nearside_physical_plans::PartitionValues;
use percent_encoding::percent_decode_str;

pub(crate) const NULL_FOLDER_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";

pub(crate) fn partition_values(folders: &[String]) -> PartitionValues {
    let unescaped = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let pairs = folders
        .iter()
        .filter_map(|folder| folder.split_once('='))
        .filter(|(name, _)| !name.is_empty());
    pairs
        .map(|(name, value)| {
            (
                unescaped(name),
                (value != NULL_FOLDER_VALUE).then(|| unescaped(value)),
            )
        })
        .collect()
}

/// A type only where it loses nothing: `007` stays text.
pub(crate) fn partition_type(values: &[&str]) -> DataType {
    let all = |is: fn(&str) -> bool| !values.is_empty() && values.iter().all(|value| is(value));
    if all(|value| {
        value
            .parse::<i64>()
            .is_ok_and(|number| number.to_string() == value)
    }) {
        DataType::Int64
    } else if all(|value| {
        value.len() == 10 && value.matches('-').count() == 2 && Date32Type::parse(value).is_some()
    }) {
        DataType::Date32
    } else {
        DataType::Utf8View
    }
}

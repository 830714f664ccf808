//! Partition values and statistics, as the log spells them.

use chrono::{DateTime, Datelike};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, exec_err};
use delta_kernel::KernelError;
use delta_kernel::expressions::Scalar;
use delta_kernel::partition::serialization::serialize_partition_value;
use serde_json::Value;

use crate::versioned::ColumnMetrics;

/// As in Spark.
const BOUND_CHARACTERS: usize = 32;
const MILLIS_PER_DAY: i64 = 86_400_000;

/// The value of the partition column `column`. `None` is NULL.
pub(super) fn partition_text(value: &ScalarValue, column: &str) -> Result<Option<String>> {
    if value.is_null() {
        return Ok(None);
    }
    let unfit = |cause: KernelError| {
        exec_datafusion_err!("cannot write the partition column {column}: {cause}")
    };
    let scalar = match value {
        ScalarValue::Boolean(Some(it)) => Scalar::Boolean(*it),
        ScalarValue::Int8(Some(it)) => Scalar::Byte(*it),
        ScalarValue::Int16(Some(it)) => Scalar::Short(*it),
        ScalarValue::Int32(Some(it)) => Scalar::Integer(*it),
        ScalarValue::Int64(Some(it)) => Scalar::Long(*it),
        ScalarValue::Float32(Some(it)) => Scalar::Float(*it),
        ScalarValue::Float64(Some(it)) => Scalar::Double(*it),
        ScalarValue::Utf8(Some(it)) => Scalar::String(it.clone()),
        ScalarValue::Binary(Some(it)) => Scalar::Binary(it.clone()),
        ScalarValue::Date32(Some(it)) => Scalar::Date(*it),
        ScalarValue::TimestampMicrosecond(Some(it), Some(_)) => Scalar::Timestamp(*it),
        ScalarValue::TimestampMicrosecond(Some(it), None) => Scalar::TimestampNtz(*it),
        ScalarValue::Decimal128(Some(it), precision, scale) => {
            Scalar::decimal(*it, *precision, *scale as u8).map_err(unfit)?
        }
        other => {
            return exec_err!(
                "cannot partition by {column}, which is {}",
                other.data_type()
            );
        }
    };
    match serialize_partition_value(&scalar).map_err(unfit)? {
        None => exec_err!(
            "the partition column {column} has an empty value, which Delta would read as NULL; \
             write NULL or another value"
        ),
        text => Ok(text),
    }
}

/// A file's statistics as JSON, which is put together here so that decimals keep all their digits.
pub(super) fn statistics<'a>(
    rows: u64,
    columns: impl Iterator<Item = (&'a Field, &'a ColumnMetrics)>,
) -> String {
    let (mut lows, mut highs, mut nulls) = (vec![], vec![], vec![]);
    // A struct's entries would be those of its fields.
    for (column, metrics) in columns.filter(|it| !matches!(it.0.data_type(), DataType::Struct(_))) {
        let name = Value::from(column.name().as_str());
        let entry = |value: String| format!("{name}:{value}");
        nulls.push(entry(metrics.nulls.to_string()));
        // Readers sort NaN among the numbers, each in its own way.
        if let (Some((least, greatest)), None | Some(0)) = (&metrics.bounds, metrics.nans) {
            lows.extend(bound(least, false).map(entry));
            highs.extend(bound(greatest, true).map(entry));
        }
    }
    let [lows, highs, nulls] = [lows, highs, nulls].map(|entries| entries.join(","));
    format!(
        r#"{{"numRecords":{rows},"minValues":{{{lows}}},"maxValues":{{{highs}}},"nullCount":{{{nulls}}}}}"#
    )
}

/// `value` or a bound beyond it, as JSON. `None` if readers could not be trusted with it.
fn bound(value: &ScalarValue, is_upper: bool) -> Option<String> {
    let number = |it: f64| it.is_finite().then(|| Value::from(it).to_string());
    let time = |millis: i64, format: &str| {
        let time = DateTime::from_timestamp_millis(millis)?;
        let has_four_digits = (1..=9999).contains(&time.year());
        has_four_digits.then(|| format!("\"{}\"", time.format(format)))
    };
    match value {
        ScalarValue::Int8(it) => it.map(|it| it.to_string()),
        ScalarValue::Int16(it) => it.map(|it| it.to_string()),
        ScalarValue::Int32(it) => it.map(|it| it.to_string()),
        ScalarValue::Int64(it) => it.map(|it| it.to_string()),
        // With all its digits, it stays a bound when the column is widened.
        ScalarValue::Float32(Some(it)) => number(f64::from(*it)),
        ScalarValue::Float64(Some(it)) => number(*it),
        ScalarValue::Decimal128(..) => partition_text(value, "").ok()?,
        ScalarValue::Utf8(Some(text)) => Some(Value::from(shortened(text, is_upper)?).to_string()),
        ScalarValue::Date32(Some(days)) => time(i64::from(*days) * MILLIS_PER_DAY, "%Y-%m-%d"),
        // Readers expect milliseconds.
        ScalarValue::TimestampMicrosecond(Some(micros), zone) => {
            let millis = micros.div_euclid(1000) + i64::from(is_upper && micros % 1000 != 0);
            match zone {
                Some(_) => time(millis, "%Y-%m-%dT%H:%M:%S%.3fZ"),
                None => time(millis, "%Y-%m-%dT%H:%M:%S%.3f"),
            }
        }
        _ => None,
    }
}

fn shortened(text: &str, is_upper: bool) -> Option<String> {
    let mut start: String = text.chars().take(BOUND_CHARACTERS).collect();
    if !is_upper || start.len() == text.len() {
        return Some(start);
    }
    loop {
        if let Some(next) = char::from_u32(u32::from(start.pop()?) + 1) {
            start.push(next);
            return Some(start);
        }
    }
}

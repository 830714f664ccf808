//! Reads partition values, which a Delta log has as text.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, Decimal128Array, MapArray, StringArray,
    new_null_array,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;

use super::schema::Layout;

/// Each partition column's position, with its value in each file.
pub(super) type Partitions = Vec<(usize, ArrayRef)>;

/// `files` has each file's texts by physical name.
pub(super) fn partition_values(files: &MapArray, layout: &Layout) -> Result<Partitions, String> {
    let (keys, values) = (files.keys(), files.values());
    let Some((keys, values)) = keys
        .as_string_opt::<i32>()
        .zip(values.as_string_opt::<i32>())
    else {
        return Err("its partition values are not text".to_owned());
    };
    let mut partitions = vec![];
    for (column, logged) in layout.logged.iter().enumerate() {
        if !logged.is_partition {
            continue;
        }
        let field = layout.field(column);
        let is_text = matches!(field.data_type(), DataType::Utf8View | DataType::BinaryView);
        let is_null =
            |text: &str| text.is_empty() || !is_text && text == "__HIVE_DEFAULT_PARTITION__";
        let texts = files.value_offsets().windows(2).map(|ends| {
            let mut entries = ends[0] as usize..ends[1] as usize;
            let at =
                entries.find(|&at| keys.value(at).eq_ignore_ascii_case(&logged.physical_name))?;
            (values.is_valid(at).then(|| values.value(at))).filter(|text| !is_null(text))
        });
        let texts: StringArray = texts.collect();
        let (name, data_type) = (field.name(), field.data_type());
        let typed = typed(&texts, data_type).ok_or_else(|| {
            format!("partitioning by an interval or a nested value ({name}) is not supported")
        })?;
        if typed.null_count() > texts.null_count()
            && let Some(file) = (0..texts.len()).find(|&it| typed.is_null(it) && texts.is_valid(it))
        {
            let text = texts.value(file);
            return Err(format!(
                "'{text}' is not a value of the partition column {name}"
            ));
        }
        partitions.push((column, typed));
    }
    Ok(partitions)
}

/// NULL where a text is no value of the type. A timestamp without an offset is in UTC.
fn typed(texts: &StringArray, data_type: &DataType) -> Option<ArrayRef> {
    Some(match *data_type {
        DataType::Null => new_null_array(data_type, texts.len()),
        DataType::Interval(_) | DataType::Duration(_) => return None,
        _ if data_type.is_nested() => return None,
        DataType::BinaryView => {
            let bytes = |text: &str| unescaped(text).unwrap_or_else(|| text.as_bytes().to_vec());
            Arc::new(BinaryViewArray::from_iter(
                texts.iter().map(|text| text.map(bytes)),
            ))
        }
        DataType::Decimal128(precision, scale) => {
            let values: Decimal128Array = texts.iter().map(|text| decimal(text?, scale)).collect();
            let values = values.null_if_overflow_precision(precision);
            Arc::new(values.with_data_type(data_type.clone()))
        }
        _ => cast(texts, data_type).ok()?,
    })
}

/// Spark writes bytes as the text that they spell. delta-rs writes `\u00XX` for each.
fn unescaped(text: &str) -> Option<Vec<u8>> {
    let byte = |escape: &[u8]| {
        let digits = str::from_utf8(escape.strip_prefix(b"\\u00")?).ok()?;
        u8::from_str_radix(digits, 16)
            .ok()
            .filter(|_| digits.len() == 2)
    };
    text.as_bytes().chunks(6).map(byte).collect()
}

/// Java writes some with an exponent, such as `0E-18`. A widened column has them at older scales.
fn decimal(text: &str, scale: i8) -> Option<i128> {
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let exponent = i64::from(exponent.parse::<i16>().ok()?);
    let shift = i64::from(scale) + exponent - fraction.len() as i64;
    let factor = 10_i128.checked_pow(shift.unsigned_abs().try_into().ok()?)?;
    match shift >= 0 {
        true => digits.checked_mul(factor),
        false => (digits % factor == 0).then_some(digits / factor),
    }
}

//! Names the partition folders of rows, as Hive does.

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, StringArray, StringBuilder};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::{Result, plan_err};

use super::types::{convert, ordinary_type, unchanged};
use crate::partitions::NULL_FOLDER_VALUE;

/// What Hive escapes, beside the control characters.
const ESCAPED: &str = "\"#%'*/:=?[\\]^{";
/// Listings skip a folder whose name ends so.
const HIDING_ENDINGS: [&str; 2] = ["._COPYING_", "_$folder$"];
const FORMATS: FormatOptions<'static> = FormatOptions::new()
    .with_display_error(false)
    .with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.f"))
    .with_timestamp_tz_format(Some("%Y-%m-%d %H:%M:%S%.f%:z"));

/// `column` in the type that its folders hold, if they can.
pub(super) fn partition_column(column: &Field) -> Result<Field> {
    use DataType::{Boolean, Date32, Date64, Null, Time32, Time64, Timestamp, Utf8};
    let name = column.name();
    let data_type = match ordinary_type(column.data_type(), unchanged)? {
        _ if name.is_empty() => return plan_err!("a partition column needs a name"),
        Null => Utf8,
        Date64 => Date32,
        plain @ (Boolean | Date32 | Time32(_) | Time64(_) | Timestamp(..)) => plain,
        plain if plain.is_numeric() || plain.is_string() => plain,
        other => {
            return plan_err!(
                "cannot partition by {name}, since a folder's name holds no {other}; cast it to text"
            );
        }
    };
    Ok(Field::new(name, data_type, true))
}

/// For each row, a path such as `day=2024-01-31/shop=a%2Fb/`.
pub(super) fn folders_of(batch: &RecordBatch, columns: &[(usize, Field)]) -> Result<StringArray> {
    let mut arrays = vec![];
    for (position, column) in columns {
        arrays.push(in_utc(convert(batch.column(*position), column)?, column)?);
    }
    let mut levels = vec![];
    for (array, (_, column)) in arrays.iter().zip(columns) {
        let formatter = ArrayFormatter::try_new(array, &FORMATS)?;
        levels.push((folder_start(column.name()), array, formatter));
    }
    let (mut paths, mut path, mut text) = (StringBuilder::new(), String::new(), String::new());
    for row in 0..batch.num_rows() {
        path.clear();
        for (start, array, formatter) in &levels {
            path.push_str(start);
            if array.is_null(row) {
                path.push_str(NULL_FOLDER_VALUE);
            } else {
                text.clear();
                formatter.value(row).write(&mut text)?;
                if array.data_type().is_floating() && text.ends_with("inf") {
                    text.replace_range(text.len() - "inf".len().., "Infinity");
                }
                push_value(&mut path, &text);
            }
            path.push('/');
        }
        paths.append_value(&path);
    }
    Ok(paths.finish())
}

/// The path of a row whose partition columns are all NULL.
pub(super) fn null_folders(columns: &[(usize, Field)]) -> String {
    let mut path = String::new();
    for (_, column) in columns {
        path += &folder_name(column.name(), None);
        path.push('/');
    }
    path
}

/// One level, such as `shop=a%2Fb`.
pub(crate) fn folder_name(column: &str, value: Option<&str>) -> String {
    let mut name = folder_start(column);
    match value {
        Some(value) => push_value(&mut name, value),
        None => name.push_str(NULL_FOLDER_VALUE),
    }
    name
}

/// So that an instant has one folder, whatever the session's zone.
fn in_utc(array: ArrayRef, column: &Field) -> Result<ArrayRef> {
    let DataType::Timestamp(unit, Some(_)) = column.data_type() else {
        return Ok(array);
    };
    let utc = DataType::Timestamp(*unit, Some("+00:00".into()));
    convert(&array, &column.clone().with_data_type(utc))
}

fn folder_start(name: &str) -> String {
    let mut start = String::new();
    push_escaped(&mut start, name, name.starts_with('.').then_some(0));
    start + "="
}

/// Readers look for their special names before they undo escapes, so one more keeps a value plain.
fn push_value(path: &mut String, value: &str) {
    let also_at = if value == NULL_FOLDER_VALUE || value.eq_ignore_ascii_case("null") {
        Some(0)
    } else {
        let is_hiding = HIDING_ENDINGS.iter().any(|end| value.ends_with(end));
        is_hiding.then(|| value.len() - 1)
    };
    push_escaped(path, value, also_at);
}

fn push_escaped(path: &mut String, text: &str, also_at: Option<usize>) {
    for (at, character) in text.char_indices() {
        if character.is_ascii_control() || ESCAPED.contains(character) || also_at == Some(at) {
            path.push_str(&format!("%{:02X}", u32::from(character)));
        } else {
            path.push(character);
        }
    }
}

//! Where a table's column comes from in one file. Everything that reads or prunes asks here.

use std::borrow::Cow;

use arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, ScalarValue, exec_err};
use percent_encoding::percent_decode_str;

use super::{PartitionValues, TableFile};
use crate::local_time::with_offset;
use crate::{ColumnMapping, FieldMapping, Fragment, StructField, conform};

pub(super) enum Origin {
    Stored(usize),
    Constant(ScalarValue),
}

/// Undoes the escapes in a folder's name or value. A `+` is no space, and a `%` that does not
/// escape UTF-8 stands for itself.
pub fn unescape_folder(text: &str) -> Cow<'_, str> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.unwrap_or(Cow::Borrowed(text))
}

impl ColumnMapping {
    /// What `folders` give `column`, if one of them names it.
    pub fn folder_value(
        &self,
        folders: &PartitionValues,
        column: &Field,
    ) -> Result<Option<ScalarValue>> {
        let Some(position) = self.find(column.name(), folders.iter().map(|(name, _)| name))? else {
            return Ok(None);
        };
        let ((name, text), wanted) = (&folders[position], column.data_type());
        // DuckDB has written NULL as that word, and scripts write it as nothing.
        let is_null = |text: &str| !is_text(wanted) && matches!(text, "NULL" | "null" | "");
        let Some(text) = text.as_deref().filter(|text| !is_null(text)) else {
            return ScalarValue::try_from(wanted).map(Some);
        };
        let text = unescape_folder(text);
        let plain = match (wanted, &self.zone) {
            (DataType::Timestamp(_, Some(_)), Some(zone)) => with_offset(&text, zone)?,
            _ => without_exponent(&text).filter(|_| wanted.is_decimal()),
        };
        match ScalarValue::try_from_string(plain.unwrap_or_else(|| text.to_string()), wanted) {
            Ok(value) => Ok(Some(value)),
            Err(_) => exec_err!("the folder {name}={text} does not hold a value of type {wanted}"),
        }
    }
}

/// Java writes a small decimal as `1.5E-8`, and zero as `0E-18`. Arrow's cast takes neither.
fn without_exponent(text: &str) -> Option<String> {
    let (digits, exponent) = text.split_once("E-")?;
    let (sign, digits) = digits.split_at(usize::from(digits.starts_with('-')));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let zeros = usize::from(exponent.parse::<u8>().ok()?).checked_sub(whole.len())?;
    Some(format!("{sign}0.{}{whole}{fraction}", "0".repeat(zeros)))
}

fn is_text(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => is_text(values),
        other => other.is_string() || other.is_binary(),
    }
}

impl TableFile {
    pub(super) fn origin(&self, fragment: &Fragment, field: &Field) -> Result<Origin> {
        let origin = match fragment.struct_fields.get(field.name()) {
            Some(wanted) => self.field_origin(&fragment.mapping, wanted, field),
            None => self.column_origin(&fragment.mapping, field),
        };
        origin.map_err(|error| self.data.object.unreadable(error.message()))
    }

    /// A partition value wins over a stored column. A column that is in neither is NULL or its default.
    fn column_origin(&self, mapping: &ColumnMapping, field: &Field) -> Result<Origin> {
        if let Some(logged) = mapping.fields.get(field.name()) {
            return self.logged_origin(logged, field);
        }
        if let Some(value) = mapping.folder_value(&self.partition, field)? {
            return Ok(Origin::Constant(value));
        }
        // It spares the search of a wide file.
        if let Some(exact) = self.data.column_named(field.name()) {
            return Ok(Origin::Stored(exact));
        }
        match mapping.find_field(field.name(), self.data.schema().fields())? {
            Some(column) => Ok(Origin::Stored(column)),
            None => ScalarValue::try_from(field.data_type()).map(Origin::Constant),
        }
    }

    /// `field` is the column that stands for `wanted`.
    fn field_origin(
        &self,
        mapping: &ColumnMapping,
        wanted: &StructField,
        field: &Field,
    ) -> Result<Origin> {
        let root = match self.column_origin(mapping, &wanted.root)? {
            Origin::Stored(root) => root,
            Origin::Constant(value) => {
                let value = wanted.take_from(&value.to_array()?)?;
                return ScalarValue::try_from_array(value.as_ref(), 0).map(Origin::Constant);
            }
        };
        let (name, stored) = (wanted.root.name(), self.data.field(root).data_type());
        let column = if stored.is_nested() {
            (self.data).column_within(root, wanted, mapping.fields.get(name))?
        } else if stored.is_null() || self.has_only_nulls(root) {
            // A writer that has seen only NULLs gives them any type.
            None
        } else {
            let table_type = wanted.root.data_type();
            return exec_err!("column {name} is {stored} where the table has {table_type}");
        };
        match column {
            Some(column) => Ok(Origin::Stored(column)),
            None => ScalarValue::try_from(field.data_type()).map(Origin::Constant),
        }
    }

    fn logged_origin(&self, mapping: &FieldMapping, field: &Field) -> Result<Origin> {
        let mut constants = self.overlay.constants.iter();
        let value = match constants.find(|(name, _)| name == field.name()) {
            Some((_, value)) => value,
            None => match self.data.column_of(mapping)? {
                Some(column) => return Ok(Origin::Stored(column)),
                None => mapping.default.as_ref().unwrap_or(&ScalarValue::Null),
            },
        };
        Ok(Origin::Constant(match field.data_type() {
            wanted if *wanted == value.data_type() => value.clone(),
            wanted => ScalarValue::try_from_array(&conform(&value.to_array()?, wanted)?, 0)?,
        }))
    }

    /// The file's column that `field` is read from. If the match fails, reading it says why.
    pub(super) fn stored_column(&self, fragment: &Fragment, field: &Field) -> Option<usize> {
        match self.origin(fragment, field).ok()? {
            Origin::Stored(column) => Some(column),
            Origin::Constant(_) => None,
        }
    }

    /// The same for each of the fragment's columns.
    pub(super) fn stored_columns(&self, fragment: &Fragment) -> Vec<Option<usize>> {
        let fields = fragment.schema.fields().iter();
        fields
            .map(|field| self.stored_column(fragment, field))
            .collect()
    }
}

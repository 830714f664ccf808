//! Brings a key of any type into a layout in which equal values have equal bytes, and back.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::common::Result;
use datafusion::common::utils::normalize_float_zero;
use nearside_columns::is_view;

use super::raw::fixed_width;

#[derive(Debug)]
pub(super) struct KeyType {
    data_type: DataType,
    encoding: Encoding,
}

#[derive(Debug)]
enum Encoding {
    /// As a type of a fixed width or of views, which most are already.
    Cast(DataType),
    /// As the bytes of Arrow's row format.
    Rows(RowConverter),
}

fn stored_type(data_type: &DataType) -> Option<DataType> {
    match data_type {
        DataType::Boolean => Some(DataType::UInt8),
        DataType::Utf8 | DataType::LargeUtf8 => Some(DataType::Utf8View),
        DataType::Binary | DataType::LargeBinary => Some(DataType::BinaryView),
        DataType::Dictionary(_, values) => stored_type(values),
        other => (is_view(other) || fixed_width(other).is_some()).then(|| other.clone()),
    }
}

fn as_type(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    match array.data_type() == data_type {
        true => Ok(array.clone()),
        false => Ok(cast(array, data_type)?),
    }
}

impl KeyType {
    /// `None` if Arrow cannot compare such values.
    pub(super) fn of(data_type: &DataType) -> Option<Self> {
        let encoding = match stored_type(data_type) {
            Some(stored) => Encoding::Cast(stored),
            None => {
                let fields = vec![SortField::new(data_type.clone())];
                Encoding::Rows(RowConverter::new(fields).ok()?)
            }
        };
        Some(Self {
            data_type: data_type.clone(),
            encoding,
        })
    }

    pub(super) fn encode(&self, array: &ArrayRef) -> Result<ArrayRef> {
        match &self.encoding {
            Encoding::Cast(stored) => Ok(normalize_float_zero(&as_type(array, stored)?)),
            Encoding::Rows(converter) => {
                let rows = converter.convert_columns(&[as_type(array, &self.data_type)?])?;
                Ok(Arc::new(BinaryViewArray::from_iter_values(rows.iter())))
            }
        }
    }

    pub(super) fn encoded_nulls(&self, rows: usize) -> Result<ArrayRef> {
        match &self.encoding {
            Encoding::Cast(stored) => Ok(new_null_array(stored, rows)),
            Encoding::Rows(_) => self.encode(&new_null_array(&self.data_type, rows)),
        }
    }

    pub(super) fn decode(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let mut plain = match &self.encoding {
            Encoding::Cast(_) => array.clone(),
            Encoding::Rows(converter) => {
                let parser = converter.parser();
                let rows = array.as_binary_view().iter().flatten();
                let mut columns = converter.convert_rows(rows.map(|row| parser.parse(row)))?;
                columns.swap_remove(0)
            }
        };
        if let DataType::Dictionary(_, values) = &self.data_type {
            plain = as_type(&plain, values)?;
        }
        as_type(&plain, &self.data_type)
    }
}

pub(super) fn encoded(keys: &[ArrayRef], types: &[KeyType]) -> Result<Vec<ArrayRef>> {
    let keys = keys.iter().zip(types);
    keys.map(|(key, key_type)| key_type.encode(key)).collect()
}

pub(super) fn decoded(keys: &[ArrayRef], types: &[KeyType]) -> Result<Vec<ArrayRef>> {
    let keys = keys.iter().zip(types);
    keys.map(|(key, key_type)| key_type.decode(key)).collect()
}

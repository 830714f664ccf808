//! Finds the columns of a Delta or Iceberg table in its files, where they may have other names.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, make_array};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::{Result, ScalarValue, exec_err};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use crate::leaves::with_children;
use crate::{ColumnMapping, FieldMapping};

/// The Parquet field id of a stored field.
fn field_id(field: &Field) -> Option<i32> {
    let id = field.metadata().get(PARQUET_FIELD_ID_META_KEY)?;
    id.parse().ok()
}

/// The positions of those of `stored` that have a field id.
pub(crate) fn positions_by_id(stored: &Fields) -> HashMap<i32, usize> {
    let fields = stored.iter().zip(0..);
    fields
        .filter_map(|(field, at)| Some((field_id(field)?, at)))
        .collect()
}

impl FieldMapping {
    /// Its position among `stored`. `by_id` has the positions of those with a field id.
    pub(crate) fn find(
        &self,
        stored: &Fields,
        by_id: &HashMap<i32, usize>,
    ) -> Result<Option<usize>> {
        if let Some(id) = self.id.filter(|_| !by_id.is_empty()) {
            return Ok(by_id.get(&id).copied());
        }
        let first_of = |names: &[String]| {
            let find = |name: &String| ColumnMapping::default().find_field(name, stored);
            names
                .iter()
                .map(find)
                .find_map(Result::transpose)
                .transpose()
        };
        let found = first_of(&self.stored_names)?;
        if found.is_none()
            && let Some(position) = first_of(&self.shared_names)?
        {
            return exec_err!(
                "a file has no field ids, and its {} could be the table's {} or another column that has had that name; give the table a name mapping",
                stored[position].name(),
                self.name
            );
        }
        Ok(found)
    }

    /// `array` with the table's fields, by its names, in every struct. Types stay as they are stored.
    pub(crate) fn renamed(&self, array: &ArrayRef) -> Result<ArrayRef> {
        match (array.data_type(), self.children.as_slice()) {
            (_, []) => Ok(array.clone()),
            (DataType::Struct(_), _) => self.renamed_struct(array.as_struct()),
            (DataType::Map(..), [key, value]) => with_child(array, |entries| {
                let (mut fields, mut columns) = (vec![], vec![]);
                let stored = entries.as_struct().fields().iter();
                let stored = stored.zip(entries.as_struct().columns());
                for ((field, column), mapping) in stored.zip([key, value]) {
                    let column = mapping.renamed(column)?;
                    let data_type = column.data_type().clone();
                    fields.push(field.as_ref().clone().with_data_type(data_type));
                    columns.push(column);
                }
                Ok(Arc::new(StructArray::try_new(
                    fields.into(),
                    columns,
                    None,
                )?))
            }),
            (DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..), [item]) => {
                with_child(array, |items| item.renamed(items))
            }
            // Giving it the table's type then says what is wrong.
            _ => Ok(array.clone()),
        }
    }

    fn renamed_struct(&self, array: &StructArray) -> Result<ArrayRef> {
        let ids = positions_by_id(array.fields());
        let (mut fields, mut columns) = (Vec::<FieldRef>::new(), vec![]);
        for child in &self.children {
            let column = match (child.find(array.fields(), &ids)?, &child.default) {
                (Some(position), _) => child.renamed(array.column(position))?,
                (None, default) => (default.as_ref().unwrap_or(&ScalarValue::Null))
                    .to_array_of_size(array.len())?,
            };
            fields.push(Field::new(&child.name, column.data_type().clone(), true).into());
            columns.push(column);
        }
        let renamed = StructArray::try_new(fields.into(), columns, array.nulls().cloned());
        Ok(Arc::new(renamed?))
    }
}

/// A list or a map with what `change` makes of its values.
fn with_child(
    array: &ArrayRef,
    change: impl FnOnce(&ArrayRef) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let data = array.to_data();
    let child = change(&make_array(data.child_data()[0].clone()))?;
    let data_type = with_children(data.data_type(), |_| child.data_type().clone());
    let changed = data.into_builder().data_type(data_type);
    Ok(make_array(
        changed.child_data(vec![child.to_data()]).build()?,
    ))
}

//! A field of a struct column, which a scan reads as a column of its own.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, exec_datafusion_err};

use crate::scanned_type::scanned_type;
use crate::{FieldMapping, conform};

/// By the names of the columns that stand for them.
pub(crate) type StructFields = BTreeMap<String, StructField>;

/// A field of a table's struct column, at any depth. It is NULL where a struct around it is.
#[derive(Debug, Clone)]
pub struct StructField {
    /// The table's column.
    pub(crate) root: FieldRef,
    pub(crate) path: Vec<String>,
    field: FieldRef,
}

impl StructField {
    /// `None` unless `path` has a name, and each of its names is that of a struct's field.
    pub fn new(root: &FieldRef, path: &[String]) -> Option<Self> {
        let mut field = root;
        for name in path {
            let DataType::Struct(fields) = field.data_type() else {
                return None;
            };
            field = fields.find(name)?.1;
        }
        (!path.is_empty()).then(|| Self {
            root: root.clone(),
            path: path.to_vec(),
            field: field.clone(),
        })
    }

    /// The column that stands for it.
    pub fn column(&self, name: &str) -> Field {
        let field = self.field.as_ref().clone().with_name(name);
        let field = field.with_data_type(scanned_type(self.field.data_type()));
        field.with_nullable(true)
    }

    /// How it is stored, if `root` says so.
    pub(crate) fn mapping_in<'a>(&self, root: &'a FieldMapping) -> Option<&'a FieldMapping> {
        self.path.iter().try_fold(root, |parent, name| {
            parent.children.iter().find(|child| &child.name == name)
        })
    }

    /// Its values in `root`, which has the table's type.
    pub(crate) fn take_from(&self, root: &ArrayRef) -> Result<ArrayRef> {
        let mut array = root.clone();
        for name in &self.path {
            array = child_of(&array, Some(name.as_str()))?;
        }
        conform(&array, &scanned_type(self.field.data_type()))
    }
}

/// The field of a struct that has `name`, or else its first, with the struct's NULLs.
pub(crate) fn child_of(parent: &ArrayRef, name: Option<&str>) -> Result<ArrayRef> {
    let child = parent.as_struct_opt().and_then(|parent| match name {
        Some(name) => parent.column_by_name(name),
        None => parent.columns().first(),
    });
    let child =
        child.ok_or_else(|| exec_datafusion_err!("{} lacks a field", parent.data_type()))?;
    if parent.null_count() == 0 || child.data_type().is_null() {
        return Ok(child.clone());
    }
    Ok(nullif(child.as_ref(), &is_null(parent.as_ref())?)?)
}

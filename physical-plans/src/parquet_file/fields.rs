//! The fields of a file's structs, as more of its columns. They follow the top-level ones.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::Result;

use super::{DataFile, FileColumn};
use crate::field_mapping::positions_by_id;
use crate::leaves::with_leaf_types;
use crate::scanned_type::scanned_type;
use crate::{ColumnMapping, FieldMapping, StructField};

impl DataFile {
    pub(super) fn with_struct_fields(mut self) -> Self {
        let mut column = 0;
        while column < self.columns.len() {
            let (first, children) = (self.columns.len(), self.fields_of(column));
            self.columns.extend(children.into_iter().flatten());
            self.columns[column].children = first..self.columns.len();
            column += 1;
        }
        self
    }

    /// `None` unless the column is a struct whose leaves can be told apart by its fields' names.
    fn fields_of(&self, column: usize) -> Option<Vec<FileColumn>> {
        let parent = self.field(column);
        let DataType::Struct(fields) = parent.data_type() else {
            return None;
        };
        let descriptors = self.metadata.file_metadata().schema_descr().columns();
        let depth = self.columns[column].depth + 1;
        let mut rest: Range<usize> = self.leaves(column);
        let mut children = Vec::with_capacity(fields.len());
        for field in fields {
            let leaves = descriptors[rest.clone()].iter();
            let own = leaves.take_while(|it| it.path().parts().get(depth) == Some(field.name()));
            let leaves = rest.start..rest.start + own.count();
            (!leaves.is_empty()).then_some(())?;
            rest.start = leaves.end;
            let name = format!("{}.{}", parent.name(), field.name());
            let field = Field::new(name, scanned_type(field.data_type()), true);
            children.push(FileColumn {
                leaves,
                depth,
                field: Some(Arc::new(field)),
                ..FileColumn::default()
            });
        }
        rest.is_empty().then_some(children)
    }

    /// The column that has `wanted`, a field of the column `root`, or `None` if the file lacks it.
    /// That is `root` itself where only the whole struct gives the field's values.
    pub(crate) fn column_within(
        &self,
        root: usize,
        wanted: &StructField,
        mut mapping: Option<&FieldMapping>,
    ) -> Result<Option<usize>> {
        let (mut column, mut table_type) = (root, wanted.root.data_type());
        for name in &wanted.path {
            let children = &self.columns[column].children;
            let (DataType::Struct(stored), DataType::Struct(fields), false) = (
                self.field(column).data_type(),
                table_type,
                children.is_empty(),
            ) else {
                return Ok(Some(root));
            };
            let parent = mapping.filter(|it| !it.children.is_empty());
            mapping = parent.and_then(|it| it.children.iter().find(|child| &child.name == name));
            let position = match (parent, mapping) {
                (None, _) => match stored.find(name) {
                    Some((exact, _)) => Some(exact),
                    None => ColumnMapping::of(fields).find_field(name, stored)?,
                },
                (Some(_), Some(child)) => match child.find(stored, &positions_by_id(stored))? {
                    // A default holds only where the struct is not NULL.
                    None if child.default.is_some() => return Ok(Some(root)),
                    found => found,
                },
                (Some(_), None) => return Ok(Some(root)),
            };
            let Some((position, (_, field))) = position.zip(fields.find(name)) else {
                return Ok(None);
            };
            (column, table_type) = (children.start + position, field.data_type());
        }
        Ok(Some(column))
    }

    /// The types to ask of the `parquet` reader for `column`. A struct's leaf that is read by
    /// itself has the type of a top-level column.
    pub(super) fn types_for(&self, column: usize) -> Fields {
        if self.columns[column].depth == 0 || self.field(column).data_type().is_nested() {
            return self.schema.fields().clone();
        }
        let scanned = |field: &FieldRef| {
            let data_type = with_leaf_types(field.data_type(), &mut scanned_type);
            field.as_ref().clone().with_data_type(data_type)
        };
        self.schema.fields().iter().map(scanned).collect()
    }
}

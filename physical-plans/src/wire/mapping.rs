//! How a fragment's columns are stored, as a message.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion_proto::protobuf;
use prost::Message;

use crate::{FieldMapping, StructField};

#[derive(Clone, PartialEq, Message)]
pub(super) struct FieldMessage {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(int32, optional, tag = "2")]
    id: Option<i32>,
    #[prost(string, repeated, tag = "3")]
    stored_names: Vec<String>,
    #[prost(message, optional, tag = "4")]
    default_value: Option<protobuf::ScalarValue>,
    #[prost(message, repeated, tag = "5")]
    children: Vec<FieldMessage>,
    #[prost(string, repeated, tag = "6")]
    shared_names: Vec<String>,
}

impl FieldMessage {
    pub(super) fn of(field: &FieldMapping) -> Result<Self> {
        Ok(Self {
            name: field.name.clone(),
            id: field.id,
            stored_names: field.stored_names.clone(),
            shared_names: field.shared_names.clone(),
            default_value: field.default.as_ref().map(TryInto::try_into).transpose()?,
            children: field.children.iter().map(Self::of).collect::<Result<_>>()?,
        })
    }

    pub(super) fn mapping(self) -> Result<FieldMapping> {
        let children = self.children.into_iter().map(Self::mapping);
        let default = self.default_value.as_ref().map(ScalarValue::try_from);
        Ok(FieldMapping {
            name: self.name,
            id: self.id,
            stored_names: self.stored_names,
            shared_names: self.shared_names,
            default: default.transpose()?,
            children: children.collect::<Result<_>>()?,
            unsupported: None,
        })
    }
}

/// A column that stands for a field of a struct.
#[derive(Clone, PartialEq, Message)]
pub(super) struct StructFieldMessage {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, required, tag = "2")]
    root: protobuf::Field,
    #[prost(string, repeated, tag = "3")]
    path: Vec<String>,
}

impl StructFieldMessage {
    pub(super) fn of(name: &str, field: &StructField) -> Result<Self> {
        Ok(Self {
            name: name.to_owned(),
            root: protobuf::Field::try_from(field.root.as_ref())?,
            path: field.path.clone(),
        })
    }

    /// The column's name and its field. `schema` may lack the column, but not give it another type.
    pub(super) fn column_of(self, schema: &Schema) -> Result<(String, StructField)> {
        let root = Arc::new(Field::try_from(&self.root)?);
        let column = schema.field_with_name(&self.name).ok();
        let field = StructField::new(&root, &self.path)
            .filter(|field| column.is_none_or(|it| it.data_type() == field.column("").data_type()));
        match field {
            Some(field) => Ok((self.name, field)),
            None => exec_err!("the fragment reads a field that its struct does not have"),
        }
    }
}

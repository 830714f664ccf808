//! The columns of a JSON file, from a sample of its objects.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field, Fields, Schema};

use super::records::JsonRecords;
use super::tokens::{JsonKind, JsonValue};
use crate::buffer::TextBuffer;
use crate::error::{Error, Problem, quote_value};
use crate::limits::MAX_COLUMNS;
use crate::options::Options;
use crate::values::{DateStyle, NumberStyle};

#[derive(Debug)]
pub(crate) struct JsonLayout {
    pub(crate) fields: Fields,
    pub(crate) has_one_record_a_line: bool,
    pub(super) is_inferred: bool,
    pub(super) dates: DateStyle,
}

pub(crate) async fn infer(
    buffer: TextBuffer,
    options: &Options,
    declared: Option<&Schema>,
) -> Result<JsonLayout, Error> {
    let mut records = JsonRecords::new(buffer, u64::MAX, false);
    let mut columns = InferredFields::default();
    let mut infer = SchemaInference {
        keys: 0,
        all_text: options.all_text,
    };
    let (mut bytes, mut count) = (0, 0);
    let sample = |object: JsonValue| {
        if declared.is_none() {
            infer.add_members(&mut columns, object)?;
        }
        (bytes, count) = (bytes + object.raw().len() as u64, count + 1);
        Ok(!options.sample_is_full(bytes, count))
    };
    records.each(sample).await?;
    Ok(JsonLayout {
        fields: declared.map_or_else(|| columns.fields(), |schema| schema.fields().clone()),
        has_one_record_a_line: records.has_one_record_a_line && !options.multiline_records,
        is_inferred: declared.is_none(),
        dates: DateStyle::given(options.date_format.as_deref()),
    })
}

/// What all the values in one place have in common.
enum InferredType {
    Null,
    Boolean,
    Number {
        has_fractions: bool,
        overflows_float: bool,
    },
    Text,
    List(Box<InferredType>),
    Object(InferredFields),
}

/// In the order in which they first appear.
#[derive(Default)]
struct InferredFields {
    shapes: Vec<(String, InferredType)>,
    positions: HashMap<String, usize>,
}

struct SchemaInference {
    keys: usize,
    all_text: bool,
}

impl SchemaInference {
    fn add_members(
        &mut self,
        members: &mut InferredFields,
        object: JsonValue,
    ) -> Result<(), Problem> {
        for (key, value) in object.entries() {
            let key = key.text()?;
            let at = match members.positions.get(key.as_ref()) {
                Some(&at) => at,
                None => self.add_key(members, &key)?,
            };
            self.add(&mut members.shapes[at].1, value)?;
        }
        Ok(())
    }

    fn add_key(&mut self, members: &mut InferredFields, key: &str) -> Result<usize, Problem> {
        self.keys += 1;
        if self.keys > MAX_COLUMNS {
            return Err(format!(
                "with {} the file has more than {MAX_COLUMNS} different keys; declare the columns, \
                 or set OPTIONS (all_text 'true') to keep nested objects as text",
                quote_value(key)
            ));
        }
        members
            .positions
            .insert(key.to_owned(), members.shapes.len());
        members.shapes.push((
            key.to_owned(),
            if self.all_text {
                InferredType::Text
            } else {
                InferredType::Null
            },
        ));
        Ok(members.shapes.len() - 1)
    }

    fn add(&mut self, shape: &mut InferredType, value: JsonValue) -> Result<(), Problem> {
        if matches!(shape, InferredType::Null) {
            *shape = match value.kind() {
                JsonKind::Null => InferredType::Null,
                JsonKind::Boolean => InferredType::Boolean,
                JsonKind::Number => InferredType::Number {
                    has_fractions: false,
                    overflows_float: false,
                },
                JsonKind::String => InferredType::Text,
                JsonKind::Array => InferredType::List(Box::new(InferredType::Null)),
                JsonKind::Object => InferredType::Object(InferredFields::default()),
            };
        }
        match (&mut *shape, value.kind()) {
            (_, JsonKind::Null) | (InferredType::Boolean, JsonKind::Boolean) => {}
            (
                InferredType::Number {
                    has_fractions,
                    overflows_float,
                },
                JsonKind::Number,
            ) => match NumberStyle::POINT.read(value.raw()) {
                Some(number) if !number.overflows_integer() => {
                    *has_fractions |= !number.is_whole;
                    *overflows_float |= number.overflows_float();
                }
                _ => *shape = InferredType::Text,
            },
            (InferredType::List(items), JsonKind::Array) => {
                value.items().try_for_each(|item| self.add(items, item))?;
            }
            (InferredType::Object(members), JsonKind::Object) => {
                self.add_members(members, value)?
            }
            _ => *shape = InferredType::Text,
        }
        Ok(())
    }
}

impl InferredFields {
    fn fields(&self) -> Fields {
        self.shapes
            .iter()
            .map(|(name, shape)| Field::new(name, shape.data_type(), true))
            .collect()
    }
}

impl InferredType {
    fn data_type(&self) -> DataType {
        match self {
            Self::Null => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::Number {
                has_fractions: false,
                ..
            } => DataType::Int64,
            Self::Number {
                overflows_float: false,
                ..
            } => DataType::Float64,
            Self::Number { .. } | Self::Text => DataType::Utf8View,
            Self::List(items) => DataType::new_list(items.data_type(), true),
            Self::Object(members) => DataType::Struct(members.fields()),
        }
    }
}

//! The columns of a JSON file, from a sample of its objects.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field, Fields, Schema};

use super::records::Records;
use super::tokens::{Kind, Value};
use crate::error::{Error, Problem, shown};
use crate::limits::MAX_COLUMNS;
use crate::options::Options;
use crate::values::{DateStyle, NumberStyle};
use crate::window::Window;

#[derive(Debug)]
pub(crate) struct Table {
    pub(crate) fields: Fields,
    pub(crate) has_one_record_a_line: bool,
    pub(super) is_inferred: bool,
    pub(super) dates: DateStyle,
}

pub(crate) async fn survey(
    window: Window,
    options: &Options,
    declared: Option<&Schema>,
) -> Result<Table, Error> {
    let mut records = Records::new(window, u64::MAX, false);
    let mut columns = Members::default();
    let mut survey = Survey {
        keys: 0,
        all_text: options.all_text,
    };
    let (mut bytes, mut count) = (0, 0);
    let sample = |object: Value| {
        if declared.is_none() {
            survey.add_members(&mut columns, object)?;
        }
        (bytes, count) = (bytes + object.raw().len() as u64, count + 1);
        Ok(!options.sample_is_full(bytes, count))
    };
    records.each(sample).await?;
    Ok(Table {
        fields: declared.map_or_else(|| columns.fields(), |schema| schema.fields().clone()),
        has_one_record_a_line: records.has_one_record_a_line && !options.multiline_records,
        is_inferred: declared.is_none(),
        dates: DateStyle::given(options.date_format.as_deref()),
    })
}

/// What all the values in one place have in common.
enum Shape {
    Null,
    Boolean,
    Number {
        has_fractions: bool,
        overflows_float: bool,
    },
    Text,
    List(Box<Shape>),
    Object(Members),
}

/// In the order in which they first appear.
#[derive(Default)]
struct Members {
    shapes: Vec<(String, Shape)>,
    positions: HashMap<String, usize>,
}

struct Survey {
    keys: usize,
    all_text: bool,
}

impl Survey {
    fn add_members(&mut self, members: &mut Members, object: Value) -> Result<(), Problem> {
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

    fn add_key(&mut self, members: &mut Members, key: &str) -> Result<usize, Problem> {
        self.keys += 1;
        if self.keys > MAX_COLUMNS {
            return Err(format!(
                "with {} the file has more than {MAX_COLUMNS} different keys; declare the columns, \
                 or set OPTIONS (all_text 'true') to keep nested objects as text",
                shown(key)
            ));
        }
        members
            .positions
            .insert(key.to_owned(), members.shapes.len());
        members.shapes.push((
            key.to_owned(),
            if self.all_text {
                Shape::Text
            } else {
                Shape::Null
            },
        ));
        Ok(members.shapes.len() - 1)
    }

    fn add(&mut self, shape: &mut Shape, value: Value) -> Result<(), Problem> {
        if matches!(shape, Shape::Null) {
            *shape = match value.kind() {
                Kind::Null => Shape::Null,
                Kind::Boolean => Shape::Boolean,
                Kind::Number => Shape::Number {
                    has_fractions: false,
                    overflows_float: false,
                },
                Kind::String => Shape::Text,
                Kind::Array => Shape::List(Box::new(Shape::Null)),
                Kind::Object => Shape::Object(Members::default()),
            };
        }
        match (&mut *shape, value.kind()) {
            (_, Kind::Null) | (Shape::Boolean, Kind::Boolean) => {}
            (
                Shape::Number {
                    has_fractions,
                    overflows_float,
                },
                Kind::Number,
            ) => match NumberStyle::POINT.read(value.raw()) {
                Some(number) if !number.overflows_integer() => {
                    *has_fractions |= !number.is_whole;
                    *overflows_float |= number.overflows_float();
                }
                _ => *shape = Shape::Text,
            },
            (Shape::List(items), Kind::Array) => {
                value.items().try_for_each(|item| self.add(items, item))?;
            }
            (Shape::Object(members), Kind::Object) => self.add_members(members, value)?,
            _ => *shape = Shape::Text,
        }
        Ok(())
    }
}

impl Members {
    fn fields(&self) -> Fields {
        self.shapes
            .iter()
            .map(|(name, shape)| Field::new(name, shape.data_type(), true))
            .collect()
    }
}

impl Shape {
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

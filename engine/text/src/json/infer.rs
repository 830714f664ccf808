//! The columns of a JSON file, from a sample of its objects.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{DataType, Field, Fields, Schema};

use super::records::JsonRecords;
use super::tokens::{JsonKind, JsonValue, NON_FINITE};
use crate::buffer::TextBuffer;
use crate::error::{Error, Problem, quote_value};
use crate::limits::MAX_COLUMNS;
use crate::options::Options;
use crate::types::{ONLY_MISSING, by_name, common_field, folded};
use crate::values::{DateStyle, Digits, LocalZone, NumberStyle, Times, is_missing};

#[derive(Clone, Debug)]
pub(crate) struct JsonLayout {
    pub(crate) fields: Fields,
    pub(crate) has_one_record_a_line: bool,
    pub(super) is_inferred: bool,
    pub(super) dates: DateStyle,
    pub(super) zone: Option<LocalZone>,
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
        dates: DateStyle::given(options.date_format.as_deref()),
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
        fields: declared.map_or_else(|| columns.fields(true), |schema| schema.fields().clone()),
        has_one_record_a_line: records.has_one_record_a_line && !options.multiline_records,
        is_inferred: declared.is_none(),
        dates: infer.dates,
        zone: None,
    })
}

/// What all the values in one place have in common.
#[derive(Default)]
struct Shape {
    kind: InferredType,
    /// Strings such as "n/a", which are NULL unless the others are text.
    has_missing: bool,
    /// Strings such as "NaN", which are numbers among numbers.
    has_non_finite: bool,
}

#[derive(Default)]
enum InferredType {
    #[default]
    Null,
    Boolean,
    Number(Digits),
    Time(Times),
    Text,
    List(Box<Shape>),
    Object(InferredFields),
}

/// Each spelling of a key, in the order in which they first appear.
#[derive(Default)]
struct InferredFields {
    members: Vec<Member>,
    positions: HashMap<String, usize>,
    /// The first member with each folded name.
    firsts: HashMap<String, usize>,
    /// The folded names that one object has in several spellings.
    twins: HashSet<String>,
    objects: u64,
}

struct Member {
    name: String,
    shape: Shape,
    /// The member that notes where any spelling of the name was last seen.
    first: usize,
    /// The object and the member.
    last_seen: (u64, usize),
}

struct SchemaInference {
    keys: usize,
    all_text: bool,
    dates: DateStyle,
}

impl SchemaInference {
    fn add_members(
        &mut self,
        fields: &mut InferredFields,
        object: JsonValue,
    ) -> Result<(), Problem> {
        fields.objects += 1;
        for (key, value) in object.entries() {
            let key = key.text()?;
            let at = match fields.positions.get(key.as_ref()) {
                Some(&at) => at,
                None => self.add_key(fields, &key)?,
            };
            let first = fields.members[at].first;
            let seen =
                std::mem::replace(&mut fields.members[first].last_seen, (fields.objects, at));
            if seen.0 == fields.objects && seen.1 != at {
                fields.twins.insert(folded(&key));
            }
            self.add(&mut fields.members[at].shape, value)?;
        }
        Ok(())
    }

    fn add_key(&mut self, fields: &mut InferredFields, key: &str) -> Result<usize, Problem> {
        self.keys += 1;
        if self.keys > MAX_COLUMNS {
            return Err(format!(
                "with {} the file has more than {MAX_COLUMNS} different keys; declare the columns, \
                 or set OPTIONS (all_text 'true') to keep nested objects as text",
                quote_value(key)
            ));
        }
        let (at, mut shape) = (fields.members.len(), Shape::default());
        if self.all_text {
            shape.kind = InferredType::Text;
        }
        fields.positions.insert(key.to_owned(), at);
        fields.members.push(Member {
            name: key.to_owned(),
            shape,
            first: *fields.firsts.entry(folded(key)).or_insert(at),
            last_seen: (0, at),
        });
        Ok(at)
    }

    fn add(&mut self, shape: &mut Shape, value: JsonValue) -> Result<(), Problem> {
        if value.kind() == JsonKind::Null || matches!(shape.kind, InferredType::Text) {
            return Ok(());
        }
        // A damaged string fails only the queries that read it.
        let text = value.text().unwrap_or_default();
        if value.kind() == JsonKind::String && (is_missing(&text) || NON_FINITE.contains(&&*text)) {
            shape.has_missing = true;
            shape.has_non_finite |= !is_missing(&text);
            return Ok(());
        }
        if matches!(shape.kind, InferredType::Null) {
            shape.kind = match value.kind() {
                JsonKind::Null => InferredType::Null,
                JsonKind::Boolean => InferredType::Boolean,
                JsonKind::Number => InferredType::Number(Digits::default()),
                JsonKind::String => InferredType::Time(Times::default()),
                JsonKind::Array => InferredType::List(Box::default()),
                JsonKind::Object => InferredType::Object(InferredFields::default()),
            };
        }
        match (&mut shape.kind, value.kind()) {
            (InferredType::Boolean, JsonKind::Boolean) => {}
            (InferredType::Number(digits), JsonKind::Number)
                if let Some(number) = NumberStyle::POINT.read(&text) =>
            {
                digits.add(&number);
            }
            (InferredType::Time(times), JsonKind::String)
                if let Some(moment) = self.dates.read(&text) =>
            {
                times.add(moment);
            }
            (InferredType::List(items), JsonKind::Array) => {
                value.items().try_for_each(|item| self.add(items, item))?;
            }
            (InferredType::Object(fields), JsonKind::Object) => self.add_members(fields, value)?,
            _ => shape.kind = InferredType::Text,
        }
        Ok(())
    }
}

impl InferredFields {
    /// Only a file's columns have notes, for the merging with other files.
    fn fields(&self, with_notes: bool) -> Fields {
        let note = HashMap::from([(ONLY_MISSING.to_owned(), String::new())]);
        let spelling = |Member { name, shape, .. }: &Member| {
            let field = Field::new(name, shape.data_type(), true);
            match shape.kind {
                InferredType::Null if shape.has_missing => field.with_metadata(note.clone()),
                _ => field,
            }
        };
        let spellings: Fields = self.members.iter().map(spelling).collect();
        let column = |found: Vec<&Field>| match found[..] {
            [only] if with_notes => only.clone(),
            _ => common_field(&found),
        };
        let columns = by_name(spellings.iter(), &self.twins);
        columns.into_iter().map(column).collect()
    }
}

impl Shape {
    fn data_type(&self) -> DataType {
        match &self.kind {
            InferredType::Number(digits) if self.has_non_finite => digits.with_nan().data_type(),
            InferredType::Number(digits) => digits.data_type(),
            _ if self.has_non_finite => DataType::Utf8View,
            InferredType::Boolean => DataType::Boolean,
            InferredType::Time(times) => times.data_type(),
            _ if self.has_missing => DataType::Utf8View,
            InferredType::Null => DataType::Null,
            InferredType::Text => DataType::Utf8View,
            InferredType::List(items) => DataType::new_list(items.data_type(), true),
            InferredType::Object(members) => DataType::Struct(members.fields(false)),
        }
    }
}

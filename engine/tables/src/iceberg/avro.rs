//! The records of manifests and manifest lists, as their writer laid them out.

use std::io::Cursor;

use apache_avro::types::Value;
use apache_avro::{Reader, Schema, from_avro_datum, to_avro_datum};
use serde_json::Value as Json;

use super::error::Failure;

const MAGIC: &[u8] = b"Obj\x01";
const SYNC_BYTES: usize = 16;
const TRUNCATED: &str = "it is truncated";

/// The records of an Avro file.
pub(super) type Records = Reader<'static, Cursor<Vec<u8>>>;

/// Their values come without their logical types.
pub(super) fn read_avro(file: &[u8]) -> Result<Records, Failure> {
    let mut rest = file.strip_prefix(MAGIC).ok_or("it is not Avro")?;
    let header_type = Schema::map(Schema::Bytes);
    let mut header = from_avro_datum(&header_type, &mut rest, None)?;
    if let Value::Map(header) = &mut header
        && let Some(Value::Bytes(schema)) = header.get_mut("avro.schema")
    {
        let mut json: Json = serde_json::from_slice(schema)?;
        keep_layout(&mut json);
        *schema = serde_json::to_vec(&json)?;
    }
    let mut copy = MAGIC.to_vec();
    copy.extend(to_avro_datum(&header_type, header)?);
    copy.extend_from_slice(rest.get(..SYNC_BYTES).ok_or(TRUNCATED)?);
    rest = &rest[SYNC_BYTES..];
    while !rest.is_empty() {
        let block = rest;
        let (count, size) = (length(&mut rest)?, length(&mut rest)?);
        let after = rest.get(size.saturating_add(SYNC_BYTES)..);
        rest = after.ok_or(TRUNCATED)?;
        // The reader would take an empty block for the end.
        if count > 0 {
            copy.extend_from_slice(&block[..block.len() - rest.len()]);
        }
    }
    Ok(Reader::new(Cursor::new(copy))?)
}

fn length(bytes: &mut &[u8]) -> Result<usize, Failure> {
    let value = from_avro_datum(&Schema::Long, bytes, None).ok();
    let length = value.as_ref().and_then(integer).ok_or(TRUNCATED)?;
    Ok(usize::try_from(length)?)
}

/// Takes from a schema what decoding does not need and the reader fails on: it takes a fixed with
/// the logical type `uuid` for a string, and checks defaults and names that writers do not check.
fn keep_layout(schema: &mut Json) {
    match schema {
        Json::Array(items) => items.iter_mut().for_each(keep_layout),
        Json::Object(parts) => {
            parts.retain(|key, _| key != "logicalType" && key != "default");
            if let Some(Json::Array(fields)) = parts.get_mut("fields") {
                for field in fields {
                    if let Some(Json::String(name)) = field.get_mut("name") {
                        *name = avro_name(name);
                    }
                }
            }
            parts.values_mut().for_each(keep_layout);
        }
        _ => {}
    }
}

/// With the escapes of Iceberg's own library.
pub(super) fn avro_name(name: &str) -> String {
    let escaped = |(position, letter): (usize, char)| match letter {
        '0'..='9' if position == 0 => format!("_{letter}"),
        '0'..='9' | 'a'..='z' | 'A'..='Z' | '_' => letter.to_string(),
        _ => format!("_x{:X}", u32::from(letter)),
    };
    name.char_indices().map(escaped).collect()
}

fn plain(value: &Value) -> &Value {
    match value {
        Value::Union(_, inner) => inner,
        _ => value,
    }
}

/// A field that is NULL or has another type counts as missing.
#[derive(Clone, Copy)]
pub(super) struct Record<'a>(&'a [(String, Value)]);

impl<'a> Record<'a> {
    pub(super) fn of(value: &'a Value) -> Self {
        match plain(value) {
            Value::Record(fields) => Self(fields),
            _ => Self(&[]),
        }
    }

    fn get(self, name: &str) -> Option<&'a Value> {
        let (_, value) = self.0.iter().find(|(field, _)| field == name)?;
        Some(plain(value))
    }

    pub(super) fn record(self, name: &str) -> Self {
        self.get(name).map_or(Self(&[]), Self::of)
    }

    pub(super) fn integer(self, name: &str) -> Option<i64> {
        integer(self.get(name)?)
    }

    /// A count or a size. Writers give a negative one if they do not know it.
    pub(super) fn count(self, name: &str) -> Option<u64> {
        self.integer(name)?.try_into().ok()
    }

    pub(super) fn flag(self, name: &str) -> Option<bool> {
        match self.get(name)? {
            Value::Boolean(flag) => Some(*flag),
            _ => None,
        }
    }

    pub(super) fn text(self, name: &str) -> Option<&'a str> {
        match self.get(name)? {
            Value::String(text) => Some(text),
            _ => None,
        }
    }

    pub(super) fn bytes(self, name: &str) -> Option<&'a [u8]> {
        match self.get(name)? {
            Value::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    pub(super) fn items(self, name: &str) -> &'a [Value] {
        match self.get(name) {
            Some(Value::Array(items)) => items,
            _ => &[],
        }
    }

    pub(super) fn is_encrypted(self) -> bool {
        self.bytes("key_metadata").is_some_and(|it| !it.is_empty())
    }

    /// The value at `position` in Iceberg's binary form, or `None` for NULL.
    pub(super) fn serialized(self, position: usize) -> Result<Option<Vec<u8>>, Failure> {
        Ok(Some(match self.0.get(position).map(|(_, it)| plain(it)) {
            Some(Value::Null) => return Ok(None),
            Some(Value::Boolean(value)) => vec![u8::from(*value)],
            Some(Value::Int(value)) => value.to_le_bytes().to_vec(),
            Some(Value::Long(value)) => value.to_le_bytes().to_vec(),
            Some(Value::Float(value)) => value.to_le_bytes().to_vec(),
            Some(Value::Double(value)) => value.to_le_bytes().to_vec(),
            Some(Value::String(value)) => value.as_bytes().to_vec(),
            Some(Value::Bytes(value) | Value::Fixed(_, value)) => value.clone(),
            _ => return Err("a file has a partition value that is not valid".into()),
        }))
    }
}

pub(super) fn integer(value: &Value) -> Option<i64> {
    match plain(value) {
        Value::Int(value) => Some((*value).into()),
        Value::Long(value) => Some(*value),
        _ => None,
    }
}

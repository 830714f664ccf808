//! The records of manifests and manifest lists, as their writer laid them out.
//!
//! The library's own parsers resolve each record against a schema of theirs. That is slow, turns a
//! partition field whose name Avro had to escape into NULL, and fails on a UUID.

use apache_avro::Reader;
use apache_avro::types::Value;

use super::error::Failure;

const SYNC_BYTES: usize = 16;

/// The records of an Avro file.
pub(super) type Records<'a, 'b> = Reader<'static, &'a mut &'b [u8]>;

/// What `read` makes of `file`, whose values it gets without their logical types.
pub(super) fn read_avro<T>(
    mut file: Vec<u8>,
    read: impl FnOnce(Records<'_, '_>) -> Result<T, Failure>,
) -> Result<T, Failure> {
    // The header ends with the same marker as the file.
    let marker = &file[file.len().saturating_sub(SYNC_BYTES)..];
    let header = file.windows(SYNC_BYTES).position(|bytes| bytes == marker);
    // The reader takes a fixed with the logical type `uuid` for a string.
    let (attribute, ignored) = (b"\"logicalType\"", b"\"ignoredType\"");
    for at in 0..header.unwrap_or(0) {
        if file[at] == b'"' && file[at..].starts_with(attribute) {
            file[at..at + ignored.len()].copy_from_slice(ignored);
        }
    }
    let mut unread = file.as_slice();
    let outcome = read(Reader::new(&mut unread)?)?;
    // The reader takes an empty block for the end.
    match unread {
        [] => Ok(outcome),
        _ => Err("it has an empty block before its end".into()),
    }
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

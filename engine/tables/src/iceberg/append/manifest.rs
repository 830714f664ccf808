//! The manifest of an append's files.
//!
//! The `iceberg` crate's writer cannot write a partition field that is a UUID, two of one decimal
//! or fixed type, or one whose name Avro forbids. Its Avro library drops or changes the logical
//! types of a schema that it is given. So the bytes are written here.

use ::iceberg::spec::{
    Datum, FieldSummary, FormatVersion, PrimitiveLiteral, PrimitiveType, TableMetadata, Type,
};
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use serde_json::{Value, json};
use uuid::Uuid;

use super::metrics::{Metrics, are_portable, widened};
use super::partitioning::Partitioner;
use crate::iceberg::avro::avro_name;
use crate::iceberg::error::iceberg_error;

const ADDED: i64 = 1;
const DATA: i64 = 0;
/// Format version 1 requires it, and no reader uses it.
const BLOCK_SIZE: i64 = 64 << 20;
const ENTRIES_PER_BLOCK: usize = 256;

/// One data file.
#[derive(Debug)]
pub(super) struct Entry {
    pub(super) path: String,
    pub(super) partition: Vec<Option<Datum>>,
    pub(super) rows: u64,
    pub(super) size: u64,
    pub(super) metrics: Metrics,
}

/// A manifest in which the snapshot adds `entries`. They inherit their sequence numbers and row
/// ids from the manifest list, so it serves every attempt at the commit.
pub(super) fn manifest(
    table: &TableMetadata,
    fields: &[Partitioner],
    snapshot_id: i64,
    entries: &[Entry],
) -> Result<Vec<u8>> {
    let (version, spec) = (table.format_version(), table.default_partition_spec());
    let invalid = |error: serde_json::Error| internal_datafusion_err!("{error}");
    let schema = serde_json::to_string(table.current_schema().as_ref()).map_err(invalid)?;
    let spec_fields = serde_json::to_string(spec.fields()).map_err(invalid)?;
    let header = [
        ("avro.schema", entry_schema(version, fields)?.to_string()),
        ("avro.codec", "null".to_owned()),
        ("schema", schema),
        ("schema-id", table.current_schema_id().to_string()),
        ("partition-spec", spec_fields),
        ("partition-spec-id", spec.spec_id().to_string()),
        ("format-version", (version as u8).to_string()),
        ("content", "data".to_owned()),
    ];
    let marker = Uuid::new_v4().into_bytes();
    let mut file = Avro(b"Obj\x01".to_vec());
    file.items(&header, |file, (key, value)| {
        file.bytes(key.as_bytes());
        file.bytes(value.as_bytes());
    });
    file.fixed(&marker);
    for entries in entries.chunks(ENTRIES_PER_BLOCK) {
        let mut block = Avro(vec![]);
        for entry in entries {
            block.entry(version, snapshot_id, entry)?;
        }
        file.long(entries.len() as i64);
        file.bytes(&block.0);
        file.fixed(&marker);
    }
    Ok(file.0)
}

/// The range of each of `count` partition fields, for the manifest list.
pub(super) fn summaries(count: usize, entries: &[Entry]) -> Result<Option<Vec<FieldSummary>>> {
    let mut summaries = vec![];
    for position in 0..count {
        let values = || entries.iter().map(|it| it.partition[position].as_ref());
        let mut bounds = None;
        for value in values().flatten().filter(|value| !value.is_nan()) {
            bounds = Some(widened(bounds, value.clone(), value.clone()));
        }
        let (lower_bound, upper_bound) = match bounds {
            // A summary without bounds would say that the field has no values.
            Some((low, high)) if !are_portable(&low, &high) => return Ok(None),
            Some((low, high)) => (
                Some(low.to_bytes().map_err(iceberg_error)?),
                Some(high.to_bytes().map_err(iceberg_error)?),
            ),
            None => (None, None),
        };
        summaries.push(FieldSummary {
            contains_null: values().any(|value| value.is_none()),
            contains_nan: Some(values().flatten().any(Datum::is_nan)),
            lower_bound,
            upper_bound,
        });
    }
    Ok(Some(summaries))
}

fn required(id: i32, name: &str, of: impl Into<Value>) -> Value {
    let of: Value = of.into();
    json!({"name": name, "type": of, "field-id": id})
}

fn optional(id: i32, name: &str, of: impl Into<Value>) -> Value {
    let of: Value = of.into();
    json!({"name": name, "type": ["null", of], "default": null, "field-id": id})
}

fn record(name: &str, fields: Vec<Value>) -> Value {
    json!({"type": "record", "name": name, "fields": fields})
}

/// The spec's fields, in the order that [`Avro::entry`] writes them.
fn entry_schema(version: FormatVersion, fields: &[Partitioner]) -> Result<Value> {
    let by_id = |key: i32, values: &str| {
        let value = key + 1;
        let pair = vec![
            required(key, "key", "int"),
            required(value, "value", values),
        ];
        let pair = record(&format!("k{key}_v{value}"), pair);
        json!({"type": "array", "logicalType": "map", "items": pair})
    };
    let list = |id: i32, of: &str| json!({"type": "array", "items": of, "element-id": id});
    let partition = fields.iter().map(partition_field);
    let partition = record("r102", partition.collect::<Result<_>>()?);
    let is_v1 = version == FormatVersion::V1;

    let mut file = vec![];
    file.extend((!is_v1).then(|| required(134, "content", "int")));
    file.extend([
        required(100, "file_path", "string"),
        required(101, "file_format", "string"),
        required(102, "partition", partition),
        required(103, "record_count", "long"),
        required(104, "file_size_in_bytes", "long"),
    ]);
    file.extend(is_v1.then(|| required(105, "block_size_in_bytes", "long")));
    file.extend([
        optional(108, "column_sizes", by_id(117, "long")),
        optional(109, "value_counts", by_id(119, "long")),
        optional(110, "null_value_counts", by_id(121, "long")),
        optional(137, "nan_value_counts", by_id(138, "long")),
        optional(125, "lower_bounds", by_id(126, "bytes")),
        optional(128, "upper_bounds", by_id(129, "bytes")),
        optional(131, "key_metadata", "bytes"),
        optional(132, "split_offsets", list(133, "long")),
    ]);
    file.extend((!is_v1).then(|| optional(135, "equality_ids", list(136, "int"))));
    file.push(optional(140, "sort_order_id", "int"));
    file.extend((version == FormatVersion::V3).then(|| optional(142, "first_row_id", "long")));

    let mut entry = vec![required(0, "status", "int")];
    match is_v1 {
        true => entry.push(required(1, "snapshot_id", "long")),
        false => entry.extend([
            optional(1, "snapshot_id", "long"),
            optional(3, "sequence_number", "long"),
            optional(4, "file_sequence_number", "long"),
        ]),
    }
    entry.push(required(2, "data_file", record("r2", file)));
    Ok(record("manifest_entry", entry))
}

fn partition_field(partitioner: &Partitioner) -> Result<Value> {
    use PrimitiveType as P;
    let (id, name) = (partitioner.field.field_id, &partitioner.field.name);
    let time =
        |of: &str, utc: bool| json!({"type": "long", "logicalType": of, "adjust-to-utc": utc});
    let fixed = format!("fixed_{id}");
    let of = match &partitioner.result {
        P::Boolean => json!("boolean"),
        P::Int => json!("int"),
        P::Long => json!("long"),
        P::Float => json!("float"),
        P::Double => json!("double"),
        P::String => json!("string"),
        P::Binary => json!("bytes"),
        P::Date => json!({"type": "int", "logicalType": "date"}),
        P::Time => json!({"type": "long", "logicalType": "time-micros"}),
        P::Timestamp => time("timestamp-micros", false),
        P::Timestamptz => time("timestamp-micros", true),
        P::TimestampNs => time("timestamp-nanos", false),
        P::TimestamptzNs => time("timestamp-nanos", true),
        P::Uuid => json!({"type": "fixed", "name": fixed, "size": 16, "logicalType": "uuid"}),
        P::Fixed(size) => json!({"type": "fixed", "name": fixed, "size": size}),
        P::Decimal { precision, scale } => {
            let size = decimal_size(*precision)?;
            json!({
                "type": "fixed", "name": fixed, "size": size,
                "logicalType": "decimal", "precision": precision, "scale": scale,
            })
        }
    };
    Ok(optional(id, &avro_name(name), of))
}

fn decimal_size(precision: u32) -> Result<usize> {
    Ok(Type::decimal_required_bytes(precision).map_err(iceberg_error)? as usize)
}

/// Values in Avro's binary encoding.
struct Avro(Vec<u8>);

impl Avro {
    fn long(&mut self, value: i64) {
        let mut rest = ((value << 1) ^ (value >> 63)) as u64;
        while rest >= 0x80 {
            self.0.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.0.push(rest as u8);
    }

    fn fixed(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.long(bytes.len() as i64);
        self.fixed(bytes);
    }

    /// An array or a map.
    fn items<T>(&mut self, items: &[T], write: impl Fn(&mut Self, &T)) {
        if !items.is_empty() {
            self.long(items.len() as i64);
        }
        for item in items {
            write(self, item);
        }
        self.long(0);
    }

    fn null(&mut self) {
        self.long(0);
    }

    /// Begins an optional field that is not NULL.
    fn some(&mut self) -> &mut Self {
        self.long(1);
        self
    }

    fn entry(&mut self, version: FormatVersion, snapshot_id: i64, entry: &Entry) -> Result<()> {
        let (is_v1, metrics) = (version == FormatVersion::V1, &entry.metrics);
        self.long(ADDED);
        if is_v1 {
            self.long(snapshot_id);
        } else {
            self.some().long(snapshot_id);
            self.null(); // sequence_number
            self.null(); // file_sequence_number
            self.long(DATA);
        }
        self.bytes(entry.path.as_bytes());
        self.bytes(b"PARQUET");
        for value in &entry.partition {
            match value {
                Some(value) => self.some().value(value)?,
                None => self.null(),
            }
        }
        self.long(entry.rows as i64);
        self.long(entry.size as i64);
        if is_v1 {
            self.long(BLOCK_SIZE);
        }
        for counts in [
            &metrics.sizes,
            &metrics.values,
            &metrics.nulls,
            &metrics.nans,
        ] {
            self.some().items(counts, |out, (id, count)| {
                out.long(i64::from(*id));
                out.long(*count);
            });
        }
        for bounds in [&metrics.lows, &metrics.highs] {
            let mut serialized = vec![];
            for (id, bound) in bounds {
                serialized.push((*id, bound.to_bytes().map_err(iceberg_error)?.into_vec()));
            }
            self.some().items(&serialized, |out, (id, bound)| {
                out.long(i64::from(*id));
                out.bytes(bound);
            });
        }
        self.null(); // key_metadata
        (self.some()).items(&metrics.split_offsets, |out, offset| out.long(*offset));
        if !is_v1 {
            self.null(); // equality_ids
        }
        self.null(); // sort_order_id
        if version == FormatVersion::V3 {
            self.null(); // first_row_id
        }
        Ok(())
    }

    fn value(&mut self, value: &Datum) -> Result<()> {
        use PrimitiveLiteral as L;
        match (value.literal(), value.data_type()) {
            (L::Boolean(value), _) => self.fixed(&[u8::from(*value)]),
            (L::Int(value), _) => self.long(i64::from(*value)),
            (L::Long(value), _) => self.long(*value),
            (L::Float(value), _) => self.fixed(&value.0.to_le_bytes()),
            (L::Double(value), _) => self.fixed(&value.0.to_le_bytes()),
            (L::String(text), _) => self.bytes(text.as_bytes()),
            (L::Binary(bytes), PrimitiveType::Fixed(_)) => self.fixed(bytes),
            (L::Binary(bytes), _) => self.bytes(bytes),
            (L::UInt128(value), _) => self.fixed(&value.to_be_bytes()),
            (L::Int128(value), PrimitiveType::Decimal { precision, .. }) => {
                self.fixed(&value.to_be_bytes()[16 - decimal_size(*precision)?..]);
            }
            _ => return internal_err!("{value:?} is no partition value"),
        }
        Ok(())
    }
}

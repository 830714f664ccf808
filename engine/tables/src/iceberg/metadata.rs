//! What queries need of a table's metadata file.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::Read;
use std::sync::Arc;

use ::iceberg::spec::{NestedField, NestedFieldRef, Transform, Type};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err};
use flate2::read::MultiGzDecoder;
use serde::Deserialize;
use serde_json::{Map, Number, Value, json};

use super::error::Failure;
use super::names::StoredNames;
use super::schema::{UNKNOWN, arrow_type};

/// What errors call the file.
pub(super) const METADATA: &str = "Iceberg metadata";
const FIRST_PARTITION_FIELD_ID: i32 = 1000;

#[derive(Debug)]
pub(super) struct Metadata {
    /// Empty in some tables of version 1.
    pub(super) uuid: String,
    pub(super) location: String,
    pub(super) updated_ms: i64,
    /// The columns of each schema.
    schemas: BTreeMap<i32, Vec<NestedFieldRef>>,
    pub(super) current_schema: i32,
    pub(super) names: StoredNames,
    specs: HashMap<i32, Arc<Spec>>,
    pub(super) snapshots: Vec<Snapshot>,
    pub(super) current_snapshot: Option<i64>,
    pub(super) snapshot_log: Vec<SnapshotLogEntry>,
    pub(super) refs: HashMap<String, Reference>,
    /// The names of the metadata files that it descends from, as far as it lists them.
    pub(super) ancestors: HashSet<String>,
}

/// A partition spec.
#[derive(Debug)]
pub(super) struct Spec {
    pub(super) id: i32,
    pub(super) fields: Vec<PartitionField>,
}

#[derive(Debug)]
pub(super) struct PartitionField {
    pub(super) id: i32,
    pub(super) transform: Transform,
    /// The field id of its column. `None` if it has several.
    pub(super) source: Option<i32>,
    /// The widest type that its column has had.
    pub(super) source_type: Option<DataType>,
}

/// Some writers use all 64 bits for it.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "Number")]
pub(super) struct SnapshotId(pub(super) i64);

impl TryFrom<Number> for SnapshotId {
    type Error = String;

    fn try_from(number: Number) -> Result<Self, String> {
        let id = number.as_i64().or(number.as_u64().map(u64::cast_signed));
        id.map(Self)
            .ok_or_else(|| format!("{number} is not a snapshot's id"))
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Snapshot {
    pub(super) snapshot_id: SnapshotId,
    pub(super) parent_snapshot_id: Option<SnapshotId>,
    pub(super) sequence_number: Option<i64>,
    pub(super) timestamp_ms: i64,
    pub(super) manifest_list: Option<String>,
    /// Version 1 may have these in place of a manifest list.
    pub(super) manifests: Option<Vec<String>>,
    pub(super) summary: Option<Map<String, Value>>,
    pub(super) schema_id: Option<i32>,
    /// It is encrypted with this key.
    pub(super) key_id: Option<String>,
}

/// A snapshot became the current one.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct SnapshotLogEntry {
    pub(super) snapshot_id: SnapshotId,
    pub(super) timestamp_ms: i64,
}

/// A branch or a tag.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Reference {
    pub(super) snapshot_id: SnapshotId,
    #[serde(rename = "type")]
    pub(super) kind: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct StoredVersion {
    format_version: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Stored {
    table_uuid: Option<String>,
    location: String,
    last_updated_ms: Option<i64>,
    schema: Option<StoredSchema>,
    schemas: Option<Vec<StoredSchema>>,
    current_schema_id: Option<i32>,
    partition_spec: Option<Vec<StoredPartitionField>>,
    partition_specs: Option<Vec<StoredSpec>>,
    properties: Option<Map<String, Value>>,
    current_snapshot_id: Option<SnapshotId>,
    snapshots: Option<Vec<Snapshot>>,
    snapshot_log: Option<Vec<SnapshotLogEntry>>,
    metadata_log: Option<Vec<MetadataLogEntry>>,
    refs: Option<HashMap<String, Reference>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct StoredSchema {
    schema_id: Option<i32>,
    fields: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct StoredSpec {
    spec_id: i32,
    fields: Vec<StoredPartitionField>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct StoredPartitionField {
    field_id: Option<i32>,
    source_id: Option<i32>,
    transform: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct MetadataLogEntry {
    metadata_file: String,
}

impl Metadata {
    /// From JSON, which may be compressed. It also gives about the bytes that it takes.
    pub(super) fn parse(file: &[u8]) -> Result<(Self, usize), Failure> {
        let mut inflated = vec![];
        let json = if file.starts_with(&[0x1F, 0x8B]) {
            MultiGzDecoder::new(file).read_to_end(&mut inflated)?;
            inflated.as_slice()
        } else {
            file
        };
        let version = serde_json::from_slice::<StoredVersion>(json)?.format_version;
        if !(1..=3).contains(&version) {
            return Err(format!("format version {version} is not supported").into());
        }
        Ok((Self::of(serde_json::from_slice(json)?)?, 4 * json.len()))
    }

    fn of(stored: Stored) -> Result<Self, Failure> {
        let only_schema = stored.schema.as_ref().map(|it| it.schema_id.unwrap_or(0));
        let current_schema = stored.current_schema_id.or(only_schema);
        let (mut schemas, listed) = (BTreeMap::new(), stored.schemas.unwrap_or_default());
        for schema in stored.schema.into_iter().chain(listed) {
            let columns: Result<Vec<_>, Failure> = schema.fields.into_iter().map(column).collect();
            schemas.insert(schema.schema_id.unwrap_or(0), columns?);
        }
        let properties = stored.properties.unwrap_or_default();
        let mapping = properties.get("schema.name-mapping.default");
        let ancestors = stored.metadata_log.unwrap_or_default().into_iter();
        let ancestors =
            ancestors.filter_map(|it| it.metadata_file.rsplit('/').next().map(str::to_owned));
        let current_snapshot = stored.current_snapshot_id.map(|id| id.0);
        let mut metadata = Self {
            uuid: stored.table_uuid.unwrap_or_default(),
            location: stored.location,
            updated_ms: stored.last_updated_ms.unwrap_or_default(),
            names: StoredNames::new(mapping.and_then(Value::as_str), &schemas)?,
            schemas,
            current_schema: current_schema.ok_or("it has no current schema")?,
            specs: HashMap::new(),
            snapshots: stored.snapshots.unwrap_or_default(),
            current_snapshot: current_snapshot.filter(|&id| id != -1),
            snapshot_log: stored.snapshot_log.unwrap_or_default(),
            refs: stored.refs.unwrap_or_default(),
            ancestors: ancestors.collect(),
        };
        let only_spec = StoredSpec {
            spec_id: 0,
            fields: stored.partition_spec.unwrap_or_default(),
        };
        let specs = stored.partition_specs.filter(|specs| !specs.is_empty());
        for spec in specs.unwrap_or_else(|| vec![only_spec]) {
            let spec = metadata.bound(spec);
            metadata.specs.insert(spec.id, Arc::new(spec));
        }
        Ok(metadata)
    }

    fn bound(&self, spec: StoredSpec) -> Spec {
        let field = |(stored, id): (StoredPartitionField, i32)| {
            let mut schemas = self.schemas_from_newest();
            let source = schemas.find_map(|fields| field_by_id(fields, stored.source_id?));
            let transform = stored.transform.to_ascii_lowercase().parse();
            PartitionField {
                id: stored.field_id.unwrap_or(id),
                transform: transform.unwrap_or(Transform::Unknown),
                source: stored.source_id,
                source_type: source.and_then(|it| arrow_type(&it.field_type).ok()),
            }
        };
        let fields = spec.fields.into_iter().zip(FIRST_PARTITION_FIELD_ID..);
        Spec {
            id: spec.spec_id,
            fields: fields.map(field).collect(),
        }
    }

    pub(super) fn schema(&self, id: i32) -> Option<&[NestedFieldRef]> {
        self.schemas.get(&id).map(Vec::as_slice)
    }

    /// The columns of each schema.
    pub(super) fn schemas_from_newest(&self) -> impl Iterator<Item = &[NestedFieldRef]> {
        let current = self.schemas.get(&self.current_schema);
        let all = current.into_iter().chain(self.schemas.values().rev());
        all.map(Vec::as_slice)
    }

    pub(super) fn spec(&self, id: i32) -> Result<&Arc<Spec>> {
        let table = &self.location;
        (self.specs.get(&id)).ok_or_else(|| {
            exec_datafusion_err!("the metadata of {table} lacks partition spec {id}")
        })
    }

    pub(super) fn snapshot(&self, id: i64) -> Option<&Snapshot> {
        self.snapshots.iter().rfind(|it| it.snapshot_id.0 == id)
    }
}

/// A column, or a field of its structs.
pub(super) fn field_by_id(fields: &[NestedFieldRef], id: i32) -> Option<&NestedField> {
    fields.iter().find_map(|field| match &*field.field_type {
        _ if field.id == id => Some(&**field),
        Type::Struct(inner) => field_by_id(inner.fields(), id),
        _ => None,
    })
}

/// A column that cannot be read stays, so that the others can. It has no type, and its `doc` says why.
fn column(mut field: Value) -> Result<NestedFieldRef, Failure> {
    let read = prepare(&mut field).and_then(|()| {
        serde_json::from_value::<NestedField>(field.clone())
            .map_err(|_| format!("the type or the default in {field}"))
    });
    let read = read.or_else(|why| {
        let (id, name) = (&field["id"], &field["name"]);
        serde_json::from_value::<NestedField>(
            json!({"id": id, "name": name, "required": false, "type": UNKNOWN, "doc": why}),
        )
    });
    Ok(Arc::new(read?))
}

/// What keeps a column from being read.
pub(super) fn unsupported(field: &NestedField) -> Option<String> {
    field.doc.clone()
}

/// Puts a field or a type as the library takes it. It fails on a type that is not supported.
fn prepare(value: &mut Value) -> Result<(), String> {
    match value {
        Value::Array(fields) => fields.iter_mut().try_for_each(prepare)?,
        Value::Object(parts) => {
            parts.retain(|key, part| key != "write-default" && key != "doc" && !part.is_null());
            for key in ["type", "fields", "element", "key", "value"] {
                parts.get_mut(key).map_or(Ok(()), prepare)?;
            }
        }
        Value::String(name) => {
            name.make_ascii_lowercase();
            if name == "unknown" {
                UNKNOWN.clone_into(name);
            } else if name == "variant" || name.starts_with("geo") {
                return Err(format!("the type {name}"));
            }
        }
        _ => {}
    }
    Ok(())
}

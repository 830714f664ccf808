//! What a table may ask of its writers, and which of that an append honours.

use datafusion::common::{Result, not_impl_err};
use delta_kernel::Snapshot;
use delta_kernel::schema::{DataType, StructType};
use delta_kernel::table_features::MAX_VALID_WRITER_VERSION;

/// An append honours these, or they ask nothing of it unless [`check`] finds them in use.
const KNOWN: [&str; 27] = [
    "allowColumnDefaults",
    "appendOnly",
    "changeDataFeed",
    "checkConstraints",
    "checkpointProtection",
    "clustering",
    "columnMapping",
    "deletionVectors",
    "domainMetadata",
    "generatedColumns",
    "icebergCompatV1",
    "icebergCompatV2",
    "icebergCompatV3",
    "identityColumns",
    "inCommitTimestamp",
    "invariants",
    "materializePartitionColumns",
    "rowTracking",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantShredding-preview",
    "variantType",
    "variantType-preview",
];
/// How a key in a column's metadata begins, and the feature that it uses.
const USED_BY_COLUMNS: [(&str, &str); 4] = [
    ("delta.invariants", "invariants"),
    ("delta.generationExpression", "generatedColumns"),
    ("delta.identity.", "identityColumns"),
    ("CURRENT_DEFAULT", "allowColumnDefaults"),
];

/// Refuses a table that uses a feature which an append would break.
pub(super) fn check(snapshot: &Snapshot, table: &str) -> Result<()> {
    let refuse = |feature: &str, user: &str| -> Result<()> {
        not_impl_err!("writing to {table}, which uses the Delta feature {feature}{user}")
    };
    let protocol = snapshot.table_configuration().protocol();
    let version = protocol.min_writer_version();
    if version > MAX_VALID_WRITER_VERSION {
        return not_impl_err!(
            "writing to {table}, which needs a Delta writer of version {version}"
        );
    }
    for feature in protocol.writer_features().unwrap_or_default() {
        let name = feature.to_string();
        if !KNOWN.contains(&name.as_str()) {
            return refuse(&name, "");
        }
    }
    for (key, value) in snapshot.metadata_configuration() {
        let key = key.to_ascii_lowercase();
        if let Some(name) = key.strip_prefix("delta.constraints.") {
            return refuse("checkConstraints", &format!(" for the constraint {name}"));
        }
        if let Some(version) = key.strip_prefix("delta.enableicebergcompatv")
            && value.eq_ignore_ascii_case("true")
        {
            return refuse(&format!("icebergCompatV{version}"), "");
        }
    }
    match used_by_fields(&snapshot.schema()) {
        Some((feature, column)) => refuse(feature, &format!(" for the column {column}")),
        None => Ok(()),
    }
}

/// A feature, and the field that uses it.
fn used_by_fields(fields: &StructType) -> Option<(&'static str, String)> {
    fields.fields().find_map(|field| {
        let has = |start: &str| field.metadata.keys().any(|key| key.starts_with(start));
        match USED_BY_COLUMNS.into_iter().find(|(start, _)| has(start)) {
            Some((_, feature)) => Some((feature, field.name.clone())),
            None => used_within(&field.data_type),
        }
    })
}

fn used_within(data_type: &DataType) -> Option<(&'static str, String)> {
    match data_type {
        DataType::Struct(fields) => used_by_fields(fields),
        DataType::Array(array) => used_within(&array.element_type),
        DataType::Map(map) => used_within(&map.key_type).or_else(|| used_within(&map.value_type)),
        _ => None,
    }
}

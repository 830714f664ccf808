//! A Delta table's columns, as Arrow types and as its files store them.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, IntervalUnit, Schema, TimeUnit};
use delta_kernel::Snapshot;
use delta_kernel::schema::{DataType as DeltaType, PrimitiveType, StructField};
use delta_kernel::table_features::ColumnMappingMode;
use nearside_physical_plans::{FieldMapping, TableColumns};

/// The type of a column as queries see it. Nested fields are nullable but for a map's key.
fn arrow_type(delta: &DeltaType) -> DataType {
    match nested_type(delta) {
        DataType::Utf8 => DataType::Utf8View,
        DataType::Binary => DataType::BinaryView,
        other => other,
    }
}

fn nested_type(delta: &DeltaType) -> DataType {
    match delta {
        DeltaType::Primitive(primitive) => primitive_type(primitive),
        DeltaType::Array(array) => DataType::new_list(nested_type(&array.element_type), true),
        DeltaType::Struct(fields) | DeltaType::Variant(fields) => {
            let field = |it: &StructField| Field::new(&it.name, nested_type(&it.data_type), true);
            DataType::Struct(fields.fields().map(field).collect())
        }
        DeltaType::Map(map) => {
            let key = Field::new("key", nested_type(&map.key_type), false);
            let value = Field::new("value", nested_type(&map.value_type), true);
            let entries = Field::new_struct("entries", vec![key, value], false);
            DataType::Map(Arc::new(entries), false)
        }
    }
}

fn primitive_type(primitive: &PrimitiveType) -> DataType {
    match primitive {
        PrimitiveType::String => DataType::Utf8,
        PrimitiveType::Binary => DataType::Binary,
        PrimitiveType::Long => DataType::Int64,
        PrimitiveType::Integer => DataType::Int32,
        PrimitiveType::Short => DataType::Int16,
        PrimitiveType::Byte => DataType::Int8,
        PrimitiveType::Float => DataType::Float32,
        PrimitiveType::Double => DataType::Float64,
        PrimitiveType::Boolean => DataType::Boolean,
        PrimitiveType::Date => DataType::Date32,
        PrimitiveType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        PrimitiveType::TimestampNtz => DataType::Timestamp(TimeUnit::Microsecond, None),
        PrimitiveType::Void => DataType::Null,
        PrimitiveType::IntervalYearMonth => DataType::Interval(IntervalUnit::MonthDayNano),
        PrimitiveType::IntervalDayTime => DataType::Duration(TimeUnit::Microsecond),
        PrimitiveType::Decimal(it) => DataType::Decimal128(it.precision(), it.scale() as i8),
    }
}

/// What the log knows a column by.
#[derive(Debug)]
pub(super) struct LoggedColumn {
    /// Its key in statistics and partition values.
    pub(super) physical_name: String,
    pub(super) is_partition: bool,
    /// Whether older files have statistics of a narrower type.
    pub(super) is_widened: bool,
}

/// The columns of a version.
#[derive(Debug)]
pub(super) struct Layout {
    pub(super) columns: Arc<TableColumns>,
    /// In the same order.
    pub(super) logged: Vec<LoggedColumn>,
    /// By the names that queries use.
    pub(super) positions: HashMap<String, usize>,
}

impl Layout {
    pub(super) fn of(snapshot: &Snapshot) -> Self {
        let (table, schema) = (snapshot.table_configuration(), snapshot.schema());
        let mode = table.column_mapping_mode();
        let mut features = table.protocol().reader_features().into_iter().flatten();
        let shreds = features.any(|it| it.to_string().starts_with("variantShredding"));
        let (mut fields, mut mappings, mut logged) = (vec![], vec![], vec![]);
        for field in schema.fields() {
            let mut partitions = table.logical_partition_columns().iter();
            let is_partition = partitions.any(|it| it.to_lowercase() == field.name.to_lowercase());
            let data_type = arrow_type(&field.data_type);
            // An empty partition value is NULL, whatever the writer meant.
            let may_be_empty = matches!(data_type, DataType::Utf8View | DataType::BinaryView);
            let is_nullable = field.nullable || data_type.is_null() || is_partition && may_be_empty;
            fields.push(Field::new(&field.name, data_type, is_nullable));
            // The two fields of a shredded variant hold only a part of its value.
            let is_shredded = shreds && has_variant(&field.data_type);
            mappings.push(FieldMapping {
                unsupported: is_shredded.then(|| "the feature variantShredding".to_owned()),
                ..mapping(field, mode)
            });
            logged.push(LoggedColumn {
                physical_name: field.physical_name(mode).to_owned(),
                is_partition,
                is_widened: field.metadata.contains_key("delta.typeChanges"),
            });
        }
        let names = fields.iter().map(|field| field.name().clone());
        Self {
            positions: names.zip(0..).collect(),
            columns: Arc::new(TableColumns {
                schema: Arc::new(Schema::new(fields)),
                fields: mappings,
            }),
            logged,
        }
    }

    pub(super) fn field(&self, column: usize) -> &Field {
        self.columns.schema.field(column)
    }
}

fn mapping(field: &StructField, mode: ColumnMappingMode) -> FieldMapping {
    let unnamed = element(&field.name, &field.data_type, mode);
    if field.data_type == DeltaType::Primitive(PrimitiveType::Void) {
        return unnamed;
    }
    let id = (field.column_mapping_id()).filter(|_| mode == ColumnMappingMode::Id);
    FieldMapping {
        id: id.and_then(|id| id.try_into().ok()),
        stored_names: vec![field.physical_name(mode).to_owned()],
        ..unnamed
    }
}

/// A field that is found by its position.
fn element(name: &str, delta: &DeltaType, mode: ColumnMappingMode) -> FieldMapping {
    let children = match delta {
        DeltaType::Primitive(_) => vec![],
        DeltaType::Array(array) => vec![element("item", &array.element_type, mode)],
        DeltaType::Struct(fields) | DeltaType::Variant(fields) => {
            fields.fields().map(|it| mapping(it, mode)).collect()
        }
        DeltaType::Map(map) => vec![
            element("key", &map.key_type, mode),
            element("value", &map.value_type, mode),
        ],
    };
    FieldMapping {
        name: name.to_owned(),
        children,
        ..FieldMapping::default()
    }
}

fn has_variant(delta: &DeltaType) -> bool {
    match delta {
        DeltaType::Primitive(_) => false,
        DeltaType::Variant(_) => true,
        DeltaType::Array(array) => has_variant(&array.element_type),
        DeltaType::Struct(fields) => fields.fields().any(|it| has_variant(&it.data_type)),
        DeltaType::Map(map) => has_variant(&map.key_type) || has_variant(&map.value_type),
    }
}

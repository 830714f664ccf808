//! The columns, the protocol and the metadata of a table that is made from a query.

use datafusion::arrow::datatypes::{DataType as Arrow, Fields};
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use delta_kernel::schema::{ArrayType, DataType, MapType, PrimitiveType, StructField, StructType};
use delta_kernel::table_features::ColumnMappingMode;
use delta_kernel::table_properties::TableProperties;
use nearside_physical_plans::same_name;
use serde_json::{Value, json};
use uuid::Uuid;

use super::layout::{Definition, Layout};
use crate::writes::{ordinary_type, unchanged};

/// Only a table with column mapping may have these in a name.
const FORBIDDEN: [char; 10] = [' ', ',', ';', '{', '}', '(', ')', '\n', '\t', '='];

#[derive(Debug)]
pub(super) struct NewTable {
    schema: StructType,
    partition_by: Vec<String>,
}

impl NewTable {
    /// Every column and field may be NULL, whatever the first rows have.
    pub(super) fn new(columns: &Fields, partition_by: &[String]) -> Result<Self> {
        let (schema, mut names) = (struct_of(columns, "")?, vec![]);
        for name in partition_by {
            let Some(column) = schema.fields().find(|it| same_name(&it.name, name)) else {
                return plan_err!(
                    "cannot partition by {name}: a Delta table is partitioned by columns, \
                     and the query has none of that name"
                );
            };
            if !matches!(column.data_type, DataType::Primitive(_)) {
                return plan_err!("cannot partition by {name}, which is nested");
            }
            if names.contains(&column.name) {
                return plan_err!("the partition column {name} is named twice");
            }
            names.push(column.name.clone());
        }
        Ok(Self {
            schema,
            partition_by: names,
        })
    }

    pub(super) fn layout(&self) -> Result<Layout> {
        let definition = Definition {
            schema: &self.schema,
            partition_by: &self.partition_by,
            mapping: ColumnMappingMode::None,
            properties: &TableProperties::default(),
            clustered_by: &[],
            keeps_partitions: false,
        };
        definition.layout()
    }

    /// What its first commit has before the files.
    pub(super) fn actions(&self, now: i64) -> [Value; 2] {
        let protocol = match self.schema.fields().any(|it| lacks_zone(&it.data_type)) {
            false => json!({"minReaderVersion": 1, "minWriterVersion": 1}),
            true => json!({
                "minReaderVersion": 3,
                "minWriterVersion": 7,
                "readerFeatures": ["timestampNtz"],
                "writerFeatures": ["timestampNtz"],
            }),
        };
        let metadata = json!({
            "id": Uuid::new_v4().to_string(),
            "format": {"provider": "parquet", "options": {}},
            "schemaString": json!(self.schema).to_string(),
            "partitionColumns": self.partition_by,
            "configuration": {},
            "createdTime": now,
        });
        [json!({"protocol": protocol}), json!({"metaData": metadata})]
    }
}

fn lacks_zone(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(fields) => fields.fields().any(|it| lacks_zone(&it.data_type)),
        DataType::Array(array) => lacks_zone(&array.element_type),
        DataType::Map(map) => lacks_zone(&map.key_type) || lacks_zone(&map.value_type),
        other => *other == DataType::Primitive(PrimitiveType::TimestampNtz),
    }
}

/// Messages put `prefix` before each name.
fn struct_of(fields: &Fields, prefix: &str) -> Result<StructType> {
    let mut columns: Vec<StructField> = vec![];
    for field in fields {
        let (name, path) = (field.name(), format!("{prefix}{}", field.name()));
        if name.is_empty() || name.contains(FORBIDDEN) {
            return plan_err!(
                "a Delta table cannot have the column \"{path}\"; use AS to give it a name \
                 without spaces or any of ,;{{}}()="
            );
        }
        if let Some(twin) = columns.iter().find(|it| same_name(&it.name, name)) {
            return plan_err!(
                "a Delta table cannot have both {prefix}{} and {path}, since it ignores letter case",
                twin.name
            );
        }
        let ordinary = ordinary_type(field.data_type(), unchanged)?;
        columns.push(StructField::nullable(name, delta_type(&ordinary, &path)?));
    }
    StructType::try_new(columns).map_err(|error| plan_datafusion_err!("{error}"))
}

/// The narrowest type that holds every value. Nanoseconds are refused when a row has some.
fn delta_type(data_type: &Arrow, column: &str) -> Result<DataType> {
    let unfit = || {
        plan_datafusion_err!(
            "a Delta table has no type for the column {column}, which has {data_type}; cast it"
        )
    };
    let decimal = |precision: u8, scale: i8| {
        let zeros = scale.min(0).unsigned_abs();
        PrimitiveType::decimal(precision.saturating_add(zeros), scale.max(0) as u8)
            .map_err(|_| unfit())
    };
    let primitive = match data_type {
        Arrow::Boolean => PrimitiveType::Boolean,
        Arrow::Int8 => PrimitiveType::Byte,
        Arrow::Int16 | Arrow::UInt8 => PrimitiveType::Short,
        Arrow::Int32 | Arrow::UInt16 => PrimitiveType::Integer,
        Arrow::Int64 | Arrow::UInt32 => PrimitiveType::Long,
        Arrow::UInt64 => decimal(20, 0)?,
        Arrow::Float16 | Arrow::Float32 => PrimitiveType::Float,
        Arrow::Float64 => PrimitiveType::Double,
        Arrow::Decimal32(precision, scale)
        | Arrow::Decimal64(precision, scale)
        | Arrow::Decimal128(precision, scale)
        | Arrow::Decimal256(precision, scale) => decimal(*precision, *scale)?,
        Arrow::Utf8 | Arrow::LargeUtf8 => PrimitiveType::String,
        Arrow::Binary | Arrow::LargeBinary | Arrow::FixedSizeBinary(_) => PrimitiveType::Binary,
        Arrow::Date32 | Arrow::Date64 => PrimitiveType::Date,
        Arrow::Timestamp(_, Some(_)) => PrimitiveType::Timestamp,
        Arrow::Timestamp(_, None) => PrimitiveType::TimestampNtz,
        Arrow::Struct(fields) if !fields.is_empty() => {
            return Ok(struct_of(fields, &format!("{column}."))?.into());
        }
        Arrow::List(item) | Arrow::LargeList(item) | Arrow::FixedSizeList(item, _) => {
            return Ok(ArrayType::new(delta_type(item.data_type(), column)?, true).into());
        }
        Arrow::Map(entry, _) => {
            let Arrow::Struct(parts) = entry.data_type() else {
                return Err(unfit());
            };
            let [key, value] = &parts[..] else {
                return Err(unfit());
            };
            let key = delta_type(key.data_type(), column)?;
            return Ok(MapType::new(key, delta_type(value.data_type(), column)?, true).into());
        }
        _ => return Err(unfit()),
    };
    Ok(DataType::Primitive(primitive))
}

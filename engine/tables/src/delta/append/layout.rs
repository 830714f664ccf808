//! How a table's columns are spread over its files and its log.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType as Arrow, Field, Schema, SchemaRef, TimeUnit};
use datafusion::common::{Result, not_impl_err, plan_datafusion_err};
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use delta_kernel::expressions::ColumnName;
use delta_kernel::schema::{DataType, PrimitiveType, StructField, StructType};
use delta_kernel::table_features::ColumnMappingMode;
use delta_kernel::table_properties::{DataSkippingNumIndexedCols, TableProperties};

use super::lengths::Length;

/// What decides a [`Layout`].
pub(super) struct Definition<'a> {
    pub(super) schema: &'a StructType,
    pub(super) partition_by: &'a [String],
    pub(super) mapping: ColumnMappingMode,
    pub(super) properties: &'a TableProperties,
    /// By their stored names.
    pub(super) clustered_by: &'a [ColumnName],
    /// Whether the files hold the partition columns too.
    pub(super) keeps_partitions: bool,
}

#[derive(Debug)]
pub(super) struct Layout {
    pub(super) columns: SchemaRef,
    pub(super) stored: SchemaRef,
    /// For each stored column, its position among `columns`.
    pub(super) sources: Vec<usize>,
    /// The positions among `stored` of the columns that get statistics.
    pub(super) indexed: Vec<usize>,
    /// Each partition column's position among `columns`, and its name in the log.
    pub(super) partitions: Vec<(usize, String)>,
    /// By their positions among `columns`.
    pub(super) lengths: Vec<(usize, Length)>,
}

impl Definition<'_> {
    pub(super) fn layout(&self) -> Result<Layout> {
        if let Some(nested) = self.clustered_by.iter().find(|it| it.path().len() > 1) {
            return not_impl_err!("the Delta feature clustering by {nested}, a nested field");
        }
        let (mut columns, mut stored, mut sources) = (vec![], vec![], vec![]);
        let (mut indexed, mut lengths, mut leaves) = (vec![], vec![], 0);
        for (position, column) in self.schema.fields().enumerate() {
            if column.data_type == DataType::Primitive(PrimitiveType::Void) {
                columns.push(Field::new(&column.name, Arrow::Null, true));
                continue;
            }
            columns.push(field(column, ColumnMappingMode::None)?);
            lengths.extend(Length::of(column)?.map(|length| (position, length)));
            if !self.partition_by.contains(&column.name) {
                if self.is_indexed(column, leaves) {
                    indexed.push(stored.len());
                }
                leaves += leaf_count(&column.data_type);
            } else if !self.keeps_partitions {
                continue;
            }
            stored.push(field(column, self.mapping)?);
            sources.push(position);
        }
        let partition = |name: &String| {
            let found = self.schema.field_with_index(name);
            let found = found.ok_or_else(|| plan_datafusion_err!("no partition column {name}"));
            found.map(|(position, it)| (position, it.physical_name(self.mapping).to_owned()))
        };
        Ok(Layout {
            columns: Arc::new(Schema::new(columns)),
            stored: Arc::new(Schema::new(stored)),
            sources,
            indexed,
            lengths,
            partitions: (self.partition_by.iter().map(partition)).collect::<Result<_>>()?,
        })
    }

    /// Whether `column`, which has so many `leaves` before it, gets statistics.
    fn is_indexed(&self, column: &StructField, leaves: u64) -> bool {
        let is_among = |names: &[ColumnName], name: &str| {
            let mut paths = names.iter().map(ColumnName::path);
            paths.any(|path| matches!(path, [only] if only.eq_ignore_ascii_case(name)))
        };
        let count = self.properties.data_skipping_num_indexed_cols;
        let is_asked_for = match (
            &self.properties.data_skipping_stats_columns,
            count.unwrap_or_default(),
        ) {
            (Some(names), _) => is_among(names, &column.name),
            (None, DataSkippingNumIndexedCols::AllColumns) => true,
            (None, DataSkippingNumIndexedCols::NumColumns(count)) => leaves < count,
        };
        is_asked_for || is_among(self.clustered_by, column.physical_name(self.mapping))
    }
}

fn leaf_count(data_type: &DataType) -> u64 {
    match data_type {
        DataType::Struct(fields) => fields.fields().map(|it| leaf_count(&it.data_type)).sum(),
        _ => 1,
    }
}

/// With its stored name and its id, if the table has a column `mapping`.
fn field(column: &StructField, mapping: ColumnMappingMode) -> Result<Field> {
    let data_type = arrow_type(&column.data_type, &column.name, mapping)?;
    let id = column.column_mapping_id();
    let id = id.filter(|_| mapping != ColumnMappingMode::None);
    let id = id.map(|id| (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string()));
    let field = Field::new(column.physical_name(mapping), data_type, column.nullable);
    Ok(field.with_metadata(HashMap::from_iter(id)))
}

/// The parts of lists and maps have the names that Parquet prescribes.
fn arrow_type(data_type: &DataType, column: &str, mapping: ColumnMappingMode) -> Result<Arrow> {
    let part = |name: &str, data_type: &DataType, is_nullable: bool| {
        arrow_type(data_type, column, mapping).map(|it| Field::new(name, it, is_nullable))
    };
    let refuse = |name: &str| -> Result<Arrow> {
        not_impl_err!("writing to a Delta table with the type {name} in {column}")
    };
    Ok(match data_type {
        DataType::Primitive(primitive) => match primitive {
            PrimitiveType::Boolean => Arrow::Boolean,
            PrimitiveType::Byte => Arrow::Int8,
            PrimitiveType::Short => Arrow::Int16,
            PrimitiveType::Integer => Arrow::Int32,
            PrimitiveType::Long => Arrow::Int64,
            PrimitiveType::Float => Arrow::Float32,
            PrimitiveType::Double => Arrow::Float64,
            PrimitiveType::Decimal(it) => Arrow::Decimal128(it.precision(), it.scale() as i8),
            PrimitiveType::String => Arrow::Utf8,
            PrimitiveType::Binary => Arrow::Binary,
            PrimitiveType::Date => Arrow::Date32,
            PrimitiveType::Timestamp => Arrow::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            PrimitiveType::TimestampNtz => Arrow::Timestamp(TimeUnit::Microsecond, None),
            other => return refuse(&other.to_string()),
        },
        DataType::Struct(fields) => {
            let fields = fields.fields().map(|it| field(it, mapping));
            Arrow::Struct(fields.collect::<Result<_>>()?)
        }
        DataType::Array(array) => {
            let element = part("element", &array.element_type, array.contains_null)?;
            Arrow::List(Arc::new(element))
        }
        DataType::Map(map) => {
            let key = part("key", &map.key_type, false)?;
            let value = part("value", &map.value_type, map.value_contains_null)?;
            let entry = Field::new_struct("key_value", vec![key, value], false);
            Arrow::Map(Arc::new(entry), false)
        }
        DataType::Variant(_) => return refuse("variant"),
    })
}

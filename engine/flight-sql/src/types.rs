//! The types in which results leave the server: those that JDBC and ODBC drivers read rightly.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::arrow::error::ArrowError;

pub(crate) fn client_type(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        Utf8View | LargeUtf8 => Utf8,
        BinaryView | LargeBinary => Binary,
        Dictionary(_, values) => client_type(values),
        RunEndEncoded(_, values) => client_type(values.data_type()),
        // The JDBC driver would read the upper half of each range as negative.
        UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(*precision, *scale),
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _) => List(client_field(item)),
        Struct(fields) => Struct(fields.iter().map(client_field).collect()),
        Map(entries, sorted) => Map(client_field(entries), *sorted),
        other => other.clone(),
    }
}

/// One whose type the statement does not show is a string.
pub(crate) fn parameter_type(inferred: Option<DataType>) -> DataType {
    let inferred = inferred.filter(|data_type| !data_type.is_null());
    inferred.as_ref().map_or(DataType::Utf8, client_type)
}

fn client_field(field: &FieldRef) -> FieldRef {
    Arc::new(Field::clone(field).with_data_type(client_type(field.data_type())))
}

/// Every column may be NULL: a plan's word on that can change between the announcement and the rows.
pub(crate) fn client_schema(schema: &Schema) -> SchemaRef {
    let fields = schema.fields().iter();
    let fields = fields.map(|field| client_column(field).with_nullable(true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// With the Flight SQL metadata from which drivers describe a column.
pub(crate) fn client_column(field: &Field) -> Field {
    let data_type = client_type(field.data_type());
    let field = Field::new(field.name(), data_type, field.is_nullable());
    let mut facts = vec![("TYPE_NAME", sql_name(field.data_type()).to_owned())];
    if let DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) =
        field.data_type()
    {
        facts.extend([
            ("PRECISION", precision.to_string()),
            ("SCALE", scale.to_string()),
        ]);
    }
    let facts = facts
        .into_iter()
        .map(|(key, value)| (format!("ARROW:FLIGHT:SQL:{key}"), value));
    field.with_metadata(facts.collect())
}

fn sql_name(data_type: &DataType) -> &'static str {
    use DataType::*;
    match data_type {
        Null => "NULL",
        Boolean => "BOOLEAN",
        Int8 => "TINYINT",
        Int16 => "SMALLINT",
        Int32 => "INTEGER",
        Int64 => "BIGINT",
        Float32 => "REAL",
        Float64 => "DOUBLE",
        Decimal128(..) | Decimal256(..) => "DECIMAL",
        Utf8 => "VARCHAR",
        Binary | FixedSizeBinary(_) => "BYTEA",
        Date32 | Date64 => "DATE",
        Time32(_) | Time64(_) => "TIME",
        Timestamp(_, None) => "TIMESTAMP",
        Timestamp(_, Some(_)) => "TIMESTAMP WITH TIME ZONE",
        Interval(_) | Duration(_) => "INTERVAL",
        List(_) => "ARRAY",
        Struct(_) => "STRUCT",
        Map(..) => "MAP",
        _ => "OTHER",
    }
}

/// A value that does not fit is an error, never a NULL.
pub(crate) fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let strictly = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    let columns = batch.columns().iter().zip(schema.fields());
    let columns =
        columns.map(|(column, field)| cast_with_options(column, field.data_type(), &strictly));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_, _>>()?, &options)
}

//! The schema and the partition spec of a table that is made from a query.

use std::collections::HashSet;
use std::sync::Arc;

use ::iceberg::spec::{
    ListType, MapType, NestedField, NestedFieldRef, PartitionSpec, PrimitiveType, Schema,
    StructType, Transform, Type, UnboundPartitionField, UnboundPartitionSpec,
};
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer, Word};

use crate::iceberg::error::iceberg_error;

/// Every column is optional, as in Spark: that a query has no NULL says nothing of later rows.
pub(super) fn schema_of(columns: &Fields) -> Result<Schema> {
    let fields = Ids(0).fields(columns, "")?;
    let schema = Schema::builder().with_fields(fields).build();
    schema.map_err(iceberg_error)
}

/// The last field id that was given out.
struct Ids(i32);

impl Ids {
    /// The first of `count` new ones.
    fn take(&mut self, count: usize) -> i32 {
        let first = self.0 + 1;
        self.0 += count as i32;
        first
    }

    fn fields(&mut self, fields: &Fields, prefix: &str) -> Result<Vec<NestedFieldRef>> {
        let (mut names, mut converted) = (HashSet::new(), vec![]);
        for (id, field) in (self.take(fields.len())..).zip(fields.iter()) {
            let name = format!("{prefix}{}", field.name());
            if !names.insert(field.name().to_lowercase()) {
                return plan_err!(
                    "an Iceberg table cannot have the column {name} twice, whatever its letter \
                     case; rename one with AS"
                );
            }
            let of = self.type_of(field, &name)?;
            converted.push(Arc::new(NestedField::optional(id, field.name(), of)));
        }
        Ok(converted)
    }

    /// The sink refuses a value that the type cannot hold, such as a time with nanoseconds.
    fn type_of(&mut self, field: &Field, name: &str) -> Result<Type> {
        use {DataType as D, PrimitiveType as P};
        let refused = || {
            let of = field.data_type();
            plan_datafusion_err!(
                "Iceberg has no type for the column {name}, which is {of}; cast it"
            )
        };
        let decimal = |precision: u8, scale: i8| {
            // A negative scale stands for zeros before the point.
            let precision = u32::from(precision) + u32::from(scale.min(0).unsigned_abs());
            Type::decimal(precision, scale.max(0) as u32).map_err(|_| refused())
        };
        Ok(Type::Primitive(match field.data_type() {
            D::Boolean => P::Boolean,
            D::Int8 | D::Int16 | D::Int32 | D::UInt8 | D::UInt16 => P::Int,
            D::Int64 | D::UInt32 => P::Long,
            D::UInt64 => return decimal(20, 0),
            D::Float16 | D::Float32 => P::Float,
            D::Float64 => P::Double,
            D::Decimal32(precision, scale)
            | D::Decimal64(precision, scale)
            | D::Decimal128(precision, scale)
            | D::Decimal256(precision, scale) => return decimal(*precision, *scale),
            D::Date32 | D::Date64 => P::Date,
            D::Time32(_) | D::Time64(_) => P::Time,
            D::Timestamp(_, None) => P::Timestamp,
            D::Timestamp(_, Some(_)) => P::Timestamptz,
            D::Utf8 | D::LargeUtf8 | D::Utf8View => P::String,
            D::Binary | D::LargeBinary | D::BinaryView => P::Binary,
            D::FixedSizeBinary(16) if field.extension_type_name() == Some("arrow.uuid") => P::Uuid,
            D::FixedSizeBinary(size) if *size > 0 => P::Fixed(*size as u64),
            D::Dictionary(_, values) => {
                let values = field.clone().with_data_type(values.as_ref().clone());
                return self.type_of(&values, name);
            }
            D::RunEndEncoded(_, values) => return self.type_of(values, name),
            D::Struct(fields) if !fields.is_empty() => {
                let fields = self.fields(fields, &format!("{name}."))?;
                return Ok(Type::Struct(StructType::new(fields)));
            }
            D::List(item)
            | D::LargeList(item)
            | D::ListView(item)
            | D::LargeListView(item)
            | D::FixedSizeList(item, _) => {
                let id = self.take(1);
                let of = self.type_of(item, &format!("{name}.element"))?;
                let element = NestedField::list_element(id, of, false);
                return Ok(Type::List(ListType::new(Arc::new(element))));
            }
            D::Map(entries, _) => match entries.data_type() {
                D::Struct(pair) if pair.len() == 2 => {
                    let id = self.take(2);
                    let key = self.type_of(&pair[0], &format!("{name}.key"))?;
                    let value = self.type_of(&pair[1], &format!("{name}.value"))?;
                    return Ok(Type::Map(MapType::optional(id, key, id + 1, value)));
                }
                _ => return Err(refused()),
            },
            _ => return Err(refused()),
        }))
    }
}

/// `terms` as they were typed in `PARTITIONED BY`.
pub(super) fn spec_of(schema: &Schema, terms: &[String]) -> Result<UnboundPartitionSpec> {
    let mut spec = PartitionSpec::builder(schema.clone());
    for term in terms {
        let refused = |why: &str| plan_datafusion_err!("cannot partition by {term}: {why}");
        let (transform, path) = parse(term).ok_or_else(|| {
            refused(
                "use a column, year(c), month(c), day(c), hour(c), bucket(N, c) or \
                 truncate(N, c), where N is 1 or more",
            )
        })?;
        let (source_id, column) = find(schema.as_struct(), &path)
            .ok_or_else(|| refused("the query has no such column"))?;
        // The names that Iceberg's own library gives.
        let name = match transform {
            Transform::Identity => column,
            Transform::Bucket(_) => format!("{column}_bucket"),
            Transform::Truncate(_) => format!("{column}_trunc"),
            _ => format!("{column}_{transform}"),
        };
        let field = UnboundPartitionField {
            source_id,
            field_id: None,
            name,
            transform,
        };
        spec = (spec.add_unbound_field(field)).map_err(|error| refused(error.message()))?;
    }
    Ok(spec.build().map_err(iceberg_error)?.into_unbound())
}

/// Spark's spellings and Trino's.
fn parse(term: &str) -> Option<(Transform, Vec<Word>)> {
    use Token::{Comma, LParen, Number, Period, RParen};
    let mut tokens = Tokenizer::new(&GenericDialect {}, term).tokenize().ok()?;
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    let (transform, column) = match tokens.as_slice() {
        [Token::Word(function), LParen, arguments @ .., RParen] => {
            let (number, column) = match arguments {
                [Number(number, _), Comma, column @ ..]
                | [column @ .., Comma, Number(number, _)] => {
                    let number = number.parse::<i32>().ok().filter(|it| *it > 0)?;
                    (Some(number as u32), column)
                }
                column => (None, column),
            };
            let transform = match (function.value.to_lowercase().as_str(), number) {
                ("identity", None) => Transform::Identity,
                ("year" | "years", None) => Transform::Year,
                ("month" | "months", None) => Transform::Month,
                ("day" | "days" | "date", None) => Transform::Day,
                ("hour" | "hours" | "date_hour", None) => Transform::Hour,
                ("bucket", Some(count)) => Transform::Bucket(count),
                ("truncate", Some(width)) => Transform::Truncate(width),
                _ => return None,
            };
            (transform, column)
        }
        column => (Transform::Identity, column),
    };
    let word = |part: &[Token]| match part {
        [Token::Word(word)] => Some(word.clone()),
        _ => None,
    };
    let path = column.split(|token| *token == Period).map(word);
    Some((transform, path.collect::<Option<_>>()?))
}

/// The id and the full name of a column. A name in quotes must be exact.
fn find(within: &StructType, path: &[Word]) -> Option<(i32, String)> {
    let (word, rest) = path.split_first()?;
    let field = within
        .fields()
        .iter()
        .find(|field| match word.quote_style {
            Some(_) => field.name == word.value,
            None => field.name.to_lowercase() == word.value.to_lowercase(),
        })?;
    match field.field_type.as_ref() {
        _ if rest.is_empty() => Some((field.id, field.name.clone())),
        Type::Struct(inner) => {
            let (id, name) = find(inner, rest)?;
            Some((id, format!("{}.{name}", field.name)))
        }
        _ => None,
    }
}

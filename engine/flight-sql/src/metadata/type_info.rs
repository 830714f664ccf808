//! The SQL types, as JDBC and ODBC list them.

use arrow_flight::sql::XdbcDataType::*;
use arrow_flight::sql::metadata::{XdbcTypeInfo, XdbcTypeInfoData, XdbcTypeInfoDataBuilder};
use arrow_flight::sql::{Nullable, Searchable, XdbcDatetimeSubcode};

use crate::failure::Outcome;

pub(super) fn all() -> Outcome<XdbcTypeInfoData> {
    let mut types = XdbcTypeInfoDataBuilder::new();
    for (name, data_type, size, literal_prefix) in [
        ("BOOLEAN", XdbcBit, 1, None),
        ("TINYINT", XdbcTinyint, 3, None),
        ("SMALLINT", XdbcSmallint, 5, None),
        ("INTEGER", XdbcInteger, 10, None),
        ("BIGINT", XdbcBigint, 19, None),
        ("REAL", XdbcReal, 7, None),
        ("DOUBLE", XdbcDouble, 15, None),
        ("DECIMAL", XdbcDecimal, 76, None),
        ("VARCHAR", XdbcVarchar, i32::MAX, Some("'")),
        ("BYTEA", XdbcVarbinary, i32::MAX, Some("X'")),
        ("DATE", XdbcDate, 10, Some("DATE '")),
        ("TIME", XdbcTime, 18, Some("TIME '")),
        ("TIMESTAMP", XdbcTimestamp, 29, Some("TIMESTAMP '")),
        ("INTERVAL", XdbcInterval, 64, Some("INTERVAL '")),
    ] {
        let is_number = literal_prefix.is_none() && data_type != XdbcBit;
        let (is_text, is_decimal) = (data_type == XdbcVarchar, data_type == XdbcDecimal);
        types.append(XdbcTypeInfo {
            type_name: name.to_owned(),
            data_type,
            sql_data_type: data_type,
            column_size: Some(size),
            literal_prefix: literal_prefix.map(str::to_owned),
            literal_suffix: literal_prefix.map(|_| "'".to_owned()),
            create_params: is_decimal.then(|| vec!["precision".to_owned(), "scale".to_owned()]),
            nullable: Nullable::NullabilityNullable,
            case_sensitive: is_text,
            searchable: if is_text {
                Searchable::Full
            } else {
                Searchable::Basic
            },
            unsigned_attribute: is_number.then_some(false),
            auto_increment: is_number.then_some(false),
            minimum_scale: is_decimal.then_some(0),
            maximum_scale: is_decimal.then_some(size),
            datetime_subcode: Some(XdbcDatetimeSubcode::XdbcSubcodeUnknown),
            num_prec_radix: is_number.then_some(10),
            ..XdbcTypeInfo::default()
        });
    }
    Ok(types.build()?)
}

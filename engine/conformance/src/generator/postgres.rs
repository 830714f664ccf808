//! Asks PostgreSQL, and decodes its binary values.

use tokio_postgres::types::{FromSql, Type};
use tokio_postgres::{Client, NoTls, Row};

use super::tables::Database;
use super::value::{DAY_NANOS, Expected, SqlValue};
use crate::Result;

/// PostgreSQL counts from the year 2000.
const EPOCH_DAYS: i32 = 10_957;

pub(super) struct Postgres(Client);

#[derive(Debug, Clone)]
pub(super) enum Reference {
    Rows(Expected),
    /// For a value, as with an overflow.
    Failed(String),
    /// For the query's text.
    Rejected(String),
}

impl Postgres {
    pub(super) async fn connect(address: &str) -> Result<Self> {
        let (client, connection) = tokio_postgres::connect(address, NoTls).await?;
        tokio::spawn(connection);
        client
            .batch_execute("SET search_path = pg_temp; SET jit = off")
            .await?;
        let check = "SELECT 'B' < 'a' AND length('日') = 1";
        if !client.query_one(check, &[]).await?.get::<_, bool>(0) {
            return Err("the database must have the encoding UTF8 and the locale C".into());
        }
        Ok(Self(client))
    }

    /// Its tables are temporary, so nothing of the server's changes.
    pub(super) async fn load(&self, database: &Database) -> Result<()> {
        let tables = database.tables.iter().flat_map(|table| table.statements());
        let mut script = vec!["DISCARD TEMP; SET TIME ZONE 'UTC'".to_owned()];
        script.extend(tables.chain(database.zone_statement()));
        let outcome = self.0.batch_execute(&script.join("; ")).await;
        outcome.map_err(|error| format!("PostgreSQL cannot make the tables: {error:?}").into())
    }

    pub(super) async fn ask(&self, sql: &str) -> Result<Reference> {
        let rows = match self.0.query_typed(sql, &[]).await {
            Ok(rows) => rows,
            Err(error) => {
                let Some(cause) = error.as_db_error() else {
                    return Err(error.into());
                };
                // SQLSTATE's classes of cardinality violations and of data exceptions.
                let message = cause.message().to_owned();
                return Ok(match &cause.code().code()[..2] {
                    "21" | "22" => Reference::Failed(message),
                    _ => Reference::Rejected(message),
                });
            }
        };
        let columns = rows.first().map_or(&[][..], Row::columns).iter();
        let values = |row: &Row| (0..row.len()).map(|column| row.try_get(column)).collect();
        Ok(Reference::Rows(Expected {
            columns: columns.map(|column| column.name().to_owned()).collect(),
            rows: rows.iter().map(values).collect::<Result<_, _>>()?,
        }))
    }
}

impl FromSql<'_> for SqlValue {
    fn from_sql(of: &Type, bytes: &[u8]) -> Result<Self> {
        let int = |bytes: &[u8]| i32::from_sql(of, bytes);
        let long = |bytes: &[u8]| i64::from_sql(of, bytes).map(i128::from);
        Ok(match *of {
            Type::BOOL => Self::Bool(bool::from_sql(of, bytes)?),
            Type::INT2 => Self::Exact(i16::from_sql(of, bytes)?.to_string()),
            Type::INT4 => Self::Exact(int(bytes)?.to_string()),
            Type::INT8 => Self::Exact(long(bytes)?.to_string()),
            Type::NUMERIC => numeric(bytes)?,
            Type::FLOAT4 => Self::Float(f32::from_sql(of, bytes)?.into()),
            Type::FLOAT8 => Self::Float(f64::from_sql(of, bytes)?),
            Type::TEXT | Type::VARCHAR => Self::Text(String::from_sql(of, bytes)?),
            Type::DATE => Self::Date(int(bytes)? + EPOCH_DAYS),
            Type::TIMESTAMP | Type::TIMESTAMPTZ => Self::Timestamp {
                nanos: long(bytes)? * 1000 + i128::from(EPOCH_DAYS) * DAY_NANOS,
                is_zoned: *of == Type::TIMESTAMPTZ,
            },
            Type::INTERVAL if bytes.len() == 16 => Self::Interval {
                nanos: long(&bytes[..8])? * 1000,
                days: int(&bytes[8..12])?,
                months: int(&bytes[12..])?,
            },
            _ => return Err(format!("a value of the type {of} cannot be compared").into()),
        })
    }

    fn from_sql_null(_: &Type) -> Result<Self> {
        Ok(Self::Null)
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

/// A count, the first digit's exponent, a sign and a scale, and then digits of base 10,000.
fn numeric(bytes: &[u8]) -> Result<SqlValue> {
    let (words, _) = bytes.as_chunks();
    let words: Vec<_> = words.iter().copied().map(i16::from_be_bytes).collect();
    let [
        _,
        exponent,
        sign @ (0 | 0x4000),
        scale @ 0..=i16::MAX,
        ref digits @ ..,
    ] = words[..]
    else {
        return Err("a numeric value is not finite".into());
    };
    let digit = |place: i16| {
        let position = usize::try_from(exponent - place).ok();
        let digit = position.and_then(|position| digits.get(position));
        format!("{:04}", digit.unwrap_or(&0))
    };
    let whole: String = (0..=exponent).rev().map(digit).collect();
    let fraction: String = (1..=scale / 4 + 1).map(|place| digit(-place)).collect();
    Ok(SqlValue::Exact(format!(
        "{}{:0>1}{}{}",
        if sign == 0 { "" } else { "-" },
        whole.trim_start_matches('0'),
        if scale == 0 { "" } else { "." },
        &fraction[..scale as usize]
    )))
}

//! The driver describes a result by the schema that was announced, and reads it by that of the stream.
//!
//! `getTimestamp` is right only for a column in the JVM's zone, and takes a plain one to be in UTC.
//! `getTime` shows a time of UTC in the JVM's zone. Text would be parsed rightly anywhere, but not a NULL.

use std::sync::Arc;

use chrono::{Datelike, NaiveDateTime, Offset, TimeZone};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef, TimeUnit};
use datafusion::arrow::error::ArrowError;

use super::Jdbc;

/// The zone tables end here, and Java's rules go on.
const LAST_TABULATED_YEAR: i32 = 2099;

impl Jdbc {
    /// The JVM's zone, if it is known and is not UTC.
    fn shifting_zone(&self) -> Option<&str> {
        let is_utc = |zone: &&str| matches!(*zone, "UTC" | "Etc/UTC" | "GMT");
        self.zone.as_deref().filter(|zone| !is_utc(zone))
    }

    /// The schema in which to stream a result that was announced as `announced`.
    pub(crate) fn streamed(&self, announced: &Schema, session_zone: Option<&str>) -> SchemaRef {
        let zone = self.zone.as_deref().or(session_zone).unwrap_or("UTC");
        let is_shifting = self.shifting_zone().is_some();
        let fields = announced.fields().iter().map(|field| {
            let data_type = match field.data_type() {
                DataType::Timestamp(unit, own) if own.is_some() || is_shifting => {
                    DataType::Timestamp(*unit, Some(zone.into()))
                }
                DataType::Time32(_) | DataType::Time64(_) if is_shifting => {
                    DataType::Time64(TimeUnit::Nanosecond)
                }
                other => other.clone(),
            };
            Field::clone(field).with_data_type(data_type)
        });
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    /// `batch`, which has the announced schema, in the one from [`Self::streamed`].
    pub(crate) fn converted(
        &self,
        batch: &RecordBatch,
        streamed: &SchemaRef,
    ) -> Result<RecordBatch, ArrowError> {
        let zone: Option<Tz> = self.shifting_zone().map(str::parse).transpose()?;
        let convert = |column: &ArrayRef, streamed: &DataType| match (column.data_type(), zone) {
            (DataType::Timestamp(unit, None), Some(zone)) => {
                cast(&moments(column, *unit, zone)?, streamed)
            }
            (DataType::Time32(_) | DataType::Time64(_), Some(zone)) => {
                let offset = zone.offset_from_utc_datetime(&NaiveDateTime::default());
                let offset = i64::from(offset.fix().local_minus_utc()) * 1_000_000_000;
                let clocks = cast(&cast(column, streamed)?, &DataType::Int64)?;
                let clocks = clocks.as_primitive::<Int64Type>();
                cast(
                    &clocks.unary::<_, Int64Type>(|clock| clock.wrapping_sub(offset)),
                    streamed,
                )
            }
            _ => cast(column, streamed),
        };
        let columns = batch.columns().iter().zip(streamed.fields());
        let columns = columns.map(|(column, field)| convert(column, field.data_type()));
        let columns = columns.collect::<Result<_, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        RecordBatch::try_new_with_options(streamed.clone(), columns, &options)
    }
}

/// When the clock in `zone` shows each of `clocks`, as integers.
fn moments(clocks: &ArrayRef, unit: TimeUnit, zone: Tz) -> Result<ArrayRef, ArrowError> {
    let per_second: i64 = match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    };
    let moment = |clock: i64| {
        let shown = chrono::DateTime::from_timestamp(clock.div_euclid(per_second), 0)?.naive_utc();
        let offset = zone
            .offset_from_local_datetime(&tabulated(shown)?)
            .earliest()?;
        clock.checked_sub(i64::from(offset.fix().local_minus_utc()) * per_second)
    };
    let refusal = || {
        ArrowError::CastError(
            "a timestamp is out of range, or is one that the clock skips in the JVM's zone; cast its column to VARCHAR".to_owned(),
        )
    };
    let clocks = cast(clocks, &DataType::Int64)?;
    let moments = clocks
        .as_primitive::<Int64Type>()
        .try_unary::<_, Int64Type, _>(|clock| moment(clock).ok_or_else(refusal))?;
    Ok(Arc::new(moments))
}

/// The same day of the year and of the week, in a year that the tables have.
fn tabulated(clock: NaiveDateTime) -> Option<NaiveDateTime> {
    if clock.year() <= LAST_TABULATED_YEAR {
        return Some(clock);
    }
    let mut earlier = (0..28).filter_map(|years| clock.with_year(LAST_TABULATED_YEAR - years));
    earlier.find(|earlier| earlier.weekday() == clock.weekday())
}

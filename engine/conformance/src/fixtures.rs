//! Tables that SQL cannot write. Every `.slt` file has them.

use std::sync::Arc;

use nearside::datafusion::arrow::array::{
    ArrayRef, DurationMicrosecondArray, Float32Array, Float64Array, Int32Array,
    IntervalDayTimeArray, IntervalYearMonthArray, RecordBatch, StringArray, StructArray,
    TimestampMicrosecondArray, TimestampMillisecondArray, TimestampNanosecondArray,
    TimestampSecondArray,
};
use nearside::datafusion::arrow::buffer::NullBuffer;
use nearside::datafusion::arrow::datatypes::{Field, IntervalDayTime};
use nearside::datafusion::common::Result;

pub(crate) fn all() -> Result<[(&'static str, RecordBatch); 4]> {
    Ok([
        ("fixture_structs", structs()?),
        ("fixture_floats", floats()?),
        ("fixture_times", times()?),
        ("fixture_intervals", intervals()?),
    ])
}

/// `columns` after an `id` that counts from 1.
fn numbered<const N: usize>(columns: [(&str, ArrayRef); N]) -> Result<RecordBatch> {
    let ids = Int32Array::from_iter_values(1..=columns[0].1.len() as i32);
    let id: (_, ArrayRef) = ("id", Arc::new(ids));
    Ok(RecordBatch::try_from_iter([id].into_iter().chain(columns))?)
}

/// A struct whose fields are all required.
fn required<const N: usize>(
    fields: [(&str, ArrayRef); N],
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let (fields, values): (Vec<_>, _) = fields
        .into_iter()
        .map(|(name, values)| (Field::new(name, values.data_type().clone(), false), values))
        .unzip();
    let array = StructArray::try_new(fields.into(), values, nulls)?;
    Ok(Arc::new(array))
}

fn structs() -> Result<RecordBatch> {
    let a = Int32Array::from(vec![10, 0, 0, 40, 50, 0]);
    let name = StringArray::from(vec!["one", "", "", "four", "five", ""]);
    let b = Int32Array::from(vec![100, 0, 0, 400, 500, 0]);
    let fields: [(_, ArrayRef); 3] = [
        ("a", Arc::new(a)),
        ("name", Arc::new(name)),
        ("nested", required([("b", Arc::new(b))], None)?),
    ];
    let is_present = vec![true, false, false, true, true, false];
    numbered([("s", required(fields, Some(is_present.into()))?)])
}

fn floats() -> Result<RecordBatch> {
    // With payloads, which no arithmetic gives.
    let other_nans = (
        f64::from_bits(0x7ff8_0000_0000_0abc),
        f32::from_bits(0x7fc0_0abc),
    );
    let values = [
        Some((1.5, 1.5)),
        Some((-f64::NAN, -f32::NAN)),
        Some((0.0, 0.0)),
        Some((f64::NAN, f32::NAN)),
        Some((-0.0, -0.0)),
        Some((f64::NEG_INFINITY, f32::NEG_INFINITY)),
        Some((f64::INFINITY, f32::INFINITY)),
        Some(other_nans),
        None,
    ];
    let doubles = Float64Array::from_iter(values.map(|pair| pair.map(|pair| pair.0)));
    let reals = Float32Array::from_iter(values.map(|pair| pair.map(|pair| pair.1)));
    numbered([("x", Arc::new(doubles)), ("r", Arc::new(reals))])
}

fn times() -> Result<RecordBatch> {
    // 1969-12-31 23:59:59, 2019-06-15 12:00, 2024-03-10 03:30 and 2031-01-01 00:00, in UTC.
    let seconds = [-1, 1_560_600_000, 1_710_041_400, 1_924_992_000];
    let scaled = |factor: i64| {
        let values = seconds.iter().map(|second| Some(second * factor));
        values.chain([None]).collect::<Vec<_>>()
    };
    let s = TimestampSecondArray::from(scaled(1));
    let ms = TimestampMillisecondArray::from(scaled(1_000));
    let us = TimestampMicrosecondArray::from(scaled(1_000_000));
    let ns = TimestampNanosecondArray::from(scaled(1_000_000_000));
    numbered([
        ("s", Arc::new(s)),
        ("ms", Arc::new(ms.clone())),
        ("us", Arc::new(us.clone())),
        ("ns", Arc::new(ns.clone())),
        ("ms_utc", Arc::new(ms.with_timezone("UTC"))),
        ("us_tokyo", Arc::new(us.with_timezone("Asia/Tokyo"))),
        ("ns_offset", Arc::new(ns.with_timezone("+05:30"))),
    ])
}

fn intervals() -> Result<RecordBatch> {
    const HOUR_MS: i32 = 3_600_000;
    let days_and_hours = [Some((1, 0)), Some((0, 24)), Some((19, 5)), None];
    let day_time = days_and_hours
        .map(|value| value.map(|(days, hours)| IntervalDayTime::new(days, hours * HOUR_MS)));
    let durations = days_and_hours.map(|value| {
        value.map(|(days, hours)| i64::from(days * 24 + hours) * i64::from(HOUR_MS) * 1000)
    });
    let months = IntervalYearMonthArray::from(vec![Some(1), Some(12), Some(14), None]);
    let day_time = IntervalDayTimeArray::from(day_time.to_vec());
    let durations = DurationMicrosecondArray::from(durations.to_vec());
    numbered([
        ("day_time", Arc::new(day_time)),
        ("year_month", Arc::new(months)),
        ("duration", Arc::new(durations)),
    ])
}

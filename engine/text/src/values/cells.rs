//! A parser and a builder for each flat Arrow type.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{
    ArrayRef, ArrowNativeTypeOp, BooleanBuilder, NullBuilder, PrimitiveBuilder, StringViewBuilder,
};
use arrow::compute::kernels::cast_utils::{Parser, parse_decimal};
use arrow::compute::{DecimalCast, can_cast_types, parse_string_to_decimal_native};
use arrow::datatypes::{self as types, DataType, Date32Type, Date64Type, TimeUnit};
use chrono::{NaiveDate, NaiveTime, TimeZone, Timelike};

use super::dates::DateStyle;
use super::format::{ValueFormat, boolean, trimmed};
use super::numbers::Number;
use super::words::{split_unit, units_clash};

pub(super) trait Cells: Send {
    /// Adds nothing if the text is not of the type.
    fn push(&mut self, text: &str) -> bool;
    fn push_null(&mut self);
    fn finish(&mut self) -> ArrayRef;
}

/// `strict` refuses a value that would lose something. A type with no parser here is built as
/// text, for Arrow to cast.
pub(super) fn cells(
    field: &types::Field,
    spelling: &ValueFormat,
    strict: bool,
) -> Option<Box<dyn Cells>> {
    use TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
    let data_type = field.data_type();
    let parsers = Parsers {
        name: field.name(),
        data_type,
        spelling,
        strict,
    };
    Some(match data_type {
        DataType::Null => Box::new(NullBuilder::new()),
        DataType::Boolean => Box::new(BooleanBuilder::with_capacity(0)),
        DataType::Int8 => parsers.integers::<types::Int8Type>(),
        DataType::Int16 => parsers.integers::<types::Int16Type>(),
        DataType::Int32 => parsers.integers::<types::Int32Type>(),
        DataType::Int64 => parsers.integers::<types::Int64Type>(),
        DataType::UInt8 => parsers.integers::<types::UInt8Type>(),
        DataType::UInt16 => parsers.integers::<types::UInt16Type>(),
        DataType::UInt32 => parsers.integers::<types::UInt32Type>(),
        DataType::UInt64 => parsers.integers::<types::UInt64Type>(),
        DataType::Float32 => parsers.floats::<types::Float32Type>(),
        DataType::Float64 => parsers.floats::<types::Float64Type>(),
        &DataType::Decimal32(p, s) => parsers.decimals::<types::Decimal32Type>(p, s),
        &DataType::Decimal64(p, s) => parsers.decimals::<types::Decimal64Type>(p, s),
        &DataType::Decimal128(p, s) => parsers.decimals::<types::Decimal128Type>(p, s),
        &DataType::Decimal256(p, s) => parsers.decimals::<types::Decimal256Type>(p, s),
        DataType::Date32 => parsers.dates::<Date32Type>(Date32Type::from_naive_date),
        DataType::Date64 => parsers.dates::<Date64Type>(Date64Type::from_naive_date),
        DataType::Time32(Second) => parsers.plain::<types::Time32SecondType>(),
        DataType::Time32(Millisecond) => parsers.plain::<types::Time32MillisecondType>(),
        DataType::Time64(Microsecond) => parsers.plain::<types::Time64MicrosecondType>(),
        DataType::Time64(Nanosecond) => parsers.plain::<types::Time64NanosecondType>(),
        DataType::Timestamp(unit, zone) => {
            let zone = zone.as_deref().map(str::parse).transpose().ok()?;
            match unit {
                Second => parsers.timestamps::<types::TimestampSecondType>(zone),
                Millisecond => parsers.timestamps::<types::TimestampMillisecondType>(zone),
                Microsecond => parsers.timestamps::<types::TimestampMicrosecondType>(zone),
                Nanosecond => parsers.timestamps::<types::TimestampNanosecondType>(zone),
            }
        }
        _ if !data_type.is_nested() && can_cast_types(&DataType::Utf8View, data_type) => {
            Box::new(StringViewBuilder::with_capacity(0))
        }
        _ => return None,
    })
}

struct Parsers<'a> {
    name: &'a str,
    data_type: &'a DataType,
    spelling: &'a ValueFormat,
    strict: bool,
}

impl Parsers<'_> {
    fn parsed<T: types::ArrowPrimitiveType>(
        &self,
        parse: impl Fn(&str) -> Option<T::Native> + Send + 'static,
    ) -> Box<dyn Cells> {
        let builder =
            PrimitiveBuilder::<T>::with_capacity(0).with_data_type(self.data_type.clone());
        Box::new(Parsed { builder, parse })
    }

    fn plain<T: Parser>(&self) -> Box<dyn Cells> {
        self.parsed::<T>(T::parse)
    }

    fn numbers<T: types::ArrowPrimitiveType>(
        &self,
        convert: impl Fn(&Number) -> Option<T::Native> + Send + 'static,
    ) -> Box<dyn Cells> {
        let (style, strict) = (self.spelling.numbers, self.strict);
        let (name, unit) = (self.name.to_owned(), self.spelling.unit.clone());
        let read = move |text: &str| {
            let number = style.read(text)?;
            if strict && number.is_code() {
                None
            } else {
                convert(&number)
            }
        };
        if unit.is_empty() {
            return self.parsed::<T>(read);
        }
        self.parsed::<T>(move |text| match split_unit(text, &name) {
            Some((found, number)) => read(&number).filter(|_| found == unit),
            None => read(text).filter(|_| text == "0" || !units_clash(&unit, "")),
        })
    }

    fn integers<T: Parser>(&self) -> Box<dyn Cells> {
        self.numbers::<T>(|number| T::parse(number.whole_digits()?))
    }

    fn floats<T: Parser>(&self) -> Box<dyn Cells> {
        let strict = self.strict;
        self.numbers::<T>(move |number| {
            if strict && number.overflows_float() {
                None
            } else {
                T::parse(&number.plain)
            }
        })
    }

    fn decimals<T: types::DecimalType>(&self, precision: u8, scale: i8) -> Box<dyn Cells>
    where
        T::Native: DecimalCast + ArrowNativeTypeOp,
    {
        let strict = self.strict;
        self.numbers::<T>(move |number| {
            // Arrow counts digits and exponents in small integers, which overflow.
            let exponent = number
                .plain
                .split_once(['e', 'E'])
                .map_or(Ok(0), |(_, e)| e.parse::<i8>());
            if number.plain.len() > 120 || !exponent.is_ok_and(|e| e.unsigned_abs() <= 76) {
                return None;
            }
            let fraction = number.plain.split_once('.').map_or("", |(_, after)| after);
            let kept = usize::try_from(scale).unwrap_or(0);
            let has_exponent = number.plain.contains(['e', 'E']);
            match has_exponent || fraction.trim_end_matches('0').len() > kept {
                true if strict => None,
                // The quick parser cuts off what this one rounds.
                true if !has_exponent && scale >= 0 => {
                    let rounded = parse_string_to_decimal_native::<T>(&number.plain, kept).ok()?;
                    T::is_valid_decimal_precision(rounded, precision).then_some(rounded)
                }
                _ => parse_decimal::<T>(&number.plain, precision, scale).ok(),
            }
        })
    }

    fn dates<T: Parser>(&self, convert: fn(NaiveDate) -> T::Native) -> Box<dyn Cells> {
        let (style, strict) = (self.spelling.dates.clone(), self.strict);
        let is_iso = style == DateStyle::Iso;
        self.parsed::<T>(move |text| {
            if is_iso && matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _]) {
                return T::parse(text);
            }
            match style.read(text) {
                Some(moment) => {
                    let is_day =
                        moment.time.time() == NaiveTime::MIN && !(strict && moment.has_offset);
                    is_day.then(|| convert(moment.time.date()))
                }
                // Arrow also reads 20240131 and 2024-1-31.
                None if !strict && is_iso && text.len() <= 10 => T::parse(text),
                None => None,
            }
        })
    }

    fn timestamps<T: types::ArrowTimestampType>(&self, zone: Option<Tz>) -> Box<dyn Cells> {
        let (style, strict) = (self.spelling.dates.clone(), self.strict);
        let local = self.spelling.zone;
        self.parsed::<T>(move |text| {
            let moment = style.read(text)?;
            let loses_digits =
                T::UNIT != TimeUnit::Nanosecond && moment.time.nanosecond() % 1000 != 0;
            if strict && (loses_digits || moment.has_offset != zone.is_some()) {
                return None;
            }
            let time = match (zone, local) {
                (Some(_), Some(local)) if !moment.has_offset => {
                    (local.to_utc)(local.zone, moment.time)?.and_utc()
                }
                (Some(zone), None) if !moment.has_offset => {
                    zone.from_local_datetime(&moment.time).single()?.to_utc()
                }
                _ => moment.time.and_utc(),
            };
            match T::UNIT {
                TimeUnit::Second => Some(time.timestamp()),
                TimeUnit::Millisecond => Some(time.timestamp_millis()),
                TimeUnit::Microsecond => Some(time.timestamp_micros()),
                TimeUnit::Nanosecond => time.timestamp_nanos_opt(),
            }
        })
    }
}

struct Parsed<T: types::ArrowPrimitiveType, F> {
    builder: PrimitiveBuilder<T>,
    parse: F,
}

impl<T: types::ArrowPrimitiveType, F: Fn(&str) -> Option<T::Native> + Send> Cells for Parsed<T, F> {
    fn push(&mut self, text: &str) -> bool {
        (self.parse)(trimmed(text))
            .map(|value| self.builder.append_value(value))
            .is_some()
    }

    fn push_null(&mut self) {
        self.builder.append_null();
    }

    fn finish(&mut self) -> ArrayRef {
        Arc::new(self.builder.finish())
    }
}

impl Cells for StringViewBuilder {
    fn push(&mut self, text: &str) -> bool {
        self.append_value(text);
        true
    }

    fn push_null(&mut self) {
        self.append_null();
    }

    fn finish(&mut self) -> ArrayRef {
        // A used builder would start the next batch with its largest block size.
        Arc::new(Self::finish(&mut std::mem::replace(
            self,
            Self::with_capacity(0),
        )))
    }
}

impl Cells for BooleanBuilder {
    fn push(&mut self, text: &str) -> bool {
        boolean(trimmed(text))
            .map(|value| self.append_value(value))
            .is_some()
    }

    fn push_null(&mut self) {
        self.append_null();
    }

    fn finish(&mut self) -> ArrayRef {
        Arc::new(Self::finish(self))
    }
}

impl Cells for NullBuilder {
    fn push(&mut self, _: &str) -> bool {
        false
    }

    fn push_null(&mut self) {
        self.append_null();
    }

    fn finish(&mut self) -> ArrayRef {
        Arc::new(Self::finish(&mut std::mem::take(self)))
    }
}

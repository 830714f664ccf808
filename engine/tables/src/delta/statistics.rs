//! Turns the statistics in a Delta log into bounds that hold, whichever writer rounded them.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, StringArray, StringViewBuilder, UInt64Array,
    new_null_array,
};
use datafusion::arrow::compute::kernels::cmp::gt;
use datafusion::arrow::compute::{cast, nullif};
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Field, Fields, Float64Type, Schema,
    TimestampMicrosecondType, UInt64Type,
};
use datafusion::arrow::json::ReaderBuilder;
use nearside_physical_plans::{Bounds, FileStatistics};
use serde_json::Value;

use super::partition_values::Partitions;
use super::schema::Layout;

/// How many columns one pass over the JSON takes. Writers keep statistics of the first 32.
const COLUMNS_PER_PASS: usize = 32;
const KINDS: [&str; 3] = ["minValues", "maxValues", "nullCount"];

/// Before 1582-10-15, or for a timestamp 1900, Spark's files and logs may use different calendars.
const FIRST_SAFE_DAY: i32 = -141_427;
const FIRST_SAFE_MICROS: i64 = -2_208_988_800_000_000;
/// Until 1973 some zones had offsets with seconds, which Spark leaves out.
const WHOLE_MINUTE_ZONES_MICROS: i64 = 94_694_400_000_000;

/// Of a run of files. A column's are parsed when they are first asked for.
#[derive(Debug)]
pub(super) struct Statistics {
    layout: Arc<Layout>,
    json: StringArray,
    rows: UInt64Array,
    pub(super) partitions: Partitions,
    /// For each pass, the three [`KINDS`] as structs of text.
    texts: Vec<OnceLock<Option<RecordBatch>>>,
    bounds: Vec<OnceLock<Option<Arc<Bounds>>>>,
}

impl Statistics {
    pub(super) fn new(layout: Arc<Layout>, json: StringArray, partitions: Partitions) -> Self {
        let columns = layout.logged.len();
        Self {
            rows: json.iter().map(|json| row_count(json?)).collect(),
            texts: vec![OnceLock::new(); columns.div_ceil(COLUMNS_PER_PASS)],
            bounds: vec![OnceLock::new(); columns],
            layout,
            json,
            partitions,
        }
    }

    /// Whether the column's bounds have been worked out.
    pub(super) fn has(&self, column: usize) -> bool {
        self.bounds[column].get().is_some()
    }

    pub(super) fn of(&self, column: usize) -> Option<Arc<Bounds>> {
        let work_out = || {
            let data_type = self.layout.field(column).data_type();
            if data_type.is_nested() || data_type.is_null() {
                return None;
            }
            let bounds = match self.partitions.iter().find(|(at, _)| *at == column) {
                Some((_, values)) => self.of_partition(values),
                None => self.of_stored(column, data_type),
            };
            bounds.map(Arc::new)
        };
        self.bounds[column].get_or_init(work_out).clone()
    }

    fn of_partition(&self, values: &ArrayRef) -> Option<Bounds> {
        let rows = self.rows.iter().enumerate();
        let nulls = rows.map(|(file, rows)| if values.is_null(file) { rows } else { Some(0) });
        Bounds::new(values.clone(), values.clone(), nulls.collect())
    }

    fn of_stored(&self, column: usize, data_type: &DataType) -> Option<Bounds> {
        let (pass, logged) = (column / COLUMNS_PER_PASS, &self.layout.logged[column]);
        let texts = self.texts[pass].get_or_init(|| self.parse(pass)).as_ref()?;
        let text = |kind: usize| {
            let columns = texts.column(kind).as_struct_opt()?;
            (columns.column_by_name(&logged.physical_name)?).as_string_opt::<i32>()
        };
        let lows = bound(text(0)?, data_type, logged.is_widened, Side::Low)?;
        let highs = bound(text(1)?, data_type, logged.is_widened, Side::High)?;
        let is_crossed = gt(&lows, &highs).ok()?;
        let sound = |bounds: &ArrayRef| nullif(bounds, &is_crossed).ok();
        // Once rows are deleted, a count of NULLs says only whether there are none or nothing else.
        let counts = cast(text(2)?, &DataType::UInt64).ok()?;
        let counts = counts.as_primitive::<UInt64Type>().iter().zip(&self.rows);
        let nulls = counts.map(|(nulls, rows)| nulls.filter(|&it| it == 0 || Some(it) == rows));
        Bounds::new(sound(&lows)?, sound(&highs)?, nulls.collect())
    }

    /// Numbers stay text, so that none goes through a type that cannot hold it.
    fn parse(&self, pass: usize) -> Option<RecordBatch> {
        let columns = self.layout.logged.iter().skip(pass * COLUMNS_PER_PASS);
        let columns = columns.take(COLUMNS_PER_PASS);
        let columns: Fields = columns
            .map(|it| Field::new(&it.physical_name, DataType::Utf8, true))
            .collect();
        let kinds = KINDS.map(|kind| Field::new_struct(kind, columns.clone(), true));
        let mut decoder = ReaderBuilder::new(Arc::new(Schema::new(kinds.to_vec())))
            .with_batch_size(self.json.len() + 1)
            .with_coerce_primitive(true)
            .with_ignore_type_conflicts(true)
            .build_decoder()
            .ok()?;
        for (file, json) in self.json.iter().enumerate() {
            let json = json.filter(|json| json.trim_start().starts_with('{'));
            decoder.decode(json.unwrap_or("{}").as_bytes()).ok()?;
            // Anything but one whole object would give files each other's statistics.
            if decoder.has_partial_record() || decoder.len() != file + 1 {
                return None;
            }
        }
        decoder.flush().ok()?
    }
}

impl FileStatistics for Statistics {
    fn rows(&self) -> &UInt64Array {
        &self.rows
    }

    fn bounds(&self, column: &Field) -> Option<Arc<Bounds>> {
        self.of(*self.layout.positions.get(column.name())?)
    }
}

/// A count of 0 is left out, because some writers give it when they have not counted.
fn row_count(json: &str) -> Option<u64> {
    // Every writer puts it first, so nothing else needs parsing.
    let leading = || {
        let rest = json.strip_prefix("{\"numRecords\":")?;
        rest.split_once([',', '}'])?.0.trim().parse::<u64>().ok()
    };
    let anywhere = || serde_json::from_str::<Value>(json).ok()?["numRecords"].as_u64();
    leading().or_else(anywhere).filter(|&rows| rows > 0)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Low,
    High,
}

/// A value that is surely at or beyond the one that each of `texts` stands for, or NULL.
fn bound(
    texts: &StringArray,
    data_type: &DataType,
    is_widened: bool,
    side: Side,
) -> Option<ArrayRef> {
    let outward = |value: f64, by: f64| match side {
        Side::Low => value - by,
        Side::High => value + by,
    };
    Some(match *data_type {
        DataType::Utf8View if side == Side::High => above_prefixes(texts),
        DataType::BinaryView => new_null_array(data_type, texts.len()),
        DataType::Interval(_) | DataType::Duration(_) => return None,
        // The digits of a float, read as a double, are only near its value.
        DataType::Float64 if is_widened => {
            let values = cast(texts, data_type).ok()?;
            let error = |it: f64| it.abs() * f64::from(f32::EPSILON) + f64::from(f32::MIN_POSITIVE);
            let values = values.as_primitive::<Float64Type>();
            Arc::new(values.unary::<_, Float64Type>(|it| outward(it, error(it))))
        }
        // delta-rs puts them through a double, and whole ones through a saturated i64 too.
        DataType::Decimal128(precision, scale) => {
            let (values, unit) = (
                cast(texts, &DataType::Float64).ok()?,
                10_f64.powi(scale.into()),
            );
            let units = |it: f64| {
                let units = outward(it * unit, (it * unit).abs() * 1e-14);
                let units = match side {
                    Side::Low => units.ceil(),
                    Side::High => units.floor(),
                };
                (units.is_finite() && it.abs() != i64::MAX as f64).then_some(units as i128)
            };
            let values = values.as_primitive::<Float64Type>();
            let values = values.unary_opt::<_, Decimal128Type>(units);
            let values = values.null_if_overflow_precision(precision);
            Arc::new(values.with_data_type(data_type.clone()))
        }
        DataType::Date32 => {
            let days = cast(texts, data_type).ok()?;
            let safe = |day: i32| (day >= FIRST_SAFE_DAY).then_some(day);
            Arc::new((days.as_primitive::<Date32Type>()).unary_opt::<_, Date32Type>(safe))
        }
        // They are cut to milliseconds.
        DataType::Timestamp(..) => {
            let safe = |micros: i64| match (micros, side) {
                (..FIRST_SAFE_MICROS, _) => None,
                (..WHOLE_MINUTE_ZONES_MICROS, Side::Low) => Some(micros - 60_000_000),
                (..WHOLE_MINUTE_ZONES_MICROS, Side::High) => Some(micros + 60_000_000),
                (_, Side::Low) => Some(micros),
                (_, Side::High) => micros.checked_add(999),
            };
            let times = cast(texts, data_type).ok()?;
            let times = times.as_primitive_opt::<TimestampMicrosecondType>()?;
            let times = times.unary_opt::<_, TimestampMicrosecondType>(safe);
            Arc::new(times.with_data_type(data_type.clone()))
        }
        _ => cast(texts, data_type).ok()?,
    })
}

/// A maximum may be only the start of the value. What some writers add to it, or put for half of
/// a character, sorts before many characters.
fn above_prefixes(texts: &StringArray) -> ArrayRef {
    let mut highs = StringViewBuilder::with_capacity(texts.len());
    let mut high = String::new();
    for text in texts {
        match text {
            Some(text) => {
                high.clear();
                high.push_str(text.trim_end_matches(['?', '\u{7f}', '\u{fffd}']));
                high.push_str("\u{10ffff}\u{10ffff}");
                highs.append_value(&high);
            }
            None => highs.append_null(),
        }
    }
    Arc::new(highs.finish())
}

//! A data file's statistics, as far as the table's properties want them.

use std::collections::HashMap;

use ::iceberg::spec::{Datum, PrimitiveLiteral, PrimitiveType, Schema, StructType, Type};
use datafusion::common::Result;
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use datafusion::parquet::file::statistics::Statistics;

use super::values::{bytes_prefix, datum, datum_of, text_prefix};
use crate::versioned::WrittenFile;

const DEFAULT_WIDTH: usize = 16;
const DEFAULT_COLUMNS: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Mode {
    None,
    Counts,
    /// Also bounds, with text and bytes cut to this length.
    Bounds(usize),
}

impl Mode {
    /// As in Iceberg's own library, a mode that is not valid counts as not set.
    fn parse(text: &str) -> Option<Self> {
        Some(match text.trim().to_lowercase().as_str() {
            "none" => Self::None,
            "counts" => Self::Counts,
            "full" => Self::Bounds(usize::MAX),
            other => {
                let width = other.strip_prefix("truncate(")?.strip_suffix(')')?;
                Self::Bounds(width.parse::<usize>().ok().filter(|width| *width > 0)?)
            }
        })
    }
}

/// A column of a Parquet file.
#[derive(Debug)]
struct Leaf {
    id: i32,
    of: PrimitiveType,
    place: Place,
    mode: Mode,
}

#[derive(Debug, Clone, Copy)]
enum Place {
    /// The table's column at this position.
    Column(usize),
    InStruct,
    /// In a list or a map, where a value is not a row.
    Repeated,
}

/// What is recorded of each column of a table's data files.
#[derive(Debug)]
pub(super) struct Measures(Vec<Leaf>);

/// Each list is by field id.
#[derive(Debug, Default)]
pub(super) struct Metrics {
    pub(super) sizes: Vec<(i32, i64)>,
    pub(super) values: Vec<(i32, i64)>,
    pub(super) nulls: Vec<(i32, i64)>,
    pub(super) nans: Vec<(i32, i64)>,
    pub(super) lows: Vec<(i32, Datum)>,
    pub(super) highs: Vec<(i32, Datum)>,
    pub(super) split_offsets: Vec<i64>,
}

impl Measures {
    pub(super) fn new(schema: &Schema, properties: &HashMap<String, String>) -> Self {
        let property = |name: &str| properties.get(&format!("write.metadata.metrics.{name}"));
        let mode = |name: &str| Mode::parse(property(name)?);
        let limit = property("max-inferred-column-defaults").and_then(|it| it.parse().ok());
        let mut leaves = vec![];
        add_fields(schema.as_struct(), Place::Column, &mut leaves);
        for (position, leaf) in leaves.iter_mut().enumerate() {
            let inferred = match position < limit.unwrap_or(DEFAULT_COLUMNS) {
                true => Mode::Bounds(DEFAULT_WIDTH),
                false => Mode::None,
            };
            let own =
                (schema.name_by_field_id(leaf.id)).and_then(|name| mode(&format!("column.{name}")));
            leaf.mode = own.or_else(|| mode("default")).unwrap_or(inferred);
        }
        Self(leaves)
    }

    pub(super) fn of(&self, file: &WrittenFile) -> Result<Metrics> {
        let groups = file.footer.row_groups();
        let starts = groups.iter().filter_map(|group| group.columns().first());
        let start = |chunk: &ColumnChunkMetaData| {
            (chunk.dictionary_page_offset()).unwrap_or(chunk.data_page_offset())
        };
        let mut metrics = Metrics {
            split_offsets: starts.map(start).collect(),
            ..Metrics::default()
        };
        for (position, leaf) in self.0.iter().enumerate() {
            if leaf.mode == Mode::None {
                continue;
            }
            let id = leaf.id;
            let chunks: Vec<_> = groups.iter().map(|it| it.column(position)).collect();
            let size = chunks.iter().map(|it| it.compressed_size()).sum();
            metrics.sizes.push((id, size));
            let (nulls, bounds) = match leaf.place {
                Place::Repeated => continue,
                Place::InStruct => {
                    let nulls = chunks.iter().map(|it| it.statistics()?.null_count_opt());
                    (nulls.sum::<Option<u64>>(), footer_bounds(&chunks, &leaf.of))
                }
                Place::Column(column) => {
                    let known = &file.metrics[column];
                    let nans = known.nans.map(|nans| (id, nans as i64));
                    metrics.nans.extend(nans);
                    let bounds = match &known.bounds {
                        Some((low, high)) => {
                            datum_of(low, &leaf.of)?.zip(datum_of(high, &leaf.of)?)
                        }
                        None => None,
                    };
                    (Some(known.nulls), bounds)
                }
            };
            metrics.values.push((id, file.rows as i64));
            metrics.nulls.extend(nulls.map(|nulls| (id, nulls as i64)));
            if let (Mode::Bounds(width), Some((low, high))) = (leaf.mode, bounds)
                && are_portable(&low, &high)
            {
                metrics.lows.push((id, lower_bound(low, width)));
                let high = upper_bound(high, width);
                metrics.highs.extend(high.map(|high| (id, high)));
            }
        }
        Ok(metrics)
    }
}

/// Whether every reader takes these bounds alike. Java compares UUIDs as signed numbers.
pub(super) fn are_portable(low: &Datum, high: &Datum) -> bool {
    *low.data_type() != PrimitiveType::Uuid || low == high
}

fn add_fields(fields: &StructType, place: fn(usize) -> Place, leaves: &mut Vec<Leaf>) {
    for (position, field) in fields.fields().iter().enumerate() {
        add_leaves(field.id, &field.field_type, place(position), leaves);
    }
}

/// In the order of a Parquet file's columns.
fn add_leaves(id: i32, of: &Type, place: Place, leaves: &mut Vec<Leaf>) {
    match (of, place) {
        (Type::Primitive(of), _) => leaves.push(Leaf {
            id,
            of: of.clone(),
            place,
            mode: Mode::None,
        }),
        (Type::Struct(fields), Place::Repeated) => add_fields(fields, |_| Place::Repeated, leaves),
        (Type::Struct(fields), _) => add_fields(fields, |_| Place::InStruct, leaves),
        (Type::List(list), _) => {
            let element = &list.element_field;
            add_leaves(element.id, &element.field_type, Place::Repeated, leaves);
        }
        (Type::Map(map), _) => {
            for field in [&map.key_field, &map.value_field] {
                add_leaves(field.id, &field.field_type, Place::Repeated, leaves);
            }
        }
        (Type::Variant(_), _) => {}
    }
}

/// `None` for floats too, since a footer does not count NaN.
fn footer_bounds(chunks: &[&ColumnChunkMetaData], of: &PrimitiveType) -> Option<(Datum, Datum)> {
    let value = |statistics: &Statistics, bytes: &[u8]| match (statistics, of) {
        (Statistics::Float(_) | Statistics::Double(_), _) => None,
        // Parquet's integers are little-endian, and Iceberg's decimals big-endian.
        (Statistics::Int32(_) | Statistics::Int64(_), PrimitiveType::Decimal { .. }) => {
            datum(&bytes.iter().rev().copied().collect::<Vec<_>>(), of).ok()
        }
        (_, PrimitiveType::Fixed(length)) if bytes.len() as u64 != *length => None,
        _ => datum(bytes, of).ok(),
    };
    let mut bounds: Option<(Datum, Datum)> = None;
    for chunk in chunks {
        let statistics = chunk.statistics()?;
        if statistics.null_count_opt() == Some(chunk.num_values() as u64) {
            continue;
        }
        let low = value(statistics, statistics.min_bytes_opt()?)?;
        let high = value(statistics, statistics.max_bytes_opt()?)?;
        bounds = Some(widened(bounds, low, high));
    }
    bounds
}

/// The least bounds that hold `bounds` and the range from `low` to `high`.
pub(super) fn widened(bounds: Option<(Datum, Datum)>, low: Datum, high: Datum) -> (Datum, Datum) {
    match bounds {
        Some((least, greatest)) => (
            if low < least { low } else { least },
            if high > greatest { high } else { greatest },
        ),
        None => (low, high),
    }
}

fn lower_bound(low: Datum, width: usize) -> Datum {
    match (low.data_type(), low.literal()) {
        (_, PrimitiveLiteral::String(text)) => Datum::string(text_prefix(text, width)),
        (PrimitiveType::Binary, PrimitiveLiteral::Binary(bytes)) => {
            Datum::binary(bytes_prefix(bytes, width).iter().copied())
        }
        _ => low,
    }
}

/// A prefix is less than the whole, so its end is raised. `None` if nothing in it can be.
fn upper_bound(high: Datum, width: usize) -> Option<Datum> {
    match (high.data_type(), high.literal()) {
        (_, PrimitiveLiteral::String(text)) if text_prefix(text, width).len() < text.len() => {
            let mut prefix = text_prefix(text, width).to_owned();
            loop {
                // A range of `char` leaves out the surrogates.
                if let Some(next) = (prefix.pop()?..=char::MAX).nth(1) {
                    prefix.push(next);
                    return Some(Datum::string(prefix));
                }
            }
        }
        (PrimitiveType::Binary, PrimitiveLiteral::Binary(bytes)) if width < bytes.len() => {
            let last = bytes[..width].iter().rposition(|byte| *byte < u8::MAX)?;
            let raised = bytes[..last].iter().copied().chain([bytes[last] + 1]);
            Some(Datum::binary(raised))
        }
        _ => Some(high),
    }
}

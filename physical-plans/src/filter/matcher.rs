//! The first filter stage: looks for a filter's constants in the bytes of
//! Parquet pages, so that pages without them are never decoded.
//!
//! It may keep a page with no match. It never drops one that has a match: a page
//! is judged only in an encoding that holds each value's bytes in one piece.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use memchr::memmem::Finder;
use nearside_columns::SLICE_ROWS;
use parquet::basic::{Encoding, Type};
use parquet::column::page::{Page, PageReader};
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;

/// Each is a sweep of its own over the page.
const MAX_NEEDLES: usize = 8;
/// A page that is kept is decompressed twice, so the search stops where it finds too much.
const MAX_PAGES_KEPT_FIRST: usize = 2;
const MAX_FAILURES: u64 = 4;
const RETRY_EVERY_CHUNKS: u64 = 16;

/// Byte strings of which every value that passes a filter holds one.
#[derive(Debug)]
pub(crate) struct ByteMatcher {
    pub(crate) column: usize,
    physical_type: Type,
    needles: Vec<Finder<'static>>,
    /// Chunks since it last dropped a slice.
    fruitless: AtomicU64,
}

impl ByteMatcher {
    pub(crate) fn of(filter: &Expr, schema: &Schema) -> Option<Self> {
        let mut needles = vec![];
        let mut column = None;
        collect(filter, schema, &mut column, &mut needles)?;
        let physical_type = match schema.field(column?).data_type() {
            DataType::Utf8View | DataType::BinaryView => Type::BYTE_ARRAY,
            DataType::Int32 | DataType::Date32 => Type::INT32,
            DataType::Int64 => Type::INT64,
            _ => return None,
        };
        let finders = needles.iter().map(|bytes| Finder::new(bytes).into_owned());
        Some(Self {
            column: column?,
            physical_type,
            needles: finders.collect(),
            fruitless: AtomicU64::new(0),
        })
    }

    /// Whether to search `chunk`, whose values must have the filter's type.
    pub(crate) fn takes(&self, chunk: &ColumnChunkMetaData) -> bool {
        let fruitless = self.fruitless.fetch_add(1, Relaxed);
        chunk.column_type() == self.physical_type
            && chunk.column_descr().max_rep_level() == 0
            && (fruitless < MAX_FAILURES || fruitless.is_multiple_of(RETRY_EVERY_CHUNKS))
    }

    /// For each slice of `rows` rows, whether it may have a match.
    pub(crate) fn possible_slices(
        &self,
        pages: &mut dyn PageReader,
        rows: usize,
    ) -> Result<Vec<bool>> {
        let mut possible = vec![false; rows.div_ceil(SLICE_ROWS)];
        let (mut start, mut kept, mut dropped) = (0, 0, 0);
        let mut in_dictionary = true;
        while let Some(page) = pages.get_next_page()? {
            if let Page::DictionaryPage { buf, .. } = &page {
                in_dictionary = self.occurs_in(buf);
                if in_dictionary {
                    break;
                }
                continue;
            }
            let may_match = match page.encoding() {
                Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY => in_dictionary,
                Encoding::PLAIN | Encoding::DELTA_LENGTH_BYTE_ARRAY => {
                    self.occurs_in(page.buffer())
                }
                _ => true,
            };
            let end = rows.min(start + page.num_values() as usize);
            if may_match {
                possible[start / SLICE_ROWS..end.div_ceil(SLICE_ROWS)].fill(true);
                kept += 1;
            } else {
                dropped += 1;
            }
            start = end;
            if kept > dropped + MAX_PAGES_KEPT_FIRST {
                break;
            }
        }
        if start < rows {
            possible[start / SLICE_ROWS..].fill(true);
        }
        if possible.contains(&false) {
            self.fruitless.store(0, Relaxed);
        }
        Ok(possible)
    }

    fn occurs_in(&self, bytes: &[u8]) -> bool {
        let mut needles = self.needles.iter();
        needles.any(|needle| needle.find(bytes).is_some())
    }
}

/// Adds the needles of `filter`, if it has some and tests only `column`.
fn collect(
    filter: &Expr,
    schema: &Schema,
    column: &mut Option<usize>,
    needles: &mut Vec<Vec<u8>>,
) -> Option<()> {
    let (subject, constants): (&Expr, Vec<&Expr>) = match filter {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::Or,
            right,
        }) => {
            collect(right, schema, column, needles)?;
            return collect(left, schema, column, needles);
        }
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::Eq,
            right,
        }) => (left, vec![right]),
        Expr::InList(test) if !test.negated => (&test.expr, test.list.iter().collect()),
        Expr::Like(test)
            if !test.negated
                && !test.case_insensitive
                && matches!(test.escape_char, None | Some('\\')) =>
        {
            (&test.expr, vec![&test.pattern])
        }
        Expr::ScalarFunction(call)
            if ["contains", "starts_with", "ends_with"].contains(&call.name()) =>
        {
            let [text, part] = call.args.as_slice() else {
                return None;
            };
            (text, vec![part])
        }
        _ => return None,
    };
    let index = schema.index_of(&subject.try_as_col()?.name).ok()?;
    (*column.get_or_insert(index) == index).then_some(())?;
    for constant in constants {
        let mut needle = stored_bytes(constant.as_literal()?, schema.field(index).data_type())?;
        if matches!(filter, Expr::Like(_)) {
            let pieces = needle.split(|byte| b"%_\\".contains(byte));
            needle = pieces.max_by_key(|piece| piece.len())?.to_vec();
        }
        (!needle.is_empty() && needles.len() < MAX_NEEDLES).then_some(())?;
        needles.push(needle);
    }
    Some(())
}

/// A value of a column of `data_type` as Parquet's plain encoding has it, less any length.
fn stored_bytes(value: &ScalarValue, data_type: &DataType) -> Option<Vec<u8>> {
    if *data_type == DataType::Utf8View {
        return Some(value.try_as_str()??.into());
    }
    (value.data_type() == *data_type).then_some(())?;
    match value {
        ScalarValue::BinaryView(bytes) => bytes.clone(),
        ScalarValue::Int32(Some(n)) | ScalarValue::Date32(Some(n)) => Some(n.to_le_bytes().into()),
        ScalarValue::Int64(Some(n)) => Some(n.to_le_bytes().into()),
        _ => None,
    }
}

//! Reads a column's bounds from the footer and the page index, where they can be trusted.

use arrow::array::{Array, ArrayRef, BooleanArray, UInt64Array};
use arrow::compute::kernels::cmp::lt_eq;
use arrow::compute::nullif;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::{SortOrder, Type};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use super::DataFile;
use super::writer::Writer;
use crate::bounds::Bounds;
use crate::object::guarded;

impl DataFile {
    /// `None` for a nested column, and for a type without an order, such as INT96 and INTERVAL.
    fn converter(&self, column: usize) -> Option<StatisticsConverter<'_>> {
        let descriptor = self.metadata.file_metadata().schema_descr();
        let (field, first_leaf) = (self.field(column), self.leaves(column).start);
        let converter = match self.columns[column].depth {
            0 => StatisticsConverter::try_new(field.name(), &self.schema, descriptor).ok()?,
            _ if field.data_type().is_nested() => return None,
            _ => StatisticsConverter::from_column_index(first_leaf, field, descriptor).ok()?,
        };
        let leaf = converter.parquet_column_index()?;
        let has_order = descriptor.column(leaf).sort_order() != SortOrder::UNDEFINED;
        (has_order && leaf == first_leaf).then(|| converter.with_missing_null_counts_as_zero(false))
    }

    pub(crate) fn row_group_bounds(&self, column: usize) -> Option<&Bounds> {
        let read = || {
            if let Some(flat) = &self.flat {
                return flat.bounds(column);
            }
            let converter = self.converter(column)?;
            let groups = self.metadata.row_groups();
            let leaf = self.leaves(column).start;
            let bounds = guarded(&self.object, || {
                let counts = converter.row_group_null_counts(groups)?;
                let possible = (counts.iter().zip(groups))
                    .map(|(nulls, group)| nulls.filter(|&nulls| nulls <= group.num_rows() as u64));
                parquet::errors::Result::<_>::Ok(self.trusted(
                    leaf,
                    converter.row_group_mins(groups)?,
                    converter.row_group_maxes(groups)?,
                    possible.collect(),
                    |group| has_malformed_bounds(groups[group].column(leaf)),
                ))
            });
            bounds.ok()?
        };
        self.columns[column].bounds.get_or_init(read).as_ref()
    }

    pub(crate) fn page_bounds(
        &self,
        indexed: &ParquetMetaData,
        row_group: usize,
        column: usize,
    ) -> Option<Bounds> {
        let converter = self.converter(column)?;
        let (values, offsets) = (indexed.column_index()?, indexed.offset_index()?);
        let group = [row_group];
        let bounds = guarded(&self.object, || {
            parquet::errors::Result::<_>::Ok(self.trusted(
                self.leaves(column).start,
                converter.data_page_mins(values, offsets, &group)?,
                converter.data_page_maxes(values, offsets, &group)?,
                converter.data_page_null_counts(values, offsets, &group)?,
                |_| false,
            ))
        });
        bounds.ok()?
    }

    /// Whether a chunk's stored values are its true ones, so that they can be searched and copied.
    pub(crate) fn is_as_stored(&self, row_group: usize, column: usize) -> bool {
        // A chunk with a value to rebase has no bounds.
        !self.types.converts(self.leaves(column))
            || (self.row_group_bounds(column)).is_some_and(|it| it.lows.is_valid(row_group))
    }

    fn trusted(
        &self,
        leaf: usize,
        lows: ArrayRef,
        highs: ArrayRef,
        null_counts: UInt64Array,
        is_malformed: impl Fn(usize) -> bool,
    ) -> Option<Bounds> {
        let writer = Writer::of(self.metadata.file_metadata());
        let was_dictionary = self.types.dictionaries.contains(&leaf);
        let has_right_bounds = writer.has_right_bounds(leaf, was_dictionary);
        let ancient = self.types.hybrid(leaf).map(|hybrid| hybrid.ancient(&lows));
        let ancient = ancient.transpose().ok()?;
        let is_wrong = |(at, is_ordered): (usize, Option<bool>)| {
            let is_ancient = ancient.as_ref().is_some_and(|ancient| ancient.value(at));
            Some(!has_right_bounds || is_ordered != Some(true) || is_ancient || is_malformed(at))
        };
        let ordered = lt_eq(&lows, &highs).ok()?;
        let wrong: BooleanArray = ordered.iter().enumerate().map(is_wrong).collect();
        // Writers differ in whether a NULL struct counts as a NULL of its fields.
        let column = self.metadata.file_metadata().schema_descr().column(leaf);
        let has_own_nulls = column.max_def_level() == i16::from(column.self_type().is_optional());
        Bounds::new(
            nullif(&lows, &wrong).ok()?,
            nullif(&highs, &wrong).ok()?,
            match has_own_nulls && writer.has_right_null_counts(was_dictionary) {
                true => null_counts,
                false => UInt64Array::new_null(null_counts.len()),
            },
        )
    }
}

fn has_malformed_bounds(chunk: &ColumnChunkMetaData) -> bool {
    let (column, Some(statistics)) = (chunk.column_descr(), chunk.statistics()) else {
        return false;
    };
    let is_fixed = column.physical_type() == Type::FIXED_LEN_BYTE_ARRAY;
    let is_bytes = is_fixed || column.physical_type() == Type::BYTE_ARRAY;
    // The deprecated fields compare every type as signed numbers or signed bytes.
    let is_misordered = statistics.is_min_max_deprecated()
        && (is_bytes || column.sort_order() != SortOrder::SIGNED);
    // The first bytes of a decimal would read as a smaller number.
    let mut bounds = (statistics.min_bytes_opt().into_iter()).chain(statistics.max_bytes_opt());
    is_misordered || (is_fixed && bounds.any(|bound| bound.len() as i32 != column.type_length()))
}

//! A column's statistics, with those that cannot be trusted left out.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt64Array};
use arrow::compute::{cast, nullif};
use arrow::datatypes::{DataType, Float64Type};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::{SortOrder, Type};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use super::DataFile;
use super::decode::guarded;
use crate::chunk::Narrow;

/// The least value, greatest value and NULL count of each row group or page. NULL where unknown.
///
/// For floats the bounds leave out NaN.
#[derive(Debug, Clone)]
pub(crate) struct Bounds {
    pub(crate) lows: ArrayRef,
    pub(crate) highs: ArrayRef,
    pub(crate) null_counts: UInt64Array,
    integers: Option<(Narrow, Narrow)>,
}

impl Bounds {
    pub(crate) fn new(lows: ArrayRef, highs: ArrayRef, null_counts: UInt64Array) -> Option<Self> {
        let (lows, highs) = (without_nan(lows)?, without_nan(highs)?);
        Some(Self {
            integers: Narrow::from_array(lows.as_ref()).zip(Narrow::from_array(highs.as_ref())),
            lows,
            highs,
            null_counts,
        })
    }

    pub(crate) fn integers(&self, index: usize) -> Option<(i64, i64)> {
        let (lows, highs) = self.integers.as_ref()?;
        (self.lows.is_valid(index) && self.highs.is_valid(index))
            .then(|| (lows.value(index), highs.value(index)))
    }

    /// The bounds in a table's type, if the conversion keeps every value.
    pub(crate) fn cast(&self, to: &DataType) -> Option<Self> {
        match self.lows.data_type() {
            from if from == to => Some(self.clone()),
            from if crate::keeps_key_values(from, to) => Self::new(
                cast(&self.lows, to).ok()?,
                cast(&self.highs, to).ok()?,
                self.null_counts.clone(),
            ),
            _ => None,
        }
    }
}

/// Old writers could record NaN as a bound, which then says nothing.
fn without_nan(bounds: ArrayRef) -> Option<ArrayRef> {
    if !bounds.data_type().is_floating() {
        return Some(bounds);
    }
    let doubles = cast(&bounds, &DataType::Float64).ok()?;
    let is_nan = BooleanArray::from_unary(doubles.as_primitive::<Float64Type>(), f64::is_nan);
    nullif(&bounds, &is_nan).ok()
}

/// The deprecated statistics fields compare every type as signed numbers or signed bytes.
fn has_misordered_bounds(chunk: &ColumnChunkMetaData) -> bool {
    let is_bytes = matches!(
        chunk.column_type(),
        Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY
    );
    (is_bytes || chunk.column_descr().sort_order() != SortOrder::SIGNED)
        && chunk
            .statistics()
            .is_some_and(|statistics| statistics.is_min_max_deprecated())
}

impl DataFile {
    fn converter(&self, column: usize) -> Option<StatisticsConverter<'_>> {
        let descriptor = self.metadata.file_metadata().schema_descr();
        let converter =
            StatisticsConverter::try_new(self.field(column).name(), &self.schema, descriptor)
                .ok()?;
        let leaf = converter.parquet_column_index()?;
        (descriptor.column(leaf).physical_type() != Type::INT96)
            .then(|| converter.with_missing_null_counts_as_zero(false))
    }

    pub(crate) fn row_group_bounds(&self, column: usize) -> Option<&Bounds> {
        let read = || {
            if let Some(flat) = &self.flat {
                return flat.bounds(column);
            }
            let converter = self.converter(column)?;
            let groups = self.metadata.row_groups();
            let leaf = self.leaves(column).start;
            let misordered: BooleanArray = groups
                .iter()
                .map(|group| Some(has_misordered_bounds(group.column(leaf))))
                .collect();
            let (lows, highs, null_counts) = guarded(&self.object, || {
                parquet::errors::Result::<_>::Ok((
                    nullif(&converter.row_group_mins(groups)?, &misordered)?,
                    nullif(&converter.row_group_maxes(groups)?, &misordered)?,
                    converter.row_group_null_counts(groups)?,
                ))
            })
            .ok()?;
            Bounds::new(lows, highs, null_counts)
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
        let (lows, highs, null_counts) = guarded(&self.object, || {
            parquet::errors::Result::<_>::Ok((
                converter.data_page_mins(values, offsets, &group)?,
                converter.data_page_maxes(values, offsets, &group)?,
                converter.data_page_null_counts(values, offsets, &group)?,
            ))
        })
        .ok()?;
        Bounds::new(lows, highs, null_counts)
    }
}

//! Reads a column's bounds from the footer and the page index.

use arrow::array::BooleanArray;
use arrow::compute::nullif;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::{SortOrder, Type};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use super::DataFile;
use crate::bounds::Bounds;
use crate::object::guarded;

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
            let bounds = guarded(&self.object, || {
                parquet::errors::Result::<_>::Ok(Bounds::new(
                    nullif(&converter.row_group_mins(groups)?, &misordered)?,
                    nullif(&converter.row_group_maxes(groups)?, &misordered)?,
                    converter.row_group_null_counts(groups)?,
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
            parquet::errors::Result::<_>::Ok(Bounds::new(
                converter.data_page_mins(values, offsets, &group)?,
                converter.data_page_maxes(values, offsets, &group)?,
                converter.data_page_null_counts(values, offsets, &group)?,
            ))
        });
        bounds.ok()?
    }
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

//! Pruning by the Bloom filters that a file carries.

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::datasource::physical_plan::parquet::BloomFilterStatistics;
use nearside_pmem_cache::{Cache, Label};
use parquet::bloom_filter::Sbbf;

use super::Pruner;
use crate::parquet_file::DataFile;

impl Pruner {
    /// Whether the footer points to a Bloom filter for a column that is compared with a constant.
    pub(crate) fn has_bloom_filters(
        &self,
        file: &DataFile,
        stored: &[Option<usize>],
        row_group: usize,
    ) -> bool {
        let compared = self.predicate.literal_columns();
        self.columns_in(stored)
            .filter(|(name, ..)| compared.iter().any(|compared| compared == name))
            .flat_map(|(_, _, column)| file.chunks(row_group, column))
            .any(|chunk| chunk.bloom_filter_offset().is_some())
    }

    /// Whether Bloom filters of at most `most_bytes` each show that the row group has no match.
    pub(crate) async fn bloom_rules_out(
        &self,
        file: &DataFile,
        stored: &[Option<usize>],
        row_group: usize,
        most_bytes: u64,
        cache: Option<&Cache>,
        label: &Label,
    ) -> Result<bool> {
        let compared = self.predicate.literal_columns();
        // A filter hashes the stored bytes: another type would hash differently, and so would -0.0.
        let usable: Vec<_> = self
            .columns_in(stored)
            .filter(|&(name, data_type, column)| {
                compared.iter().any(|compared| compared == name)
                    && file.field(column).data_type() == data_type
                    && file.is_as_stored(row_group, column)
                    && !data_type.is_floating()
                    && data_type != &DataType::Boolean
            })
            .collect();

        for (name, _, column) in usable {
            let [chunk] = file.chunks(row_group, column) else {
                continue;
            };
            let place = chunk.bloom_filter_offset().zip(chunk.bloom_filter_length());
            let Some((start @ 0.., length @ 0..)) = place else {
                continue;
            };
            let (start, length) = (start as u64, length as u64);
            if length > most_bytes || start + length > file.meta().size {
                continue;
            }
            let bytes = file
                .cached_range(cache, label, start..start + length)
                .await?;
            let Some(filter) = Sbbf::from_bytes(&bytes)
                .ok()
                .filter(|filter| filter.num_blocks() > 0)
            else {
                continue;
            };
            let mut filters = BloomFilterStatistics::new();
            filters.insert(
                name,
                filter,
                chunk.column_type(),
                chunk.column_descr().type_length(),
            );
            if self
                .predicate
                .prune(&filters)
                .is_ok_and(|kept| kept == [false])
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

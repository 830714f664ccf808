//! Pruning by the page index.

use nearside_columns::{SLICE_ROWS, Selection};
use parquet::file::metadata::ParquetMetaData;

use super::Pruner;
use crate::parquet_file::DataFile;

impl Pruner {
    /// Whether the footer points to page statistics for a column of the filter.
    pub(crate) fn has_page_statistics(
        &self,
        file: &DataFile,
        stored: &[Option<usize>],
        row_group: usize,
    ) -> bool {
        self.columns_in(stored)
            .flat_map(|(_, _, column)| file.chunks(row_group, column))
            .any(|chunk| chunk.column_index_offset().is_some())
    }

    /// Empties the selection of each slice that lies wholly in pages with no match.
    pub(crate) fn pages(
        &self,
        file: &DataFile,
        stored: &[Option<usize>],
        indexed: &ParquetMetaData,
        row_group: usize,
        selections: &mut [Selection],
    ) {
        for (name, data_type, column) in self.columns_in(stored) {
            let possible = || {
                let bounds = file
                    .page_bounds(indexed, row_group, column)?
                    .cast(data_type)?;
                let pages =
                    indexed.offset_index()?[row_group][file.leaves(column).start].page_locations();
                let starts = pages.iter().map(|page| page.first_row_index as usize);
                let edges: Vec<usize> = starts.chain([file.rows(row_group)]).collect();
                let rows: Vec<u64> = edges
                    .windows(2)
                    .map(|page| (page[1] - page[0]) as u64)
                    .collect();
                let kept = self.evaluate(vec![(name, bounds)], rows.into())?;

                let mut possible = vec![false; selections.len()];
                for (page, _) in edges.windows(2).zip(kept).filter(|(_, kept)| *kept) {
                    possible[page[0] / SLICE_ROWS..page[1].div_ceil(SLICE_ROWS)].fill(true);
                }
                Some(possible)
            };
            for (slice, possible) in possible().into_iter().flatten().enumerate() {
                if !possible {
                    selections[slice] = Selection::NONE;
                }
            }
        }
    }
}

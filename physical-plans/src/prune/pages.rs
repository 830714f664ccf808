//! Pruning by the page index.

use nearside_columns::{SLICE_ROWS, Selection};
use parquet::file::metadata::ParquetMetaData;

use super::Pruner;
use crate::filter::AppliedKeys;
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
            let kept = |edges: &[usize]| {
                let bounds = file.page_bounds(indexed, row_group, column)?;
                let rows = edges.windows(2).map(|page| (page[1] - page[0]) as u64);
                self.evaluate(vec![(name, bounds.cast(data_type)?)], rows.collect())
            };
            keep_pages(file, indexed, row_group, column, selections, kept);
        }
    }
}

impl AppliedKeys {
    /// Empties the selection of each slice that lies wholly in pages with none of the keys. The
    /// file's `column` must store integers that are the keys' values.
    pub(crate) fn prune_pages(
        &self,
        file: &DataFile,
        column: usize,
        indexed: &ParquetMetaData,
        row_group: usize,
        selections: &mut [Selection],
    ) {
        let kept = |edges: &[usize]| {
            let (bounds, pages) = (
                file.page_bounds(indexed, row_group, column)?,
                edges.len() - 1,
            );
            let is_kept = |page| !self.filter.rules_out(bounds.integers(page));
            ([bounds.lows.len(), bounds.highs.len()] == [pages; 2])
                .then(|| (0..pages).map(is_kept).collect())
        };
        keep_pages(file, indexed, row_group, column, selections, kept);
    }
}

/// `kept` gets the row at which each page starts, and the row group's end. It may not know.
fn keep_pages(
    file: &DataFile,
    indexed: &ParquetMetaData,
    row_group: usize,
    column: usize,
    selections: &mut [Selection],
    kept: impl FnOnce(&[usize]) -> Option<Vec<bool>>,
) -> Option<()> {
    let pages = indexed.offset_index()?[row_group].get(file.leaves(column).start)?;
    let starts = (pages.page_locations().iter()).map(|page| page.first_row_index as usize);
    let edges: Vec<usize> = starts.chain([file.rows(row_group)]).collect();
    let mut possible = vec![false; selections.len()];
    for (page, _) in edges.windows(2).zip(kept(&edges)?).filter(|(_, it)| *it) {
        possible[page[0] / SLICE_ROWS..page[1].div_ceil(SLICE_ROWS)].fill(true);
    }
    for (selection, _) in selections.iter_mut().zip(possible).filter(|(_, it)| !it) {
        *selection = Selection::NONE;
    }
    Some(())
}

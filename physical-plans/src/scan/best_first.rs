//! Orders a scan's row groups and files by how early their rows may come in the sort above it.

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;

use super::origin::Origin;
use super::snapshot::LoggedFile;
use super::{RowGroup, ScanSource};
use crate::top_k::{Lowest, Runs};
use crate::{Fragment, TopK};

impl ScanSource {
    /// The scan `plan`, made to leave out rows that `top_k` would drop. Its first key is the
    /// output column `column`, in which every NaN is the greatest value and both zeros are equal.
    pub fn with_top_k(
        plan: &dyn ExecutionPlan,
        column: usize,
        top_k: &TopK,
    ) -> Option<Arc<dyn ExecutionPlan>> {
        let (config, source) = Self::with_config(plan)?;
        config.limit.is_none().then_some(())?;
        let fragment = source.scan.fragment.as_ref();
        let column = *fragment.projection.get(column)?;

        let mut groups = source.scan.groups.to_vec();
        groups.sort_by_cached_key(|group| group.lowest(fragment, column, top_k).likely);
        let mut files = source.scan.logged.unopened.to_vec();
        files.sort_by_cached_key(|file| file.lowest(fragment, column, top_k).likely);
        // The source keeps them in the order of the files, in which they are sent to workers.
        let mut ordered = source.planned().clone();
        (ordered.groups, ordered.logged.unopened) = (groups.into(), files.into());

        let mut source = source.clone();
        source.top_k = Some(Arc::new(Runs::new(top_k.clone(), column)));
        Some(ordered.plan_of(source, [config.file_groups.len(); 2], None))
    }
}

impl RowGroup {
    pub(super) fn lowest(&self, fragment: &Fragment, column: usize, top_k: &TopK) -> Lowest {
        let field = fragment.schema.field(column);
        let bounds = match self.file.origin(fragment, field) {
            Ok(Origin::Constant(value)) => return top_k.lowest_of_constant(&value),
            Ok(Origin::Stored(stored)) => self.data().row_group_bounds(stored),
            Err(_) => None,
        };
        bounds.map_or(Lowest::UNKNOWN, |bounds| {
            top_k.lowest_within(bounds, self.index, Some(self.rows()), field.data_type())
        })
    }
}

impl LoggedFile {
    pub(super) fn lowest(&self, fragment: &Fragment, column: usize, top_k: &TopK) -> Lowest {
        let (entry, field) = (&self.entry, fragment.schema.field(column));
        if let Some(value) = entry.constant(field) {
            return top_k.lowest_of_constant(value);
        }
        (entry.statistics.bounds(field)).map_or(Lowest::UNKNOWN, |bounds| {
            top_k.lowest_within(&bounds, entry.index, entry.stored_rows(), field.data_type())
        })
    }
}

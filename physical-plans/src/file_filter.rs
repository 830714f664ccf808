//! Rules out whole files by the statistics in their table's log.

use std::sync::Arc;

use arrow::array::UInt64Array;
use arrow::datatypes::{Field, SchemaRef};
use datafusion::catalog::Session;
use datafusion::logical_expr::Expr;

use crate::Bounds;
use crate::fragment::{plan_filters, unqualified};
use crate::prune::Pruner;

/// The filters of all of a query's scans of one table.
#[derive(Debug)]
pub struct FileFilter {
    scans: Vec<ScanFilter>,
}

/// The filters of one scan.
#[derive(Debug)]
pub struct ScanFilter {
    filters: Vec<Expr>,
    pruner: Option<Pruner>,
}

impl FileFilter {
    /// With no scans, it is that of one scan of everything.
    pub fn new(session: &dyn Session, table: &SchemaRef, scans: &[&[Expr]]) -> Self {
        let of_scan = |filters: &&[Expr]| {
            let filters = unqualified(filters);
            let physical = plan_filters(&filters, table, session.config().options()).ok();
            let pruner = physical.and_then(|physical| Pruner::new(&filters, &physical, table));
            ScanFilter { filters, pruner }
        };
        let scans = if scans.is_empty() { &[&[][..]] } else { scans };
        Self {
            scans: scans.iter().map(of_scan).collect(),
        }
    }

    /// For each of `count` files, whether `keeps` holds it for any scan.
    pub fn any(&self, count: usize, mut keeps: impl FnMut(&ScanFilter) -> Vec<bool>) -> Vec<bool> {
        let mut kept = vec![false; count];
        for scan in &self.scans {
            let pairs = kept.iter_mut().zip(keeps(scan));
            pairs.for_each(|(kept, also)| *kept |= also);
        }
        kept
    }
}

impl ScanFilter {
    /// The conditions that a row must all meet. Their columns have no qualifier.
    pub fn filters(&self) -> &[Expr] {
        &self.filters
    }

    /// For each file or manifest, whether it may have a match. `rows` has their sizes, or NULL.
    pub fn keeps(
        &self,
        rows: &UInt64Array,
        bounds: impl Fn(&Field) -> Option<Arc<Bounds>>,
    ) -> Vec<bool> {
        let kept = self.pruner.as_ref().and_then(|it| it.files(rows, bounds));
        kept.unwrap_or_else(|| vec![true; rows.len()])
    }
}

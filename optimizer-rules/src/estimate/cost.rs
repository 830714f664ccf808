//! The cost of one join, where yielding one row from a scan costs 1.

use datafusion::common::{JoinSide, JoinType};

use super::selectivity::ColumnValues;
use crate::legality::legality;

const BUILD: f64 = 4.0;
const PROBE: f64 = 1.5;
const EMIT: f64 = 1.0;
/// Around this many rows a hash table leaves the processor's cache, and costs up to twice as much.
const CACHED_ROWS: f64 = 500_000.0;

/// Each side is its rows and its own cost. `keys` have the build side first.
pub(crate) fn cost_of_join(
    (build_rows, build): (f64, Cost),
    (probe_rows, probe): (f64, Cost),
    keys: &[(ColumnValues, ColumnValues)],
    join_type: JoinType,
    rows: f64,
) -> Cost {
    let filtered = legality(join_type, false, JoinSide::Right).may_drop_unmatched;
    let passing = keys
        .iter()
        .filter(|(_, probe)| filtered && probe.filterable)
        .map(|(build, probe)| probe.share_found_in(*build))
        .fold(1.0, f64::min);
    let misses = 1.0 + build_rows / (build_rows + CACHED_ROWS);
    let probe_cost = if keys.is_empty() {
        build_rows * PROBE
    } else {
        PROBE * misses
    };
    Cost {
        fixed: build.total() + build_rows * BUILD * misses + probe.fixed,
        flow: passing * (probe.flow + probe_rows * probe_cost) + rows * EMIT,
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Cost {
    /// Work that a key filter from above does not save, such as hash tables.
    pub(crate) fixed: f64,
    /// Work in proportion to the rows that the scans let through.
    pub(crate) flow: f64,
}

impl Cost {
    pub(crate) fn total(self) -> f64 {
        self.fixed + self.flow
    }
}

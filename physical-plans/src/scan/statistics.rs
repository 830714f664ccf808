//! What footers and logs say about a scan's output.

use arrow::array::Array;
use arrow::datatypes::Field;
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, ScalarValue, Statistics};
use nearside_columns::is_integer;

use super::PlannedScan;

const STRING_BYTES: usize = 32;

/// How an integer-like column's values lie in the whole table.
#[derive(Debug, Clone, Copy)]
pub struct ColumnProfile {
    /// How many integers lie between its least and greatest value.
    pub span: f64,
    /// The same within a row group, on average. Far below `span` if the table is sorted by it.
    pub row_group_span: f64,
}

impl PlannedScan {
    /// `None` for an output column without integer statistics.
    pub fn profile(&self, column: usize) -> Option<ColumnProfile> {
        let field = self.fragment.output.field(column);
        let span = |(low, high): (i64, i64)| high.abs_diff(low) as f64 + 1.0;
        let groups: Vec<_> = self
            .all_groups()
            .filter_map(|group| group.integer_bounds(&self.fragment, field))
            .collect();
        if groups.is_empty() {
            return None;
        }
        // A log also knows the files that were not opened.
        let logged = self.snapshot.runs().flat_map(|run| {
            let statistics = &run[0].entry.statistics;
            let bounds = statistics.bounds(field);
            (0..statistics.rows().len()).filter_map(move |file| bounds.as_ref()?.integers(file))
        });
        let whole =
            (groups.iter().copied().chain(logged)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        Some(ColumnProfile {
            span: span(whole),
            row_group_span: groups.iter().copied().map(span).sum::<f64>() / groups.len() as f64,
        })
    }

    /// DataFusion answers `count`, `min` and `max` from what is exact here. So
    /// only integers have bounds: those of floats leave out NaN, and those of
    /// strings may be truncated.
    pub(super) fn output_statistics(&self) -> Statistics {
        let fields = self.fragment.output.fields();
        let width = |field: &Field| field.data_type().primitive_width().unwrap_or(STRING_BYTES);
        let row_bytes: usize = fields.iter().map(|field| width(field)).sum();
        let mut statistics = Statistics::new_unknown(&self.fragment.output);
        let rows = self.estimate.rows.ceil() as usize;
        statistics.total_byte_size = Precision::Inexact(rows.saturating_mul(row_bytes));
        statistics.num_rows = Precision::Inexact(rows);
        if self.fragment.filters.is_empty()
            && let Some(rows) = self.exact_rows()
        {
            statistics.num_rows = Precision::Exact(rows);
            statistics.column_statistics = fields
                .iter()
                .map(|field| exact_statistics(self, field).unwrap_or_default())
                .collect();
        }
        statistics
    }
}

fn exact_statistics(scan: &PlannedScan, field: &Field) -> Option<ColumnStatistics> {
    scan.logged.unopened.is_empty().then_some(())?;
    let mut nulls = 0;
    let mut bounded = is_integer(field.data_type());
    let mut extremes: Option<[(i64, &dyn Array, usize); 2]> = None;
    for group in scan.groups() {
        // A deleted row may be the one with the least value, or a NULL.
        (group.live_rows() == group.rows()).then_some(())?;
        let column = group.file.stored_column(&scan.fragment, field)?;
        let bounds = group.data().row_group_bounds(column)?;
        if bounds.lows.data_type() != field.data_type() || bounds.null_counts.is_null(group.index) {
            return None;
        }
        nulls += bounds.null_counts.value(group.index) as usize;
        let recorded = group
            .data()
            .chunks(group.index, column)
            .first()?
            .statistics()?;
        let exact = bounds
            .integers(group.index)
            .filter(|_| recorded.min_is_exact() && recorded.max_is_exact());
        let Some((low, high)) = exact else {
            bounded = false;
            continue;
        };
        let low = (low, bounds.lows.as_ref(), group.index);
        let high = (high, bounds.highs.as_ref(), group.index);
        let [least, greatest] = extremes.get_or_insert([low, high]);
        if low.0 < least.0 {
            *least = low;
        }
        if high.0 > greatest.0 {
            *greatest = high;
        }
    }

    let mut statistics = ColumnStatistics::new_unknown().with_null_count(Precision::Exact(nulls));
    if let Some([least, greatest]) = extremes.filter(|_| bounded) {
        statistics.min_value =
            Precision::Exact(ScalarValue::try_from_array(least.1, least.2).ok()?);
        statistics.max_value =
            Precision::Exact(ScalarValue::try_from_array(greatest.1, greatest.2).ok()?);
    }
    Some(statistics)
}

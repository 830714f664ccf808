//! The distinct values of a column, and the share of rows that a predicate or a join keeps.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Column, InListExpr, Literal};
use datafusion::physical_expr::utils::collect_columns;

pub(super) const UNKNOWN_SELECTIVITY: f64 = 0.25;

/// The values of one column.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ColumnValues {
    pub(crate) distinct: f64,
    /// Distinct values before any filter.
    pub(crate) domain: f64,
    /// The rows of the table that it comes from, which also tells tables apart.
    pub(crate) table_rows: f64,
    /// Whether a key filter on it would reach a scan.
    pub(crate) filterable: bool,
}

impl ColumnValues {
    pub(super) fn unique(rows: f64) -> Self {
        Self {
            distinct: rows,
            domain: rows,
            table_rows: rows,
            filterable: false,
        }
    }

    pub(crate) fn within(self, rows: f64) -> Self {
        Self {
            distinct: self.distinct.min(rows).max(1.0),
            ..self
        }
    }

    /// The values that two equal columns have in common.
    pub(crate) fn meet(self, other: Self) -> Self {
        Self {
            distinct: self.distinct.min(other.distinct),
            domain: self.domain.min(other.domain),
            filterable: self.filterable || other.filterable,
            ..self
        }
    }

    /// The share of this column's rows that find their value in `other`.
    pub(crate) fn share_found_in(self, other: Self) -> f64 {
        (other.distinct / self.distinct.max(self.domain.min(other.domain))).min(1.0)
    }
}

/// The share of all pairs of rows that agree on `keys`.
pub(crate) fn key_selectivity(keys: &[(ColumnValues, ColumnValues)]) -> f64 {
    // Several keys between the same two tables are usually one composite key,
    // with no more values than the smaller table has rows.
    let mut by_tables: BTreeMap<(u64, u64), (f64, f64)> = BTreeMap::new();
    for (a, b) in keys {
        let values = a
            .distinct
            .max(b.distinct)
            .max(a.domain.min(b.domain))
            .max(1.0);
        let tables = (a.table_rows as u64, b.table_rows as u64);
        let (product, cap) = by_tables
            .entry(tables)
            .or_insert((1.0, a.table_rows.min(b.table_rows)));
        (*product, *cap) = (*product * values, cap.max(values));
    }
    by_tables
        .values()
        .map(|(product, cap)| 1.0 / product.min(*cap))
        .product()
}

/// The share of `kept` rows that a semi or anti join yields. `keys` have the kept side first.
pub(crate) fn reduction(
    keys: &[(ColumnValues, ColumnValues)],
    other_rows: f64,
    filtered: bool,
    anti: bool,
) -> f64 {
    let by_key = keys
        .iter()
        .map(|(kept, other)| kept.share_found_in(*other))
        .fold(1.0, f64::min);
    let matched = by_key.min(other_rows * key_selectivity(keys)) * if filtered { 0.7 } else { 1.0 };
    if anti {
        (1.0 - matched).max(0.1)
    } else {
        matched
    }
}

/// The values of `expr`, given those of the columns that it reads.
pub(crate) fn values_of(
    expr: &Arc<dyn PhysicalExpr>,
    columns: &[ColumnValues],
    rows: f64,
) -> ColumnValues {
    if let Some(cast) = expr.downcast_ref::<CastExpr>() {
        return values_of(cast.expr(), columns, rows);
    }
    let inputs: Vec<ColumnValues> = collect_columns(expr)
        .iter()
        .filter_map(|c| columns.get(c.index()).copied())
        .collect();
    match inputs.as_slice() {
        [] => ColumnValues::unique(1.0),
        [only] => ColumnValues {
            filterable: only.filterable && expr.is::<Column>(),
            ..only.within(rows)
        },
        _ => ColumnValues::unique(rows),
    }
}

/// The share of rows that pass a predicate that was not sampled.
pub(crate) fn selectivity(predicate: &Arc<dyn PhysicalExpr>, columns: &[ColumnValues]) -> f64 {
    let one_value = |subject| (1.0 / values_of(subject, columns, f64::MAX).distinct).max(0.02);
    if let Some(list) = predicate.downcast_ref::<InListExpr>() {
        let listed = (one_value(list.expr()) * list.list().len() as f64).min(0.9);
        return if list.negated() { 1.0 - listed } else { listed };
    }
    let Some(binary) = predicate.downcast_ref::<BinaryExpr>() else {
        return 2.0 * UNKNOWN_SELECTIVITY;
    };
    let side = |side| selectivity(side, columns);
    match binary.op() {
        Operator::And => side(binary.left()) * side(binary.right()),
        Operator::Or => 1.0 - (1.0 - side(binary.left())) * (1.0 - side(binary.right())),
        Operator::Eq if binary.right().is::<Literal>() => one_value(binary.left()),
        Operator::Eq => 0.1,
        Operator::NotEq => 0.9,
        _ => UNKNOWN_SELECTIVITY,
    }
}

//! Estimates a column's distinct values from its footers and one sampled stretch of rows.

use nearside_physical_plans::{ColumnProfile, Spread};

pub(crate) fn distinct_values(
    table_rows: f64,
    profile: Option<ColumnProfile>,
    spread: Option<Spread>,
) -> f64 {
    let at_most = profile.map_or(table_rows, |profile| profile.span.min(table_rows));
    let Some(spread) = spread.filter(|spread| spread.rows > 0) else {
        return at_most.max(1.0);
    };
    // Equal neighbours, such as the lines of one order, count as one draw.
    let draws = spread.runs as f64;
    let table_draws = draws * (table_rows / spread.rows as f64).max(1.0);
    // A table sorted by the column has other values in each row group.
    let stretches = profile.map_or(1.0, |profile| {
        (profile.span / profile.row_group_span).max(1.0)
    });
    let domain = domain_size(spread.distinct as f64, draws, table_draws);
    (domain * stretches).min(table_draws).min(at_most).max(1.0)
}

/// How many of `domain` equally likely values turn up in `draws` draws.
pub(crate) fn expected_distinct(domain: f64, draws: f64) -> f64 {
    -domain * (-draws / domain).exp_m1()
}

/// The inverse of [`expected_distinct`], up to `limit`.
fn domain_size(distinct: f64, draws: f64, limit: f64) -> f64 {
    let (mut low, mut high) = (distinct, limit.max(distinct));
    for _ in 0..24 {
        let middle = (low * high).sqrt();
        match expected_distinct(middle, draws) < distinct {
            true => low = middle,
            false => high = middle,
        }
    }
    high
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn estimates_are_close_for_common_layouts() {
        let rows = 60e6;
        let sample = |runs, distinct| {
            Some(Spread {
                rows: 65_536,
                runs,
                distinct,
                ..Spread::default()
            })
        };
        let spans = |span, row_group_span| {
            Some(ColumnProfile {
                span,
                row_group_span,
            })
        };
        let random = expected_distinct(2e6, 65_536.0) as u64;
        let cases = [
            ("few values", None, sample(50_000, 7), 7.0),
            ("random keys", None, sample(65_536, random), 2e6),
            (
                "sparse sorted keys in runs of four",
                spans(240e6, 450e3),
                sample(16_384, 16_384),
                15e6,
            ),
            ("unique", None, sample(65_536, 65_536), 60e6),
            ("no sample", spans(2500.0, 2500.0), None, 2500.0),
        ];
        for (layout, profile, spread, truth) in cases {
            let error = distinct_values(rows, profile, spread) / truth;
            assert!((0.9..1.1).contains(&error), "{layout}: {error}");
        }
    }
}

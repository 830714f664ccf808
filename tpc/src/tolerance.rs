//! How far a value may be from the official one: clause 2.1.3.5 of the TPC-H specification.

#[derive(Clone, Copy, Debug)]
pub(crate) enum Tolerance {
    /// Column values, counts, and sums of quantities.
    Exact,
    /// Other sums: within $100.
    Sum,
    /// Averages and ratios: within 1% once rounded to hundredths.
    Ratio,
    /// A ratio of sums meets both bounds.
    RatioOfSums,
    /// `tpchgen`'s copy of the answer lacks the value's last two digits.
    CutKey,
}

impl Tolerance {
    /// The tolerance for the column with this heading in the official answer to `query`.
    pub(crate) fn of(query: usize, column: &str) -> Self {
        match (query, column) {
            (1, "sum_base_price" | "sum_disc_price" | "sum_charge")
            | (3 | 5 | 6 | 7 | 10 | 19, "revenue")
            | (9, "sum_profit")
            | (11, "value")
            | (15, "total_revenue")
            | (22, "totacctbal") => Self::Sum,
            (1, "avg_qty" | "avg_price" | "avg_disc") => Self::Ratio,
            (8, "mkt_share") | (14, "promo_revenue") | (17, "avg_yearly") => Self::RatioOfSums,
            (11, "ps_partkey") => Self::CutKey,
            _ => Self::Exact,
        }
    }

    pub(crate) fn admits(self, official: &str, actual: &str) -> bool {
        let (Ok(official), Ok(actual)) = (official.parse::<f64>(), actual.parse::<f64>()) else {
            return official == actual;
        };
        let within_100_dollars = (actual - official).abs() <= 100.0;
        let rounded = (actual * 100.0).round() / 100.0;
        let within_1_percent = (rounded - official).abs() <= official.abs() / 100.0;
        match self {
            Self::Exact => actual == official,
            Self::Sum => within_100_dollars,
            Self::Ratio => within_1_percent,
            Self::RatioOfSums => within_100_dollars && within_1_percent,
            Self::CutKey => (actual / 100.0).floor() == official,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Tolerance::*;

    #[test]
    fn each_tolerance_has_its_bound() {
        for (tolerance, official, inside, outside) in [
            (Exact, "323.00", "323", "323.01"),
            (Exact, "FRANCE", "FRANCE", "France"),
            (Sum, "1000.00", "1100.00", "1100.01"),
            (Sum, "1000.00", "900", "NaN"),
            (Ratio, "0.05", "0.0451", "0.0449"),
            (Ratio, "100.00", "100.99", ""),
            (RatioOfSums, "348406.02", "348406.054", "348600"),
            (RatioOfSums, "16.38", "16.3807", "17"),
            (CutKey, "1297", "129760", "129860"),
        ] {
            assert!(tolerance.admits(official, inside), "{tolerance:?} {inside}");
            assert!(
                !tolerance.admits(official, outside),
                "{tolerance:?} {outside}"
            );
        }
    }
}

//! How restrictive a table's filters look, before any row has been read.
//!
//! After YourSQL (Jo et al., VLDB 2016): the sum over the predicates, higher
//! for a more restrictive operator.
//!
//! ```text
//! p_size = 15 AND p_type LIKE '%BRASS'                  8 + 4
//! l_shipdate >= '1994-01-01' AND l_shipdate < '1995-01-01'  5, one closed range
//! ```

use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

const EQUALITY: u32 = 8;
const IN_LIST: u32 = 6;
const CLOSED_RANGE: u32 = 5;
const LIKE: u32 = 4;
const OPEN_RANGE: u32 = 2;
const INEQUALITY: u32 = 1;

pub(crate) fn limiting_score(filters: &[Expr]) -> u32 {
    let mut open_ranges: Vec<(&Expr, bool)> = vec![];
    let mut score = 0;
    for predicate in filters.iter().flat_map(split_conjunction) {
        let Some((subject, from_below)) = bound(predicate) else {
            score += score_of(predicate);
            continue;
        };
        match open_ranges
            .iter()
            .position(|&other| other == (subject, !from_below))
        {
            Some(other_end) => {
                open_ranges.swap_remove(other_end);
                score += CLOSED_RANGE;
            }
            None => open_ranges.push((subject, from_below)),
        }
    }
    score + OPEN_RANGE * open_ranges.len() as u32
}

/// What an ordering comparison bounds, and whether from below.
fn bound(predicate: &Expr) -> Option<(&Expr, bool)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = predicate else {
        return None;
    };
    let from_below = match op {
        Operator::Gt | Operator::GtEq => true,
        Operator::Lt | Operator::LtEq => false,
        _ => return None,
    };
    Some(match left.as_ref() {
        Expr::Literal(..) => (right, !from_below),
        _ => (left, from_below),
    })
}

fn score_of(predicate: &Expr) -> u32 {
    match predicate {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::Eq | Operator::IsNotDistinctFrom => EQUALITY,
            Operator::NotEq | Operator::IsDistinctFrom => INEQUALITY,
            Operator::RegexMatch | Operator::RegexIMatch => LIKE,
            // No more restrictive than its weaker branch; a short IN list arrives in this form.
            Operator::Or => {
                let branch = |branch: &Expr| limiting_score(std::slice::from_ref(branch));
                branch(left).min(branch(right)).min(IN_LIST)
            }
            _ => OPEN_RANGE,
        },
        Expr::InList(list) if !list.negated => IN_LIST,
        Expr::IsNull(_) => IN_LIST,
        Expr::Between(between) if !between.negated => CLOSED_RANGE,
        Expr::Like(like) | Expr::SimilarTo(like) if !like.negated => LIKE,
        Expr::InList(_) | Expr::Like(_) | Expr::SimilarTo(_) | Expr::IsNotNull(_) => INEQUALITY,
        _ => OPEN_RANGE,
    }
}

#[cfg(test)]
mod tests {
    use datafusion::prelude::{col, lit};

    use super::*;

    #[test]
    fn a_more_restrictive_operator_scores_higher() {
        let scores = [
            vec![col("a").eq(lit(1))],
            vec![col("a").in_list(vec![lit(1), lit(2)], false)],
            vec![col("a").gt(lit(1)), col("a").lt_eq(lit(9))],
            vec![col("s").like(lit("%x"))],
            vec![col("a").gt(lit(1))],
            vec![col("a").not_eq(lit(1))],
            vec![],
        ]
        .map(|filters| limiting_score(&filters));
        assert!(scores.is_sorted_by(|a, b| a > b), "{scores:?}");
    }

    #[test]
    fn scores_add_up_and_only_one_column_closes_a_range() {
        let two_open = [col("a").gt(lit(1)), col("b").lt(lit(9))];
        assert_eq!(limiting_score(&two_open), 2 * OPEN_RANGE);
        let closed_and_equal = [
            lit(1).lt(col("a")).and(col("a").lt(lit(9))),
            col("b").eq(lit(1)),
        ];
        assert_eq!(limiting_score(&closed_and_equal), CLOSED_RANGE + EQUALITY);
    }

    #[test]
    fn alternatives_score_as_the_weaker() {
        assert_eq!(
            limiting_score(&[col("a").eq(lit(1)).or(col("a").eq(lit(2)))]),
            IN_LIST
        );
        assert_eq!(
            limiting_score(&[col("a").eq(lit(1)).or(col("b").not_eq(lit(2)))]),
            INEQUALITY
        );
    }
}

//! Which rows may be removed before a join without changing its result.

use datafusion::common::{JoinSide, JoinType};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Legality {
    /// A row of this side with no partner contributes nothing, so the other
    /// side's keys may filter it.
    pub(crate) may_drop_unmatched: bool,
    /// Removing a row of this side removes just the output rows that carry its
    /// values, so a filter on the output may move down to it.
    pub(crate) may_filter_early: bool,
}

/// What a key filter may do to `side` of a join.
///
/// Where NULL equals NULL the answers are the same, and the filter itself keeps
/// NULL rows if its keys had one. `null_aware` is `NOT IN`: a NULL in the
/// subquery, or any row at all, changes the result for rows that it does not
/// equal, so nothing may be taken from it.
pub(crate) fn legality(join_type: JoinType, null_aware: bool, side: JoinSide) -> Legality {
    use JoinSide::{Left, Right};
    let (may_drop_unmatched, may_filter_early) = match (join_type, side) {
        (_, JoinSide::None) | (JoinType::Full, _) => (false, false),
        (JoinType::Inner, _) | (JoinType::LeftSemi, Left) | (JoinType::RightSemi, Right) => {
            (true, true)
        }
        // Its rows appear whether or not they match.
        (JoinType::Left | JoinType::LeftAnti | JoinType::LeftMark, Left)
        | (JoinType::Right | JoinType::RightAnti | JoinType::RightMark, Right) => (false, true),
        // It only decides what becomes of the other side's rows.
        (JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark, Right)
        | (
            JoinType::Right | JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark,
            Left,
        ) => (true, false),
    };
    Legality {
        may_drop_unmatched: may_drop_unmatched && !null_aware,
        may_filter_early,
    }
}

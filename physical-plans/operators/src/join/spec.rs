//! What the join matches and yields.

use arrow::datatypes::SchemaRef;
use datafusion::common::JoinType;
use datafusion::physical_plan::joins::utils::ColumnIndex;

use super::condition::Condition;
use super::keys::Key;

pub(super) struct JoinSpec {
    pub(super) kind: JoinType,
    /// Without any, all rows have the same key.
    pub(super) keys: Vec<Key>,
    /// The build side's columns that the output or the condition has.
    pub(super) kept: Vec<usize>,
    /// Here and in the condition, a column of the build side is numbered by its place in `kept`.
    pub(super) columns: Vec<ColumnIndex>,
    pub(super) condition: Option<Condition>,
    /// `NOT IN` as a left anti join: a NULL key may be equal to any key of the other side.
    pub(super) is_null_aware: bool,
    /// Whether the plan may count on a probe row's matches coming in the build side's order.
    pub(super) keeps_build_order: bool,
    pub(super) schema: SchemaRef,
    pub(super) fetch: Option<usize>,
}

impl JoinSpec {
    /// Whether the output has build rows by whether they ever matched, which is known at the end.
    pub(super) fn marks_build_rows(&self) -> bool {
        self.tests_build_rows() || matches!(self.kind, JoinType::Left | JoinType::Full)
    }

    /// Whether it asks only if each build row has a match.
    pub(super) fn tests_build_rows(&self) -> bool {
        use JoinType::*;
        matches!(self.kind, LeftSemi | LeftAnti | LeftMark)
    }

    /// Whether it asks only if each probe row has a match.
    pub(super) fn tests_probe_rows(&self) -> bool {
        use JoinType::*;
        matches!(self.kind, RightSemi | RightAnti | RightMark)
    }

    pub(super) fn needs_unmatched_probe_rows(&self) -> bool {
        use JoinType::*;
        self.is_null_aware || matches!(self.kind, Right | Full | RightAnti | RightMark)
    }
}

//! What the join matches and yields.

use arrow::datatypes::SchemaRef;
use datafusion::common::JoinType;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};

use crate::fast_path::Expression;

pub(super) struct JoinSpec {
    pub(super) kind: JoinType,
    pub(super) build_keys: Vec<Expression>,
    pub(super) probe_keys: Vec<Expression>,
    /// The build side's columns that the output or the filter has.
    pub(super) kept: Vec<usize>,
    /// Here and in the filter, a column of the build side is numbered by its place in `kept`.
    pub(super) columns: Vec<ColumnIndex>,
    pub(super) filter: Option<JoinFilter>,
    pub(super) schema: SchemaRef,
    pub(super) fetch: Option<usize>,
}

impl JoinSpec {
    /// Whether the output has build rows by whether they ever matched, which is known at the end.
    pub(super) fn marks_build_rows(&self) -> bool {
        use JoinType::*;
        matches!(self.kind, Left | Full | LeftSemi | LeftAnti)
    }

    pub(super) fn keeps_unmatched_probe_rows(&self) -> bool {
        use JoinType::*;
        matches!(self.kind, Right | Full | RightAnti)
    }
}

//! Window functions to which workers would give another answer.

use datafusion::logical_expr::expr::{NullTreatment, WindowFunction};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

/// `datafusion-proto` drops both clauses without a word.
pub(super) fn clause_obstacle(call: &WindowFunction) -> Option<&'static str> {
    let ignores_nulls = call.params.null_treatment == Some(NullTreatment::IgnoreNulls);
    (call.params.filter.is_some() || ignores_nulls)
        .then_some("a window's FILTER or IGNORE NULLS does not survive serialization")
}

pub(super) fn operator_obstacle(plan: &dyn ExecutionPlan) -> Option<&'static str> {
    let (calls, input) = match plan.downcast_ref::<BoundedWindowAggExec>() {
        Some(window) => (window.window_expr(), window.input()),
        None => {
            let window = plan.downcast_ref::<WindowAggExec>()?;
            (window.window_expr(), window.input())
        }
    };
    if calls.iter().any(|call| is_reversed(call.as_ref())) {
        return Some("a window that reads its order backwards does not survive serialization");
    }
    // The operator relies on such facts in place of a sort, and an exchange forgets them.
    let known = input.equivalence_properties();
    let mut keys = calls.iter().flat_map(|call| call.partition_by());
    keys.any(|key| {
        let equals = known.eq_group().get_equivalence_class(key);
        known.is_expr_constant(key).is_some() || equals.is_some_and(|class| !class.is_trivial())
    })
    .then_some("a window is partitioned by a constant, or by a column that equals another")
}

/// DataFusion has no accessor for it.
fn is_reversed(call: &dyn WindowExpr) -> bool {
    format!("{call:?}").contains("is_reversed: true")
}

//! Puts the expected rows above each join and aggregate of an `EXPLAIN ANALYZE`,
//! beside the real `output_rows`.
//!
//! ```text
//! before                after
//!   HashJoin              Estimate: estimated_rows=600
//!                           HashJoin
//! ```

use std::fmt;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateOutputMode};
use nearside_operators::{FusedAggregateExec, PassThrough, Stage, rewrite_up};

use crate::estimate::Estimate;
use crate::join_view::JoinView;
use crate::plan_tree::Plan;
use crate::rules::named;

/// `session` with this rule after all others.
pub fn showing_estimates(session: &SessionState) -> SessionState {
    SessionStateBuilder::new_from_existing(session.clone())
        .with_physical_optimizer_rule(named("nearside_show_estimates", show_estimates))
        .build()
}

fn show_estimates(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    rewrite_up(plan, |input| {
        let aggregate = input.downcast_ref::<AggregateExec>();
        let is_final =
            aggregate.is_some_and(|a| a.mode().output_mode() == AggregateOutputMode::Final);
        if !is_final && !input.is::<FusedAggregateExec>() && JoinView::of(input).is_none() {
            return Ok(None);
        }
        let rows = EstimatedRows(Estimate::of(input).rows);
        Ok(Some(PassThrough::over(input.clone(), rows)))
    })
}

#[derive(Debug)]
struct EstimatedRows(f64);

impl fmt::Display for EstimatedRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "estimated_rows={:.0}", self.0)
    }
}

impl Stage for EstimatedRows {
    const NAME: &'static str = "Estimate";
}

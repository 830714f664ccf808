//! The statements that set the session's zone, and the results that are shown in it.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{
    Distinct, Expr, Limit, LogicalPlan, Projection, Statement, SubqueryAlias, cast,
};
use datafusion::sql::sqlparser::ast::{self, Ident, Set, Value};

use super::calendar::MINUTE;
use super::syntax::interval_value;
use super::zone::Zone;

const SETTING: &str = "datafusion.execution.time_zone";

/// Makes `SET TIME ZONE` into the one form of `SET` that DataFusion plans.
pub(crate) fn set_time_zone(set: &mut Set) -> Result<()> {
    let Set::SetTimeZone { local, value } = set else {
        return Ok(());
    };
    if let ast::Expr::Interval(written) = value {
        let name = match interval_value(written)? {
            Some(east) if east.months == 0 && east.days == 0 && east.nanoseconds % MINUTE == 0 => {
                Zone::Fixed(east.nanoseconds).name()
            }
            _ => return plan_err!("{written} is not a time zone"),
        };
        *value = ast::Expr::value(Value::SingleQuotedString(name));
    }
    *set = Set::SingleAssignment {
        scope: local.then_some(ast::ContextModifier::Local),
        hivevar: false,
        variable: vec![Ident::new("timezone")].into(),
        values: vec![value.clone()],
    };
    Ok(())
}

/// Checks a zone that is set, and labels a query's instants with the session's.
pub(crate) fn in_session_zone(
    mut plan: LogicalPlan,
    config: &ConfigOptions,
) -> Result<LogicalPlan> {
    match &mut plan {
        LogicalPlan::Statement(Statement::SetVariable(set)) if set.variable == SETTING => {
            let zone = match set.value.to_ascii_lowercase().as_str() {
                "default" | "local" => Zone::UTC,
                _ => Zone::of_setting(&set.value)?,
            };
            set.value = zone.name();
            Ok(plan)
        }
        LogicalPlan::Statement(_) | LogicalPlan::Ddl(_) => Ok(plan),
        query => match is_sorted(query) {
            true => labelled_before_sort(plan, config),
            false => labelled(plan, config),
        },
    }
}

fn is_sort(plan: &LogicalPlan) -> bool {
    matches!(
        plan,
        LogicalPlan::Sort(_) | LogicalPlan::Distinct(Distinct::On(_))
    )
}

fn is_sorted(mut plan: &LogicalPlan) -> bool {
    while let LogicalPlan::Projection(Projection { input, .. })
    | LogicalPlan::Limit(Limit { input, .. })
    | LogicalPlan::SubqueryAlias(SubqueryAlias { input, .. }) = plan
    {
        plan = input;
    }
    is_sort(plan)
}

/// DataFusion spreads a cast above the last sort over threads, and so loses the order.
fn labelled_before_sort(plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
    let step = if is_sort(&plan) {
        labelled
    } else {
        labelled_before_sort
    };
    let plan = plan.map_children(|input| {
        let before = input.schema().clone();
        let input = crate::stack::grow(|| step(input, config))?;
        let is_changed = *input.schema() != before;
        Ok(Transformed::new_transformed(input, is_changed))
    })?;
    if plan.transformed {
        plan.data.recompute_schema()
    } else {
        Ok(plan.data)
    }
}

fn labelled(plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
    let (mut columns, mut is_changed) = (vec![], false);
    for (relation, field) in plan.schema().iter() {
        let mut column = Expr::from((relation, field));
        if let DataType::Timestamp(unit, Some(label)) = field.data_type() {
            let session = Zone::of_session(config)?.name();
            if !Zone::of_setting(label).is_ok_and(|own| own.name() == session) {
                let shown = DataType::Timestamp(*unit, Some(session.into()));
                column = cast(column, shown).alias_qualified(relation.cloned(), field.name());
                is_changed = true;
            }
        }
        columns.push(column);
    }
    if !is_changed {
        return Ok(plan);
    }
    Projection::try_new(columns, Arc::new(plan)).map(LogicalPlan::Projection)
}

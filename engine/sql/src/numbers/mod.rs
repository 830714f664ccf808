//! Numbers: exact literals, arithmetic that never wraps, casts that round, and one NaN.

mod aggregates;
mod arithmetic;
mod cast;
mod decimal;
mod floats;
mod function;
mod guards;
mod literals;
mod math;
mod nested;
mod rounding;
mod unify;

use std::sync::{Arc, LazyLock};

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::execution::{SessionStateBuilder, SessionStateDefaults};
use datafusion::logical_expr::{AggregateUDF, Expr, ScalarUDF};

pub(crate) use self::floats::canonical_double;
pub(crate) use self::literals::{data_type, syntax};
use crate::registry::Functions;
use crate::rules::analyzer;

static SCALARS: LazyLock<Vec<Arc<ScalarUDF>>> = LazyLock::new(|| {
    [
        &cast::CAST,
        &cast::TRY_CAST,
        &floats::CANONICAL,
        &literals::NUMERIC,
        &literals::EXACT,
    ]
    .map(|function| Arc::clone(function))
    .into_iter()
    .chain(arithmetic::functions())
    .chain(math::functions())
    .chain(rounding::FUNCTIONS.clone())
    .collect()
});

static AGGREGATES: LazyLock<Vec<Arc<AggregateUDF>>> = LazyLock::new(aggregates::functions);

pub(crate) fn register(functions: &mut Functions) {
    functions.scalar.extend(SCALARS.iter().cloned());
    functions.aggregate.extend(AGGREGATES.iter().cloned());
}

pub(crate) fn install(session: &mut SessionStateBuilder) {
    let options = session.config().get_or_insert_default().options_mut();
    options.sql_parser.parse_float_as_decimal = true;
    let rules = &mut session.analyzer().get_or_insert_default().rules;
    rules.push(analyzer("nearside_float_keys", floats::with_keys));
}

pub(crate) fn before_coercion(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    aggregates::coerce(expr, schema)?
        .transform_data(|expr| Ok(with_our_function(expr)))?
        .transform_data(|expr| literals::coerce(expr, schema))?
        .transform_data(|expr| arithmetic::coerce(expr, schema))?
        .transform_data(|expr| rounding::coerce(expr, schema))?
        .transform_data(|expr| unify::coerce(expr, schema))
}

pub(crate) fn after_coercion(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    cast::lower(expr, schema)?
        .transform_data(|expr| arithmetic::lower(expr, schema))?
        .transform_data(|expr| floats::lower(expr, schema))?
        .transform_data(|expr| aggregates::lower(expr, schema))?
        .transform_data(guards::lower)
}

/// A data frame holds DataFusion's functions themselves, not their names.
fn with_our_function(mut expr: Expr) -> Transformed<Expr> {
    static BUILTIN_SCALARS: LazyLock<Vec<Arc<ScalarUDF>>> =
        LazyLock::new(SessionStateDefaults::default_scalar_functions);
    static BUILTIN_AGGREGATES: LazyLock<Vec<Arc<AggregateUDF>>> =
        LazyLock::new(SessionStateDefaults::default_aggregate_functions);
    if let Expr::ScalarFunction(call) = &mut expr
        && let Some(ours) = SCALARS.iter().find(|ours| ours.name() == call.name())
        && *ours != call.func
        && BUILTIN_SCALARS.contains(&call.func)
    {
        call.func = ours.clone();
    } else if let Some((function, _)) = aggregates::parts(&mut expr)
        && let Some(ours) = AGGREGATES
            .iter()
            .find(|ours| ours.name() == function.name())
        && BUILTIN_AGGREGATES.contains(function)
    {
        *function = ours.clone();
    } else {
        return Transformed::no(expr);
    }
    Transformed::yes(expr)
}

//! `ORDER BY` and `DISTINCT` inside an aggregate, and aggregates over a window's frame.
//!
//! DataFusion sorts an aggregation's input for its aggregates, so two orders conflict, and some
//! aggregates ignore these clauses. In a window it may read a frame backwards, and it takes the
//! results of `count`, `min` and `max` to be sorted when they are not.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, Signature, WindowFunctionDefinition,
};

use super::buffered::{Recomputed, Sorted};
use super::kernel::literal;
use crate::udfs::state_field;

/// Neither the order of the rows nor their repetition matters to these.
const OF_SETS: &[&str] = &["min", "max", "bool_and", "bool_or", "bit_and", "bit_or"];

/// The order of the rows does not matter to these.
const UNORDERED: &[&str] = &[
    "count",
    "sum",
    "avg",
    "median",
    "var",
    "var_pop",
    "stddev",
    "stddev_pop",
    "approx_distinct",
    "bit_xor",
    "corr",
    "covar_samp",
    "covar_pop",
];

const ORDERED: &[&str] = &["array_agg", "string_agg", "nth_value", "any_value"];

fn is_wrapped(name: &str) -> bool {
    ORDERED.contains(&name) || matches!(name, "count" | "min" | "max" | "bool_and" | "bool_or")
}

pub(super) fn functions() -> Vec<Arc<AggregateUDF>> {
    let builtin = SessionStateDefaults::default_aggregate_functions();
    builtin
        .iter()
        .filter(|it| is_wrapped(it.name()))
        .map(wrap)
        .collect()
}

/// Drops the clauses that cannot change the result. DataFusion would sort the input for each
/// `ORDER BY`, and refuse two that differ.
pub(super) fn drop_idle_clauses(expr: &mut Expr) -> Result<()> {
    let Expr::AggregateFunction(call) = expr else {
        return Ok(());
    };
    let (name, params) = (call.func.name(), &mut call.params);
    if OF_SETS.contains(&name) || UNORDERED.contains(&name) || name.starts_with("regr_") {
        params.order_by.clear();
    }
    params.distinct &= !OF_SETS.contains(&name);
    if params.distinct && name == "count" && params.args.len() > 1 {
        return plan_err!("count(DISTINCT) takes one argument: write count(DISTINCT (a, b))");
    }
    if params.distinct && name == "approx_percentile_cont" {
        return plan_err!("{name} does not take DISTINCT");
    }
    if let ("nth_value", [_, n]) = (name, params.args.as_slice())
        && literal(n) == Some(ScalarValue::Int64(Some(0)))
    {
        return plan_err!("nth_value counts from 1");
    }
    Ok(())
}

pub(super) fn keep_order(expr: &mut Expr) -> Result<()> {
    if let Expr::AggregateFunction(call) = expr
        && is_wrapped(call.func.name())
        && (!call.params.order_by.is_empty()
            || call.params.distinct && !has_distinct(call.func.name()))
    {
        let params = &call.params;
        let is_argument = |key: &Expr| params.args.iter().any(|arg| uncast(arg) == uncast(key));
        // A nested key comes behind a test for NULL.
        let is_allowed =
            |key: &Expr| is_argument(key) || matches!(key, Expr::IsNull(it) if is_argument(it));
        if params.distinct && !params.order_by.iter().all(|key| is_allowed(&key.expr)) {
            return plan_err!(
                "in an aggregate with DISTINCT, ORDER BY expressions must be among the arguments"
            );
        }
        call.func = wrap(&call.func);
    } else if let Expr::WindowFunction(call) = expr
        && let WindowFunctionDefinition::AggregateUDF(function) = &mut call.fun
        && is_wrapped(function.name())
    {
        *function = wrap(function);
    }
    Ok(())
}

fn has_distinct(name: &str) -> bool {
    matches!(name, "array_agg" | "string_agg" | "count")
}

fn uncast(expr: &Expr) -> &Expr {
    match expr {
        Expr::Cast(cast) => uncast(&cast.expr),
        Expr::Alias(alias) => uncast(&alias.expr),
        expr => expr,
    }
}

fn wrap(inner: &Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    Arc::new(AggregateUDF::new_from_impl(InOrder {
        name: format!("nearside_ordered_{}", inner.name()),
        inner: Arc::clone(inner),
    }))
}

/// Gives `inner` its rows in their order, and promises the optimizer nothing.
#[derive(Debug, PartialEq, Eq, Hash)]
struct InOrder {
    name: String,
    inner: Arc<AggregateUDF>,
}

impl InOrder {
    fn can_delegate(&self, is_distinct: bool) -> bool {
        !is_distinct || has_distinct(self.inner.name())
    }
}

impl AggregateUDFImpl for InOrder {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        self.inner.coerce_types(given)
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        self.inner.return_type(given)
    }

    fn return_field(&self, given: &[FieldRef]) -> Result<FieldRef> {
        self.inner.return_field(given)
    }

    fn is_nullable(&self) -> bool {
        self.inner.is_nullable()
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        self.inner.default_value(data_type)
    }

    fn supports_null_handling_clause(&self) -> bool {
        self.inner.inner().supports_null_handling_clause()
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if args.order_bys.is_empty() && self.can_delegate(args.is_distinct) {
            return self.inner.accumulator(args);
        }
        Ok(Box::new(Sorted::new(&self.inner, &args)?))
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if self.can_delegate(args.is_distinct)
            && let Ok(own) = self.inner.create_sliding_accumulator(args.clone())
            && own.supports_retract_batch()
        {
            return Ok(own);
        }
        Ok(Box::new(Recomputed::new(&self.inner, &args)))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        if args.ordering_fields.is_empty() && self.can_delegate(args.is_distinct) {
            return self.inner.state_fields(args);
        }
        Ok(vec![state_field(&args, "rows", DataType::LargeBinary)])
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Beneficial
    }

    fn with_beneficial_ordering(
        self: Arc<Self>,
        _: bool,
    ) -> Result<Option<Arc<dyn AggregateUDFImpl>>> {
        Ok(Some(self))
    }
}

//! `min` and `max` of strings without groups. Arrow compares each row by a call, where the first
//! bytes, which the view has, nearly always decide.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, GenericByteViewArray};
use arrow::datatypes::{ByteViewType, DataType, FieldRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};

use crate::plan::{Plan, rewrite_up};

/// Has each such call of `plan` pick a batch's best row before DataFusion's function sees it.
pub fn pick_string_extremes(plan: Plan) -> Result<Plan> {
    rewrite_up(plan, |node| {
        let Some(aggregate) = node.downcast_ref::<AggregateExec>().filter(|it| {
            it.group_expr().is_true_no_grouping()
                && it.mode().input_mode() == AggregateInputMode::Raw
                && it.aggr_expr().iter().any(|call| is_extreme(call))
        }) else {
            return Ok(None);
        };
        let calls = aggregate.aggr_expr().iter().map(|call| {
            if !is_extreme(call) {
                return Ok(Arc::clone(call));
            }
            let function = Arc::new(Picking(call.fun().clone()).into());
            let mut picking = AggregateExprBuilder::new(function, call.expressions())
                .schema(aggregate.input_schema())
                .alias(call.name());
            if let Some(display) = call.human_display() {
                picking = picking.human_display(display);
            }
            if let Some(alias) = call.human_display_alias() {
                picking = picking.human_display_alias(alias);
            }
            picking.build().map(Arc::new)
        });
        let calls = calls.collect::<Result<Vec<_>>>()?;
        Ok(Some(Arc::new(aggregate.with_new_aggr_exprs(calls)) as Plan))
    })
}

fn is_extreme(call: &AggregateFunctionExpr) -> bool {
    let function = call.fun().inner();
    (function.is::<Min>() || function.is::<Max>())
        && matches!(
            call.field().data_type(),
            DataType::Utf8View | DataType::BinaryView
        )
        && !call.is_distinct()
        && call.order_bys().is_empty()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Picking(AggregateUDF);

impl AggregateUDFImpl for Picking {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.0.state_fields(args)
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Picker {
            is_max: self.0.inner().is::<Max>(),
            builtin: self.0.accumulator(args)?,
        }))
    }
}

#[derive(Debug)]
struct Picker {
    is_max: bool,
    builtin: Box<dyn Accumulator>,
}

impl Accumulator for Picker {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let best = match values {
            [only] if only.data_type() == &DataType::Utf8View => {
                best_row(only.as_string_view(), self.is_max)
            }
            [only] if only.data_type() == &DataType::BinaryView => {
                best_row(only.as_binary_view(), self.is_max)
            }
            _ => return self.builtin.update_batch(values),
        };
        best.map_or(Ok(()), |row| {
            self.builtin.update_batch(&[values[0].slice(row, 1)])
        })
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.builtin.merge_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.builtin.state()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.builtin.evaluate()
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.builtin.size()
    }
}

/// `None` if all are NULL.
fn best_row<T: ByteViewType>(strings: &GenericByteViewArray<T>, is_max: bool) -> Option<usize> {
    // The first four bytes, with zeros after a shorter string. A better string has no lower rank.
    let flip = if is_max { 0 } else { u32::MAX };
    let rank = |view: u128| ((view >> 32) as u32).swap_bytes() ^ flip;
    let bytes = |row: usize| -> &[u8] { strings.value(row).as_ref() };
    let views: &[u128] = strings.views();
    let mut best = (0..views.len()).find(|&row| strings.is_valid(row))?;
    let mut best_bytes = bytes(best);
    loop {
        let (best_view, best_rank) = (views[best], rank(views[best]));
        let is_better = |&(row, &view): &(usize, &u128)| {
            // One branch that is seldom taken, also where the best string is a common one.
            let may_be =
                u64::from(rank(view)) + u64::from(view != best_view) > u64::from(best_rank);
            may_be
                && strings.is_valid(row)
                && match is_max {
                    true => bytes(row) > best_bytes,
                    false => bytes(row) < best_bytes,
                }
        };
        let Some((row, _)) = (best..).zip(&views[best..]).find(is_better) else {
            return Some(best);
        };
        (best, best_bytes) = (row, bytes(row));
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{RecordBatch, StringViewArray};
    use datafusion::physical_plan::{collect, displayable};
    use datafusion::prelude::SessionContext;
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    fn random_strings(random: &mut StdRng) -> StringViewArray {
        let start =
            ["", "a", "http", "a start of more than twelve bytes"][random.random_range(0..4)];
        let strings = (0..random.random_range(0..40)).map(|_| {
            let end =
                (0..random.random_range(0..6)).map(|_| ['\0', 'a', 'é'][random.random_range(0..3)]);
            let string: String = start.chars().chain(end).collect();
            random.random_bool(0.8).then_some(string)
        });
        strings.collect()
    }

    #[test]
    fn the_best_row_has_the_least_or_greatest_string() {
        for seed in 0..300 {
            let strings = random_strings(&mut StdRng::seed_from_u64(seed));
            let best = |is_max| best_row(&strings, is_max).map(|row| strings.value(row));
            assert_eq!(best(true), strings.iter().flatten().max());
            assert_eq!(best(false), strings.iter().flatten().min());
        }
    }

    #[tokio::test]
    async fn the_plan_looks_and_answers_as_before() {
        let strings: ArrayRef = Arc::new(StringViewArray::from(vec![
            Some("b"),
            None,
            Some("c"),
            Some("a"),
        ]));
        let context = SessionContext::new();
        let batch = RecordBatch::try_from_iter([("s", strings)]).unwrap();
        context.register_batch("t", batch).unwrap();
        let sql = "SELECT min(s), max(s) AS m, count(s), max(s) FILTER (WHERE s < 'c'), \
            min(s) FILTER (WHERE s > 'x') FROM t";
        let frame = context.sql(sql).await.unwrap();
        let stock = frame.create_physical_plan().await.unwrap();
        let ours = pick_string_extremes(Arc::clone(&stock)).unwrap();
        assert!(!Arc::ptr_eq(&stock, &ours));
        let shown = |plan: &Plan| {
            let plan = displayable(plan.as_ref());
            format!("{}{}", plan.indent(true), plan.tree_render())
        };
        assert_eq!(shown(&ours), shown(&stock));
        let found = collect(ours, context.task_ctx()).await.unwrap();
        assert_eq!(found, frame.collect().await.unwrap());
    }
}

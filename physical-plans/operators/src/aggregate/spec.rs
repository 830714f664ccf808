//! What the aggregate computes.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::aggregates::{
    AggregateExec, AggregateInputMode, AggregateOutputMode, aggregate_expressions,
};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};

use super::block::{Block, ROWS, STATES};
use super::calls::{Argument, Call, Inputs, column_of};
use super::key_type::KeyType;
use super::sets::GroupingSet;
use crate::batch_of;
use crate::fast_path::Expression;

/// What a plan calls the aggregate.
pub(super) const NAME: &str = "radix_hash";

/// What some `DISTINCT` calls read. The rows are first grouped by these as well as by the keys.
#[derive(Debug)]
pub(super) struct Distinct {
    pub(super) feed: usize,
    columns: Vec<Expression>,
    types: Vec<KeyType>,
}

#[derive(Debug)]
pub(super) struct AggregateSpec {
    pub(super) schema: SchemaRef,
    keys: Vec<Expression>,
    /// Those of the keys, and then that of the grouping id if there is one.
    key_types: Vec<KeyType>,
    pub(super) sets: Vec<GroupingSet>,
    pub(super) calls: Arc<[Call]>,
    /// The feed of the input, with its columns. `None` if all calls are in `distincts`.
    plain: Option<(usize, Vec<Expression>)>,
    pub(super) distincts: Vec<Distinct>,
    pub(super) gives_results: bool,
    /// Some call may count on the order of its rows, so they go to one accumulator while they can.
    pub(super) is_ordered: bool,
}

/// DataFusion's operator streams sorted input, and keeps few groups for a limit.
fn needs_all_groups(stage: &AggregateExec) -> bool {
    let facts = stage.properties();
    let is_unordered =
        *stage.input_order_mode() == InputOrderMode::Linear || !facts.boundedness.is_unbounded();
    is_unordered && facts.output_ordering().is_none() && stage.limit_options().is_none()
}

fn types_of(expressions: &[Expression], input: &Schema) -> Option<Vec<DataType>> {
    let types = expressions.iter().map(|it| it.data_type(input).ok());
    types.collect()
}

/// The same call without `DISTINCT`.
fn plain_twin(
    call: &AggregateFunctionExpr,
    input: &SchemaRef,
) -> Option<Arc<AggregateFunctionExpr>> {
    call.is_distinct().then_some(())?;
    let twin = AggregateExprBuilder::new(Arc::new(call.fun().clone()), call.expressions())
        .schema(input.clone())
        .alias(call.name())
        .with_ignore_nulls(call.ignore_nulls());
    let twin = twin.build().ok()?;
    let is_same = twin.field().data_type() == call.field().data_type();
    (is_same && twin.groups_accumulator_supported()).then(|| Arc::new(twin))
}

impl AggregateSpec {
    /// From the input of `first` to the output of `last`, which may be the same stage.
    pub(super) fn of(first: &AggregateExec, last: &AggregateExec) -> Option<Self> {
        (needs_all_groups(first) && needs_all_groups(last)).then_some(())?;
        let (group_by, functions) = (first.group_expr(), first.aggr_expr());
        let (input, schema) = (first.input().schema(), last.schema());
        let key_count = group_by.num_group_exprs();
        let takes_rows = first.mode().input_mode() == AggregateInputMode::Raw;
        let gives_results = last.mode().output_mode() == AggregateOutputMode::Final;
        let is_ordered = functions.iter().any(|it| !it.order_bys().is_empty());
        // Only where the states stay inside may they differ from DataFusion's.
        let splits_distinct = takes_rows && gives_results && !is_ordered;

        let (mut calls, mut columns, mut distincts) = (vec![], vec![], Vec::<Distinct>::new());
        let (mut has_plain_call, mut state_count) = (false, 0);
        let arguments = aggregate_expressions(functions, first.mode(), key_count).ok()?;
        for (at, (function, arguments)) in functions.iter().zip(arguments).enumerate() {
            let twin = match splits_distinct {
                true => plain_twin(function, &input),
                false => None,
            };
            has_plain_call |= twin.is_none();
            let inputs = if takes_rows {
                let mut own = vec![];
                let used = if twin.is_some() {
                    &mut own
                } else {
                    &mut columns
                };
                let filter = first.filter_expr()[at].as_ref();
                let mut inputs = Inputs {
                    feed: ROWS,
                    types: types_of(&arguments, &input)?,
                    arguments: arguments.iter().map(|it| Argument::of(it, used)).collect(),
                    filter: filter.map(|filter| column_of(filter, used)),
                };
                if twin.is_some() {
                    inputs.feed = Distinct::feed_of(own, &input, &mut distincts)?;
                }
                Some(inputs)
            } else {
                columns.extend(arguments);
                None
            };
            let function = twin.unwrap_or_else(|| function.clone());
            let first_state = state_count;
            state_count += function.state_fields().ok()?.len();
            calls.push(Call {
                function,
                states: first_state..state_count,
                inputs,
            });
        }
        // One group needs no table.
        (key_count > 0 || !distincts.is_empty()).then_some(())?;

        let key_fields = schema.fields().get(..key_count)?;
        let key_types = key_fields.iter().map(|it| KeyType::of(it.data_type()));
        let key_types = key_types.collect::<Option<Vec<_>>>()?;
        let sets = match key_fields.last().filter(|_| group_by.has_grouping_set()) {
            Some(id) if takes_rows => GroupingSet::all_of(group_by, id.data_type(), !is_ordered)?,
            Some(_) => return None,
            None => vec![GroupingSet::plain(key_count)],
        };
        let feed = if takes_rows { ROWS } else { STATES };
        Some(Self {
            keys: group_by.input_exprs(),
            key_types,
            sets,
            calls: calls.into(),
            plain: (has_plain_call || distincts.is_empty()).then_some((feed, columns)),
            distincts,
            gives_results,
            is_ordered,
            schema,
        })
    }

    /// Whether it has one set of keys, and all its calls take the input as it comes.
    pub(super) fn is_simple(&self) -> bool {
        self.distincts.is_empty() && self.keys.len() == self.key_types.len()
    }

    pub(super) fn keys_of(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        encoded(&self.keys, &self.key_types, batch)
    }

    /// What the plain calls take of `batch`, which has these `keys`.
    pub(super) fn plain_block(
        &self,
        batch: &RecordBatch,
        keys: &[ArrayRef],
    ) -> Result<Option<Block>> {
        let Some((feed, columns)) = &self.plain else {
            return Ok(None);
        };
        let values = evaluate_expressions_to_arrays(columns, batch)?;
        let block = Block::new(*feed, batch.num_rows(), keys.to_vec(), values);
        Ok(Some(block))
    }

    /// The output's keys for rows whose keys in `set` are `own`.
    pub(super) fn widened(
        &self,
        set: &GroupingSet,
        own: &[ArrayRef],
        rows: usize,
    ) -> Result<Vec<ArrayRef>> {
        let mut keys = Vec::with_capacity(self.key_types.len());
        for key in 0..self.keys.len() {
            keys.push(match set.keys.binary_search(&key) {
                Ok(at) => own[at].clone(),
                Err(_) => self.key_types[key].encoded_nulls(rows)?,
            });
        }
        if let Some(id) = &set.id {
            keys.push(id.to_array_of_size(rows)?);
        }
        Ok(keys)
    }

    pub(super) fn output(&self, block: &Block) -> Result<RecordBatch> {
        let mut columns = decoded(&block.keys, &self.key_types)?;
        columns.extend_from_slice(&block.values);
        batch_of(self.schema.clone(), columns, block.rows)
    }
}

impl Distinct {
    /// The feed of the entry of `all` that has these columns, which is added if there is none.
    fn feed_of(columns: Vec<Expression>, input: &Schema, all: &mut Vec<Self>) -> Option<usize> {
        if let Some(known) = all.iter().find(|it| it.columns == columns) {
            return Some(known.feed);
        }
        let (feed, types) = (ROWS + 1 + all.len(), types_of(&columns, input)?);
        all.push(Self {
            feed,
            columns,
            types: types.iter().map(KeyType::of).collect::<Option<_>>()?,
        });
        Some(feed)
    }

    /// Its columns as further keys.
    pub(super) fn keys_of(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        encoded(&self.columns, &self.types, batch)
    }

    /// Makes those keys of a finished block the arguments of its calls.
    pub(super) fn as_arguments(&self, mut block: Block) -> Result<Block> {
        let own = block.keys.split_off(block.keys.len() - self.types.len());
        let values = decoded(&own, &self.types)?;
        Ok(Block::new(self.feed, block.rows, block.keys, values))
    }
}

fn encoded(keys: &[Expression], types: &[KeyType], batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    let keys = evaluate_expressions_to_arrays(keys, batch)?;
    let keys = keys.iter().zip(types);
    keys.map(|(key, key_type)| key_type.encode(key)).collect()
}

fn decoded(keys: &[ArrayRef], types: &[KeyType]) -> Result<Vec<ArrayRef>> {
    let keys = keys.iter().zip(types);
    keys.map(|(key, key_type)| key_type.decode(key)).collect()
}

//! One `AND`-ed part of a scan's filter, and the quickest way to evaluate it on a slice.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::cast::as_boolean_array;
use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, LikeExpr, Literal};
use datafusion::physical_expr::utils::{collect_columns, reassign_expr_columns};
use nearside_columns::{
    Chunk, LikePattern, Narrow, Outcomes, Selection, Slice, gather, is_integer, keep_between,
    keep_ordered, truths,
};

use crate::can_fail;

#[derive(Debug)]
pub(crate) struct Conjunct {
    /// The fragment's columns that it reads, ascending.
    pub(crate) columns: Vec<usize>,
    pub(super) can_fail: bool,
    /// Refers to columns by their position in `columns`.
    expr: Arc<dyn PhysicalExpr>,
    schema: SchemaRef,
    shape: ConjunctShape,
}

#[derive(Debug)]
enum ConjunctShape {
    Between(i128, i128),
    Ordered(Outcomes),
    Like {
        pieces: Box<LikePattern>,
        negated: bool,
    },
    /// A string is, or is not, this one.
    Equal {
        text: Box<[u8]>,
        negated: bool,
    },
    Other,
}

/// A conjunct's verdict on each entry of a chunk's dictionary and, last, on NULL.
/// The inner `None` says that it has to be evaluated row by row.
pub(super) type DictionaryVerdicts = Option<Option<Vec<bool>>>;

impl Conjunct {
    pub(crate) fn new(expr: Arc<dyn PhysicalExpr>, schema: &Schema) -> Result<Self> {
        let mut columns: Vec<usize> = collect_columns(&expr).iter().map(Column::index).collect();
        columns.sort_unstable();
        columns.dedup();
        let schema = Arc::new(schema.project(&columns)?);
        let expr = reassign_expr_columns(expr, &schema)?;
        Ok(Self {
            can_fail: can_fail(&expr, &schema),
            shape: ConjunctShape::of(&expr, &schema).unwrap_or(ConjunctShape::Other),
            columns,
            expr,
            schema,
        })
    }

    /// Roughly nanoseconds a row, to order conjuncts by.
    pub(super) fn cost(&self, chunks: &[Option<Chunk>]) -> f64 {
        let slices = self
            .columns
            .iter()
            .map(|&c| chunks[c].as_ref()?.slices.first());
        let per_column = slices.map(|slice| match slice {
            Some(Slice::Coded { .. }) if self.columns.len() == 1 => 1.0,
            Some(Slice::Narrow(_)) => 4.0,
            _ => 15.0,
        });
        per_column.sum()
    }

    /// Applies the conjunct to `mask` if a vector loop can, and says whether it did.
    pub(super) fn apply_to_mask(
        &self,
        mask: &mut [u8],
        chunks: &[Option<Chunk>],
        slice: usize,
    ) -> bool {
        let narrow =
            |position: usize| match chunks[self.columns[position]].as_ref()?.slices.get(slice)? {
                Slice::Narrow(values) => Some(values),
                _ => None,
            };
        let applied = match self.shape {
            ConjunctShape::Between(low, high) => {
                narrow(0).map(|values| keep_between(mask, values, low, high))
            }
            ConjunctShape::Ordered(outcomes) => narrow(0)
                .zip(narrow(1))
                .map(|(left, right)| keep_ordered(mask, left, right, outcomes)),
            ConjunctShape::Like { .. } | ConjunctShape::Equal { .. } | ConjunctShape::Other => None,
        };
        applied.is_some()
    }

    pub(super) fn refine(
        &self,
        selection: &mut Selection,
        chunks: &[Option<Chunk>],
        slice: usize,
        verdicts: &mut DictionaryVerdicts,
    ) -> Result<()> {
        let inputs: Vec<&Chunk> = self
            .columns
            .iter()
            .map(|&column| loaded(chunks, column))
            .collect::<Result<_>>()?;
        if let [only] = inputs.as_slice() {
            match (&only.slices[slice], &self.shape) {
                (Slice::Coded { codes, dictionary }, _) => {
                    // An entry that raises an error may belong only to rows already dropped.
                    let verdicts =
                        verdicts.get_or_insert_with(|| self.on_dictionary(dictionary).ok());
                    if let Some((&on_null, on_entries)) =
                        verdicts.as_ref().and_then(|v| v.split_last())
                    {
                        let keep =
                            |code: i64| on_entries.get(code as usize).is_some_and(|&keep| keep);
                        selection.retain_values(codes, on_null, keep);
                        return Ok(());
                    }
                }
                (Slice::Text(text), ConjunctShape::Like { pieces, negated }) => {
                    pieces.retain(selection, text, *negated);
                    return Ok(());
                }
                // No bytes have no address, and `memcmp` with AVX-512 stalls on that.
                (Slice::Text(values), ConjunctShape::Equal { text, negated })
                    if text.is_empty() =>
                {
                    let keep = |row: usize| values.value(row).is_empty() != *negated;
                    selection.retain_valid(values.nulls(), false, keep);
                    return Ok(());
                }
                // Lengths are compared first, so most rows' bytes are never touched.
                (Slice::Text(values), ConjunctShape::Equal { text, negated }) => {
                    let keep = |row: usize| (values.value(row) == &text[..]) != *negated;
                    selection.retain_valid(values.nulls(), false, keep);
                    return Ok(());
                }
                _ => {}
            }
        }
        let arrays = inputs
            .iter()
            .map(|chunk| {
                gather(
                    &chunk.data_type,
                    &[(&chunk.slices[slice], selection.rows())],
                )
            })
            .collect::<Result<_, _>>()?;
        selection.retain_true(&self.evaluate(arrays, selection.len())?);
        Ok(())
    }

    fn on_dictionary(&self, dictionary: &ArrayRef) -> Result<Vec<bool>> {
        let nullable = self.schema.field(0).is_nullable();
        let null = arrow::array::new_null_array(dictionary.data_type(), usize::from(nullable));
        let entries = concat(&[dictionary.as_ref(), null.as_ref()])?;
        let rows = entries.len();
        let mut verdicts: Vec<bool> = truths(&self.evaluate(vec![entries], rows)?)
            .iter()
            .collect();
        verdicts.resize(dictionary.len() + 1, false);
        Ok(verdicts)
    }

    /// `arrays` are this conjunct's columns, in order.
    pub(crate) fn evaluate(&self, arrays: Vec<ArrayRef>, rows: usize) -> Result<BooleanArray> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?;
        let verdicts = self.expr.evaluate(&batch)?.into_array(rows)?;
        if verdicts.data_type() == &DataType::Null {
            return Ok(BooleanArray::new_null(rows));
        }
        Ok(as_boolean_array(&verdicts)?.clone())
    }
}

pub(super) fn loaded(chunks: &[Option<Chunk>], column: usize) -> Result<&Chunk> {
    chunks[column]
        .as_ref()
        .ok_or_else(|| internal_datafusion_err!("a filter's column was not loaded"))
}

impl ConjunctShape {
    fn of(expr: &Arc<dyn PhysicalExpr>, schema: &Schema) -> Option<Self> {
        if let Some(like) = expr.downcast_ref::<LikeExpr>() {
            let pattern = like
                .pattern()
                .downcast_ref::<Literal>()?
                .value()
                .try_as_str()??;
            let plain = like.expr().is::<Column>() && !like.case_insensitive();
            return Some(Self::Like {
                pieces: Box::new(LikePattern::parse(pattern).filter(|_| plain)?),
                negated: like.negated(),
            });
        }

        let binary = expr.downcast_ref::<BinaryExpr>()?;
        let (mut left, mut op, mut right) = (binary.left(), *binary.op(), binary.right());
        if matches!(op, Operator::Eq | Operator::NotEq)
            && left.is::<Column>()
            && let Some(literal) = right.downcast_ref::<Literal>()
            && let ScalarValue::Utf8View(Some(text)) = literal.value()
        {
            return Some(Self::Equal {
                text: text.as_bytes().into(),
                negated: op == Operator::NotEq,
            });
        }
        let data_type = left.data_type(schema).ok()?;
        if !is_integer(&data_type) || right.data_type(schema).ok()? != data_type {
            return None;
        }
        let position =
            |side: &Arc<dyn PhysicalExpr>| side.downcast_ref::<Column>().map(Column::index);
        if position(left) != Some(0) {
            (left, op, right) = (right, op.swap()?, left);
        }
        position(left).filter(|&position| position == 0)?;
        let (less, equal, greater) = match op {
            Operator::Lt => (true, false, false),
            Operator::LtEq => (true, true, false),
            Operator::Eq => (false, true, false),
            Operator::NotEq => (true, false, true),
            Operator::GtEq => (false, true, true),
            Operator::Gt => (false, false, true),
            _ => return None,
        };
        if position(right) == Some(1) {
            return Some(Self::Ordered(Outcomes {
                less,
                equal,
                greater,
            }));
        }

        let value = exact_integer(right.downcast_ref::<Literal>()?.value())? as i128;
        let beside = i128::from(!equal);
        match (less, greater) {
            (true, true) => None,
            (true, false) => Some(Self::Between(i64::MIN as i128, value - beside)),
            (false, true) => Some(Self::Between(value + beside, i64::MAX as i128)),
            (false, false) => Some(Self::Between(value, value)),
        }
    }
}

/// The integer inside `value`, unless it is NULL or does not fit.
fn exact_integer(value: &ScalarValue) -> Option<i64> {
    if value.is_null() {
        return None;
    }
    Narrow::from_array(value.to_array().ok()?.as_ref()).map(|narrow| narrow.value(0))
}

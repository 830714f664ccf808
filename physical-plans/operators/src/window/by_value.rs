//! `DISTINCT` and `median` over a large partition, which sort its values when they do not fit.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch, UInt64Array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{SortOptions, filter_record_batch};
use arrow::datatypes::{DataType, Field, Schema, UInt64Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Column;
use futures::{StreamExt, TryStreamExt};

use super::aggregate::Arguments;
use super::numbering::Numbering;
use super::pages::Pages;
use super::partitions::Changes;
use super::run::Run;
use super::states::counted;
use crate::leaf::BatchStream;
use crate::yield_if_due;

/// A table of more values would not grow, nor a median be found among them, without a long pause.
pub(super) const MAX_VALUES_HELD: usize = 1 << 23;

/// The arguments of a page that starts at row `start`, and the rows that an aggregate counts.
fn values(
    arguments: &Arguments,
    page: &RecordBatch,
    start: usize,
) -> Result<(Vec<ArrayRef>, BooleanBuffer)> {
    let (args, passed) = arguments.of(page, start)?;
    let counted = counted(&args, passed).map(NullBuffer::into_inner);
    let all = || BooleanBuffer::new_set(page.num_rows());
    Ok((args, counted.unwrap_or_else(all)))
}

async fn types(pages: &mut Pages, arguments: &Arguments) -> Result<Vec<DataType>> {
    let (args, _) = arguments.of(&pages.get(0).await?, 0)?;
    Ok(args.iter().map(|arg| arg.data_type().clone()).collect())
}

/// The arguments and the number of each counted row, in that order.
async fn sorted(
    run: &Run,
    pages: &mut Pages,
    arguments: &Arguments,
    from_end: bool,
) -> Result<BatchStream> {
    let mut types = types(pages, arguments).await?;
    types.push(DataType::UInt64);
    let field = |(at, data_type): (usize, DataType)| Field::new(at.to_string(), data_type, true);
    let fields: Vec<Field> = types.into_iter().enumerate().map(field).collect();
    let schema = Arc::new(Schema::new(fields));
    let key = |at: usize| {
        let column = Arc::new(Column::new(&at.to_string(), at));
        PhysicalSortExpr::new(column, SortOptions::new(from_end, false))
    };
    let (arguments, own_schema, mut start) = (arguments.clone(), schema.clone(), 0);
    let rows = pages.stream().map(move |page| {
        let page = page?;
        let (mut columns, counted) = values(&arguments, &page, start)?;
        let rows = start as u64..(start + page.num_rows()) as u64;
        columns.push(Arc::new(UInt64Array::from_iter_values(rows)));
        start += page.num_rows();
        let batch = RecordBatch::try_new(own_schema.clone(), columns)?;
        Ok(filter_record_batch(
            &batch,
            &BooleanArray::new(counted, None),
        )?)
    });
    run.sort(&schema, (0..schema.fields().len()).map(key), rows.boxed())
}

/// Marks the first counted row with each value, or the last. A frame that reaches that end of the
/// partition has each of its values in exactly one marked row.
pub(super) async fn firsts(
    run: &Run,
    pages: &mut Pages,
    arguments: &Arguments,
    from_end: bool,
) -> Result<BooleanBuffer> {
    let mut marks = BooleanBufferBuilder::new(pages.rows());
    marks.append_n(pages.rows(), false);
    if mark_by_hash(run, pages, arguments, from_end, &mut marks).await? {
        return Ok(marks.finish());
    }
    let mut sorted = sorted(run, pages, arguments, from_end).await?;
    let mut changes = Changes::default();
    while let Some(batch) = sorted.try_next().await? {
        let (args, rows) = batch.columns().split_at(batch.num_columns() - 1);
        let rows = rows[0].as_primitive::<UInt64Type>();
        for first in changes.starts(args, batch.num_rows())? {
            marks.set_bit(rows.value(first as usize) as usize, true);
        }
        yield_if_due().await;
    }
    Ok(marks.finish())
}

/// False if the values do not fit. The marks that it has set by then are right.
async fn mark_by_hash(
    run: &Run,
    pages: &mut Pages,
    arguments: &Arguments,
    from_end: bool,
    marks: &mut BooleanBufferBuilder,
) -> Result<bool> {
    let mut numbering = Numbering::new(&types(pages, arguments).await?)?;
    let (memory, mut is_seen) = (run.memory(), vec![]);
    let nth = |at: usize, count: usize| if from_end { count - 1 - at } else { at };
    for at in 0..pages.count() {
        let page = nth(at, pages.count());
        let rows = pages.rows_of(page);
        let (args, counted) = values(arguments, &pages.get(page).await?, rows.start)?;
        let numbers = numbering.numbers(&args, rows.len())?;
        is_seen.resize(numbering.count(), false);
        for row in (0..rows.len()).map(|at| nth(at, rows.len())) {
            if counted.value(row) && !std::mem::replace(&mut is_seen[numbers[row] as usize], true) {
                marks.set_bit(rows.start + row, true);
            }
        }
        // The next page may have the tables double.
        let bytes = 3 * (numbering.bytes() + is_seen.capacity());
        if is_seen.len() > MAX_VALUES_HELD || !memory.try_resize(bytes) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The median of the whole partition, which is that of its one or two middle values.
pub(super) async fn median(
    run: &Run,
    pages: &mut Pages,
    call: &AggregateFunctionExpr,
    arguments: &Arguments,
) -> Result<ScalarValue> {
    let mut count = 0;
    for page in 0..pages.count() {
        let start = pages.rows_of(page).start;
        let (_, counted) = values(arguments, &pages.get(page).await?, start)?;
        count += counted.count_set_bits();
    }
    let (middle, mut start) = (count.saturating_sub(1) / 2..count / 2 + 1, 0);
    let mut accumulator = call.create_accumulator()?;
    let mut sorted = sorted(run, pages, arguments, false).await?;
    while start < middle.end
        && let Some(batch) = sorted.try_next().await?
    {
        let here = start.max(middle.start)..middle.end.min(start + batch.num_rows());
        if !here.is_empty() {
            accumulator.update_batch(&[batch.column(0).slice(here.start - start, here.len())])?;
        }
        start += batch.num_rows();
        yield_if_due().await;
    }
    accumulator.evaluate()
}

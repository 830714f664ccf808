//! Adds a window's columns to whole partitions, each of which is in its order.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, RecordBatch, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::physical_expr::window::WindowExpr;
use futures::{StreamExt, TryStreamExt, stream};

use super::accumulated::Accumulated;
use super::batches::gathered;
use super::function::Function;
use super::large::{Call, Loader, Part};
use super::pages::Pages;
use super::partitions::Partitions;
use super::run::Run;
use crate::leaf::BatchStream;
use crate::{Memory, batch_of, yield_if_due};

/// The output for the partitions of `batch`, which lie between `bounds`. `memory` counts the work.
pub(super) fn of_small(
    run: &Run,
    batch: RecordBatch,
    bounds: Vec<u32>,
    memory: Memory,
) -> BatchStream {
    let own = run.clone();
    Output::stream(run, async move {
        let mut columns = vec![];
        for at in 0..own.window.exprs.len() {
            yield_if_due().await;
            columns.push(Column::of_small(&own, at, &batch, &bounds).await?);
        }
        Ok(Output {
            pages: Pages::of_one(&own, batch.clone(), memory),
            run: own,
            calls: vec![],
            next_page: 1,
            rows: 0..batch.num_rows(),
            batch,
            columns,
        })
    })
}

/// The output for the one partition that `loader` has.
pub(super) fn of_large(run: &Run, loader: Loader) -> BatchStream {
    let own = run.clone();
    Output::stream(run, async move {
        let (pages, mut calls) = loader.finish().await?;
        let column = |call: &mut Call| Column::new(call.take_accumulator());
        Ok(Output {
            columns: calls.iter_mut().map(column).collect(),
            batch: RecordBatch::new_empty(own.window.input_schema.clone()),
            run: own,
            pages,
            calls,
            next_page: 0,
            rows: 0..0,
        })
    })
}

/// One function's values for the rest of a page.
struct Column {
    ready: ArrayRef,
    /// Of the rows after those that are ready.
    frames: std::vec::IntoIter<Range<usize>>,
    accumulated: Option<Accumulated>,
}

impl Column {
    fn new(accumulated: Option<Accumulated>) -> Self {
        Self {
            ready: new_empty_array(&DataType::Null),
            frames: Default::default(),
            accumulated,
        }
    }

    fn set(&mut self, part: Part) {
        match part {
            Part::Values(values) => self.ready = values,
            Part::Frames(frames) => self.frames = frames.into_iter(),
        }
    }

    async fn of_small(run: &Run, at: usize, batch: &RecordBatch, bounds: &[u32]) -> Result<Self> {
        let (expr, function) = (run.window.exprs[at].as_ref(), &run.window.functions[at]);
        let partitions = Partitions {
            batch,
            bounds,
            order_by: expr.order_by(),
        };
        let (field, mut column) = (expr.field()?, Self::new(None));
        // Where ours fails, as on an overflow, the function itself has the answer or the error.
        let values = (function.as_ref())
            .and_then(|function| function.evaluate(expr, &partitions).ok().flatten())
            .filter(|values| values.data_type() == field.data_type());
        if let Some(values) = values {
            column.set(Part::Values(values));
        } else if let Some(Function::Aggregate(aggregate)) = function
            && let Ok(frames) = partitions.frames(expr.get_window_frame())
        {
            let (call, arguments) = (
                aggregate.call.clone(),
                aggregate.arguments(expr.expressions()),
            );
            column.accumulated = Some(Accumulated::new(
                run,
                call,
                arguments,
                aggregate.rows_leave,
            )?);
            column.set(Part::Frames(frames.iter().collect()));
        } else {
            column.set(Part::Values(one_by_one(expr, &partitions).await?));
        }
        Ok(column)
    }
}

async fn one_by_one(expr: &dyn WindowExpr, partitions: &Partitions<'_>) -> Result<ArrayRef> {
    // Each array has a cost of its own, so those of tiny partitions do not wait until the end.
    const MAX_APART: usize = 1024;
    let joined =
        |parts: &[ArrayRef]| concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>());
    let (mut done, mut apart) = (vec![], vec![]);
    for rows in partitions.iter() {
        apart.push(expr.evaluate(&partitions.batch.slice(rows.start, rows.len()))?);
        if apart.len() == MAX_APART {
            done.push(joined(&std::mem::take(&mut apart))?);
        }
        yield_if_due().await;
    }
    done.extend(apart);
    Ok(joined(&done)?)
}

struct Output {
    run: Run,
    pages: Pages,
    /// For each of `columns`, if there are pages to come.
    calls: Vec<Call>,
    next_page: usize,
    /// The current page, and those of its rows that are still to be given.
    batch: RecordBatch,
    rows: Range<usize>,
    columns: Vec<Column>,
}

impl Output {
    fn stream(run: &Run, new: impl Future<Output = Result<Self>> + Send + 'static) -> BatchStream {
        let run = run.clone();
        let batches = stream::once(async move {
            let output = run.timed(new).await?;
            Result::<_>::Ok(stream::try_unfold(
                (run, output),
                |(run, mut output)| async move {
                    let batch = run.timed(output.next()).await?;
                    Result::<_>::Ok(batch.map(|batch| (batch, (run, output))))
                },
            ))
        });
        batches.try_flatten().boxed()
    }

    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        yield_if_due().await;
        if self.rows.is_empty() {
            if self.next_page == self.pages.count() {
                return Ok(None);
            }
            self.batch = self.pages.get(self.next_page).await?;
            self.rows = 0..self.batch.num_rows();
            for (column, call) in self.columns.iter_mut().zip(&mut self.calls) {
                column.set(call.next(&mut self.pages, self.next_page).await?);
            }
            self.next_page += 1;
        }
        let (size, left) = (self.run.batch_size(), self.rows.len());
        let mut rows = if left / 2 <= size { left } else { size };
        for column in &mut self.columns {
            if column.ready.is_empty()
                && let Some(accumulated) = &mut column.accumulated
            {
                let frames = &column.frames.as_slice()[..rows];
                column.ready = accumulated.next(&mut self.pages, frames).await?;
                column.frames.nth(column.ready.len() - 1);
            }
            rows = rows.min(column.ready.len());
        }
        let window = &self.run.window;
        let input = &self.batch.columns()[..window.input_schema.fields().len()];
        let mut all: Vec<_> = input
            .iter()
            .map(|it| it.slice(self.rows.start, rows))
            .collect();
        for Column { ready, .. } in &mut self.columns {
            all.push(ready.slice(0, rows));
            *ready = ready.slice(rows, ready.len() - rows);
        }
        self.rows.start += rows;
        let output = batch_of(window.schema.clone(), all, rows)?;
        // A piece is a copy, since an operator above would count all of the page for each slice.
        match rows < self.batch.num_rows() {
            true => gathered(&output, (0..rows as u32).collect()).map(Some),
            false => Ok(Some(output)),
        }
    }
}

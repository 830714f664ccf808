//! Any aggregate over any frames: rows enter and leave its accumulator, whose memory is counted.

use std::ops::Range;

use arrow::array::{ArrayRef, BooleanArray, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::{filter, take_arrays};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Accumulator;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use super::aggregate::Arguments;
use super::pages::Pages;
use super::run::Run;
use super::states::pick;
use crate::{Memory, compacted_column, working_bytes, yield_if_due};

/// Asking an accumulator for its size may take as long as it is large, so that waits for so many
/// rows, or for a page.
const ROWS_UNCOUNTED: usize = 1024;

/// The arguments of one page.
#[derive(Clone, Default)]
struct Read {
    rows: Range<usize>,
    args: Vec<ArrayRef>,
    passed: Option<NullBuffer>,
}

pub(super) struct Accumulated {
    call: AggregateFunctionExpr,
    arguments: Arguments,
    rows_leave: bool,
    accumulator: Box<dyn Accumulator>,
    /// The rows that the accumulator has, and its result for them.
    frame: Range<usize>,
    result: Option<ScalarValue>,
    /// Where rows enter, and where they leave.
    ends: [Read; 2],
    uncounted: usize,
    counted_bytes: usize,
    max_output_bytes: usize,
    memory: Memory,
}

fn accumulator(call: &AggregateFunctionExpr, rows_leave: bool) -> Result<Box<dyn Accumulator>> {
    match rows_leave {
        true => call.create_sliding_accumulator(),
        false => call.create_accumulator(),
    }
}

impl Accumulated {
    pub(super) fn new(
        run: &Run,
        call: AggregateFunctionExpr,
        arguments: Arguments,
        rows_leave: bool,
    ) -> Result<Self> {
        Ok(Self {
            accumulator: accumulator(&call, rows_leave)?,
            call,
            arguments,
            rows_leave,
            frame: 0..0,
            result: None,
            ends: Default::default(),
            uncounted: 0,
            counted_bytes: 0,
            max_output_bytes: working_bytes(&run.context),
            memory: run.memory(),
        })
    }

    /// The results for the first of `frames`: at least one, and as many as make a modest array.
    pub(super) async fn next(
        &mut self,
        pages: &mut Pages,
        frames: &[Range<usize>],
    ) -> Result<ArrayRef> {
        let (mut results, mut rows, mut size, mut bytes) = (vec![], vec![], 0, 0);
        for frame in frames {
            if rows.is_empty() || *frame != self.frame {
                let result = self.result_for(pages, frame).await?;
                size = result.size();
                results.push(result);
            }
            rows.push(results.len() as u32 - 1);
            bytes += size;
            if bytes > self.max_output_bytes {
                break;
            }
        }
        let results = ScalarValue::iter_to_array(results)?;
        match results.len() == rows.len() {
            true => Ok(results),
            false => pick(&results, rows),
        }
    }

    async fn result_for(&mut self, pages: &mut Pages, frame: &Range<usize>) -> Result<ScalarValue> {
        if let Some(result) = self.result.as_ref().filter(|_| *frame == self.frame) {
            return Ok(result.clone());
        }
        yield_if_due().await;
        self.result = None;
        // So it is at the start of each partition.
        if frame.start >= self.frame.end {
            if !self.frame.is_empty() {
                self.accumulator = accumulator(&self.call, self.rows_leave)?;
            }
            self.frame = frame.start..frame.start;
        }
        self.pass(pages, self.frame.end..frame.end, false).await?;
        self.pass(pages, self.frame.start..frame.start, true)
            .await?;
        self.frame = frame.clone();
        let result = match frame.is_empty() {
            true => self.call.default_value(self.call.field().data_type())?,
            false => self.accumulator.evaluate()?,
        };
        // The result is there twice: as it is kept, and in the output.
        let bytes = result.size();
        if bytes > self.max_output_bytes {
            self.memory.resize(self.counted_bytes + 2 * bytes);
        }
        Ok(self.result.insert(result).clone())
    }

    /// Has `rows` enter the accumulator, or leave it.
    async fn pass(&mut self, pages: &mut Pages, mut rows: Range<usize>, leave: bool) -> Result<()> {
        while !rows.is_empty() {
            let end = usize::from(leave);
            if !self.ends[end].rows.contains(&rows.start) {
                self.ends[end] = self.read(pages, rows.start).await?;
            }
            let read = &self.ends[end];
            let start = rows.start - read.rows.start;
            let length = rows.end.min(read.rows.end) - rows.start;
            let passed = (read.passed.as_ref())
                .map(|passed| BooleanArray::new(passed.inner().slice(start, length), None));
            let args = read.args.iter().map(|arg| match &passed {
                Some(passed) => Ok(filter(&arg.slice(start, length), passed)?),
                None => Ok(arg.slice(start, length)),
            });
            let args = args.collect::<Result<Vec<_>>>()?;
            match leave {
                true => self.accumulator.retract_batch(&args)?,
                false => self.accumulator.update_batch(&args)?,
            }
            rows.start += length;
            self.uncounted += length;
            if self.uncounted >= ROWS_UNCOUNTED || rows.start == read.rows.end {
                (self.uncounted, self.counted_bytes) = (0, self.accumulator.size());
                (pages.hold(&self.memory, self.counted_bytes, self.call.name())).await?;
            }
        }
        Ok(())
    }

    async fn read(&mut self, pages: &mut Pages, row: usize) -> Result<Read> {
        if let Some(known) = self.ends.iter().find(|read| read.rows.contains(&row)) {
            return Ok(known.clone());
        }
        let page = pages.page_of(row);
        let rows = pages.rows_of(page);
        let (mut args, passed) = self.arguments.of(&pages.get(page).await?, rows.start)?;
        if pages.count() > 1 {
            // An accumulator may keep slices, and a page from disk has one buffer for all its columns.
            let all = UInt32Array::from_iter_values(0..rows.len() as u32);
            let copies = take_arrays(&args, &all, None)?;
            args = copies.iter().map(compacted_column).collect::<Result<_>>()?;
        }
        Ok(Read { rows, args, passed })
    }
}

//! An aggregate with a small state, over the frames of a large partition.
//!
//! The ends of a page's frames cut the rows into segments, and each segment is reduced to one state.
//! The frames are then evaluated over those few states, as they would be over rows. The whole pages
//! that all these frames share are one segment, whose state is kept from page to page.

use std::ops::Range;

use arrow::array::{Array, ArrayRef};
use arrow::compute::{cast, concat, interleave};
use datafusion::common::Result;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use super::aggregate::{Arguments, Method};
use super::pages::Pages;
use super::partitions::Frames;
use crate::{Memory, compacted_column, yield_if_due};

/// The columns of an aggregate's state.
type States = Vec<ArrayRef>;

pub(super) struct Moving {
    call: AggregateFunctionExpr,
    method: Method,
    arguments: Arguments,
    /// Whether the frame's start moves.
    rows_leave: bool,
    shared: Queue,
    memory: Memory,
}

/// The states of some pages, as a queue of two stacks.
#[derive(Default)]
struct Queue {
    pages: Range<usize>,
    /// The last is the first to leave. Each is the total of its page and those before it here.
    older: Vec<States>,
    newer: Vec<States>,
    newer_total: Option<States>,
    bytes: usize,
}

fn bytes_of<'a>(states: impl IntoIterator<Item = &'a States>) -> usize {
    let columns = states.into_iter().flatten();
    columns.map(|it| it.get_array_memory_size()).sum()
}

fn concatenated(parts: &[&States]) -> Result<States> {
    let column = |at: usize| {
        let columns: Vec<&dyn Array> = parts.iter().map(|part| part[at].as_ref()).collect();
        Ok(concat(&columns)?)
    };
    (0..parts[0].len()).map(column).collect()
}

impl Moving {
    pub(super) fn new(
        call: AggregateFunctionExpr,
        method: Method,
        arguments: Arguments,
        rows_leave: bool,
        memory: Memory,
    ) -> Self {
        Self {
            call,
            method,
            arguments,
            rows_leave,
            shared: Queue::default(),
            memory,
        }
    }

    /// The results for the frames of the next page.
    pub(super) async fn next(
        &mut self,
        pages: &mut Pages,
        frames: &[Range<usize>],
    ) -> Result<ArrayRef> {
        let default = self.call.default_value(self.call.field().data_type())?;
        let (mut different, mut sources) = (vec![], Vec::with_capacity(frames.len()));
        for frame in frames {
            if !frame.is_empty() && different.last() != Some(frame) {
                different.push(frame.clone());
            }
            sources.push(match frame.is_empty() {
                true => (1, 0),
                false => (0, different.len() - 1),
            });
        }
        if different.is_empty() {
            return default.to_array_of_size(frames.len());
        }
        let (states, bounds) = self.segments(pages, &different).await?;
        let (mut start, mut end) = (0, 0);
        let of_segments = different.iter().map(|frame| {
            start += bounds[start..]
                .iter()
                .take_while(|&&it| it < frame.start)
                .count();
            end += bounds[end..]
                .iter()
                .take_while(|&&it| it < frame.end)
                .count();
            start..end
        });
        let totals = (self.method).totals(&self.call, &states, &of_segments.collect())?;
        let results = self.method.results(&self.call, totals)?;
        let results = cast(&results, self.call.field().data_type())?;
        if different.len() == frames.len() {
            return Ok(results);
        }
        let default = default.cast_to(results.data_type())?.to_array()?;
        Ok(interleave(&[&results, &default], &sources)?)
    }

    /// The states and the bounds of segments, so that each of `frames` is a run of them.
    async fn segments(
        &mut self,
        pages: &mut Pages,
        frames: &[Range<usize>],
    ) -> Result<(States, Vec<usize>)> {
        let (first, last) = (&frames[0], &frames[frames.len() - 1]);
        let shared =
            pages.starts().partition_point(|&it| it < last.start)..pages.page_of(first.end);
        let mut cuts: Vec<usize> = frames.iter().map(|it| it.start).collect();
        cuts.extend(frames.iter().map(|it| it.end));
        // This sort merges the two runs.
        cuts.sort();
        let (mut row, mut cut, mut frame) = (first.start, 0, 0);
        let (mut parts, mut bounds) = (vec![], vec![row]);
        while row < last.end {
            let page = pages.page_of(row);
            if shared.contains(&page) {
                parts.extend(self.total(pages, shared.clone()).await?);
                row = pages.starts()[shared.end];
                bounds.push(row);
                continue;
            }
            let (rows, mut segments) = (row..pages.rows_of(page).end.min(last.end), vec![]);
            while row < rows.end {
                cut += cuts[cut..].iter().take_while(|&&it| it <= row).count();
                frame += frames[frame..]
                    .iter()
                    .take_while(|it| it.end <= row)
                    .count();
                let end = cuts[cut].min(rows.end);
                // The rows between two frames are not added up, as their sum might overflow.
                let used = if frames[frame].start <= row {
                    end
                } else {
                    row + 1
                };
                segments.push(row - rows.start..used - rows.start);
                bounds.push(end);
                row = end;
            }
            let states = self.states(pages, page, rows.clone()).await?;
            parts.push(match segments.len() == rows.len() {
                true => states,
                false => self.reduced(&states, segments.into_iter().collect())?,
            });
        }
        Ok((concatenated(&parts.iter().collect::<Vec<_>>())?, bounds))
    }

    /// One for each of `rows`, which are in `page`.
    async fn states(
        &mut self,
        pages: &mut Pages,
        page: usize,
        rows: Range<usize>,
    ) -> Result<States> {
        let start = rows.start - pages.rows_of(page).start;
        let batch = pages.get(page).await?.slice(start, rows.len());
        let (args, passed) = self.arguments.of(&batch, rows.start)?;
        self.method.states(&self.call, &args, passed, rows.len())
    }

    /// The totals of `segments`, which keep no page alive.
    fn reduced(&self, states: &States, segments: Frames) -> Result<States> {
        let totals = self.method.totals(&self.call, states, &segments)?;
        totals.iter().map(compacted_column).collect()
    }

    fn merged(&self, left: Option<&States>, right: Option<&States>) -> Result<Option<States>> {
        let (Some(left), Some(right)) = (left, right) else {
            return Ok(left.or(right).cloned());
        };
        let both = concatenated(&[left, right])?;
        (self.reduced(&both, std::iter::once(0..2).collect())).map(Some)
    }

    /// The state of the pages `wanted`, whose ends never move back.
    async fn total(&mut self, pages: &mut Pages, wanted: Range<usize>) -> Result<Option<States>> {
        let mut queue = std::mem::take(&mut self.shared);
        if wanted.start >= queue.pages.end {
            queue = Queue::default();
            queue.pages = wanted.start..wanted.start;
        }
        let (leaving, older) = (wanted.start - queue.pages.start, queue.older.len());
        queue.bytes -= bytes_of(&queue.older.split_off(older.saturating_sub(leaving)));
        if leaving > older {
            for state in queue.newer.drain(..).skip(leaving - older).rev() {
                let total = self.merged(Some(&state), queue.older.last())?;
                queue.older.extend(total);
                yield_if_due().await;
            }
            (queue.newer_total, queue.bytes) = (None, bytes_of(&queue.older));
        }
        for page in queue.pages.end..wanted.end {
            let rows = pages.rows_of(page);
            let whole = std::iter::once(0..rows.len()).collect();
            let states = self.states(pages, page, rows).await?;
            let state = self.reduced(&states, whole)?;
            queue.newer_total = self.merged(queue.newer_total.as_ref(), Some(&state))?;
            if self.rows_leave {
                queue.bytes += bytes_of([&state]);
                queue.newer.push(state);
            }
            (pages.hold(&self.memory, queue.bytes, self.call.name())).await?;
        }
        queue.pages = wanted;
        self.shared = queue;
        self.merged(self.shared.older.last(), self.shared.newer_total.as_ref())
    }
}

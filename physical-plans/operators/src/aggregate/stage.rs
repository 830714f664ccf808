//! One partition of an aggregate that reads only its own partition of the input.
//!
//! Sorted input is cut into segments, in each of which the sorted keys are equal. A segment that
//! may go on in the next batch is aggregated like a whole input, and its groups may come in any
//! order. The segments inside a batch are aggregated together, and their groups are sorted.

use std::collections::VecDeque;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{concat_batches, lexsort_to_indices, partition, take_record_batch};
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::collector::Policy;
use super::levels::Levels;
use super::reader::{Reader, Stores};
use super::run::Run;
use crate::leaf::BatchStream;
use crate::yield_if_due;

/// The groups of some rows.
enum Segment {
    /// It needs no spill: when memory is refused it passes its states on, so a group may come
    /// more than once.
    States(Levels),
    Results(Box<Reader>, Stores),
}

impl Segment {
    fn new(run: &Run) -> Self {
        let (spec, resources) = (&run.spec, &run.resources);
        if !spec.gives_results {
            return Self::States(Levels::new(spec, Policy::of(spec, false), resources));
        }
        let stores = Stores::new(spec, resources);
        Self::Results(Box::new(Reader::new(spec, None, &stores, true)), stores)
    }

    async fn add(&mut self, run: &Run, batch: RecordBatch, is_last: bool) -> Result<()> {
        match self {
            Self::States(levels) => {
                let spec = &run.spec;
                let block =
                    (run.resources).timed(|| spec.plain_block(&batch, &spec.keys_of(&batch)?));
                block?.map_or(Ok(()), |block| levels.add(&block))
            }
            Self::Results(reader, _) if is_last => reader.add_last(batch).await,
            Self::Results(reader, _) => reader.add(batch).await,
        }
    }

    fn group_count(&self) -> usize {
        match self {
            Self::States(levels) => levels.group_count(),
            Self::Results(reader, _) => reader.group_count(),
        }
    }

    fn into_output(self, run: &Run) -> Result<BatchStream> {
        let mut levels = match self {
            Self::States(levels) => levels,
            Self::Results(reader, stores) => {
                return Ok(run.results(run.clone().work_of(*reader, stores).boxed()));
            }
        };
        levels.end()?;
        let run = run.clone();
        let states = std::iter::from_fn(move || next_states(&run, &mut levels).transpose());
        Ok(stream::iter(states).try_flatten().boxed())
    }
}

fn next_states(run: &Run, levels: &mut Levels) -> Result<Option<BatchStream>> {
    Ok(levels.next()?.map(|block| {
        let bytes = block.used_bytes();
        run.batches(block, bytes)
    }))
}

enum Step {
    /// Rows of the open segment.
    Add(RecordBatch),
    Close,
    WholeSegments(RecordBatch),
}

pub(super) struct Stage {
    run: Run,
    /// `None` once it has ended.
    input: Option<SendableRecordBatchStream>,
    steps: VecDeque<Step>,
    open: Option<Segment>,
    /// The sorted keys of the last row.
    last_keys: Vec<ArrayRef>,
}

impl Stage {
    pub(super) fn output(run: Run, input: SendableRecordBatchStream) -> SendableRecordBatchStream {
        let stage = Self {
            run: run.clone(),
            input: Some(input),
            steps: VecDeque::new(),
            // Even no rows may have a group.
            open: Some(Segment::new(&run)),
            last_keys: vec![],
        };
        run.output(stream::try_unfold(stage, Self::next).try_flatten())
    }

    async fn next(mut self) -> Result<Option<(BatchStream, Self)>> {
        loop {
            yield_if_due().await;
            if let Some(Segment::States(levels)) = &mut self.open
                && let Some(states) = next_states(&self.run, levels)?
            {
                return Ok(Some((states, self)));
            }
            match self.steps.pop_front() {
                Some(Step::Add(batch)) => {
                    let open = self.open.get_or_insert_with(|| Segment::new(&self.run));
                    open.add(&self.run, batch, false).await?;
                    let enough = self.run.spec.enough_groups;
                    if enough.is_some_and(|count| open.group_count() >= count) {
                        self.end();
                    }
                }
                Some(Step::Close) => {
                    if let Some(open) = self.open.take() {
                        return Ok(Some((open.into_output(&self.run)?, self)));
                    }
                }
                Some(Step::WholeSegments(batch)) => {
                    let groups = sorted_groups(&self.run, batch).await?;
                    return Ok(Some((stream::iter([Ok(groups)]).boxed(), self)));
                }
                None => match &mut self.input {
                    Some(input) => match input.try_next().await? {
                        Some(batch) if batch.num_rows() == 0 => {}
                        Some(batch) => self.cut(batch)?,
                        None => self.end(),
                    },
                    None => return Ok(None),
                },
            }
        }
    }

    fn end(&mut self) {
        // A join below keeps its table until then.
        self.input = None;
        self.steps.push_back(Step::Close);
    }

    fn cut(&mut self, batch: RecordBatch) -> Result<()> {
        let (keys, rows) = (self.run.spec.sorted_keys_of(&batch)?, batch.num_rows());
        if keys.is_empty() {
            self.steps.push_back(Step::Add(batch));
            return Ok(());
        }
        let row = |at: usize| keys.iter().map(|key| key.slice(at, 1)).collect::<Vec<_>>();
        let goes_on = self.last_keys == row(0);
        self.last_keys = row(rows - 1);
        let segments = partition(&keys)?.ranges();
        let head = segments.first().filter(|_| goes_on).map_or(0, |it| it.end);
        if head > 0 {
            self.steps.push_back(Step::Add(batch.slice(0, head)));
        }
        if let Some(tail) = segments.last().filter(|_| head < rows) {
            self.steps.push_back(Step::Close);
            if head < tail.start {
                let whole = batch.slice(head, tail.start - head);
                self.steps.push_back(Step::WholeSegments(whole));
            }
            let tail = batch.slice(tail.start, tail.len());
            self.steps.push_back(Step::Add(tail));
        }
        Ok(())
    }
}

async fn sorted_groups(run: &Run, batch: RecordBatch) -> Result<RecordBatch> {
    let mut segments = Segment::new(run);
    segments.add(run, batch, true).await?;
    let parts: Vec<RecordBatch> = segments.into_output(run)?.try_collect().await?;
    let groups = concat_batches(&run.spec.schema, &parts)?;
    let order = run.spec.output_order.iter();
    let keys = order.map(|key| key.evaluate_to_sort_column(&groups));
    let keys = keys.collect::<Result<Vec<_>>>()?;
    if keys.is_empty() {
        return Ok(groups);
    }
    let rows = lexsort_to_indices(&keys, None)?;
    match rows.values().is_sorted() {
        true => Ok(groups),
        false => Ok(take_record_batch(&groups, &rows)?),
    }
}

//! One partition of a join's probe side, matched against the table.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{
    Array, ArrayRef, BooleanArray, RecordBatch, UInt32Array, UInt32Builder, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::coalesce::{LimitedBatchCoalescer, PushBatchStatus};
use datafusion::physical_plan::joins::utils::ColumnIndex;
use datafusion::physical_plan::metrics::Time;
use futures::{Stream, TryStreamExt, stream};
use nearside_columns::truths;

use super::dictionary::RecentViews;
use super::index::{Cursor, Matches, Pairs};
use super::keys::JoinKeys;
use super::ranges::{Search, Wanted};
use super::spec::JoinSpec;
use super::table::JoinTable;
use crate::batch_of;

pub(super) struct ProbeStream {
    join: Arc<JoinSpec>,
    table: Arc<JoinTable>,
    /// For each key.
    recent: Vec<RecentViews>,
    batch_rows: usize,
    output: LimitedBatchCoalescer,
    computing: Time,
    /// `None` if the table has the whole build side.
    pass: Option<Pass>,
}

/// One of several passes of the same probe rows, each over a block of the build side.
pub(super) struct Pass {
    /// Whether each probe row has matched in any so far, if the join asks that.
    matched: Arc<[AtomicBool]>,
    is_last: bool,
    /// The rows of the current batch.
    batch: Range<usize>,
}

impl Pass {
    pub(super) fn new(matched: Arc<[AtomicBool]>, is_last: bool) -> Self {
        Self {
            matched,
            is_last,
            batch: 0..0,
        }
    }

    /// Notes what this pass found for a row of the batch, and says whether any found a match.
    fn note(&self, row: usize, is_match: bool) -> bool {
        self.matched[self.batch.start + row].fetch_or(is_match, Relaxed) || is_match
    }

    /// Whether an outer join yields the row now. Without a match it waits for the last pass.
    fn yields(&self, row: usize, is_match: bool) -> bool {
        let has_matched = self.note(row, is_match);
        is_match || (self.is_last && !has_matched)
    }
}

enum ProbePhase {
    Reading(SendableRecordBatchStream),
    Matching(SendableRecordBatchStream, Box<Matching>),
    /// These build rows are still to be output or not, by their marks.
    Sweeping(Range<u32>),
    Ended,
}

/// A batch of the probe side, which may have more pairs than one batch holds.
struct Matching {
    batch: RecordBatch,
    keys: JoinKeys,
    found: Matches,
    cursor: Cursor,
    /// It takes the cursor's place if the table has a range index.
    search: Option<Search>,
    /// For each row, if the join asks only that.
    matched: Vec<bool>,
    /// The rows before this one have matched, or are known to have no match.
    settled: u32,
}

impl Matching {
    fn has_ended(&self) -> bool {
        match &self.search {
            Some(search) => search.has_ended(),
            None => self.cursor.has_passed(&self.found),
        }
    }

    /// Calls `visit` for each row that is now known to have no match, and with the build row for
    /// each of `pairs`.
    fn settle(&mut self, pairs: &Pairs, mut visit: impl FnMut(Option<u32>, u32)) {
        for (&build, &probe) in pairs.build.iter().zip(&pairs.probe) {
            (self.settled..probe).for_each(|row| visit(None, row));
            visit(Some(build), probe);
            self.settled = probe + 1;
        }
        if self.has_ended() {
            (self.settled..self.batch.num_rows() as u32).for_each(|row| visit(None, row));
        }
    }
}

impl ProbeStream {
    pub(super) fn new(
        join: Arc<JoinSpec>,
        table: Arc<JoinTable>,
        batch_rows: usize,
        computing: Time,
    ) -> Self {
        Self {
            output: LimitedBatchCoalescer::new(join.schema.clone(), batch_rows, join.fetch),
            recent: join.keys.iter().map(|_| RecentViews::default()).collect(),
            join,
            table,
            batch_rows,
            computing,
            pass: None,
        }
    }

    pub(super) fn in_pass(mut self, pass: Pass) -> Self {
        self.pass = Some(pass);
        self
    }

    pub(super) fn run(
        self,
        input: SendableRecordBatchStream,
    ) -> impl Stream<Item = Result<RecordBatch>> {
        let first = match self.table.index.is_empty() && !self.join.needs_unmatched_probe_rows() {
            true => ProbePhase::Sweeping(0..self.table.end_probe()),
            false => ProbePhase::Reading(input),
        };
        stream::try_unfold((self, first), |(mut probe, mut phase)| async move {
            loop {
                if let Some(batch) = probe.output.next_completed_batch() {
                    return Ok(Some((batch, (probe, phase))));
                }
                if matches!(phase, ProbePhase::Ended) {
                    return Ok(None);
                }
                phase = probe.step(phase).await?;
                tokio::task::consume_budget().await;
            }
        })
    }

    async fn step(&mut self, phase: ProbePhase) -> Result<ProbePhase> {
        let (rows, mut next) = match phase {
            ProbePhase::Reading(mut input) => {
                return Ok(match input.try_next().await? {
                    Some(batch) => ProbePhase::Matching(input, Box::new(self.look_up(batch)?)),
                    None => ProbePhase::Sweeping(0..self.table.end_probe()),
                });
            }
            ProbePhase::Matching(input, mut matching) => {
                let rows = self.next_matches(&mut matching)?;
                match matching.has_ended() {
                    true => (rows, ProbePhase::Reading(input)),
                    false => (rows, ProbePhase::Matching(input, matching)),
                }
            }
            ProbePhase::Sweeping(mut rest) if !rest.is_empty() => {
                (Some(self.sweep(&mut rest)?), ProbePhase::Sweeping(rest))
            }
            ProbePhase::Sweeping(_) | ProbePhase::Ended => (None, ProbePhase::Ended),
        };
        let _timer = self.computing.timer();
        if let Some(rows) = rows
            && self.output.push_batch(rows)? == PushBatchStatus::LimitReached
        {
            next = ProbePhase::Ended;
        }
        if matches!(next, ProbePhase::Ended) {
            self.output.finish()?;
        }
        Ok(next)
    }

    fn look_up(&mut self, batch: RecordBatch) -> Result<Matching> {
        let _timer = self.computing.timer();
        if let Some(pass) = &mut self.pass {
            pass.batch = pass.batch.end..pass.batch.end + batch.num_rows();
        }
        let (join, table) = (&self.join, &self.table);
        let keys = (table.coder).probe_keys(&join.keys, &batch, &mut self.recent)?;
        table.note_probe(&keys);
        let found = table.index.find(&keys);
        let search = match &table.ranges {
            Some(ranges) => Some(ranges.search(join.condition.as_ref(), &batch, &found)?),
            None => None,
        };
        let tested = match join.tests_probe_rows() {
            true => batch.num_rows(),
            false => 0,
        };
        Ok(Matching {
            found,
            cursor: Cursor::default(),
            search,
            matched: vec![false; tested],
            settled: 0,
            batch,
            keys,
        })
    }

    /// The next pairs that meet the whole condition. A semi, anti or mark join may be given fewer,
    /// or only the rows of the side that it tests.
    fn next_pairs(&self, matching: &mut Matching) -> Result<Pairs> {
        let (join, index) = (&self.join, &self.table.index);
        let is_key_enough = index.is_exact() && join.condition.is_none();
        if is_key_enough && join.tests_build_rows() {
            for number in std::mem::take(&mut matching.found).numbers {
                let rows = index.rows_of(number);
                if !self.table.is_marked(rows[0]) {
                    self.table.mark(rows);
                }
            }
            return Ok(Pairs::default());
        }
        if is_key_enough && join.tests_probe_rows() {
            let (build, probe) = (vec![], std::mem::take(&mut matching.found).rows);
            return Ok(Pairs { build, probe });
        }

        let (mut pairs, is_exact) = match (&self.table.ranges, &mut matching.search) {
            (Some(ranges), Some(search)) => {
                let wanted = if join.tests_build_rows() {
                    Wanted::FirstOfBuildRow(&self.table.marks.matched)
                } else if join.tests_probe_rows() {
                    Wanted::FirstOfProbeRow(&matching.matched)
                } else if join.keeps_build_order {
                    Wanted::AllInOrder
                } else {
                    Wanted::All
                };
                let pairs = ranges.pairs(search, wanted, self.batch_rows);
                (pairs, search.is_exact)
            }
            _ => {
                let pairs = index.pairs(&matching.found, &mut matching.cursor, self.batch_rows);
                (pairs, false)
            }
        };
        index.drop_unequal(&matching.keys, &mut pairs);
        if let Some(condition) = &join.condition
            && !is_exact
            && !pairs.probe.is_empty()
        {
            let filter = &condition.filter;
            let (build, probe) = (pairs.build.clone().into(), pairs.probe.clone().into());
            let probe = Some((&matching.batch, &probe));
            let input = self.gather(
                filter.schema(),
                filter.column_indices(),
                &build,
                probe,
                None,
            )?;
            let verdicts = filter.expression().evaluate(&input)?;
            let verdicts = verdicts.into_array(input.num_rows())?;
            pairs.retain(&truths(as_boolean_array(&verdicts)?));
        }
        Ok(pairs)
    }

    fn next_matches(&self, matching: &mut Matching) -> Result<Option<RecordBatch>> {
        let _timer = self.computing.timer();
        let (join, pairs) = (&self.join, self.next_pairs(matching)?);
        if join.marks_build_rows() {
            self.table.mark(&pairs.build);
        }
        let (mut marks, pass) = (None, self.pass.as_ref());
        let (build, probe): (UInt32Array, Vec<u32>) = match join.kind {
            JoinType::Inner | JoinType::Left => (pairs.build.into(), pairs.probe),
            JoinType::Right | JoinType::Full => {
                let most = pairs.probe.len().max(matching.batch.num_rows());
                let (mut build, mut probe) = (UInt32Builder::with_capacity(most), vec![]);
                matching.settle(&pairs, |build_row, probe_row| {
                    if pass.is_none_or(|it| it.yields(probe_row as usize, build_row.is_some())) {
                        build.append_option(build_row);
                        probe.push(probe_row);
                    }
                });
                (build.finish(), probe)
            }
            JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => {
                for &row in &pairs.probe {
                    matching.matched[row as usize] = true;
                }
                if !matching.has_ended() {
                    return Ok(None);
                }
                let rows = matching.matched.len();
                let matched = BooleanBuffer::collect_bool(rows, |row| match pass {
                    Some(pass) => pass.note(row, matching.matched[row]),
                    None => matching.matched[row],
                });
                if pass.is_some_and(|pass| !pass.is_last) {
                    return Ok(None);
                }
                let probe = match join.kind {
                    JoinType::RightSemi => matched.set_indices_u32().collect(),
                    JoinType::RightAnti => (!&matched).set_indices_u32().collect(),
                    _ => (0..rows as u32).collect(),
                };
                marks = Some(matched);
                (UInt32Array::new_null(0), probe)
            }
            JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => return Ok(None),
        };
        if probe.is_empty() {
            return Ok(None);
        }
        let probe = UInt32Array::from(probe);
        let probe = Some((&matching.batch, &probe));
        let rows = self.gather(&join.schema, &join.columns, &build, probe, marks.as_ref())?;
        Ok(Some(rows))
    }

    /// Takes the next build rows off `rest`, and gives those that belong in the output.
    fn sweep(&self, rest: &mut Range<u32>) -> Result<RecordBatch> {
        let _timer = self.computing.timer();
        let (join, table) = (&self.join, &self.table);
        let rows = rest.filter(|&row| match join.kind {
            JoinType::LeftMark => true,
            JoinType::LeftSemi => table.is_marked(row),
            _ => !table.is_marked(row) && !table.is_unknown(row),
        });
        let rows: Vec<u32> = rows.take(self.batch_rows).collect();
        let marks = (join.kind == JoinType::LeftMark)
            .then(|| BooleanBuffer::collect_bool(rows.len(), |nth| table.is_marked(rows[nth])));
        let rows = UInt32Array::from(rows);
        self.gather(&join.schema, &join.columns, &rows, None, marks.as_ref())
    }

    /// Without `probe`, its columns are NULL. `marks` is the column that a mark join adds.
    fn gather(
        &self,
        schema: &SchemaRef,
        columns: &[ColumnIndex],
        build: &UInt32Array,
        probe: Option<(&RecordBatch, &UInt32Array)>,
        marks: Option<&BooleanBuffer>,
    ) -> Result<RecordBatch> {
        let count = probe.map_or(build.len(), |(_, rows)| rows.len());
        // Key filters often leave only rows that match, once each.
        let is_whole = probe.is_some_and(|(batch, rows)| {
            let pairs = rows.values().iter().zip(0..);
            count == batch.num_rows() && pairs.fold(true, |all, (&row, nth)| all & (row == nth))
        });
        let mut arrays = Vec::with_capacity(columns.len());
        for (column, field) in columns.iter().zip(schema.fields()) {
            let array: ArrayRef = match (column.side, probe, marks) {
                (JoinSide::Left, ..) if build.null_count() < count => {
                    take(&self.table.columns[column.index], build, None)?
                }
                (JoinSide::Right, Some((batch, rows)), _) => match is_whole {
                    true => batch.column(column.index).clone(),
                    false => take(batch.column(column.index), rows, None)?,
                },
                (JoinSide::None, _, Some(marks)) => {
                    Arc::new(BooleanArray::new(marks.clone(), None))
                }
                _ => new_null_array(field.data_type(), count),
            };
            arrays.push(array);
        }
        batch_of(schema.clone(), arrays, count)
    }
}

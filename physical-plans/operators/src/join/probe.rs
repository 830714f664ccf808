//! One partition of a join's probe side, matched against the table.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, RecordBatch, UInt32Array, UInt32Builder, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::physical_plan::joins::utils::ColumnIndex;
use nearside_columns::truths;

use super::columns::copied_bytes;
use super::dictionary::RecentViews;
use super::index::{Cursor, Matches, Pairs};
use super::keys::JoinKeys;
use super::output::Output;
use super::ranges::{Search, Wanted};
use super::run::Run;
use super::table::JoinTable;
use crate::{batch_of, yield_if_due};

pub(super) struct Prober<'a> {
    run: &'a Run,
    table: Arc<JoinTable>,
    /// For each key.
    recent: Vec<RecentViews>,
    /// How many pairs of the current batch to take at once.
    batch_rows: usize,
}

/// One of several passes of a batch of probe rows, each over a block of the build side.
pub(super) struct Pass {
    /// Whether each row has matched in any so far.
    pub(super) matched: Vec<bool>,
    pub(super) is_last: bool,
}

impl Pass {
    /// Notes what this pass found for a row, and says whether any found a match.
    fn note(&mut self, row: usize, is_match: bool) -> bool {
        self.matched[row] |= is_match;
        self.matched[row]
    }

    /// Whether an outer join yields the row now. Without a match it waits for the last pass.
    fn yields(&mut self, row: usize, is_match: bool) -> bool {
        let has_matched = self.note(row, is_match);
        is_match || (self.is_last && !has_matched)
    }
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

impl<'a> Prober<'a> {
    pub(super) fn new(run: &'a Run, table: Arc<JoinTable>) -> Self {
        Self {
            recent: (run.join.keys.iter().map(|_| RecentViews::default())).collect(),
            batch_rows: run.batch_rows(table.row_width),
            run,
            table,
        }
    }

    /// Yields the rows for `batch`. There is no `pass` if the table has all that it could match.
    pub(super) async fn join(
        &mut self,
        batch: RecordBatch,
        mut pass: Option<&mut Pass>,
        output: &mut Output,
    ) -> Result<()> {
        yield_if_due().await;
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let width = batch.columns().iter().map(copied_bytes).sum::<usize>() / batch.num_rows();
        self.batch_rows = self.run.batch_rows(self.table.row_width + width);
        if self.run.join.is_cross() {
            return self.cross(&batch, output).await;
        }
        let mut matching = self.look_up(batch)?;
        loop {
            if let Some(rows) = self.next_matches(&mut matching, pass.as_deref_mut())? {
                output.emit(rows).await;
            }
            if matching.has_ended() {
                return Ok(());
            }
            yield_if_due().await;
        }
    }

    /// The last of a table's probers to finish yields the build rows that go by their marks.
    pub(super) async fn finish(self, output: &mut Output) -> Result<()> {
        let marked = self.table.end_probe();
        let step = self.run.batch_rows(self.table.row_width);
        for start in (0..marked).step_by(step) {
            let rows = self.sweep(start as u32..marked.min(start + step) as u32)?;
            output.emit(rows).await;
            yield_if_due().await;
        }
        Ok(())
    }

    /// Pairs the whole of `batch` with one build row after another, so a large one is not copied.
    async fn cross(&self, batch: &RecordBatch, output: &mut Output) -> Result<()> {
        let (join, count) = (&self.run.join, batch.num_rows());
        for first in (0..count).step_by(self.batch_rows) {
            let batch = batch.slice(first, self.batch_rows.min(count - first));
            let (count, step) = (batch.num_rows(), self.batch_rows / batch.num_rows());
            for start in (0..self.table.rows).step_by(step) {
                let timer = self.run.computing.timer();
                let taken = start as u32..self.table.rows.min(start + step) as u32;
                let rows = if taken.len() == 1 && join.kept.is_empty() {
                    let columns = join.columns.iter().map(|it| batch.column(it.index).clone());
                    batch_of(join.schema.clone(), columns.collect(), count)?
                } else {
                    let (mut build, mut probe) = (vec![], vec![]);
                    for row in taken {
                        build.resize(build.len() + count, row);
                        probe.extend(0..count as u32);
                    }
                    let probe = Some((&batch, &probe.into()));
                    self.gather(&join.schema, &join.columns, &build.into(), probe, None)?
                };
                drop(timer);
                output.emit(rows).await;
                yield_if_due().await;
            }
        }
        Ok(())
    }

    fn look_up(&mut self, batch: RecordBatch) -> Result<Matching> {
        let _timer = self.run.computing.timer();
        let (join, table) = (&self.run.join, &self.table);
        let keys = (table.coder).probe_keys(&join.keys, &batch, &mut self.recent)?;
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
        let (join, index) = (&self.run.join, &self.table.index);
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
                    Wanted::FirstOfBuildRow(&self.table.matched)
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

    fn next_matches(
        &self,
        matching: &mut Matching,
        mut pass: Option<&mut Pass>,
    ) -> Result<Option<RecordBatch>> {
        let _timer = self.run.computing.timer();
        let (join, pairs) = (&self.run.join, self.next_pairs(matching)?);
        if join.marks_build_rows() {
            self.table.mark(&pairs.build);
        }
        let mut marks = None;
        let (build, probe): (UInt32Array, Vec<u32>) = match join.kind {
            JoinType::Inner | JoinType::Left => (pairs.build.into(), pairs.probe),
            JoinType::Right | JoinType::Full => {
                let most = pairs.probe.len().max(matching.batch.num_rows());
                let (mut build, mut probe) = (UInt32Builder::with_capacity(most), vec![]);
                matching.settle(&pairs, |build_row, probe_row| {
                    let (row, is_match) = (probe_row as usize, build_row.is_some());
                    if pass.as_mut().is_none_or(|it| it.yields(row, is_match)) {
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
                let matched = BooleanBuffer::collect_bool(rows, |row| match &mut pass {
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

    /// Those of the build `rows` that belong in the output.
    fn sweep(&self, rows: Range<u32>) -> Result<RecordBatch> {
        let _timer = self.run.computing.timer();
        let (join, table) = (&self.run.join, &self.table);
        let rows = rows.filter(|&row| match join.kind {
            JoinType::LeftMark => true,
            JoinType::LeftSemi => table.is_marked(row),
            _ => !table.is_marked(row) && !self.run.is_unknown(table.has_null_key(row)),
        });
        let rows: Vec<u32> = rows.collect();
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

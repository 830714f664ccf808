//! Aggregates whose state has a fixed size, and the three ways to run one.

use std::fmt::Debug;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::prep_null_mask_filter;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};

/// Each row gives a state, and states merge in any order. A row with a NULL is left out.
pub(super) trait Fold: Clone + Debug + Send + Sync + 'static {
    type State: Copy + Debug + Send + Sync;

    /// Whether a merge is so cheap that waiting for the previous row's is most of its time.
    const IS_ADDITION: bool = false;

    /// The state of no rows.
    fn empty(&self) -> Self::State;

    /// False if the sum overflowed.
    fn merge(&self, state: &mut Self::State, other: Self::State) -> bool;

    /// One state for each row, whether or not it has a NULL.
    fn rows(&self, args: &[ArrayRef]) -> impl Iterator<Item = Self::State>;

    /// A quicker way to merge all rows. It may decline.
    fn total(&self, _args: &[ArrayRef]) -> Option<Self::State> {
        None
    }

    /// `nulls` marks the states of no rows.
    fn write(&self, states: Vec<Self::State>, nulls: Option<NullBuffer>) -> Vec<ArrayRef>;

    fn read(&self, columns: &[ArrayRef]) -> impl Iterator<Item = Self::State>;

    fn finish(&self, states: Vec<Self::State>, nulls: Option<NullBuffer>) -> Result<ArrayRef>;
}

/// A [`Fold`] of any kind.
pub(super) trait Accumulators: Send + Sync {
    fn state_types(&self) -> Vec<DataType>;
    fn single(&self) -> Box<dyn Accumulator>;
    fn grouped(&self) -> Box<dyn GroupsAccumulator>;
    fn sliding(&self) -> Box<dyn Accumulator>;
}

impl<F: Fold> Accumulators for F {
    fn state_types(&self) -> Vec<DataType> {
        let columns = self.write(vec![], None);
        columns.iter().map(|c| c.data_type().clone()).collect()
    }

    fn single(&self) -> Box<dyn Accumulator> {
        Box::new(Single {
            fold: self.clone(),
            state: None,
        })
    }

    fn grouped(&self) -> Box<dyn GroupsAccumulator> {
        Box::new(GroupedFold {
            fold: self.clone(),
            states: vec![],
            has_rows: None,
        })
    }

    fn sliding(&self) -> Box<dyn Accumulator> {
        Box::new(Sliding {
            fold: self.clone(),
            older: vec![],
            newer: vec![],
            newer_total: None,
            totalled: 0,
        })
    }
}

/// The rows that count, or `None` if all do.
fn counted(columns: &[ArrayRef], filter: Option<&BooleanArray>) -> Option<NullBuffer> {
    let passed = filter.map(|filter| match filter.null_count() {
        0 => NullBuffer::new(filter.values().clone()),
        _ => NullBuffer::new(prep_null_mask_filter(filter).values().clone()),
    });
    (columns.iter())
        .fold(passed, |all, c| NullBuffer::union(all.as_ref(), c.nulls()))
        .filter(|counted| counted.null_count() > 0)
}

fn check(fits: bool) -> Result<()> {
    match fits {
        true => Ok(()),
        false => exec_err!("overflow: a sum does not fit its type"),
    }
}

fn add<F: Fold>(fold: &F, total: &mut Option<F::State>, other: Option<F::State>) -> Result<()> {
    check(other.is_none_or(|other| fold.merge(total.get_or_insert(fold.empty()), other)))
}

fn one_state<F: Fold>(fold: &F, state: Option<F::State>) -> (Vec<F::State>, Option<NullBuffer>) {
    let nulls = state.is_none().then(|| NullBuffer::new_null(1));
    (vec![state.unwrap_or(fold.empty())], nulls)
}

fn result<F: Fold>(fold: &F, state: Option<F::State>) -> Result<ScalarValue> {
    let (states, nulls) = one_state(fold, state);
    ScalarValue::try_from_array(&fold.finish(states, nulls)?, 0)
}

fn state_values<F: Fold>(fold: &F, state: Option<F::State>) -> Result<Vec<ScalarValue>> {
    let (states, nulls) = one_state(fold, state);
    let columns = fold.write(states, nulls);
    (columns.iter().map(|c| ScalarValue::try_from_array(c, 0))).collect()
}

/// `None` in place of each of `states` whose row has a NULL in `columns`.
fn optional<S>(
    states: impl Iterator<Item = S>,
    columns: &[ArrayRef],
) -> impl Iterator<Item = Option<S>> {
    let counted = counted(columns, None);
    let counts = move |row| counted.as_ref().is_none_or(|counted| counted.is_valid(row));
    (states.enumerate()).map(move |(row, state)| counts(row).then_some(state))
}

#[derive(Debug)]
struct Single<F: Fold> {
    fold: F,
    state: Option<F::State>,
}

impl<F: Fold> Accumulator for Single<F> {
    fn update_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        if args[0].null_count() == args[0].len() {
            return Ok(());
        }
        let mut total = self.fold.total(args);
        if total.is_none() {
            optional(self.fold.rows(args), args)
                .try_for_each(|row| add(&self.fold, &mut total, row))?;
        }
        add(&self.fold, &mut self.state, total)
    }

    fn merge_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        optional(self.fold.read(columns), columns)
            .try_for_each(|state| add(&self.fold, &mut self.state, state))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        state_values(&self.fold, self.state)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        result(&self.fold, self.state)
    }

    fn size(&self) -> usize {
        size_of_val(self)
    }
}

struct GroupedFold<F: Fold> {
    fold: F,
    states: Vec<F::State>,
    /// `None` while every group has.
    has_rows: Option<Vec<bool>>,
}

const FEW_GROUPS: usize = 16;
const LANES: usize = 4;

/// With few groups, neighbouring rows often have the same one. So they take turns between copies of its state.
fn add_in_lanes<F: Fold>(
    fold: &F,
    states: &mut [F::State],
    groups: &[usize],
    mut rows: impl Iterator<Item = F::State>,
) -> bool {
    let (mut lanes, mut fits) = ([[fold.empty(); FEW_GROUPS]; LANES], true);
    let (turns, rest) = groups.as_chunks::<LANES>();
    for turn in turns {
        for (lane, group) in lanes.iter_mut().zip(turn) {
            let Some(row) = rows.next() else { break };
            fits &= fold.merge(&mut lane[group % FEW_GROUPS], row);
        }
    }
    for (&group, row) in rest.iter().zip(rows) {
        fits &= fold.merge(&mut states[group], row);
    }
    for lane in lanes {
        for (state, part) in states.iter_mut().zip(lane) {
            fits &= fold.merge(state, part);
        }
    }
    fits
}

impl<F: Fold> GroupedFold<F> {
    fn add(
        &mut self,
        rows: impl Iterator<Item = F::State>,
        counted: Option<NullBuffer>,
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        let known = self.states.len();
        self.states.resize(group_count, self.fold.empty());
        let (states, mut fits) = (self.states.as_mut_slice(), true);
        if counted.is_none() && self.has_rows.is_none() {
            if F::IS_ADDITION && group_count <= FEW_GROUPS {
                return check(add_in_lanes(&self.fold, states, groups, rows));
            }
            for (&group, row) in groups.iter().zip(rows) {
                fits &= self.fold.merge(&mut states[group], row);
            }
            return check(fits);
        }
        let has_rows = self.has_rows.get_or_insert_with(|| vec![true; known]);
        has_rows.resize(group_count, false);
        for (index, (&group, row)) in groups.iter().zip(rows).enumerate() {
            if counted
                .as_ref()
                .is_none_or(|counted| counted.is_valid(index))
            {
                has_rows[group] = true;
                fits &= self.fold.merge(&mut states[group], row);
            }
        }
        check(fits)
    }

    fn take(&mut self, which: EmitTo) -> (Vec<F::State>, Option<NullBuffer>) {
        let has_rows = self.has_rows.as_mut().map(|all| which.take_needed(all));
        (
            which.take_needed(&mut self.states),
            has_rows.map(Into::into),
        )
    }
}

impl<F: Fold> GroupsAccumulator for GroupedFold<F> {
    fn update_batch(
        &mut self,
        args: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        let fold = self.fold.clone();
        self.add(fold.rows(args), counted(args, filter), groups, group_count)
    }

    fn merge_batch(&mut self, columns: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        let fold = self.fold.clone();
        self.add(fold.read(columns), counted(columns, None), groups, count)
    }

    fn convert_to_state(
        &self,
        args: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let states = self.fold.rows(args).collect();
        Ok(self.fold.write(states, counted(args, filter)))
    }

    fn state(&mut self, which: EmitTo) -> Result<Vec<ArrayRef>> {
        let (states, nulls) = self.take(which);
        Ok(self.fold.write(states, nulls))
    }

    fn evaluate(&mut self, which: EmitTo) -> Result<ArrayRef> {
        let (states, nulls) = self.take(which);
        self.fold.finish(states, nulls)
    }

    fn size(&self) -> usize {
        self.states.capacity() * size_of::<F::State>()
            + self.has_rows.as_ref().map_or(0, Vec::capacity)
    }
}

/// A window's frame as a queue of two stacks. Nothing is ever subtracted, so a row that has left,
/// be it a NaN or 1e300, leaves no trace.
#[derive(Debug)]
struct Sliding<F: Fold> {
    fold: F,
    /// The last entry is the first to leave. Each is the total of its row and those before it here.
    older: Vec<Option<F::State>>,
    newer: Vec<Option<F::State>>,
    /// Of the first `totalled` of `newer`. It lags, since rows enter before others leave.
    newer_total: Option<F::State>,
    totalled: usize,
}

impl<F: Fold> Sliding<F> {
    fn total(&mut self) -> Result<Option<F::State>> {
        for &row in &self.newer[self.totalled..] {
            add(&self.fold, &mut self.newer_total, row)?;
        }
        self.totalled = self.newer.len();
        let mut total = self.older.last().copied().flatten();
        add(&self.fold, &mut total, self.newer_total)?;
        Ok(total)
    }
}

impl<F: Fold> Accumulator for Sliding<F> {
    fn update_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        self.newer.extend(optional(self.fold.rows(args), args));
        Ok(())
    }

    fn retract_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        let of_newer = args[0].len().saturating_sub(self.older.len());
        (self.older).truncate(self.older.len().saturating_sub(args[0].len()));
        if of_newer > 0 {
            let mut total = None;
            for row in self.newer.drain(..).skip(of_newer).rev() {
                add(&self.fold, &mut total, row)?;
                self.older.push(total);
            }
            (self.newer_total, self.totalled) = (None, 0);
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.newer
            .extend(optional(self.fold.read(columns), columns));
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let total = self.total()?;
        state_values(&self.fold, total)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let total = self.total()?;
        result(&self.fold, total)
    }

    fn size(&self) -> usize {
        let entries = self.older.capacity() + self.newer.capacity();
        size_of_val(self) + entries * size_of::<Option<F::State>>()
    }
}

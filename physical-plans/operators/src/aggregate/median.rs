//! `median` of doubles. DataFusion's grows a vector for each group.
//!
//! The values stay in the order in which they came, and are brought together by one counting sort.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, ListArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, Float64Type};
use datafusion::common::{Result, internal_err, resources_err};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};

use super::raw::counted_rows;

enum Values {
    Rows(Vec<f64>),
    /// States, which are not copied until the end.
    Lists(ListArray),
}

#[derive(Default)]
pub(super) struct MedianOfDoubles {
    /// Each with the groups of its rows.
    batches: Vec<(Vec<u32>, Values)>,
    /// How many values each group has.
    counts: Vec<usize>,
    bytes: usize,
}

fn narrowed(groups: &[usize]) -> Vec<u32> {
    groups.iter().map(|&group| group as u32).collect()
}

/// A NULL list has no values, whatever lies under it.
fn values_of(lists: &ListArray) -> impl Iterator<Item = &[f64]> {
    let values: &[f64] = lists.values().as_primitive::<Float64Type>().values();
    let bounds = lists.value_offsets().windows(2).enumerate();
    bounds.map(move |(row, bounds)| match lists.is_valid(row) {
        true => &values[bounds[0] as usize..bounds[1] as usize],
        false => &values[..0],
    })
}

fn median(values: &mut [f64]) -> Option<f64> {
    let count = values.len();
    (count > 0).then_some(())?;
    let (lower, &mut high, _) = values.select_nth_unstable_by(count / 2, f64::total_cmp);
    if count % 2 == 1 {
        return Some(high);
    }
    let low = lower.iter().copied().max_by(f64::total_cmp)?;
    Some((low + high) / 2.0)
}

impl MedianOfDoubles {
    fn keep(&mut self, groups: Vec<u32>, values: Values, value_count: usize) {
        self.bytes += size_of_val(groups.as_slice()) + value_count * size_of::<f64>();
        self.batches.push((groups, values));
    }

    /// The values in the order of their groups, and where each group's end.
    fn take(&mut self, which: EmitTo) -> Result<(Vec<f64>, Vec<usize>)> {
        if which != EmitTo::All {
            return internal_err!("a table gives up all its groups at once");
        }
        let all = std::mem::take(self);
        let (mut next, mut total) = (all.counts, 0_usize);
        for next in &mut next {
            let count = std::mem::replace(next, total);
            total += count;
        }
        let mut sorted = vec![0.0_f64; total];
        for (groups, values) in all.batches {
            match &values {
                Values::Rows(values) => {
                    for (&group, &value) in groups.iter().zip(values) {
                        let next = &mut next[group as usize];
                        sorted[*next] = value;
                        *next += 1;
                    }
                }
                Values::Lists(lists) => {
                    for (&group, values) in groups.iter().zip(values_of(lists)) {
                        let next = &mut next[group as usize];
                        sorted[*next..][..values.len()].copy_from_slice(values);
                        *next += values.len();
                    }
                }
            }
        }
        Ok((sorted, next))
    }
}

impl GroupsAccumulator for MedianOfDoubles {
    fn update_batch(
        &mut self,
        args: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.counts.resize(count, 0);
        let values: &[f64] = args[0].as_primitive::<Float64Type>().values();
        let (groups, values): (Vec<u32>, Vec<f64>) = match counted_rows(&args[0], filter) {
            None => (narrowed(groups), values.to_vec()),
            Some(counted) => {
                let mut rows: Vec<usize> = Vec::with_capacity(counted.count_set_bits());
                rows.extend(counted.set_indices());
                let pairs = rows.iter().map(|&row| (groups[row] as u32, values[row]));
                pairs.unzip()
            }
        };
        for &group in &groups {
            self.counts[group as usize] += 1;
        }
        let value_count = values.len();
        if value_count > 0 {
            self.keep(groups, Values::Rows(values), value_count);
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.counts.resize(count, 0);
        let (lists, mut value_count) = (states[0].as_list::<i32>(), 0);
        for (&group, values) in groups.iter().zip(values_of(lists)) {
            self.counts[group] += values.len();
            value_count += values.len();
        }
        self.keep(narrowed(groups), Values::Lists(lists.clone()), value_count);
        Ok(())
    }

    fn evaluate(&mut self, which: EmitTo) -> Result<ArrayRef> {
        let (mut values, ends) = self.take(which)?;
        let mut next = 0;
        let medians = ends.iter().map(|&end| {
            let start: usize = std::mem::replace(&mut next, end);
            median(&mut values[start..end])
        });
        Ok(Arc::new(medians.collect::<Float64Array>()))
    }

    fn state(&mut self, which: EmitTo) -> Result<Vec<ArrayRef>> {
        let (values, ends) = self.take(which)?;
        if i32::try_from(values.len()).is_err() {
            return resources_err!("one table of a median has over {} values", i32::MAX);
        }
        let ends = ends.iter().map(|&end| end as i32);
        let offsets: Vec<i32> = std::iter::once(0).chain(ends).collect();
        let lists = ListArray::try_new(
            Arc::new(Field::new_list_field(DataType::Float64, true)),
            OffsetBuffer::new(offsets.into()),
            Arc::new(Float64Array::from(values)),
            None,
        )?;
        Ok(vec![Arc::new(lists)])
    }

    fn convert_to_state(&self, _: &[ArrayRef], _: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        internal_err!("rows pass a table as they are")
    }

    fn size(&self) -> usize {
        self.bytes
            + self.batches.capacity() * size_of::<(Vec<u32>, Values)>()
            + self.counts.capacity() * size_of::<usize>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// DataFusion's partial stage makes such states of the rows that a filter removes.
    #[test]
    fn the_values_under_a_null_state_do_not_count() {
        let lists = ListArray::new(
            Arc::new(Field::new_list_field(DataType::Float64, true)),
            OffsetBuffer::from_lengths([1, 2, 1, 1]),
            Arc::new(Float64Array::from(vec![9.0, 1.0, 2.0, 9.0, 9.0])),
            Some(vec![true, true, false, false].into()),
        );
        let states: [ArrayRef; 1] = [Arc::new(lists.slice(1, 3))];
        let mut medians = MedianOfDoubles::default();
        medians.merge_batch(&states, &[0, 0, 1], 2).unwrap();
        let medians = medians.evaluate(EmitTo::All).unwrap();
        let medians: Vec<_> = medians.as_primitive::<Float64Type>().iter().collect();
        assert_eq!(medians, [Some(1.5), None]);
    }
}

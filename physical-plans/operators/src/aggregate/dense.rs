//! Groups by one integer, which is its own place in an array. The array is made a page at a time.

use arrow::array::ArrayRef;
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use datafusion::common::Result;
use nearside_columns::{Lane, Lanes, Narrow, Rows, Slice, gather, with_lanes};

const PAGE_BITS: u32 = 10;
const PAGE_SLOTS: usize = 1 << PAGE_BITS;
const MAX_PAGES: u64 = 1 << 19;
/// Up to here the array is at home in the processor's caches, however few its groups.
const FREE_SLOTS: usize = 1 << 21;
/// Beyond this a hash table is the smaller.
const MAX_SLOTS_PER_GROUP: usize = 16;

/// A slot holds its key's group plus one, or 0.
type Page = Box<[u32; PAGE_SLOTS]>;

pub(super) struct DenseKeys {
    data_type: DataType,
    /// The number of `pages[0]`.
    first_page: i64,
    pages: Vec<Option<Page>>,
    pages_made: usize,
    /// For each group.
    keys: Vec<i64>,
    null_group: Option<usize>,
    highest: i64,
}

impl DenseKeys {
    pub(super) fn new(data_type: &DataType) -> Self {
        Self {
            data_type: data_type.clone(),
            first_page: 0,
            pages: vec![],
            pages_made: 0,
            keys: vec![],
            null_group: None,
            highest: i64::MIN,
        }
    }

    /// Makes room in the list of pages for `low..=high`.
    fn reach(&mut self, low: i64, high: i64) -> Option<()> {
        if self.pages.is_empty() {
            self.first_page = low >> PAGE_BITS;
        }
        let first = self.first_page.min(low >> PAGE_BITS);
        let end = (self.first_page + self.pages.len() as i64).max((high >> PAGE_BITS) + 1);
        (end.abs_diff(first) <= MAX_PAGES).then_some(())?;
        let before = (self.first_page - first) as usize;
        if before > 0 {
            self.pages.splice(..0, std::iter::repeat_n(None, before));
        }
        self.pages.resize((end - first) as usize, None);
        (self.first_page, self.highest) = (first, self.highest.max(high));
        Some(())
    }

    #[inline(always)]
    fn group_of(&mut self, key: i64) -> Option<usize> {
        let page = ((key >> PAGE_BITS) - self.first_page) as usize;
        if self.pages[page].is_none() {
            self.make_page(page)?;
        }
        let slot = &mut self.pages[page].as_mut()?[key as usize % PAGE_SLOTS];
        if *slot == 0 {
            self.keys.push(key);
            *slot = self.keys.len() as u32;
        }
        Some(*slot as usize - 1)
    }

    #[cold]
    fn make_page(&mut self, page: usize) -> Option<()> {
        let most_slots = FREE_SLOTS + self.keys.len() * MAX_SLOTS_PER_GROUP;
        (self.pages_made * PAGE_SLOTS < most_slots).then_some(())?;
        self.pages[page] = Some(Box::new([0; PAGE_SLOTS]));
        self.pages_made += 1;
        Some(())
    }

    fn assign_all(&mut self, keys: &Narrow, groups: &mut Vec<usize>) -> Option<()> {
        if let Some((low, high)) = keys.bounds() {
            self.reach(low, high)?;
        }
        groups.resize(keys.len(), 0);
        let Some(nulls) = &keys.nulls else {
            return with_lanes!(&keys.lanes, lanes => self.assign_lanes(lanes, keys.base, groups));
        };
        for (row, group) in groups.iter_mut().enumerate() {
            *group = match nulls.is_valid(row) {
                true => self.group_of(keys.value(row))?,
                false => *self.null_group.get_or_insert_with(|| {
                    self.keys.push(0);
                    self.keys.len() - 1
                }),
            };
        }
        Some(())
    }

    fn assign_lanes<L: Lane>(&mut self, keys: &[L], base: i64, groups: &mut [usize]) -> Option<()> {
        for (group, key) in groups.iter_mut().zip(keys) {
            *group = self.group_of(base.wrapping_add(key.widen()))?;
        }
        Some(())
    }

    /// Gives each row its group. If these keys do not suit it returns false, has added no
    /// group, and is good only for [`Self::take_key`].
    pub(super) fn assign(&mut self, keys: &[ArrayRef], groups: &mut Vec<usize>) -> bool {
        let before = (self.keys.len(), self.null_group);
        let keys = Narrow::from_array(keys[0].as_ref());
        let suits = keys.is_some_and(|keys| self.assign_all(&keys, groups).is_some());
        if !suits {
            self.keys.truncate(before.0);
            self.null_group = before.1;
        }
        suits
    }

    /// Whether the input seems to be in key order, and to have passed all groups but the last.
    pub(super) fn is_behind(&self, keys: &[ArrayRef]) -> bool {
        let sample = keys[0].slice(0, keys[0].len().min(32));
        let bounds = Narrow::from_array(sample.as_ref()).and_then(|sample| sample.bounds());
        bounds.is_some_and(|(low, _)| low >= self.highest)
    }

    pub(super) fn count(&self) -> usize {
        self.keys.len()
    }

    pub(super) fn bytes(&self) -> usize {
        (self.pages.capacity() + self.keys.capacity()) * 8 + self.pages_made * PAGE_SLOTS * 4
    }

    pub(super) fn take_key(&mut self) -> Result<ArrayRef> {
        self.pages = vec![];
        let count = self.keys.len();
        let nulls = |null| NullBuffer::from_iter((0..count).map(|group| group != null));
        let keys = Slice::Narrow(Narrow {
            base: 0,
            lanes: Lanes::I64(std::mem::take(&mut self.keys).into()),
            nulls: self.null_group.map(nulls),
        });
        Ok(gather(&self.data_type, &[(&keys, Rows::Run(0..count))])?)
    }
}

//! The rows of a large partition, in pages that are read by their number. Those that do not fit are on disk.

use std::collections::VecDeque;
use std::ops::Range;

use arrow::array::RecordBatch;
use datafusion::common::utils::memory::{RecordBatchMemoryCounter, get_record_batch_memory_size};
use datafusion::common::{Result, human_readable_size, resources_err};
use datafusion::execution::memory_pool::MemoryLimit;
use futures::{StreamExt, stream};

use super::run::Run;
use crate::leaf::BatchStream;
use crate::{Memory, Spill, SpilledBatch, row_bytes, yield_if_due};

/// A frame has two ends, and each may straddle two pages.
const READ_BY_FUNCTION: usize = 4;

#[derive(Clone)]
pub(super) enum Stored {
    Held(RecordBatch),
    Spilled(SpilledBatch),
}

impl Stored {
    pub(super) fn read(&self) -> Result<RecordBatch> {
        match self {
            Self::Held(batch) => Ok(batch.clone()),
            Self::Spilled(batch) => batch.read(),
        }
    }
}

pub(super) fn read_all(stored: Vec<Stored>) -> BatchStream {
    let read = |batch: Stored| async move {
        yield_if_due().await;
        batch.read()
    };
    stream::iter(stored).then(read).boxed()
}

pub(super) struct Pages {
    stored: Vec<Stored>,
    /// The first row of each page, and then the number of rows.
    starts: Vec<usize>,
    /// Of all rows, wherever they are.
    bytes: usize,
    held_bytes: usize,
    /// It knows buffers by their addresses, so it is dropped with the first page that is.
    shared: Option<RecordBatchMemoryCounter>,
    /// The pages that were last read from disk, with their numbers and bytes. The latest is first.
    recent: VecDeque<(usize, RecordBatch, usize)>,
    max_recent: usize,
    limit: usize,
    memory: Memory,
    spill: Spill,
}

impl Pages {
    pub(super) fn new(run: &Run) -> Self {
        Self {
            stored: vec![],
            starts: vec![0],
            bytes: 0,
            held_bytes: 0,
            shared: Some(RecordBatchMemoryCounter::new()),
            recent: VecDeque::new(),
            max_recent: READ_BY_FUNCTION * (1 + run.window.exprs.len()),
            limit: match run.context.memory_pool().memory_limit() {
                MemoryLimit::Finite(limit) => limit,
                _ => usize::MAX,
            },
            memory: run.memory(),
            spill: run.spill(),
        }
    }

    /// One page, which `memory` counts.
    pub(super) fn of_one(run: &Run, page: RecordBatch, memory: Memory) -> Self {
        Self {
            starts: vec![0, page.num_rows()],
            stored: vec![Stored::Held(page)],
            memory,
            ..Self::new(run)
        }
    }

    /// `page` has rows.
    pub(super) fn push(&mut self, page: RecordBatch) -> Result<()> {
        self.starts.push(self.rows() + page.num_rows());
        self.bytes += row_bytes(&page);
        let bytes = match &mut self.shared {
            Some(shared) => shared.count_batch(&page),
            None => get_record_batch_memory_size(&page),
        };
        if self.memory.try_resize(self.memory_bytes() + bytes) {
            self.held_bytes += bytes;
            self.stored.push(Stored::Held(page));
        } else {
            self.shared = None;
            self.stored.push(Stored::Spilled(self.spill.write(&page)?));
            self.memory.resize(self.memory_bytes());
        }
        Ok(())
    }

    fn memory_bytes(&self) -> usize {
        let index = self.stored.capacity() * (size_of::<Stored>() + size_of::<usize>());
        index + self.held_bytes + self.recent.iter().map(|it| it.2).sum::<usize>()
    }

    pub(super) fn count(&self) -> usize {
        self.stored.len()
    }

    pub(super) fn rows(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn starts(&self) -> &[usize] {
        &self.starts
    }

    pub(super) fn rows_of(&self, page: usize) -> Range<usize> {
        self.starts[page]..self.starts[page + 1]
    }

    /// For the row after the last, this is the number of pages.
    pub(super) fn page_of(&self, row: usize) -> usize {
        self.starts.partition_point(|&start| start <= row) - 1
    }

    /// It yields, so a loop over pages does.
    pub(super) async fn get(&mut self, page: usize) -> Result<RecordBatch> {
        yield_if_due().await;
        let spilled = match &self.stored[page] {
            Stored::Held(batch) => return Ok(batch.clone()),
            Stored::Spilled(spilled) => spilled,
        };
        let known = self.recent.iter().position(|it| it.0 == page);
        let entry = match known.and_then(|at| self.recent.remove(at)) {
            Some(entry) => entry,
            None => (page, spilled.read()?, spilled.bytes()),
        };
        let batch = entry.1.clone();
        self.recent.push_front(entry);
        self.recent.truncate(self.max_recent);
        if known.is_none() && !self.memory.try_resize(self.memory_bytes()) {
            self.recent.truncate(2 * READ_BY_FUNCTION);
            self.memory.resize(self.memory_bytes());
        }
        Ok(batch)
    }

    pub(super) fn stream(&self) -> BatchStream {
        read_all(self.stored.clone())
    }

    /// Has `memory` hold `bytes` that `function` cannot do without. The pages make way for them.
    pub(super) async fn hold(
        &mut self,
        memory: &Memory,
        bytes: usize,
        function: &str,
    ) -> Result<()> {
        if memory.try_resize(bytes) {
            return Ok(());
        }
        if bytes > self.limit {
            let limit = human_readable_size(self.limit);
            return resources_err!(
                "{function} needs the values of its frame in memory at once, \
                 and they are larger than the memory limit of {limit}"
            );
        }
        if self.held_bytes > 0 {
            for page in &mut self.stored {
                if let Stored::Held(batch) = page {
                    *page = Stored::Spilled(self.spill.write(batch)?);
                    yield_if_due().await;
                }
            }
            self.held_bytes = 0;
            self.memory.resize(self.memory_bytes());
        }
        memory.resize(bytes);
        Ok(())
    }
}

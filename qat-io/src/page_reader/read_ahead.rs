//! Keeps a device busy with the pages that a reader will want next.
//!
//! A second reader, the prefetcher, runs ahead over the same bytes. The real reader
//! peeks, skips and fails just as it would alone, and only collects results.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use nearside_stores::io_runtime;
use parquet::column::page::PageReader;

use super::raw::{Compressed, RawPages};
use crate::engine::{Engine, MAX_HARDWARE_BYTES};

pub(super) struct ReadAhead {
    /// `None` once it has reached the end.
    prefetcher: Option<RawPages>,
    /// An offset index lets the prefetcher pass over pages that were not fetched.
    allowed_errors: usize,
    depth: usize,
    /// In the order of the file.
    in_flight: VecDeque<Arc<Job>>,
}

struct Job {
    page: Compressed,
    inflated: OnceLock<Result<Bytes, String>>,
}

impl Job {
    /// Whoever comes first does the work, so a reader never waits for a free thread.
    fn result(&self, engine: &dyn Engine) -> &Result<Bytes, String> {
        self.inflated.get_or_init(|| self.page.inflate(engine))
    }
}

impl ReadAhead {
    pub(super) fn new(prefetcher: RawPages, depth: usize) -> Self {
        Self {
            allowed_errors: prefetcher.indexed_pages,
            prefetcher: Some(prefetcher),
            depth,
            in_flight: VecDeque::new(),
        }
    }

    /// Inflates `page`, after starting on those that follow it.
    pub(super) fn inflate(
        &mut self,
        page: &Compressed,
        engine: &Arc<dyn Engine>,
    ) -> Result<Bytes, String> {
        self.in_flight.retain(|job| job.page.offset >= page.offset);
        while self.in_flight.len() < self.depth
            && let Some(next) = self.prefetch_from(page.offset)
        {
            self.in_flight.push_back(start(next, engine));
        }
        match self
            .in_flight
            .pop_front_if(|job| job.page.offset == page.offset)
        {
            Some(job) => job.result(engine.as_ref()).clone(),
            None => page.inflate(engine.as_ref()),
        }
    }

    /// The scout's next page that is not before `offset` and that a device can take.
    fn prefetch_from(&mut self, offset: u64) -> Option<Compressed> {
        while let Some(prefetcher) = &mut self.prefetcher {
            match prefetcher.pages.get_next_page() {
                Ok(Some(page)) => {
                    if let Ok(Some(page)) = prefetcher.compressed(&page)
                        && page.offset >= offset
                        && page.value_bytes <= MAX_HARDWARE_BYTES
                    {
                        return Some(page);
                    }
                }
                Err(_) if self.allowed_errors > 0 => self.allowed_errors -= 1,
                Ok(None) | Err(_) => self.prefetcher = None,
            }
        }
        None
    }
}

fn start(page: Compressed, engine: &Arc<dyn Engine>) -> Arc<Job> {
    let job = Arc::new(Job {
        page,
        inflated: OnceLock::new(),
    });
    if let Ok(runtime) = io_runtime() {
        // Weak, so that a page that was skipped meanwhile is not inflated.
        let (job, engine) = (Arc::downgrade(&job), Arc::clone(engine));
        runtime.spawn_blocking(move || {
            if let Some(job) = job.upgrade() {
                job.result(engine.as_ref());
            }
        });
    }
    job
}

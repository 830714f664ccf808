//! The queues between some producers and their consumers.
//!
//! Producers pause only while no consumer is out of rows, so no consumer ever waits for another.
//! The price is that a queue has no bound, and what the pool refuses of it goes to disk.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, Result};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::cancellable::yielding;
use crate::leaf::BatchStream;
use crate::stored::StoredBatch;
use crate::{Memory, Spill, row_bytes};

/// So many batches of a queue are about to be read, and are neither copied nor spilled.
const SHORT_QUEUE: usize = 2;

pub(super) struct Queues {
    state: Mutex<State>,
    demand: Notify,
}

struct State {
    queues: Vec<Queue>,
    producers: usize,
    failure: Option<Arc<DataFusionError>>,
    memory: Memory,
}

#[derive(Default)]
struct Queue {
    batches: VecDeque<StoredBatch>,
    waker: Option<Waker>,
    was_polled: bool,
    is_closed: bool,
}

impl Queues {
    pub(super) fn new(producers: usize, consumers: usize, memory: Memory) -> Arc<Self> {
        let state = State {
            queues: (0..consumers).map(|_| Queue::default()).collect(),
            producers,
            failure: None,
            memory,
        };
        Arc::new(Self {
            state: Mutex::new(state),
            demand: Notify::new(),
        })
    }

    /// Waits until more rows are wanted. False if none ever will be.
    pub(super) async fn is_wanted(&self) -> bool {
        loop {
            let change = self.demand.notified();
            if let Some(is_wanted) = self.state.lock().demand() {
                return is_wanted;
            }
            change.await;
        }
    }

    pub(super) fn push(&self, to: usize, batch: RecordBatch, spill: &mut Spill) -> Result<()> {
        let waiting = match &self.state.lock().queues[to] {
            queue if queue.is_closed => return Ok(()),
            queue => queue.batches.len(),
        };
        let is_short = waiting < SHORT_QUEUE;
        let mut stored = match is_short {
            true => StoredBatch::InMemory(batch.clone(), row_bytes(&batch)),
            false => StoredBatch::in_memory(&batch)?,
        };
        let mut state = self.state.lock();
        if is_short {
            state
                .memory
                .resize(state.memory.size() + stored.held_bytes());
        } else if !state.memory.try_grow(stored.held_bytes()) {
            drop(state);
            stored = StoredBatch::Spilled(spill.write(&stored.read()?)?);
            state = self.state.lock();
        }
        if state.queues[to].is_closed {
            state.release(stored.held_bytes());
            return Ok(());
        }
        state.queues[to].batches.push_back(stored);
        let waker = state.queues[to].waker.take();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
        Ok(())
    }

    /// A producer has ended.
    pub(super) fn finish(&self, outcome: Result<()>) {
        let mut state = self.state.lock();
        state.producers -= 1;
        state.failure = state.failure.take().or(outcome.err().map(Arc::new));
        let wakers: Vec<_> = (state.queues.iter_mut().filter_map(|it| it.waker.take())).collect();
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
        self.demand.notify_waiters();
    }

    /// The batches of one queue. Once it is dropped, that queue's rows are discarded.
    pub(super) fn consumer(self: &Arc<Self>, queue: usize) -> BatchStream {
        let mut consumer = Consumer {
            queues: self.clone(),
            queue,
            has_failed: false,
        };
        let batches = stream::poll_fn(move |context| consumer.poll(context));
        yielding(batches.map(|batch| batch?.read())).boxed()
    }
}

impl State {
    /// `None` while every consumer has rows to go on with.
    fn demand(&self) -> Option<bool> {
        let open = || self.queues.iter().filter(|it| !it.is_closed);
        if self.failure.is_some() || open().next().is_none() {
            return Some(false);
        }
        let is_short = open().map(|it| it.batches.len()).sum::<usize>() < open().count();
        (is_short || open().any(|it| it.was_polled && it.batches.is_empty())).then_some(true)
    }

    fn release(&self, bytes: usize) {
        self.memory.resize(self.memory.size() - bytes);
    }
}

struct Consumer {
    queues: Arc<Queues>,
    queue: usize,
    has_failed: bool,
}

impl Consumer {
    fn poll(&mut self, context: &Context<'_>) -> Poll<Option<Result<StoredBatch>>> {
        let mut state = self.queues.state.lock();
        if let Some(failure) = &state.failure {
            let is_new = !std::mem::replace(&mut self.has_failed, true);
            return Poll::Ready(is_new.then(|| Err(DataFusionError::Shared(failure.clone()))));
        }
        let has_producers = state.producers > 0;
        let queue = &mut state.queues[self.queue];
        queue.was_polled = true;
        let batch = queue.batches.pop_front();
        let is_empty = queue.batches.is_empty();
        let polled = match batch {
            Some(batch) => {
                state.release(batch.held_bytes());
                Poll::Ready(Some(Ok(batch)))
            }
            None if has_producers => {
                queue.waker = Some(context.waker().clone());
                Poll::Pending
            }
            None => Poll::Ready(None),
        };
        drop(state);
        if is_empty {
            self.queues.demand.notify_waiters();
        }
        polled
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        let closed = Queue {
            is_closed: true,
            ..Queue::default()
        };
        let mut state = self.queues.state.lock();
        let queue = std::mem::replace(&mut state.queues[self.queue], closed);
        state.release(queue.batches.iter().map(StoredBatch::held_bytes).sum());
        drop(state);
        self.queues.demand.notify_waiters();
    }
}

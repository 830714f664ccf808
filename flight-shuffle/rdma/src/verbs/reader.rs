//! The thread that does a link's reads.
//!
//! It alone touches the receiving pool. So a future that is dropped or left
//! unpolled holds no slot, and no runtime needs to stay alive.

use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{io, thread};

use bytes::Bytes;
use nearside_rpc::RemoteBody;
use tokio::sync::oneshot;

use super::pipeline::{Read, ReadPipeline, Reads};
use super::queue_pair::QueuePair;

/// A backstop: the device's own retries should end well before.
const PATIENCE: Duration = Duration::from_secs(10);

/// Once this is dropped, the thread finishes the reads that are still awaited, and ends.
#[derive(Debug)]
pub(super) struct RemoteReader {
    // Declared before the bell, so that the thread wakes to a closed channel.
    requests: Sender<Read>,
    bell: Bell,
    failure: Arc<OnceLock<io::Error>>,
}

#[derive(Debug)]
struct Bell(Arc<QueuePair>);

impl Bell {
    fn ring(&self) {
        self.0.completions.ring();
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        self.ring();
    }
}

impl RemoteReader {
    pub(super) fn start(queue_pair: Arc<QueuePair>) -> RemoteReader {
        let (requests, inbox) = mpsc::channel();
        let reader = RemoteReader {
            requests,
            bell: Bell(Arc::clone(&queue_pair)),
            failure: Arc::default(),
        };
        let failure = Arc::clone(&reader.failure);
        let run = move || {
            // These and the inbox are dropped last, so that their futures find the failure.
            let mut reads = Reads::default();
            if let Err(error) = serve(&queue_pair, &inbox, &mut reads) {
                failure.get_or_init(|| error);
            }
        };
        let thread = thread::Builder::new().name("nearside-rdma".into());
        if let Err(error) = thread.spawn(run) {
            reader.failure.get_or_init(|| error);
        }
        reader
    }

    /// Starts at once, whether or not the result is polled.
    pub(super) fn read(
        &self,
        remote: RemoteBody,
    ) -> impl Future<Output = io::Result<Bytes>> + use<> {
        let (reply, body) = oneshot::channel();
        if self.requests.send(Read::new(remote, reply)).is_ok() {
            self.bell.ring();
        }
        let failure = Arc::clone(&self.failure);
        async move {
            body.await.map_err(|_| match failure.get() {
                Some(error) => io::Error::new(error.kind(), error.to_string()),
                None => io::Error::other("the RDMA link's thread stopped early"),
            })
        }
    }
}

fn serve(queue_pair: &QueuePair, inbox: &Receiver<Read>, reads: &mut Reads) -> io::Result<()> {
    let mut pipeline = ReadPipeline::new(queue_pair)?;
    let mut last_progress = Instant::now();
    loop {
        let is_closed = loop {
            match inbox.try_recv() {
                Ok(read) => reads.push(read),
                Err(error) => break error == TryRecvError::Disconnected,
            }
        };
        pipeline.advance(reads)?;
        let was_idle = pipeline.is_idle();
        if is_closed && was_idle {
            return Ok(());
        }
        let timeout = (!was_idle).then(|| PATIENCE.saturating_sub(last_progress.elapsed()));
        let completed = queue_pair.completions.wait(timeout)?;
        for _ in 0..completed {
            // SAFETY: reads complete in order, and each completion is counted once.
            unsafe { pipeline.complete_oldest(reads) };
            pipeline.advance(reads)?;
        }
        if was_idle || completed > 0 {
            last_progress = Instant::now();
        } else if last_progress.elapsed() >= PATIENCE {
            let message = "an RDMA read failed: the peer does not answer";
            return Err(io::Error::new(io::ErrorKind::TimedOut, message));
        }
    }
}

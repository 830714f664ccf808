//! One end of a link. Each direction takes its memory, and reading its thread, at first use.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use nearside_rpc::{Exposed, Link, RemoteBody};

use super::exposer::Exposer;
use super::port::Port;
use super::queue_pair::QueuePair;
use super::reader::RemoteReader;

#[derive(Debug)]
pub(super) struct VerbsLink {
    queue_pair: Arc<QueuePair>,
    exposer: Exposer,
    reader: OnceLock<RemoteReader>,
}

impl VerbsLink {
    pub(super) fn new(port: &Port) -> io::Result<VerbsLink> {
        let queue_pair = Arc::new(QueuePair::new(port)?);
        Ok(VerbsLink {
            exposer: Exposer::new(Arc::clone(&queue_pair)),
            reader: OnceLock::new(),
            queue_pair,
        })
    }
}

impl Link for VerbsLink {
    fn details(&self) -> Vec<u8> {
        self.queue_pair.local.encode()
    }

    fn connect(&self, peer: &[u8]) -> io::Result<()> {
        let peer = self.queue_pair.local.decode_peer(peer)?;
        self.queue_pair.connect(peer)
    }

    fn expose_copy(&self, body: &[u8]) -> Option<Exposed> {
        self.exposer.copy(body)
    }

    fn expose_in_place(&self, body: &Bytes) -> Option<Exposed> {
        self.exposer.in_place(body)
    }

    fn read(&self, remote: RemoteBody) -> Pin<Box<dyn Future<Output = io::Result<Bytes>> + Send>> {
        let start = || RemoteReader::start(Arc::clone(&self.queue_pair));
        Box::pin(self.reader.get_or_init(start).read(remote))
    }
}

//! An accepted socket that fails once its server is gone. tonic detaches the
//! task of each connection, so nothing else could end a call in progress.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{Instant, Sleep, sleep};
use tonic::transport::server::{Connected, TlsConnectInfo};

/// How long a closing connection waits for a silent peer.
const LINGER: Duration = Duration::from_secs(5);

/// The connection that a request came by.
#[derive(Debug, Clone)]
pub struct Caller {
    number: u64,
    open: Weak<()>,
}

impl Caller {
    /// From the extensions of a request to a [`Server`](crate::Server).
    pub fn of(extensions: &tonic::Extensions) -> Option<&Self> {
        let under_tls = || {
            extensions
                .get::<TlsConnectInfo<Self>>()
                .map(TlsConnectInfo::get_ref)
        };
        extensions.get().or_else(under_tls)
    }

    /// No other connection of this process has it.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// False once the connection has closed.
    pub fn is_connected(&self) -> bool {
        self.open.strong_count() > 0
    }
}

pub(crate) struct Connection {
    socket: TcpStream,
    number: u64,
    open: Arc<()>,
    /// `None` once it has completed.
    server_gone: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
    /// Set once writing has ended.
    linger: Option<Pin<Box<Sleep>>>,
}

impl Connection {
    /// The connection lasts as long as the sender of `server`.
    pub(crate) fn new(socket: TcpStream, mut server: watch::Receiver<bool>) -> Self {
        static ACCEPTED: AtomicU64 = AtomicU64::new(0);
        let server_gone = async move { while server.changed().await.is_ok() {} };
        Self {
            socket,
            number: ACCEPTED.fetch_add(1, Relaxed),
            open: Arc::default(),
            server_gone: Some(Box::pin(server_gone)),
            linger: None,
        }
    }

    fn socket(&mut self, context: &mut Context<'_>) -> io::Result<Pin<&mut TcpStream>> {
        self.server_gone
            .take_if(|gone| gone.as_mut().poll(context).is_ready());
        match self.server_gone {
            Some(_) => Ok(Pin::new(&mut self.socket)),
            None => Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }
}

impl Connected for Connection {
    type ConnectInfo = Caller;

    fn connect_info(&self) -> Caller {
        Caller {
            number: self.number,
            open: Arc::downgrade(&self.open),
        }
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.socket(context)?.poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.socket(context)?.poll_write(context, buffer)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffers: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.socket(context)?.poll_write_vectored(context, buffers)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    /// Waits for the peer to close too. A closed socket answers its next window update with a
    /// reset, and the end of a result that is still in the kernel's buffers would be lost.
    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.linger.is_none() {
            ready!(Pin::new(&mut self.socket).poll_shutdown(context))?;
        }
        let mut unwanted = [0; 4096];
        loop {
            let mut unwanted = ReadBuf::new(&mut unwanted);
            let read = self.as_mut().poll_read(context, &mut unwanted);
            let linger = self.linger.get_or_insert_with(|| Box::pin(sleep(LINGER)));
            match read {
                Poll::Ready(Ok(())) if !unwanted.filled().is_empty() => {
                    linger.as_mut().reset(Instant::now() + LINGER);
                }
                Poll::Ready(_) => return Poll::Ready(Ok(())),
                Poll::Pending => return linger.as_mut().poll(context).map(Ok),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_slow_peer_that_answers_each_read_gets_the_last_byte() {
        const BYTES: usize = 8 << 20;
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let mut peer = TcpStream::connect(address).await.unwrap();
        let (_server, lifetime) = watch::channel(false);
        let mut connection = Connection::new(listener.accept().await.unwrap().0, lifetime);
        let serving = tokio::spawn(async move {
            connection.write_all(&vec![0; BYTES]).await?;
            connection.shutdown().await
        });
        let (mut piece, mut received) = (vec![0; 64 << 10], 0);
        while let count @ 1.. = peer.read(&mut piece).await.unwrap() {
            received += count;
            peer.write_all(b"more").await.unwrap();
            sleep(Duration::from_millis(1)).await;
        }
        assert_eq!(received, BYTES);
        drop(peer);
        serving.await.unwrap().unwrap();
    }
}

//! An accepted socket that fails once its server is gone. tonic detaches the
//! task of each connection, so nothing else could end a call in progress.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tonic::transport::server::{Connected, TlsConnectInfo};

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

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}

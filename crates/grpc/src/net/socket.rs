//! Sockets that their owner can close. Tonic closes a connection only once its streams have ended,
//! which a silent or hostile peer can put off for ever.

use parking_lot::Mutex;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Sleep, sleep};
use tokio_stream::Stream;
use tokio_util::sync::{CancellationToken, DropGuard, WaitForCancellationFutureOwned};
use tonic::transport::server::Connected;

/// Keeps a process that has run out of file descriptors from spinning.
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(50);

/// A socket that has read this much lets other tasks run, however fast the other end sends.
const READ_BYTES_PER_TURN: usize = 256 << 10;

/// A TCP stream, with or without TLS.
pub(crate) trait Wire: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Wire for T {}

/// A wire that fails once it is cut. Each request that arrives on it has `I` in its extensions.
pub(crate) struct Socket<I> {
    wire: Box<dyn Wire>,
    cut: Pin<Box<WaitForCancellationFutureOwned>>,
    _cuts_when_closed: DropGuard,
    read: BytesRead,
    read_this_turn: usize,
    info: I,
}

/// Counts what a connection has received.
#[derive(Clone, Debug, Default)]
pub(crate) struct BytesRead(Arc<AtomicU64>);

impl BytesRead {
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

impl<I> Socket<I> {
    /// `cut` must be its own, since it is cancelled when the socket closes.
    pub(crate) fn new(wire: Box<dyn Wire>, cut: CancellationToken, read: BytesRead, info: I) -> Socket<I> {
        Socket {
            wire,
            cut: Box::pin(cut.clone().cancelled_owned()),
            _cuts_when_closed: cut.drop_guard(),
            read,
            read_this_turn: 0,
            info,
        }
    }

    fn unless_cut(&mut self, context: &mut Context<'_>) -> io::Result<Pin<&mut dyn Wire>> {
        match self.cut.as_mut().poll(context) {
            Poll::Ready(()) => Err(io::ErrorKind::ConnectionAborted.into()),
            Poll::Pending => Ok(Pin::new(&mut *self.wire)),
        }
    }
}

impl<I: Clone + Send + Sync + 'static> Connected for Socket<I> {
    type ConnectInfo = I;

    fn connect_info(&self) -> I {
        self.info.clone()
    }
}

impl<I: Unpin> AsyncRead for Socket<I> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let (before, this_turn) = (into.filled().len(), std::mem::take(&mut self.read_this_turn));
        if this_turn >= READ_BYTES_PER_TURN {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        match ready!(self.unless_cut(context)?.poll_read(context, into)) {
            // TLS ended without its farewell. HTTP/2 knows by itself whether anything was cut short.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
            result => result?,
        }
        let count = into.filled().len() - before;
        self.read_this_turn = this_turn + count;
        self.read.0.fetch_add(count as u64, Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl<I: Unpin> AsyncWrite for Socket<I> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.unless_cut(context)?.poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.unless_cut(context)?.poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.unless_cut(context)?.poll_shutdown(context)
    }
}

/// Owns a listening socket. Dropping it frees the port at once, whichever task is accepting.
pub(crate) struct Listener(Arc<Mutex<Option<TcpListener>>>);

/// The connections that a [`Listener`] accepts.
pub(crate) struct Accepted {
    node: Arc<str>,
    listener: Arc<Mutex<Option<TcpListener>>>,
    pause: Option<Pin<Box<Sleep>>>,
}

impl Listener {
    /// Starts accepting, for the node of this name.
    pub(crate) fn start(listener: std::net::TcpListener, node: Arc<str>) -> io::Result<(Listener, Accepted)> {
        listener.set_nonblocking(true)?;
        let listener = Arc::new(Mutex::new(Some(TcpListener::from_std(listener)?)));
        Ok((Listener(listener.clone()), Accepted { node, listener, pause: None }))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.0.lock().take();
    }
}

impl Stream for Accepted {
    type Item = (TcpStream, SocketAddr);

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if let Some(pause) = &mut self.pause {
                ready!(pause.as_mut().poll(context));
                self.pause = None;
            }
            let accepted = match &*self.listener.lock() {
                Some(listener) => ready!(listener.poll_accept(context)),
                None => return Poll::Ready(None),
            };
            match accepted {
                Ok(accepted) => return Poll::Ready(Some(accepted)),
                Err(error) => tracing::warn!(node = %self.node, %error, "cannot accept a connection"),
            }
            self.pause = Some(Box::pin(sleep(PAUSE_AFTER_FAILED_ACCEPT)));
        }
    }
}

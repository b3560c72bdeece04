//! Sockets that their owner can close. Tonic closes a connection only once its streams have ended,
//! which a silent or hostile peer can put off for ever.

use parking_lot::Mutex;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Sleep, sleep};
use tokio_stream::Stream;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};
use tonic::transport::server::Connected;

/// Keeps a process that has run out of file descriptors from spinning.
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(50);

/// A TCP stream that fails once it is cut.
pub(crate) struct Socket {
    stream: TcpStream,
    cut: Pin<Box<WaitForCancellationFutureOwned>>,
    read: BytesRead,
}

/// Counts what a connection has received. Each request's extensions hold it.
#[derive(Clone, Debug, Default)]
pub(crate) struct BytesRead(Arc<AtomicU64>);

impl BytesRead {
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

impl Socket {
    pub(super) fn new(stream: TcpStream, cut: &CancellationToken) -> io::Result<Socket> {
        stream.set_nodelay(true)?;
        // A token of its own, so that sockets share no lock.
        Ok(Socket { stream, cut: Box::pin(cut.child_token().cancelled_owned()), read: BytesRead::default() })
    }

    fn unless_cut(&mut self, context: &mut Context<'_>) -> io::Result<Pin<&mut TcpStream>> {
        match self.cut.as_mut().poll(context) {
            Poll::Ready(()) => Err(io::ErrorKind::ConnectionAborted.into()),
            Poll::Pending => Ok(Pin::new(&mut self.stream)),
        }
    }
}

impl Connected for Socket {
    type ConnectInfo = BytesRead;

    fn connect_info(&self) -> BytesRead {
        self.read.clone()
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = into.filled().len();
        ready!(self.unless_cut(context)?.poll_read(context, into))?;
        self.read.0.fetch_add((into.filled().len() - before) as u64, Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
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
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

/// Owns a listening socket. Dropping it frees the port at once, whichever task is accepting.
pub(crate) struct Listener(Arc<Mutex<Option<TcpListener>>>);

/// The connections that a [`Listener`] accepts.
pub(crate) struct Accepted {
    listener: Arc<Mutex<Option<TcpListener>>>,
    cut: CancellationToken,
    pause: Option<Pin<Box<Sleep>>>,
}

impl Listener {
    /// Starts accepting. Every connection fails once `cut` is cancelled.
    pub(crate) fn start(listener: std::net::TcpListener, cut: CancellationToken) -> io::Result<(Listener, Accepted)> {
        listener.set_nonblocking(true)?;
        let listener = Arc::new(Mutex::new(Some(TcpListener::from_std(listener)?)));
        Ok((Listener(listener.clone()), Accepted { listener, cut, pause: None }))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.0.lock().take();
    }
}

impl Stream for Accepted {
    type Item = io::Result<Socket>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if let Some(pause) = &mut self.pause {
            ready!(pause.as_mut().poll(context));
            self.pause = None;
        }
        let accepted = match &*self.listener.lock() {
            Some(listener) => ready!(listener.poll_accept(context)),
            None => return Poll::Ready(None),
        };
        if let Err(error) = &accepted {
            tracing::warn!(%error, "cannot accept a connection");
            self.pause = Some(Box::pin(sleep(PAUSE_AFTER_FAILED_ACCEPT)));
        }
        Poll::Ready(Some(accepted.and_then(|(stream, _)| Socket::new(stream, &self.cut))))
    }
}

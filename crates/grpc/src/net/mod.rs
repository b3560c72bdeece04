//! Connections: addresses, sockets, and the HTTP/2 settings of both ends.

mod address;
mod security;
mod socket;

pub use address::BadAddress;
pub use security::{PlainTextRefused, Security};

pub(crate) use address::Address;
pub(crate) use socket::{BytesRead, Listener};

use hyper_util::rt::TokioIo;
use regnal_replica::MAX_PACKET_BYTES;
use socket::Socket;
use std::{error::Error, future::ready, io, time::Duration};
use tokio::net::{TcpStream, lookup_host};
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::transport::{Channel, Endpoint, Server};

/// The largest gRPC message: the largest packet, request or response, with room for its envelope.
pub(crate) const MAX_MESSAGE_BYTES: usize = MAX_PACKET_BYTES + 1024;

const STREAM_WINDOW: u32 = 16 << 20;
/// More than one stream's, so that a stream that is not being read does not stall the others.
const CONNECTION_WINDOW: u32 = 2 * STREAM_WINDOW;
const FRAME_BYTES: u32 = 1 << 20;
const STREAMS_PER_CONNECTION: u32 = 4096;
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(5);
const KEEPALIVE_TIMEOUT: Duration = Duration::from_secs(10);
/// For each IP address that a name resolves to.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) type BoxError = Box<dyn Error + Send + Sync>;

/// One TCP connection. It never reconnects, and closes at once when dropped.
pub(crate) struct Connection {
    pub(crate) channel: Channel,
    _cut: DropGuard,
}

/// Resolves `address` afresh, and connects to the first IP address that answers.
pub(crate) async fn connect(address: &Address, security: &Security) -> Result<Connection, BoxError> {
    let cut = CancellationToken::new();
    let mut socket = Some(TokioIo::new(Socket::new(connect_tcp(address, security).await?, &cut)?));
    let _cut = cut.drop_guard();
    let connector = tower::service_fn(move |_| ready(socket.take().ok_or("the connection has closed")));
    let endpoint = Endpoint::from_shared(format!("http://{address}"))?
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(FRAME_BYTES)
        .http2_keep_alive_interval(KEEPALIVE_INTERVAL)
        .keep_alive_timeout(KEEPALIVE_TIMEOUT);
    Ok(Connection { channel: endpoint.connect_with_connector(connector).await?, _cut })
}

async fn connect_tcp(address: &Address, security: &Security) -> Result<TcpStream, BoxError> {
    let mut failure: BoxError = "the name has no IP address".into();
    for resolved in lookup_host(address.as_str()).await? {
        let attempt = async {
            security.permit(resolved)?;
            let connected = tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(resolved)).await;
            Ok(connected.map_err(io::Error::from)??)
        };
        match attempt.await {
            Ok(stream) => return Ok(stream),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

/// A server with the same settings as [`connect`].
pub(crate) fn server() -> Server {
    Server::builder()
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(FRAME_BYTES)
        .max_concurrent_streams(STREAMS_PER_CONNECTION)
        .http2_keepalive_interval(Some(KEEPALIVE_INTERVAL))
        .http2_keepalive_timeout(Some(KEEPALIVE_TIMEOUT))
}

/// The innermost cause of an error. The outer ones say only "transport error".
pub(crate) fn root_cause(mut error: &(dyn Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    match error.downcast_ref::<tonic::Status>() {
        Some(status) if status.message().is_empty() => status.code().description().to_owned(),
        Some(status) => status.message().to_owned(),
        None => error.to_string(),
    }
}

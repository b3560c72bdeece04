//! Connections: addresses, sockets, and the HTTP/2 settings of both ends.

mod address;
mod dialer;
mod security;
mod socket;
mod tls;

pub use address::BadAddress;
pub use security::{PlainTextRefused, Security};
pub use tls::{Principal, Rank, Tls, TlsError, TlsFiles};

pub(crate) use address::Address;
pub(crate) use dialer::{Connection, Dialer};
pub(crate) use socket::{BytesRead, Listener, Socket, Wire};
pub(crate) use tls::Chain;

use regnal_replica::MAX_PACKET_BYTES;
use std::{error::Error, time::Duration};
use tonic::transport::Server;

/// The largest gRPC message: the largest packet, request or response, with room for its envelope.
pub(crate) const MAX_MESSAGE_BYTES: usize = MAX_PACKET_BYTES + 1024;

const STREAM_WINDOW: u32 = 16 << 20;
/// More than one stream's, so that a stream that is not being read does not stall the others.
const CONNECTION_WINDOW: u32 = 2 * STREAM_WINDOW;
const FRAME_BYTES: u32 = 1 << 20;
const STREAMS_PER_CONNECTION: u32 = 4096;
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(5);
const KEEPALIVE_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) type BoxError = Box<dyn Error + Send + Sync>;

/// A server with the same settings as a [`Dialer`].
pub(crate) fn server() -> Server {
    Server::builder()
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(FRAME_BYTES)
        .max_concurrent_streams(STREAMS_PER_CONNECTION)
        // By default, 21 calls that are cancelled before they are read close their whole connection.
        .http2_max_pending_accept_reset_streams(Some(STREAMS_PER_CONNECTION as usize))
        // Tonic's default is no limit, whatever its docs say.
        .http2_max_local_error_reset_streams(Some(STREAMS_PER_CONNECTION as usize))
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

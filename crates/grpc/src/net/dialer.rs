//! Making connections.

use super::socket::{BytesRead, Socket, Wire};
use super::{Address, BoxError, Principal, Security};
use super::{CONNECTION_WINDOW, FRAME_BYTES, KEEPALIVE_INTERVAL, KEEPALIVE_TIMEOUT, STREAM_WINDOW};
use futures_util::future::BoxFuture;
use hyper_util::rt::TokioIo;
use std::{future::ready, io, net::SocketAddr, sync::Arc, time::Duration};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::transport::{Channel, Endpoint};

/// For each IP address that a name resolves to.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const TLS_TIMEOUT: Duration = Duration::from_secs(2);

/// Finds the IP addresses of a `host:port`.
pub(crate) type Resolver = Arc<dyn Fn(String) -> BoxFuture<'static, io::Result<Vec<SocketAddr>>> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Dialer {
    pub(crate) security: Security,
    pub(crate) resolver: Resolver,
}

/// One TCP connection. It never reconnects, and closes at once when dropped.
pub(crate) struct Connection {
    pub(crate) channel: Channel,
    /// Under TLS, the node that answered.
    pub(crate) node: Option<Principal>,
    _cut: DropGuard,
}

impl Dialer {
    pub(crate) fn new(security: Security) -> Dialer {
        Dialer { security, resolver: Arc::new(|address| Box::pin(async { Ok(lookup_host(address).await?.collect()) })) }
    }

    /// A node that takes plain text off loopback has been told to, so its clients need not be.
    pub(crate) fn for_client(tls: Option<&super::Tls>) -> Dialer {
        Dialer::new(tls.cloned().map_or(Security::Insecure, Security::Tls))
    }

    /// Resolves `address` afresh, and connects to the first IP address that answers.
    pub(crate) async fn connect(&self, address: &Address) -> Result<Connection, BoxError> {
        let mut reached = Err("the name has no IP address".into());
        for resolved in (self.resolver)(address.to_string()).await? {
            reached = self.reach(address, resolved).await;
            if reached.is_ok() {
                break;
            }
        }
        let ((wire, node), cut) = (reached?, CancellationToken::new());
        let mut socket = Some(TokioIo::new(Socket::new(wire, cut.clone(), BytesRead::default(), ())));
        let _cut = cut.drop_guard();
        let connector = tower::service_fn(move |_| ready(socket.take().ok_or("the connection has closed")));
        let endpoint = Endpoint::from_shared(format!("http://{address}"))?
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(FRAME_BYTES)
            .http2_keep_alive_interval(KEEPALIVE_INTERVAL)
            .keep_alive_timeout(KEEPALIVE_TIMEOUT);
        Ok(Connection { channel: endpoint.connect_with_connector(connector).await?, node, _cut })
    }

    /// Why the first call on a connection failed. In plain text, a node's TLS alert looks like any broken frame.
    pub(crate) fn explain(&self, status: &tonic::Status) -> String {
        let cause = super::root_cause(status);
        let is_nodes_word = std::error::Error::source(status).is_none();
        if is_nodes_word || self.security.tls().is_some() { cause } else { format!("{cause} (does it need TLS?)") }
    }

    async fn reach(&self, address: &Address, at: SocketAddr) -> Result<(Box<dyn Wire>, Option<Principal>), BoxError> {
        self.security.permit(at)?;
        let tcp = timeout(CONNECT_TIMEOUT, TcpStream::connect(at)).await.map_err(io::Error::from)??;
        tcp.set_nodelay(true)?;
        let Some(tls) = self.security.tls() else { return Ok((Box::new(tcp), None)) };
        let secured = timeout(TLS_TIMEOUT, tls.keys().connect(tcp, address)).await;
        let (stream, node) = secured.map_err(|_| "it accepted the connection and did not answer")??;
        Ok((Box::new(stream), Some(node)))
    }
}

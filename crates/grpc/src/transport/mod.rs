//! Packets between nodes: one long-lived stream, on a connection of its own, for each peer and lane.

mod inbound;
mod link;
mod links;
mod queue;
mod server;

use crate::net::{Address, BadAddress, PlainTextRefused, Security};
use crate::serve::Services;
use links::{Links, SWEEP_INTERVAL};
use parking_lot::Mutex;
use regnal_node::transport::{Inbox, Transport};
use regnal_replica::Packet;
use server::Server;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::{Arc, Weak};
use std::{io, pin::Pin, time::Duration};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

/// How often the receiving end of a link reports what it has received.
const PULSE_INTERVAL: Duration = Duration::from_millis(250);
/// How long queued packets and calls in progress get to finish when the transport closes.
const CLOSING_GRACE: Duration = Duration::from_millis(250);
const ADDRESS_KEY: &str = "regnal-address";

/// The [`Transport`] over gRPC, and the server on the node's port.
pub struct GrpcTransport {
    address: SocketAddr,
    links: Arc<Mutex<Links>>,
    closing: CancellationToken,
    /// Until it starts.
    bound: Option<(TcpListener, watch::Sender<Option<Routes>>)>,
    running: Option<(Server, tokio::runtime::Handle)>,
}

/// Why a node cannot listen.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BindError {
    /// The address is malformed.
    #[error(transparent)]
    Address(#[from] BadAddress),
    /// The address is open to other machines, and nothing would protect it.
    #[error(transparent)]
    PlainText(#[from] PlainTextRefused),
    /// The system refused, as it does when the port is in use.
    #[error("cannot listen on {address}: {cause}")]
    System {
        /// The address.
        address: String,
        /// What the system said.
        cause: io::Error,
    },
}

impl GrpcTransport {
    /// Takes the port at `address`, such as `127.0.0.1:7001`. Connections wait until the node starts.
    pub fn bind(address: &str, security: Security) -> Result<GrpcTransport, BindError> {
        let address: Address = address.parse()?;
        let system = |cause| BindError::System { address: address.to_string(), cause };
        let resolved: Vec<SocketAddr> = address.as_str().to_socket_addrs().map_err(system)?.collect();
        resolved.iter().try_for_each(|&resolved| security.permit(resolved))?;
        let mut bound = Err(io::Error::other("the name has no IP address"));
        for resolved in resolved {
            bound = TcpListener::bind(resolved);
            // A port that is in use must not send a second node to the name's other address.
            if bound.as_ref().err().is_none_or(|error| error.kind() == io::ErrorKind::AddrInUse) {
                break;
            }
        }
        GrpcTransport::from_listener(bound.map_err(system)?, security)
    }

    /// Uses a socket that is already listening.
    pub fn from_listener(listener: TcpListener, security: Security) -> Result<GrpcTransport, BindError> {
        let system = |cause| BindError::System { address: "the given socket".to_owned(), cause };
        let address = listener.local_addr().map_err(system)?;
        security.permit(address)?;
        Ok(GrpcTransport {
            address,
            links: Arc::new(Mutex::new(Links::new(security))),
            closing: CancellationToken::new(),
            bound: Some((listener, watch::Sender::new(None))),
            running: None,
        })
    }

    /// Where it listens.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// The way to serve clients on this port once the node runs. Without it, only peers are served.
    ///
    /// # Panics
    /// If the transport has been started.
    pub fn services(&self) -> Services {
        let (_, routes) = self.bound.as_ref().expect("services are taken before the transport starts");
        Services::new(routes.clone(), self.closing.clone())
    }
}

impl Transport for GrpcTransport {
    fn start(&mut self, inbox: Arc<dyn Inbox>) {
        let (listener, routes) = self.bound.take().expect("a transport is started once");
        let server = Server::start(listener, inbox, routes.subscribe(), self.closing.clone());
        self.running = Some((server.expect("the runtime takes a listening socket"), tokio::runtime::Handle::current()));
        tokio::spawn(self.closing.clone().run_until_cancelled_owned(sweep(Arc::downgrade(&self.links))));
    }

    fn send(&mut self, address: &Arc<str>, packet: Packet) {
        if let Some((_, runtime)) = &self.running {
            self.links.lock().send(address, packet, runtime);
        }
    }

    fn close(mut self: Box<Self>) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        let mut links = self.links.lock().close();
        let Some((server, _)) = self.running.take() else { return Box::pin(async {}) };
        Box::pin(async move {
            let sent = async { while links.join_next().await.is_some() {} };
            let _ = tokio::time::timeout(CLOSING_GRACE, async { tokio::join!(sent, server.close()) }).await;
        })
    }
}

async fn sweep(links: Weak<Mutex<Links>>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let Some(links) = links.upgrade() else { return };
        links.lock().sweep();
    }
}

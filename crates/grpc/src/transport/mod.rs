//! Packets between nodes: one long-lived stream, on a connection of its own, for each peer and lane.

mod addressee;
mod inbound;
mod link;
mod links;
mod queue;
mod server;

use crate::net::{Address, BadAddress, Dialer, PlainTextRefused, Security};
use crate::port::{Gate, PortLimits};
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
    dialer: Dialer,
    limits: PortLimits,
    closing: CancellationToken,
    /// Until it starts.
    bound: Option<(TcpListener, watch::Sender<Option<Routes>>)>,
    running: Option<(Server, Arc<Mutex<Links>>, tokio::runtime::Handle)>,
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
            dialer: Dialer::new(security),
            limits: PortLimits::default(),
            closing: CancellationToken::new(),
            bound: Some((listener, watch::Sender::new(None))),
            running: None,
        })
    }

    /// The same transport, with other limits on its callers.
    pub fn with_limits(self, limits: PortLimits) -> GrpcTransport {
        GrpcTransport { limits, ..self }
    }

    /// The same transport, which asks `resolve` and not the system where a peer's `host:port` is, each time
    /// that it connects.
    pub fn with_resolver<F>(mut self, resolve: impl Fn(String) -> F + Send + Sync + 'static) -> GrpcTransport
    where
        F: Future<Output = io::Result<Vec<SocketAddr>>> + Send + 'static,
    {
        self.dialer.resolver = Arc::new(move |address| Box::pin(resolve(address)));
        self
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
        let gate = Gate::new(inbox.own_name(), self.address.port(), self.dialer.security.tls().cloned(), self.limits);
        let server = Server::start(listener, gate, inbox.clone(), routes.subscribe(), self.closing.clone());
        let links = Arc::new(Mutex::new(Links::new(self.dialer.clone(), inbox)));
        tokio::spawn(self.closing.clone().run_until_cancelled_owned(sweep(Arc::downgrade(&links))));
        let server = server.expect("the runtime takes a listening socket");
        self.running = Some((server, links, tokio::runtime::Handle::current()));
    }

    fn send(&mut self, address: &Arc<str>, packet: Packet) {
        if let Some((_, links, runtime)) = &self.running {
            links.lock().send(address, packet, runtime);
        }
    }

    fn close(mut self: Box<Self>) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        let Some((server, links, _)) = self.running.take() else { return Box::pin(async {}) };
        let mut links = links.lock().close();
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

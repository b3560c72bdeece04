//! The server on a node's port.

use super::inbound::Inbound;
use crate::generated::peer_service_server::PeerServiceServer;
use crate::net::{self, Listener, MAX_MESSAGE_BYTES};
use crate::port::{self, Admitted, Gate};
use regnal_node::transport::Inbox;
use std::{convert::Infallible, io, net::TcpListener, sync::Arc};
use tokio::{sync::watch, task::JoinHandle};
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::{Status, body::Body, codegen::http, service::Routes};
use tower::ServiceExt;

/// The services other than the peers' own. They come later, since they need the running node.
type LateRoutes = watch::Receiver<Option<Routes>>;

/// Dropping it frees the port and cuts every connection.
pub(super) struct Server {
    listener: Listener,
    closing: DropGuard,
    cut: DropGuard,
    task: JoinHandle<Result<(), tonic::transport::Error>>,
}

impl Server {
    pub(super) fn start(
        listener: TcpListener,
        gate: Gate,
        inbox: Arc<dyn Inbox>,
        routes: LateRoutes,
        closing: CancellationToken,
    ) -> io::Result<Server> {
        let cut = CancellationToken::new();
        let (listener, accepted) = Listener::start(listener, inbox.own_name())?;
        let accepted = gate.screen(accepted, cut.clone());
        let peers = PeerServiceServer::new(Inbound::new(inbox, closing.clone()));
        let peers = peers.max_decoding_message_size(MAX_MESSAGE_BYTES);
        let service = tower::service_fn(move |request| route(request, peers.clone(), routes.clone()));
        let shutdown = closing.clone().cancelled_owned();
        let task = tokio::spawn(net::server().serve_with_incoming_shutdown(service, accepted, shutdown));
        Ok(Server { listener, closing: closing.drop_guard(), cut: cut.drop_guard(), task })
    }

    /// Frees the port, and lets calls in progress finish for as long as this is awaited.
    pub(super) async fn close(self) {
        let Server { listener, closing, cut: _cut, task } = self;
        drop((closing, listener));
        let _ = task.await;
    }
}

async fn route(
    mut request: http::Request<Body>,
    peers: PeerServiceServer<Inbound>,
    mut routes: LateRoutes,
) -> Result<http::Response<Body>, Infallible> {
    let meter = match port::admit(&mut request) {
        Ok(Admitted::Caller(meter)) => meter,
        Ok(Admitted::Peer) => return peers.oneshot(request).await,
        Err(refusal) => return Ok(refusal.into_http()),
    };
    let routes = routes.wait_for(Option::is_some).await.ok().and_then(|routes| routes.clone());
    match routes {
        Some(routes) => Ok(meter.fit_response(routes.oneshot(request).await?)),
        None => Ok(Status::unimplemented("this node serves only its peers").into_http()),
    }
}

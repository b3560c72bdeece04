//! The services for clients and operators.

mod admin;
mod attempts;

use crate::generated::admin_service_server::AdminServiceServer;
use crate::generated::client_service_server::ClientServiceServer;
use crate::net::MAX_MESSAGE_BYTES;
use regnal_node::RawNode;
use regnal_replica::wire::{Convert, proto};
use regnal_replica::{Cause, Request, Response};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

/// Puts services on a node's port. They need the running node, and the node needs its transport first:
///
/// ```
/// # use regnal_grpc::{GrpcTransport, Routes, Security};
/// # use regnal_replica::{Config, machine::StateMachine, store::LogStore};
/// # use regnal_node::Node;
/// # async fn start(config: Config, machine: impl StateMachine, store: impl LogStore)
/// # -> Result<(), Box<dyn std::error::Error>> {
/// let transport = GrpcTransport::bind("127.0.0.1:7001", Security::default())?;
/// let services = transport.services();
/// let node = Node::start_with(config, machine, store, transport).await?;
/// services.serve(node.raw(), Routes::default());
/// # Ok(()) }
/// ```
///
/// Calls that arrive in between wait.
#[derive(Debug)]
#[must_use = "clients are served only after `serve`"]
pub struct Services {
    routes: watch::Sender<Option<Routes>>,
    closing: CancellationToken,
}

impl Services {
    pub(crate) fn new(routes: watch::Sender<Option<Routes>>, closing: CancellationToken) -> Services {
        Services { routes, closing }
    }

    /// Serves remote clients, the admin service and `own` services until the node stops.
    ///
    /// A service of yours that holds a `Node` keeps it running, so stop that node with `shutdown`.
    pub fn serve(self, node: &RawNode, own: Routes) {
        let clients = ClientServiceServer::new(attempts::Clients { node: node.clone(), closing: self.closing });
        let routes = own
            .add_service(clients.max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(AdminServiceServer::new(admin::Admin(node.clone())));
        self.routes.send_replace(Some(routes.prepare()));
    }
}

/// Hands a request to the node at once. Gives its weight, and a future of its response.
fn attempt(
    node: &RawNode,
    kind: Option<proto::request::Kind>,
) -> (usize, impl Future<Output = proto::Response> + use<>) {
    let request = Request::from_proto(proto::Request { kind });
    let weight = request.as_ref().map_or(0, Request::weight);
    let attempt = request.map(|request| node.attempt(request));
    let response = async move {
        match attempt {
            Ok(response) => response.await.to_proto(),
            Err(error) => Response::Refused(Cause::Invalid(error.to_string())).to_proto(),
        }
    };
    (weight, response)
}

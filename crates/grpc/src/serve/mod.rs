//! The services for clients and operators.

mod admin;
mod attempts;
mod backlog;
mod health;
mod pace;
mod reflection;

pub use reflection::BadDescriptors;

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
    reflection: Routes,
}

impl Services {
    pub(crate) fn new(routes: watch::Sender<Option<Routes>>, closing: CancellationToken) -> Services {
        Services { routes, closing, reflection: reflection::routes(&[]).expect("our own descriptors can be read") }
    }

    /// Describes your own services to tools that use reflection. Each item is an encoded `FileDescriptorSet`.
    pub fn reflect(self, descriptors: &[&[u8]]) -> Result<Services, BadDescriptors> {
        Ok(Services { reflection: reflection::routes(descriptors)?, ..self })
    }

    /// Serves remote clients, the admin service, health, reflection and `own` services until the node stops.
    /// A health or reflection service among your own replaces the library's.
    ///
    /// A service of yours that holds a `Node` keeps it running, so stop that node with `shutdown`.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn serve(self, node: &RawNode, own: Routes) {
        let Services { routes, closing, reflection } = self;
        let clients = ClientServiceServer::new(attempts::Clients::new(node.clone(), closing.clone()));
        let (reporter, health) = tonic_health::server::health_reporter();
        let ours = reflection
            .add_service(health)
            .add_service(clients.max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(AdminServiceServer::new(admin::Admin(node.clone())));
        let all = Routes::from(own.into_axum_router().fallback_service(ours.prepare())).prepare();
        let node = node.clone();
        tokio::spawn(async move {
            // The reporter starts out saying that all is well.
            health::report_starting(&reporter).await;
            routes.send_replace(Some(all));
            health::report(node, reporter, closing).await;
        });
    }
}

fn decode(kind: Option<proto::request::Kind>) -> Result<Request, Cause> {
    Request::from_proto(proto::Request { kind }).map_err(|error| Cause::Invalid(error.to_string()))
}

/// Hands a request to the node, and gives its response.
async fn attempt(node: &RawNode, kind: Option<proto::request::Kind>) -> proto::Response {
    match decode(kind) {
        Ok(request) => node.attempt(request).await.to_proto(),
        Err(cause) => Response::Refused(cause).to_proto(),
    }
}

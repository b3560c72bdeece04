//! Regnal over gRPC: the transport between nodes, the services on a node's port, and the remote client.

mod net;
#[allow(unreachable_pub)]
#[rustfmt::skip]
mod services;
mod transport;

pub use net::{BadAddress, PlainTextRefused, Security};
pub use transport::{BindError, GrpcTransport};

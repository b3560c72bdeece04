//! Regnal over gRPC: the [transport](GrpcTransport) between nodes, the [services](Services) on a node's
//! port, and the remote [`Client`].

mod client;
mod codes;
#[allow(unreachable_pub)]
#[rustfmt::skip]
mod generated;
mod handshake;
mod net;
mod port;
mod serve;
mod transport;

pub use client::{AnyMachine, Client, ClientOptions, Endpoints, StatusError, fetch_status, fetch_status_with};
pub use client::{fetch_backup, take_snapshot};
pub use codes::{read_error_status, write_error_status};
pub use net::{BadAddress, PlainTextRefused, Principal, Rank, Security, Tls, TlsError, TlsFiles};
pub use port::PortLimits;
pub use serve::{BadDescriptors, Services};
pub use tonic::service::Routes;
pub use transport::{BindError, GrpcTransport};

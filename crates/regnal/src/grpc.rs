//! For services of your own on a node's port, and for tools that look at nodes.

pub use regnal_grpc::{
    BadAddress, BadDescriptors, BindError, GrpcTransport, PlainTextRefused, PortLimits, Principal, Rank, Routes,
    Security, Services, StatusError, Tls, TlsError, TlsFiles, fetch_status, fetch_status_with, read_error_status,
    write_error_status,
};

use crate::{ConfigError, Endpoints, Peer};
use std::net::SocketAddr;

/// Refuses a peer whose address no other node could connect to. Host names are not looked up: they may
/// come to exist later.
pub fn check_peer(Peer { name, address }: &Peer) -> Result<(), ConfigError> {
    let refusal = |why: &dyn std::fmt::Display| ConfigError(format!("the address of {name} is of no use: {why}"));
    address.parse::<Endpoints>().map_err(|error| refusal(&error))?;
    if address.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_unspecified()) {
        return Err(refusal(&format_args!("nobody can connect to {address}; to listen there, set `listen`")));
    }
    if address.rsplit(':').next().is_some_and(|port| port.parse() == Ok(0_u16)) {
        return Err(refusal(&"nobody can connect to port 0"));
    }
    Ok(())
}

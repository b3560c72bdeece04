//! Who gets in at a node's port, what they may call, and how much they may hold.

mod access;
mod budget;
mod gate;
mod meter;
mod seats;

pub(crate) use access::{Admitted, admit};
pub(crate) use budget::{Account, Charge};
pub(crate) use gate::{Gate, Visitor};

use std::time::Duration;

/// What bounds the callers on a node's port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PortLimits {
    /// The most connections of clients. Peers and operators have room of their own. The default is 4096.
    pub max_connections: usize,
    /// The most bytes of requests and responses that are held for all clients together. Past half of this, calls
    /// are refused to those that hold more than an equal share. Past all of it, whoever holds most is cut off.
    /// The default is 256 MiB.
    pub max_client_bytes: usize,
    /// How long a new connection gets for its TLS handshake and HTTP/2 preface. The default is 5 s.
    pub handshake_timeout: Duration,
}

impl Default for PortLimits {
    fn default() -> PortLimits {
        PortLimits { max_connections: 4096, max_client_bytes: 256 << 20, handshake_timeout: Duration::from_secs(5) }
    }
}

/// Counts something that the node at `port` turned away.
fn refusals(port: u16, cause: &'static str) -> metrics::Counter {
    let labels = [("port", port.to_string()), ("cause", cause.into())];
    metrics::counter!(description: "Connections and calls that were turned away", "regnal_refusals_total", &labels)
}

//! How packets get from one node to another.

pub mod conformance;
mod faulty;
mod memory;

pub use faulty::{Faults, Faulty, Harm, Lanes, Rule};
pub use memory::{MemoryNetwork, MemoryTransport};

use regnal_core::NodeId;
use regnal_replica::Packet;
use std::{pin::Pin, sync::Arc};

/// Carries one node's packets.
///
/// It may lose, repeat, delay and reorder them, but must not alter them. It should keep each
/// [lane](regnal_replica::Lane) in order, and must not let the bulk lane or one peer delay the rest.
///
/// [`Wire`](regnal_replica::wire::Wire) turns a packet into at most
/// [`MAX_PACKET_BYTES`](regnal_replica::MAX_PACKET_BYTES) bytes and back, and [`Packet::weight`] says what it
/// counts for in a queue. Every method is called on a tokio runtime. Check yours with [`conformance`].
pub trait Transport: Send + 'static {
    /// Begins to deliver to `inbox`. It is called once, before any send.
    fn start(&mut self, inbox: Arc<dyn Inbox>);

    /// Queues a packet for whoever is at `address`. It never waits: if the queue is full, it drops.
    fn send(&mut self, address: &Arc<str>, packet: Packet);

    /// Gives queued packets a moment to leave, closes every link and frees this node's address.
    /// Dropping the transport does the same without waiting.
    fn close(self: Box<Self>) -> Pin<Box<dyn Future<Output = ()> + Send>>;
}

impl Transport for Box<dyn Transport> {
    fn start(&mut self, inbox: Arc<dyn Inbox>) {
        (**self).start(inbox);
    }

    fn send(&mut self, address: &Arc<str>, packet: Packet) {
        (**self).send(address, packet);
    }

    fn close(self: Box<Self>) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        (*self).close()
    }
}

/// Where a transport puts what arrives. No call waits.
pub trait Inbox: Send + Sync {
    /// A packet arrived. If the node is too far behind, it is dropped.
    fn deliver(&self, packet: Packet);

    /// The newest connection on which `peer` sent control packets has closed, so it may be dead.
    /// This only makes elections start sooner, and a transport need not report it.
    fn link_closed(&self, peer: NodeId);

    /// Packets cannot be sent to `address`. The node's status shows the latest `cause`, for its operator.
    fn link_failed(&self, _address: &str, _cause: &str) {}

    /// The name of a member, for a transport that checks who answers before it sends. An inbox that wraps
    /// another must pass this on, as it should [`link_failed`](Self::link_failed).
    fn name_of(&self, _member: NodeId) -> Option<Arc<str>> {
        None
    }

    /// This node's name, for the transport's log. An inbox that wraps another should pass this on.
    fn own_name(&self) -> Arc<str> {
        Arc::default()
    }
}

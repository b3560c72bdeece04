//! Keeps packets for one member from going to another that answers at its address.

use crate::Principal;
use regnal_core::NodeId;
use regnal_node::transport::Inbox;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Whoever is at the other end of one connection.
pub(super) struct Addressee {
    address: Arc<str>,
    /// Unknown in plain text.
    node: Option<Principal>,
    inbox: Arc<dyn Inbox>,
    withheld: AtomicU64,
}

impl Addressee {
    pub(super) fn new(address: Arc<str>, node: Option<Principal>, inbox: Arc<dyn Inbox>) -> Addressee {
        Addressee { address, node, inbox, withheld: AtomicU64::new(0) }
    }

    /// Whether a packet for `to` may go. It is judged alone, since one that is sent to a member that used to be
    /// here must not close the link to the one that is here now.
    pub(super) fn may_have(&self, to: Option<NodeId>) -> bool {
        let (Some(node), Some(to)) = (&self.node, to) else { return true };
        let Some(Err(why)) = self.inbox.name_of(to).map(|name| node.check_node(&name)) else { return true };
        if self.withheld.fetch_add(1, Relaxed) == 0 {
            tracing::warn!(node = %self.inbox.own_name(), address = &*self.address, cause = why, "cannot reach a peer");
        }
        self.inbox.link_failed(&self.address, &why);
        false
    }

    /// How many packets have not been let go.
    pub(super) fn withheld(&self) -> u64 {
        self.withheld.load(Relaxed)
    }
}

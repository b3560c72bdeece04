use super::{Inbox, Transport};
use parking_lot::RwLock;
use regnal_core::NodeId;
use regnal_replica::Packet;
use std::{collections::BTreeMap, pin::Pin, sync::Arc};

type Inboxes = BTreeMap<Arc<str>, Arc<dyn Inbox>>;

/// Connects nodes within one process.
#[derive(Clone, Default)]
pub struct MemoryNetwork {
    inboxes: Arc<RwLock<Inboxes>>,
}

/// One node's end of a [`MemoryNetwork`].
pub struct MemoryTransport {
    network: MemoryNetwork,
    address: Arc<str>,
    inbox: Option<Arc<dyn Inbox>>,
    /// Who has been sending from here.
    sender: Option<NodeId>,
}

impl MemoryNetwork {
    /// A transport that receives what is sent to `address`, which may be any text.
    pub fn transport(&self, address: &str) -> MemoryTransport {
        MemoryTransport { network: self.clone(), address: address.into(), inbox: None, sender: None }
    }
}

impl Transport for MemoryTransport {
    fn start(&mut self, inbox: Arc<dyn Inbox>) {
        self.network.inboxes.write().insert(self.address.clone(), inbox.clone());
        self.inbox = Some(inbox);
    }

    fn send(&mut self, address: &Arc<str>, packet: Packet) {
        self.sender = Some(packet.from.id);
        if let Some(inbox) = self.network.inboxes.read().get(address) {
            inbox.deliver(packet);
        }
    }

    fn close(self: Box<Self>) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(std::future::ready(()))
    }
}

impl Drop for MemoryTransport {
    fn drop(&mut self) {
        let mut inboxes = self.network.inboxes.write();
        // Another transport may have taken the address over.
        if self.inbox.as_ref().zip(inboxes.get(&self.address)).is_some_and(|(ours, there)| Arc::ptr_eq(ours, there)) {
            inboxes.remove(&self.address);
        }
        if let Some(sender) = self.sender {
            inboxes.values().for_each(|inbox| inbox.link_closed(sender));
        }
    }
}

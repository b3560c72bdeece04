use parking_lot::Mutex;
use regnal_core::Body;
use regnal_node::testing::Network;
use regnal_node::transport::{Inbox, MemoryNetwork, Transport};
use regnal_replica::{Content, Packet};
use std::{error::Error, pin::Pin, sync::Arc};

type Filter = Box<dyn FnMut(&mut Packet) -> bool + Send>;

/// A network in memory, on which a test sees every packet that is sent, and may drop or alter it.
#[derive(Clone, Default)]
pub struct Tap {
    network: MemoryNetwork,
    sent: Arc<Mutex<Vec<Packet>>>,
    filter: Arc<Mutex<Option<Filter>>>,
}

struct Tapped(Box<dyn Transport>, Tap);

impl Tap {
    /// From now on, only the packets that `filter` passes are carried.
    pub fn filter(&self, filter: impl FnMut(&mut Packet) -> bool + Send + 'static) {
        *self.filter.lock() = Some(Box::new(filter));
    }

    /// What `pick` makes of each packet that the node `from` has sent, carried or not.
    pub fn sent<T>(&self, from: &str, pick: impl FnMut(&Packet) -> Option<T>) -> Vec<T> {
        self.sent.lock().iter().filter(|packet| *packet.from.name == *from).filter_map(pick).collect()
    }

    /// How many Raft messages of some kind the node `from` has sent.
    pub fn count(&self, from: &str, is_counted: impl Fn(&Body) -> bool) -> usize {
        self.sent(from, |packet| raft_body(packet).is_some_and(&is_counted).then_some(())).len()
    }

    /// Forgets what was sent so far.
    pub fn forget(&self) {
        self.sent.lock().clear();
    }

    /// Delivers a packet that no node sent.
    pub fn inject(&self, address: &Arc<str>, packet: Packet) {
        self.network.transport("tap").send(address, packet);
    }
}

/// The Raft message in a packet, if it has one.
pub fn raft_body(packet: &Packet) -> Option<&Body> {
    if let Content::Raft(message) = &packet.content { Some(&message.body) } else { None }
}

impl Network for Tap {
    fn listen(&mut self, address: Option<&str>) -> Result<(Box<dyn Transport>, String), Box<dyn Error + Send + Sync>> {
        let (transport, address) = self.network.listen(address)?;
        Ok((Box::new(Tapped(transport, self.clone())), address))
    }
}

impl Transport for Tapped {
    fn start(&mut self, inbox: Arc<dyn Inbox>) {
        self.0.start(inbox);
    }

    fn send(&mut self, address: &Arc<str>, mut packet: Packet) {
        self.1.sent.lock().push(packet.clone());
        if self.1.filter.lock().as_mut().is_none_or(|passes| passes(&mut packet)) {
            self.0.send(address, packet);
        }
    }

    fn close(self: Box<Self>) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        self.0.close()
    }
}

//! What a cluster runs on.

use crate::RawNode;
use crate::transport::{MemoryNetwork, Transport};
use regnal_replica::store::{LogStore, MemoryStore, StoreError};
use std::error::Error;
use std::sync::atomic::{AtomicU64, Ordering};

/// Gives each node its transport. The function that [`conformance::check`](crate::transport::conformance::check)
/// takes is one too.
pub trait Network: Send + Sync + 'static {
    /// Makes a transport and gives the address at which it is reached: a new one for `None`, or else the
    /// given one, which an earlier transport has left.
    fn listen(&mut self, address: Option<&str>) -> Result<(Box<dyn Transport>, String), Box<dyn Error + Send + Sync>>;

    /// A node has started at `address`. A network that also serves clients begins to do so here.
    fn serve(&mut self, _address: &str, _node: &RawNode) {}
}

impl<F, T: Transport> Network for F
where
    F: FnMut(Option<&str>) -> Result<(T, String), Box<dyn Error + Send + Sync>> + Send + Sync + 'static,
{
    fn listen(&mut self, address: Option<&str>) -> Result<(Box<dyn Transport>, String), Box<dyn Error + Send + Sync>> {
        self(address).map(|(transport, address)| (Box::new(transport) as _, address))
    }
}

impl Network for MemoryNetwork {
    fn listen(&mut self, address: Option<&str>) -> Result<(Box<dyn Transport>, String), Box<dyn Error + Send + Sync>> {
        // Not counted by the cluster, since several may share a network.
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let address =
            address.map_or_else(|| format!("memory-{}", COUNT.fetch_add(1, Ordering::Relaxed)), str::to_owned);
        Ok((Box::new(self.transport(&address)), address))
    }
}

/// Where one node's store lives, such as a temporary folder. The default is a new, empty one.
pub trait Disk: Default {
    /// Opens the store: a new one the first time, and the same one after that. It is called only once the
    /// store that it last gave is dropped.
    fn open(&self) -> Result<Box<dyn LogStore>, StoreError>;
}

impl Disk for MemoryStore {
    fn open(&self) -> Result<Box<dyn LogStore>, StoreError> {
        Ok(Box::new(self.clone()))
    }
}

//! Starting, stopping, wiping, moving and adding nodes.

use super::{Cluster, Disk, Name, Slot};
use crate::Node;
use crate::transport::{Faulty, Transport};
use regnal_core::Peer;
use regnal_replica::machine::{Interface, Machine};
use regnal_replica::{Change, Config, Fault, Peers, Role};

const NAMES: &str = "abcdefghijklmnopqrstuvwxyz";

impl<M, D> Cluster<M, D> {
    /// Shuts a node down in good order. A leader hands over first.
    pub async fn shut_down(&mut self, name: &str) {
        let result = self.within(&format!("{name} to shut down"), self[name].shutdown()).await;
        self.note_stop(name, result);
    }

    /// Stops a node at once, if it is running. It keeps its disk.
    pub async fn crash(&mut self, name: &str) {
        if let Some(node) = &self.slot(name).node {
            let result = self.within(&format!("{name} to crash"), node.abort()).await;
            self.note_stop(name, result);
        }
    }

    /// Waits for a node to stop by itself, and says why it did.
    pub async fn stopped(&mut self, name: &str) -> Result<(), Fault> {
        let result = self.within(&format!("{name} to stop"), self[name].stopped()).await;
        self.slot_mut(name).node = None;
        result
    }

    /// Stops every node and frees its disk. Panics if one had failed, unless [`stopped`](Self::stopped) said so.
    pub async fn finish(mut self) {
        for name in self.running() {
            self.crash(name).await;
        }
    }

    /// Crashes a node and gives it another disk. Gives back the one that it had.
    pub async fn swap_disk(&mut self, name: &str, disk: D) -> D {
        self.crash(name).await;
        std::mem::replace(&mut self.slot_mut(name).disk, disk)
    }

    fn note_stop(&mut self, name: &str, result: Result<(), Fault>) {
        self.slot_mut(name).node = None;
        result.unwrap_or_else(|fault| panic!("{name} had stopped by itself: {fault}"));
    }

    fn listen(&mut self, name: &str, address: Option<&str>) -> (Box<dyn Transport>, Peer) {
        let listening = self.plan.network.listen(address);
        let (transport, address) = listening.unwrap_or_else(|error| panic!("{name} cannot listen: {error}"));
        (transport, Peer { name: name.into(), address: address.into() })
    }
}

impl<M: Interface + Machine, D: Disk> Cluster<M, D> {
    /// Crashes a node if it is running, and starts it on its disk and address.
    pub async fn restart(&mut self, name: &str) {
        self.try_restart(name).await.unwrap_or_else(|fault| panic!("{name} cannot start: {fault}"));
    }

    /// Like [`restart`](Self::restart), for a start that may be refused.
    pub async fn try_restart(&mut self, name: &str) -> Result<(), Fault> {
        self.crash(name).await;
        let address = self.peer(name).address.clone();
        let (transport, _) = self.listen(name, Some(&address));
        self.start_on(name, transport).await
    }

    /// Restarts a node on an empty disk. It heals by itself, if a majority is left.
    pub async fn wipe(&mut self, name: &str) {
        self.swap_disk(name, D::default()).await;
        self.restart(name).await;
    }

    /// Restarts a node on a new address, and gives that. The membership is left for the test to change.
    pub async fn relocate(&mut self, name: &str) -> Peer {
        self.crash(name).await;
        let (transport, moved) = self.listen(name, None);
        let old = self.config(name);
        let peers = old.peers().iter().map(|peer| if peer.name == moved.name { &moved } else { peer }).cloned();
        let mut config = config_of(name, peers);
        (config.tuning, config.cluster_id) = (old.tuning, old.cluster_id);
        *self.config_mut(name) = config;
        self.start_on(name, transport).await.unwrap_or_else(|fault| panic!("{name} cannot start: {fault}"));
        moved
    }

    /// Starts a new node, adds it to the cluster, and waits until it is a learner. Gives its name.
    pub async fn add(&mut self) -> Name {
        let leader = self.leader().await;
        let name = self.create(1).await[0];
        let change = Change { add: vec![self.peer(name).clone()], ..Change::default() };
        let added = self.within(&format!("{name} to be added"), self[leader].change_members(change)).await;
        added.unwrap_or_else(|error| panic!("{name} cannot be added: {error}"));
        self.wait_for(name, "be a learner", |status| status.role == Role::Learner).await;
        name
    }

    /// Starts new nodes, whose peer list has all nodes so far.
    pub(super) async fn create(&mut self, count: usize) -> Vec<Name> {
        let places = self.slots.len()..self.slots.len().saturating_add(count);
        assert!((1..=NAMES.len()).contains(&places.end), "a test cluster has from 1 to {} nodes", NAMES.len());
        let names: Vec<Name> = places.map(|place| &NAMES[place..=place]).collect();
        let (transports, mut peers): (Vec<_>, Vec<_>) = names.iter().map(|name| self.listen(name, None)).unzip();
        peers.extend(self.slots.values().map(|slot| slot.config.me().clone()));
        for (&name, transport) in names.iter().zip(transports) {
            let mut config = config_of(name, peers.clone());
            config.tuning = self.plan.tuning;
            self.slots.insert(name, Slot { config, node: None, disk: D::default() });
            self.start_on(name, transport).await.unwrap_or_else(|fault| panic!("{name} cannot start: {fault}"));
        }
        names
    }

    async fn start_on(&mut self, name: &str, transport: Box<dyn Transport>) -> Result<(), Fault> {
        let (config, store) = (self.config(name).clone(), self.disk(name).open()?);
        let (address, transport) = (config.me().address.clone(), Faulty::new(transport, name, self.faults().clone()));
        let node = Node::start_with(config, (self.plan.machine)(), store, transport).await?;
        self.plan.network.serve(&address, node.raw());
        self.slot_mut(name).node = Some(node);
        Ok(())
    }
}

fn config_of(name: &str, peers: impl IntoIterator<Item = Peer>) -> Config {
    let config = Peers::new(peers).and_then(|peers| Config::new(name, peers));
    config.unwrap_or_else(|error| panic!("the network gave a bad address: {error}"))
}

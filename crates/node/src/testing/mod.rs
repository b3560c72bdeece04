//! A whole cluster in one process, for tests of your state machine, store or transport.
//!
//! ```
//! use regnal_node::testing::Cluster;
//! use regnal_replica::machine::{Context, Postcard, StateMachine, Whole};
//!
//! #[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
//! struct Counter(u64);
//!
//! impl StateMachine for Counter {
//!     const NAME: &str = "counter";
//!     type Command = u64;
//!     type Reply = u64;
//!     type Query = ();
//!     type Answer = u64;
//!     type Codec = Postcard;
//!     type Snapshot = Whole;
//!
//!     fn apply(&mut self, _: &Context, delta: u64) -> u64 {
//!         self.0 = self.0.saturating_add(delta);
//!         self.0
//!     }
//!
//!     fn query(&self, _: ()) -> u64 {
//!         self.0
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let mut cluster = Cluster::builder(Counter::default).start(3).await;
//! cluster["a"].write(2).await.unwrap();
//!
//! let old = cluster.leader().await;
//! cluster.isolate(old);
//! let new = cluster.leader().await;
//! assert_eq!(cluster[new].write(3).await, Ok(5));
//!
//! cluster.heal();
//! cluster.restart(new).await;
//! assert_eq!(cluster[old].read(()).await, Ok(5));
//! cluster.finish().await;
//! # }
//! ```
//!
//! The nodes are real, and run in real time. Whatever waits does so for a minute at most, and then panics
//! with each node's status. To keep a test sound on a slow machine, wait for conditions and never for a
//! time, and allow for a change of leader at any moment, or set an election timeout that rules it out.

mod builder;
mod nodes;
mod parts;
mod waits;

pub use builder::ClusterBuilder;
pub use parts::{Disk, Network};

use crate::Node;
use crate::transport::{Faults, Rule};
use regnal_core::Peer;
use regnal_replica::store::MemoryStore;
use regnal_replica::{Config, Tuning};
use std::{collections::BTreeMap, ops::Index, time::Duration};

/// A node's name. They are given out in order: `"a"`, `"b"`, `"c"` and so on.
pub type Name = &'static str;

/// Nodes that replicate the machine `M` on disks of the kind `D`. `cluster["a"]` is a running node.
///
/// Its methods panic if they cannot do as they are told, since that fails the test.
pub struct Cluster<M, D = MemoryStore> {
    plan: Plan<M>,
    slots: BTreeMap<Name, Slot<M, D>>,
}

/// What nodes are made from.
struct Plan<M> {
    machine: Box<dyn Fn() -> M + Send + Sync>,
    network: Box<dyn Network>,
    faults: Faults,
    tuning: Tuning,
    patience: Duration,
}

struct Slot<M, D> {
    config: Config,
    /// Until the test has stopped it, or has seen it stop.
    node: Option<Node<M>>,
    disk: D,
}

impl<M, D> Cluster<M, D> {
    /// Every node, running or not.
    pub fn names(&self) -> Vec<Name> {
        self.slots.keys().copied().collect()
    }

    /// Every node but one.
    pub fn others(&self, name: &str) -> Vec<Name> {
        self.slots.keys().copied().filter(|&other| other != name).collect()
    }

    /// The nodes that were started, and have not been stopped or seen to stop.
    pub fn running(&self) -> Vec<Name> {
        self.slots.iter().filter(|(_, slot)| slot.node.is_some()).map(|(&name, _)| name).collect()
    }

    /// A node's name and address.
    pub fn peer(&self, name: &str) -> &Peer {
        self.config(name).me()
    }

    /// What a node is started with.
    pub fn config(&self, name: &str) -> &Config {
        &self.slot(name).config
    }

    /// Changes take effect when the node is next started.
    pub fn config_mut(&mut self, name: &str) -> &mut Config {
        &mut self.slot_mut(name).config
    }

    /// A node's disk.
    pub fn disk(&self, name: &str) -> &D {
        &self.slot(name).disk
    }

    /// Steers the links, for faults that the methods below do not cover.
    pub fn faults(&self) -> &Faults {
        &self.plan.faults
    }

    /// Cuts the link from one node to another, in that direction only.
    pub fn cut(&self, from: &str, to: &str) {
        self.faults().add(Rule::cut().from(&self.peer(from).name).to(&self.peer(to).name));
    }

    /// Cuts every link of one node.
    pub fn isolate(&self, name: &str) {
        self.faults().add_all(Rule::isolate(&self.peer(name).name));
    }

    /// Cuts every link between two sides. A node on neither side reaches both.
    pub fn partition(&self, left: &[&str], right: &[&str]) {
        let checked = |side: &[&str]| side.iter().map(|name| self.peer(name).name.clone()).collect::<Vec<_>>();
        self.faults().add_all(Rule::partition(&checked(left), &checked(right)));
    }

    /// Ends every fault of the links.
    pub fn heal(&self) {
        self.faults().heal();
    }

    #[track_caller]
    fn slot(&self, name: &str) -> &Slot<M, D> {
        let Some(slot) = self.slots.get(name) else { panic!("there is no node {name:?}, only {:?}", self.names()) };
        slot
    }

    #[track_caller]
    fn slot_mut(&mut self, name: &str) -> &mut Slot<M, D> {
        self.slot(name);
        self.slots.get_mut(name).expect("it was just found")
    }
}

impl<M, D> Index<&str> for Cluster<M, D> {
    type Output = Node<M>;

    #[track_caller]
    fn index(&self, name: &str) -> &Node<M> {
        let Some(node) = &self.slot(name).node else { panic!("{name} is not running") };
        node
    }
}

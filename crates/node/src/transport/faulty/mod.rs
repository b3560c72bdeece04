//! Faults for any transport.

mod filter;
mod rule;

pub use rule::{Harm, Lanes, Rule};

use super::{Inbox, Transport};
use filter::Filter;
use parking_lot::RwLock;
use regnal_replica::Packet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{pin::Pin, sync::Arc};
use tokio::task::JoinSet;

/// Steers any number of [`Faulty`] transports while they run. Clones share their rules.
#[derive(Clone, Debug, Default)]
pub struct Faults(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    seed: u64,
    rules: RwLock<Vec<Rule>>,
    harmed: AtomicU64,
}

/// Wraps a transport, and cuts, loses, repeats and delays packets as its [`Faults`] say.
///
/// Rules act where a packet arrives, so a cut also takes what was on its way. Wrap every node's
/// transport. Where nodes run in several processes, give each process the same rules.
pub struct Faulty<T> {
    inner: T,
    name: String,
    faults: Faults,
    /// Dropping it ends the task that delivers late packets.
    task: JoinSet<()>,
}

impl Faults {
    /// No faults yet. With the same seed and the same arrivals, chance falls the same way.
    pub fn new(seed: u64) -> Faults {
        Faults(Arc::new(Shared { seed, ..Shared::default() }))
    }

    /// Adds a rule to those in force.
    pub fn add(&self, rule: Rule) {
        self.add_all([rule]);
    }

    /// Adds rules to those in force, all at one moment.
    pub fn add_all(&self, rules: impl IntoIterator<Item = Rule>) {
        let mut rules = rules.into_iter().collect();
        self.0.rules.write().append(&mut rules);
    }

    /// Replaces all the rules, at one moment.
    pub fn set(&self, rules: Vec<Rule>) {
        *self.0.rules.write() = rules;
    }

    /// Removes all the rules. Packets that are already delayed stay so.
    pub fn heal(&self) {
        self.set(Vec::new());
    }

    /// The rules in force.
    pub fn rules(&self) -> Vec<Rule> {
        self.0.rules.read().clone()
    }

    /// How many packets have been dropped, repeated or delayed. It shows that a fault took hold.
    pub fn harmed(&self) -> u64 {
        self.0.harmed.load(Ordering::Relaxed)
    }
}

impl<T: Transport> Faulty<T> {
    /// Wraps the transport of the node called `name`.
    pub fn new(inner: T, name: &str, faults: Faults) -> Faulty<T> {
        Faulty { inner, name: name.into(), faults, task: JoinSet::new() }
    }
}

impl<T: Transport> Transport for Faulty<T> {
    fn start(&mut self, inbox: Arc<dyn Inbox>) {
        let filter = Arc::new(Filter::new(self.name.clone(), self.faults.clone(), inbox));
        self.task.spawn(filter.clone().deliver_late());
        self.inner.start(filter);
    }

    fn send(&mut self, address: &Arc<str>, packet: Packet) {
        self.inner.send(address, packet);
    }

    fn close(self: Box<Self>) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::new(self.inner).close()
    }
}

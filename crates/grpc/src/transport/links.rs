//! The links that are in use.

use super::{link::Link, queue::Queue};
use crate::net::Dialer;
use regnal_core::MAX_MEMBERS;
use regnal_node::transport::Inbox;
use regnal_replica::{Lane, Packet};
use std::{collections::HashMap, sync::Arc, time::Duration};
use tokio::task::{AbortHandle, JoinSet};

const CONTROL_QUEUE_BYTES: usize = 4 << 20;
const BULK_QUEUE_BYTES: usize = 64 << 20;
/// Any packet can name an address to reply to, so their number needs a bound.
const MAX_LINKS: usize = 8 * MAX_MEMBERS;
/// A link is dropped after one to two of these with nothing to send.
pub(super) const SWEEP_INTERVAL: Duration = Duration::from_secs(30);

pub(super) struct Links {
    dialer: Dialer,
    inbox: Arc<dyn Inbox>,
    open: HashMap<(Arc<str>, Lane), Handle>,
    tasks: JoinSet<()>,
    /// How many packets have been sent: the clock by which links age.
    sends: u64,
    sends_at_last_sweep: u64,
}

struct Handle {
    queue: Arc<Queue>,
    task: AbortHandle,
    last_send: u64,
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.queue.close();
    }
}

impl Links {
    pub(super) fn new(dialer: Dialer, inbox: Arc<dyn Inbox>) -> Links {
        Links { dialer, inbox, open: HashMap::new(), tasks: JoinSet::new(), sends: 0, sends_at_last_sweep: 0 }
    }

    pub(super) fn send(&mut self, address: &Arc<str>, packet: Packet, runtime: &tokio::runtime::Handle) {
        let key = (address.clone(), packet.lane());
        self.sends += 1;
        if let Some(link) = self.open.get_mut(&key) {
            link.last_send = self.sends;
            return link.queue.push(packet);
        }
        if self.open.len() == MAX_LINKS {
            self.abort_longest_unused();
        }
        let queue = Arc::new(Queue::new(match key.1 {
            Lane::Control => CONTROL_QUEUE_BYTES,
            Lane::Bulk => BULK_QUEUE_BYTES,
        }));
        queue.push(packet);
        let link = Link::new(address.clone(), key.1, self.dialer.clone(), self.inbox.clone(), queue.clone());
        let task = self.tasks.spawn_on(tracing::Instrument::in_current_span(link.run()), runtime);
        self.open.insert(key, Handle { queue, task, last_send: self.sends });
    }

    /// Closes the links that had nothing to send since the last sweep.
    pub(super) fn sweep(&mut self) {
        let since = std::mem::replace(&mut self.sends_at_last_sweep, self.sends);
        self.open.retain(|_, link| link.last_send > since);
        while self.tasks.try_join_next().is_some() {}
    }

    /// Closes every link. The tasks end when their packets have arrived, or when they are dropped.
    pub(super) fn close(&mut self) -> JoinSet<()> {
        self.open.clear();
        std::mem::take(&mut self.tasks)
    }

    fn abort_longest_unused(&mut self) {
        let oldest = self.open.values().map(|link| link.last_send).min();
        self.open.extract_if(|_, link| Some(link.last_send) == oldest).for_each(|(_, link)| link.task.abort());
        while self.tasks.try_join_next().is_some() {}
    }
}

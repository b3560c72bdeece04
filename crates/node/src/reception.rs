//! What a node and its transport tell each other besides packets.

use crate::driver::Mailbox;
use crate::transport::Inbox;
use parking_lot::Mutex;
use regnal_core::{MAX_MEMBERS, NodeId};
use regnal_replica::{MAX_CAUSE_BYTES, MAX_NAME_BYTES, Packet, PeerError, Status};
use std::{collections::BTreeMap, sync::Arc};
use tokio::{sync::watch, time::Instant};

/// A node's [`Inbox`].
#[derive(Debug)]
pub(crate) struct Reception {
    mailbox: Arc<Mailbox>,
    status: watch::Receiver<Status>,
    /// The latest for each address.
    errors: Mutex<BTreeMap<Arc<str>, Failure>>,
}

/// When, and why.
type Failure = (Instant, Arc<str>);

impl Reception {
    pub(crate) fn new(mailbox: Arc<Mailbox>, status: watch::Receiver<Status>) -> Reception {
        Reception { mailbox, status, errors: Mutex::default() }
    }

    pub(crate) fn peer_errors(&self) -> Vec<PeerError> {
        let errors = self.errors.lock().clone().into_iter();
        errors.map(|(address, (at, cause))| PeerError { address, cause, age: at.elapsed() }).collect()
    }
}

impl Inbox for Reception {
    fn deliver(&self, packet: Packet) {
        self.mailbox.deliver(packet);
    }

    fn link_closed(&self, peer: NodeId) {
        self.mailbox.link_closed(peer);
    }

    fn link_failed(&self, address: &str, cause: &str) {
        // Part of a cause may be a peer's own words, and any packet can name an address.
        let clip = |text: &str, limit| Arc::from(&text[..text.floor_char_boundary(limit)]);
        let mut errors = self.errors.lock();
        errors.insert(clip(address, MAX_NAME_BYTES), (Instant::now(), clip(cause, MAX_CAUSE_BYTES)));
        if errors.len() > MAX_MEMBERS
            && let Some(oldest) = errors.iter().min_by_key(|(_, (at, _))| *at).map(|(address, _)| address.clone())
        {
            errors.remove(&oldest);
        }
    }

    fn name_of(&self, member: NodeId) -> Option<Arc<str>> {
        self.status.borrow().membership.seat(member).map(|seat| seat.member.name.clone())
    }

    fn own_name(&self) -> Arc<str> {
        self.status.borrow().name.clone()
    }
}

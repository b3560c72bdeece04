//! Logs the packets of elections with their Lamport stamps, for the space-time diagram.

use regnal::transport::{Inbox, Packet, Transport};
use regnal_core::{Body, NodeId};
use regnal_replica::Content;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{pin::Pin, sync::Arc};

pub(super) struct Witness {
    inner: Box<dyn Transport>,
    last_sent: Arc<AtomicU64>,
}

struct WitnessedInbox {
    inner: Arc<dyn Inbox>,
    last_sent: Arc<AtomicU64>,
}

/// What an election's packet says, and its term.
fn describe(packet: &Packet) -> Option<(&'static str, u64)> {
    let Content::Raft(message) = &packet.content else { return None };
    let kind = match message.body {
        Body::PreVote { .. } => "pre-vote?",
        Body::PreVoteReply { granted: true } => "pre-vote granted",
        Body::PreVoteReply { granted: false } => "pre-vote refused",
        Body::Vote { .. } => "vote?",
        Body::VoteReply { granted: true } => "vote granted",
        Body::VoteReply { granted: false } => "vote refused",
        _ => return None,
    };
    Some((kind, message.term.0))
}

impl Witness {
    pub(super) fn new(inner: Box<dyn Transport>) -> Witness {
        Witness { inner, last_sent: Arc::default() }
    }
}

impl Transport for Witness {
    fn start(&mut self, inner: Arc<dyn Inbox>) {
        self.inner.start(Arc::new(WitnessedInbox { inner, last_sent: self.last_sent.clone() }));
    }

    fn send(&mut self, address: &Arc<str>, packet: Packet) {
        self.last_sent.store(packet.stamp.0, Relaxed);
        if let Some((kind, term)) = describe(&packet) {
            tracing::debug!(counter = packet.stamp.0, node = &*packet.from.name, kind, term, to = &**address, "sent");
        }
        self.inner.send(address, packet);
    }

    fn close(self: Box<Self>) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        self.inner.close()
    }
}

impl Inbox for WitnessedInbox {
    fn deliver(&self, packet: Packet) {
        if let Some((kind, term)) = describe(&packet) {
            // The replica has yet to merge the stamp. This is the least that its clock can then read.
            let counter = packet.stamp.0.max(self.last_sent.load(Relaxed)) + 1;
            tracing::debug!(counter, kind, term, from = &*packet.from.name, stamp = packet.stamp.0, "received");
        }
        self.inner.deliver(packet);
    }

    fn link_closed(&self, peer: NodeId) {
        self.inner.link_closed(peer);
    }

    fn link_failed(&self, address: &str, cause: &str) {
        self.inner.link_failed(address, cause);
    }

    fn name_of(&self, member: NodeId) -> Option<Arc<str>> {
        self.inner.name_of(member)
    }

    fn own_name(&self) -> Arc<str> {
        self.inner.own_name()
    }
}

//! The rules that are checked at every step, whatever a test is about.

use crate::cluster::Node;
use regnal_core::{Body, Entry, Index, LogPosition, Membership, Message, NodeId, ReadId, Term};
use std::collections::BTreeMap;

#[derive(Debug, Default)]
pub(crate) struct Safety {
    leaders: BTreeMap<Term, NodeId>,
    /// Every entry ever written, with the position before it.
    written: BTreeMap<LogPosition, (LogPosition, Entry)>,
    /// The committed log, with the term in which each entry was committed.
    committed: Vec<(Entry, Term)>,
    /// How much was committed when each read began.
    reads: BTreeMap<ReadId, Index>,
}

impl Safety {
    pub(crate) fn begin_read(&mut self, id: ReadId) {
        self.reads.insert(id, Index(self.committed.len() as u64));
    }

    pub(crate) fn check_read(&mut self, id: ReadId, index: Index) {
        let floor = self.reads.remove(&id).expect("a read is ready only once");
        assert!(index >= floor, "a stale read: at {index}, though {floor} was committed before it began");
    }

    /// Equal positions have equal contents and equal predecessors, and so equal logs behind them.
    pub(crate) fn check_written(&mut self, node: &Node, entries: &[Entry]) {
        for entry in entries {
            let before = node.written.entry(entry.position.index.previous());
            let found = (before.map_or(node.written.base, |before| before.position), entry.clone());
            assert_eq!(*self.written.entry(entry.position).or_insert(found.clone()), found, "logs do not match");
        }
    }

    pub(crate) fn check_applied(&self, node: &Node, entry: &Entry) {
        assert_eq!(entry.position.index, node.applied.last.index.next(), "applied out of order");
        assert!(node.disk.holds(entry), "applied {} ahead of its sync", entry.position);
        let committed = self.committed.get(entry.position.index.0 as usize - 1);
        assert_eq!(committed.map(|(entry, _)| entry), Some(entry), "applied what is not committed");
    }

    /// Checks a node that has just flushed. `membership` was in force when its commit index last could move.
    pub(crate) fn check_state(&mut self, id: NodeId, membership: &Membership, nodes: &BTreeMap<NodeId, Node>) {
        let (log, Some(core)) = (&nodes[&id].written, &nodes[&id].core) else { return };
        let state = core.hard_state();
        for index in self.committed.len() as u64 + 1..=state.commit.0 {
            let entry = log.entry(Index(index)).expect("a committed entry is in the log");
            let is_durable = membership.has_quorum(|voter| nodes[&voter].disk.holds(entry));
            assert!(is_durable, "committed {} before a quorum had synced it", entry.position);
            self.committed.push((entry.clone(), state.term));
        }
        if core.is_leader() {
            assert_eq!(*self.leaders.entry(state.term).or_insert(id), id, "two leaders in term {}", state.term);
        }
        for (entry, term) in &self.committed {
            if entry.position.index <= state.commit || (core.is_leader() && *term <= state.term) {
                assert!(log.holds(entry), "committed entry {} is missing or changed", entry.position);
            }
        }
    }
}

/// Whatever a message promises is on its sender's disk.
pub(crate) fn check_sent(from: NodeId, to: NodeId, node: &Node, message: &Message) {
    let saved = node.disk.hard_state;
    let is_backed = match message.body {
        Body::PreVote { .. } | Body::PreVoteReply { granted: true } => return,
        Body::Vote { .. } => saved.vote == Some(from),
        Body::VoteReply { granted: true } => saved.vote == Some(to),
        Body::Accepted { matched } => match node.written.entry(matched) {
            Some(entry) => node.disk.holds(entry),
            None => matched <= node.written.base.index && matched <= node.disk.last().index,
        },
        _ => true,
    };
    assert!(is_backed && saved.term == message.term, "{message:?} was sent ahead of its sync");
}

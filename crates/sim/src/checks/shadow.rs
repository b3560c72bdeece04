//! What a store holds, and what may be said on the strength of it.

use super::Ledger;
use crate::failure::{Checked, broken, require};
use crate::trace;
use regnal_core::{Body, Index, LogPosition, LogStart, Message, NodeId, Term};
use regnal_replica::store::{Stored, Write};
use regnal_replica::{Allegiance, Ballot, Charter, Content, Packet, Report};
use std::collections::VecDeque;

/// A store's contents after some writes, with the entries' terms in place of the entries.
#[derive(Clone, Debug, Default)]
pub(crate) struct Shadow {
    stored: Stored,
    /// Of each entry after the base.
    terms: VecDeque<Term>,
}

impl Shadow {
    pub(crate) fn stored(&self) -> &Stored {
        &self.stored
    }

    pub(crate) fn id(&self) -> Option<NodeId> {
        self.stored.identity.as_ref().map(|identity| identity.id)
    }

    pub(crate) fn charter(&self) -> Option<&Charter> {
        self.stored.identity.as_ref()?.allegiance.charter()
    }

    pub(crate) fn position_at(&self, index: Index) -> Option<LogPosition> {
        let term = match index.0.checked_sub(self.stored.base.index.0)? {
            0 => self.stored.base.term,
            after_base => *self.terms.get(after_base as usize - 1)?,
        };
        Some(LogPosition { term, index })
    }

    /// Whether the log has this entry, or a snapshot has taken its place.
    pub(crate) fn holds(&self, position: LogPosition) -> bool {
        position.index < self.stored.base.index || self.position_at(position.index) == Some(position)
    }

    /// `settled` is how far the table of a machine on disk has been synced.
    pub(crate) fn apply(&mut self, write: &Write, settled: Index) -> Checked {
        let (old, old_base) = (self.stored.hard_state, self.stored.base.index);
        if let Some(new) = write.log.hard_state {
            let keeps_vote = new.term > old.term || old.vote.is_none() || new.vote == old.vote;
            require!(
                new.term >= old.term && new.commit >= old.commit && keeps_vote,
                NoGoingBack,
                "{new:?} replaces {old:?}"
            );
        }
        if let Some(LogStart::Compact(base)) = write.log.start {
            let kept = write.log.entries.first().map_or(self.stored.last, |first| first.position.index.previous());
            require!(
                kept <= base.index || self.holds(base),
                LogMatching,
                "a log that conflicts at {base} is kept after it"
            );
        }
        if let Err(error) = self.stored.apply(write) {
            broken!(LogMatching, "{error}");
        }
        let Stored { base, last, snapshot, .. } = &self.stored;
        let covered = snapshot.as_ref().map_or(Index(0), |snapshot| snapshot.checkpoint.last.index).max(settled);
        require!(
            base.index <= covered,
            SyncFirst,
            "the log is dropped through {base}, and the saved state ends at {covered}"
        );
        let compacted = base.index.0.saturating_sub(old_base.0).min(self.terms.len() as u64);
        self.terms.drain(..compacted as usize);
        self.terms.truncate((last.0 - base.index.0) as usize - write.log.entries.len());
        self.terms.extend(write.log.entries.iter().map(|entry| entry.position.term));
        Ok(())
    }

    /// Checks that all that a packet states is on this disk.
    pub(crate) fn check_backs(&self, packet: &Packet, ledger: &Ledger) -> Checked {
        let is_ours = self.id() == Some(packet.from.id)
            && packet.cluster.is_none_or(|id| self.charter().is_some_and(|charter| charter.id == id));
        let is_backed = match &packet.content {
            Content::Raft(message) => self.backs_message(packet, message, ledger),
            Content::Propose { proposal, .. } => self.has_promised(proposal.ballot),
            Content::Greeting { report, .. } => match &**report {
                Report::Empty(Some(promise)) => self.has_promised(promise.ballot),
                _ => true,
            },
            _ => true,
        };
        let Stored { ceiling, hard_state, last, .. } = &self.stored;
        require!(
            is_ours && is_backed && packet.stamp <= *ceiling,
            SyncFirst,
            "{} sent \"{}\", stamped {}, while its disk had {hard_state:?}, entries to {last} and the ceiling {ceiling}",
            packet.from.name,
            trace::packet(packet),
            packet.stamp
        );
        Ok(())
    }

    fn has_promised(&self, ballot: Ballot) -> bool {
        self.stored.identity.as_ref().is_some_and(|identity| match &identity.allegiance {
            Allegiance::Empty(promise) => promise.as_ref().is_some_and(|promise| promise.ballot >= ballot),
            _ => true,
        })
    }

    fn backs_message(&self, packet: &Packet, Message { term, body }: &Message, ledger: &Ledger) -> bool {
        let state = self.stored.hard_state;
        match *body {
            Body::PreVote { .. } | Body::PreVoteReply { granted: true } => true,
            // It waited for the clock's ceiling while the disk moved on to a later term.
            _ if state.term != *term => state.term > *term,
            Body::Vote { .. } => state.vote == Some(packet.from.id),
            Body::VoteReply { granted: true } => state.vote == packet.to,
            Body::Accepted { matched } => {
                ledger.position_in_reign(*term, matched).is_none_or(|entry| self.holds(entry))
            }
            _ => true,
        }
    }
}

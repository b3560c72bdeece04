use crate::{Checkpoint, Entry, Index, LogPosition, LoggedTime, Membership, Payload, Term};
use std::{collections::VecDeque, sync::Arc};

/// What the core knows of the log: every term and membership, and the newest entries.
#[derive(Debug)]
pub(crate) struct Log {
    base: LogPosition,
    last: LogPosition,
    last_time: LoggedTime,
    /// The first position of each term after the base's.
    term_starts: Vec<LogPosition>,
    /// Never empty: the first is committed, and the last is in force.
    memberships: Vec<(Index, Arc<Membership>)>,
    /// A suffix of the log.
    tail: VecDeque<Entry>,
    tail_bytes: usize,
}

/// The term at an index. A missing entry must never pass for one of term 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lookup {
    Found(Term),
    Compacted,
    BeyondEnd,
}

impl Log {
    /// An empty log after `base`, which is at or before the checkpoint.
    pub(crate) fn new(base: LogPosition, checkpoint: &Checkpoint) -> Log {
        Log {
            base,
            last: base,
            last_time: checkpoint.time,
            term_starts: Vec::new(),
            memberships: vec![(checkpoint.last.index, checkpoint.membership.clone())],
            tail: VecDeque::new(),
            tail_bytes: 0,
        }
    }

    pub(crate) fn base(&self) -> LogPosition {
        self.base
    }

    pub(crate) fn last(&self) -> LogPosition {
        self.last
    }

    pub(crate) fn last_time(&self) -> LoggedTime {
        self.last_time
    }

    pub(crate) fn tail_bytes(&self) -> usize {
        self.tail_bytes
    }

    pub(crate) fn membership(&self) -> &Arc<Membership> {
        &self.memberships[self.memberships.len() - 1].1
    }

    pub(crate) fn committed_membership(&self) -> &Arc<Membership> {
        &self.memberships[0].1
    }

    /// The membership that the one in force replaced, while that is not known to be committed.
    pub(crate) fn replaced_membership(&self) -> Option<&Arc<Membership>> {
        self.memberships.iter().rev().nth(1).map(|(_, membership)| membership)
    }

    pub(crate) fn term_at(&self, index: Index) -> Lookup {
        if index < self.base.index {
            return Lookup::Compacted;
        }
        if index > self.last.index {
            return Lookup::BeyondEnd;
        }
        let started = self.term_starts.partition_point(|start| start.index <= index);
        Lookup::Found(self.term_starts[..started].last().unwrap_or(&self.base).term)
    }

    pub(crate) fn position_at(&self, index: Index) -> Option<LogPosition> {
        match self.term_at(index) {
            Lookup::Found(term) => Some(LogPosition { term, index }),
            Lookup::Compacted | Lookup::BeyondEnd => None,
        }
    }

    pub(crate) fn contains(&self, position: LogPosition) -> bool {
        self.term_at(position.index) == Lookup::Found(position.term)
    }

    /// The last position that could match a log holding `theirs`: none later, and none of a higher
    /// term. This skips a whole term of diverged entries in one step.
    pub(crate) fn last_candidate(&self, theirs: LogPosition) -> Option<LogPosition> {
        let first_higher = self.term_starts.iter().find(|start| start.term > theirs.term);
        let end = first_higher.map_or(self.last.index, |start| start.index.previous());
        self.position_at(end.min(theirs.index)).filter(|ours| ours.term <= theirs.term)
    }

    pub(crate) fn push(&mut self, entry: Entry) {
        self.note(&entry);
        self.tail_bytes += entry.weight();
        self.tail.push_back(entry);
    }

    /// Counts in an entry that stays on disk.
    pub(crate) fn note(&mut self, entry: &Entry) {
        let position = entry.position;
        assert!(
            position.index == self.last.index.next() && position.term >= self.last.term,
            "{position} after {}",
            self.last
        );
        if position.term > self.last.term {
            self.term_starts.push(position);
        }
        if let Payload::Membership(membership) = &entry.payload
            && position.index > self.memberships[0].0
        {
            self.memberships.push((position.index, membership.clone()));
        }
        (self.last, self.last_time) = (position, entry.time);
    }

    /// Drops the entries after `kept`. One must be pushed next, to set the time.
    pub(crate) fn truncate_after(&mut self, kept: LogPosition) {
        self.last = kept;
        self.term_starts.retain(|start| start.index <= kept.index);
        self.memberships.retain(|(index, _)| *index <= kept.index);
        while let Some(dropped) = self.tail.pop_back_if(|entry| entry.position.index > kept.index) {
            self.tail_bytes -= dropped.weight();
        }
    }

    pub(crate) fn compact(&mut self, base: LogPosition) {
        self.base = base;
        self.term_starts.retain(|start| start.index > base.index);
        self.evict(base.index, 0);
    }

    pub(crate) fn note_commit(&mut self, commit: Index) {
        while self.memberships.get(1).is_some_and(|(index, _)| *index <= commit) {
            self.memberships.remove(0);
        }
    }

    /// Forgets entries up to `through`, oldest first, until the tail is within `keep_bytes`.
    pub(crate) fn evict(&mut self, through: Index, keep_bytes: usize) {
        while self.tail_bytes > keep_bytes
            && let Some(evicted) = self.tail.pop_front_if(|entry| entry.position.index <= through)
        {
            self.tail_bytes -= evicted.weight();
        }
    }

    /// The first index that is in memory, or the one after the last.
    pub(crate) fn tail_start(&self) -> Index {
        self.tail.front().map_or(self.last.index.next(), |entry| entry.position.index)
    }

    /// Entries from `first`, which is in memory, to at most `last`: within `max_bytes`, but at least one.
    pub(crate) fn slice(&self, first: Index, last: Index, max_bytes: usize) -> Vec<Entry> {
        let (skipped, mut bytes) = (first.0 - self.tail_start().0, 0);
        let fits = |entry: &&Entry| {
            bytes += entry.weight();
            entry.position.index <= last && (bytes <= max_bytes || entry.position.index == first)
        };
        self.tail.range(skipped as usize..).take_while(fits).cloned().collect()
    }
}

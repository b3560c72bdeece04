//! Every entry that any leader made, and which of them are committed.

use super::Shadow;
use crate::failure::{Checked, broken, require};
use crate::{Branch, Report, trace};
use regnal_core::{Entry, Index, LogPosition, Membership, NodeId, Payload, Term};
use regnal_replica::Charter;
use std::{collections::BTreeSet, sync::Arc};

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    charter: Option<Charter>,
    /// By term.
    reigns: Vec<Reign>,
    /// The term of each committed entry.
    committed: Vec<Term>,
    /// The last that was committed, and then those that still could be.
    memberships: Vec<(LogPosition, Arc<Membership>)>,
    /// Appended in this turn, and judged once its commits are known.
    unjudged: Vec<(LogPosition, Arc<Membership>)>,
    leaders: u64,
    heaviest_entry: usize,
}

/// What one term's leader added to the log.
#[derive(Debug, Default)]
struct Reign {
    leader: Option<NodeId>,
    /// The entry before its first.
    after: LogPosition,
    entries: Vec<Entry>,
}

impl Ledger {
    pub(crate) fn charter(&self) -> Option<&Charter> {
        self.charter.as_ref()
    }

    /// How many elections were won.
    pub(crate) fn leaders(&self) -> u64 {
        self.leaders
    }

    pub(crate) fn heaviest_entry(&self) -> usize {
        self.heaviest_entry
    }

    /// The last committed entry.
    pub(crate) fn commit(&self) -> LogPosition {
        LogPosition {
            term: self.committed.last().copied().unwrap_or_default(),
            index: Index(self.committed.len() as u64),
        }
    }

    pub(crate) fn committed_entry(&self, index: Index) -> Option<&Entry> {
        let reign = self.reign(*self.committed.get(index.0.checked_sub(1)? as usize)?)?;
        reign.entries.get((index.0 - reign.after.index.0 - 1) as usize)
    }

    /// The last committed membership, and then each that may be in force on a node that can still lead.
    pub(crate) fn memberships(&self) -> impl Iterator<Item = &Arc<Membership>> + Clone {
        self.memberships.iter().map(|(_, membership)| membership)
    }

    /// What the leader of `term` has at `index`. Nothing is known of a leader that has yet to write.
    pub(crate) fn position_in_reign(&self, mut term: Term, index: Index) -> Option<LogPosition> {
        while index > Index(0) {
            let reign = self.reign(term).filter(|reign| !reign.entries.is_empty())?;
            if index > reign.after.index {
                return Some(LogPosition { term, index });
            }
            term = reign.after.term;
        }
        Some(LogPosition::default())
    }

    fn reign(&self, term: Term) -> Option<&Reign> {
        self.reigns.get(term.0 as usize)
    }

    /// Whether the log that ends at `last` has `entry`.
    fn descends(&self, last: LogPosition, entry: LogPosition) -> bool {
        last.index >= entry.index && self.position_in_reign(last.term, entry.index) == Some(entry)
    }

    /// A store holds `charter`. `is_rival_held` says whether any holds another.
    pub(crate) fn note_charter(&mut self, charter: &Charter, is_rival_held: bool, report: &mut Report) -> Checked {
        if self.charter.as_ref() != Some(charter) {
            require!(
                !is_rival_held && self.leaders == 0,
                OneCluster,
                "cluster {} was founded beside another",
                charter.id
            );
            report.reach_if(self.charter.is_some(), Branch::Refounded);
            self.memberships = vec![(LogPosition::default(), charter.checkpoint().membership)];
            self.charter = Some(charter.clone());
        }
        Ok(())
    }

    pub(crate) fn note_leader(&mut self, term: Term, id: NodeId) -> Checked {
        self.reigns.resize_with(self.reigns.len().max(term.0 as usize + 1), Reign::default);
        if let Some(other) = self.reigns[term.0 as usize].leader.replace(id) {
            broken!(OneLeader, "{id} won term {term}, which {other} had won");
        }
        self.leaders += 1;
        Ok(())
    }

    pub(crate) fn check_leads(&self, term: Term, id: NodeId) -> Checked {
        let leader = self.reign(term).and_then(|reign| reign.leader);
        require!(leader == Some(id), OneLeader, "{id} acts as the leader of term {term}, which it did not win");
        Ok(())
    }

    /// Node `id` has asked for `entries` to be written, which makes its log `log`.
    pub(crate) fn note_entries(&mut self, id: NodeId, entries: &[Entry], log: &Shadow) -> Checked {
        for entry in entries {
            let LogPosition { term, index } = entry.position;
            let after = log.position_at(index.previous()).expect("the log has no gaps");
            let reign = self.reign(term).filter(|reign| !reign.entries.is_empty());
            let (follows, known) = reign.map_or((after.term < term, None), |reign| {
                let place = after.index.0.checked_sub(reign.after.index.0).map(|place| place as usize);
                let follows = after == reign.after || (after.term == term && place.is_some());
                (follows, place.and_then(|place| reign.entries.get(place)))
            });
            require!(follows, LogMatching, "{id} has {} after {after}, and its leader did not", entry.position);
            match known {
                Some(known) => {
                    require!(known == entry, LogMatching, "there are two entries at {}", entry.position);
                }
                None => self.create(id, after, entry)?,
            }
        }
        Ok(())
    }

    fn create(&mut self, id: NodeId, after: LogPosition, entry: &Entry) -> Checked {
        let (position, commit) = (entry.position, self.commit());
        self.check_leads(position.term, id)?;
        let earlier = self
            .reign(after.term)
            .and_then(|reign| reign.entries.get((after.index.0.checked_sub(reign.after.index.0 + 1)?) as usize));
        require!(
            earlier.is_none_or(|earlier| earlier.time <= entry.time),
            NoGoingBack,
            "logged time falls at {position}"
        );
        if after.term < position.term {
            let is_complete = position.term < commit.term || self.descends(after, commit);
            require!(is_complete, LeaderCompleteness, "term {} begins after {after}, without {commit}", position.term);
            self.reigns[position.term.0 as usize].after = after;
        }
        self.reigns[position.term.0 as usize].entries.push(entry.clone());
        self.heaviest_entry = self.heaviest_entry.max(entry.weight());
        if let Payload::Membership(membership) = &entry.payload {
            self.memberships.push((position, membership.clone()));
            self.unjudged.push((position, membership.clone()));
        }
        Ok(())
    }

    /// A node takes its log up to `position` for committed. `is_synced_on` tells whether a store has that.
    pub(crate) fn note_commit(
        &mut self,
        position: LogPosition,
        is_synced_on: impl Fn(NodeId) -> bool,
        report: &mut Report,
    ) -> Checked {
        let commit = self.commit();
        let (earlier, later) = if position.index <= commit.index { (position, commit) } else { (commit, position) };
        require!(
            self.descends(later, earlier),
            Agreement,
            "{position} is committed in one log, and {commit} in another"
        );
        if position.index <= commit.index {
            return Ok(());
        }
        let is_safe = self.memberships().any(|members| is_quorum(members, &is_synced_on));
        require!(is_safe, SyncFirst, "{position} is committed, and no majority has synced it");
        for (term, reign) in self.reigns.iter().enumerate().skip(position.term.0 as usize + 1) {
            let is_complete = reign.entries.is_empty() || self.descends(reign.after, position);
            require!(
                is_complete,
                LeaderCompleteness,
                "{position} is committed, and the leader of term {term} lacks it"
            );
        }
        for index in commit.index.0 + 1..=position.index.0 {
            let entry = self.position_in_reign(position.term, Index(index)).expect("every written entry is known");
            self.committed.push(entry.term);
        }
        self.settle_memberships(report);
        Ok(())
    }

    fn settle_memberships(&mut self, report: &mut Report) {
        let commit = self.commit();
        let is_decided = |position: LogPosition| position.index <= commit.index || position.term < commit.term;
        while let Some(place) = self.memberships.iter().skip(1).position(|(position, _)| is_decided(*position)) {
            let (position, next) = self.memberships.remove(place + 1);
            if !self.descends(commit, position) {
                report.reach(Branch::MembershipUndone);
                continue;
            }
            let (leader, last) = (self.reigns[commit.term.0 as usize].leader, &self.memberships[0].1);
            report.reach_if(next.is_joint(), Branch::JointCommitted);
            report.reach_if(leader.is_some_and(|id| last.is_voter(id) && !next.is_voter(id)), Branch::LeaderLeft);
            let is_heir = |id| next.seat(id).is_some_and(|seat| seat.replaces.is_some());
            report.reach_if(next.incoming().any(is_heir), Branch::HeirSeated);
            self.memberships[0] = (position, next);
        }
    }

    /// Judges the memberships that were appended since the last call.
    pub(crate) fn judge_changes(&mut self) -> Checked {
        while let Some((position, next)) = self.unjudged.pop() {
            let commit = self.commit();
            require!(
                commit.term >= position.term,
                OneChange,
                "{position} changes members before any commit in its term"
            );
            for (pending, _) in self.memberships.iter().skip(1).filter(|(pending, _)| *pending != position) {
                require!(
                    !self.descends(position, *pending),
                    OneChange,
                    "{position} changes members before {pending} commits"
                );
            }
            let (last, is_deposed) = (&self.memberships[0].1, commit.term > position.term);
            require!(
                is_deposed || next.outgoing().collect::<BTreeSet<_>>() == last.incoming().collect(),
                OneChange,
                "{} does not follow from {}",
                trace::membership(&next),
                trace::membership(last)
            );
        }
        Ok(())
    }
}

/// Whether more than half of the outgoing voters pass, and more than half of the incoming.
pub(crate) fn is_quorum(members: &Membership, passes: impl Fn(NodeId) -> bool) -> bool {
    let margin = |id| if passes(id) { 1 } else { -1 };
    members.outgoing().map(margin).sum::<i32>() > 0 && members.incoming().map(margin).sum::<i32>() > 0
}

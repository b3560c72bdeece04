//! Leading: proposals, commits, reads, membership changes, and knowing when to stop.

use super::{Core, Role};
use crate::{Body, Declined, Effect, Entry, Index, LogPosition, LoggedTime, Membership, Moment, NodeId, Payload};
use crate::{Progress, ReadId, Reason, Round};
use bytes::Bytes;
use std::{collections::VecDeque, sync::Arc};

#[derive(Debug)]
pub(super) struct Leadership {
    pub(super) followers: Vec<Progress>,
    /// This term's first entry.
    pub(super) first: Index,
    pub(super) elected_at: Moment,
    pub(super) time_at_election: LoggedTime,
    pub(super) round: Round,
    heartbeat_at: Moment,
    pub(super) rest_ends_at: Moment,
    reads: VecDeque<Read>,
    pub(super) transfer: Option<Transfer>,
    pub(super) pace: Pace,
}

#[derive(Debug)]
struct Read {
    id: ReadId,
    /// The first that began after it arrived.
    round: Round,
    /// As it stood on arrival, if the leader was established by then.
    commit: Option<Index>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Transfer {
    to: NodeId,
    until: Moment,
}

/// Where the commit index stood a moment ago. Under load no follower is ever level with the present.
#[derive(Debug)]
pub(super) struct Pace {
    pub(super) older: Index,
    newer: Index,
    turned_at: Moment,
}

impl Leadership {
    pub(super) fn next_deadline(&self) -> Moment {
        self.heartbeat_at.min(self.notice_at()).min(self.rest_ends_at)
    }

    fn notice_at(&self) -> Moment {
        self.followers.iter().map(|follower| follower.notice_at).fold(Moment::NEVER, Moment::min)
    }

    pub(super) fn follower(&mut self, id: NodeId) -> Option<&mut Progress> {
        self.followers.iter_mut().find(|follower| follower.id == id)
    }

    /// The highest value that a quorum has reached, where the leader's own is `own`.
    fn quorum_value<T: Ord + Copy + Default>(&self, membership: &Membership, own: T, of: fn(&Progress) -> T) -> T {
        // Every other member has a progress, so an id with none is the leader's.
        membership.quorum_value(|id| self.followers.iter().find(|follower| follower.id == id).map_or(own, of))
    }
}

impl Core {
    /// Appends `data` to the log. It is committed only if it is later taken at this very position.
    pub fn propose(&mut self, data: Bytes) -> Result<LogPosition, Declined> {
        self.check_open_for_proposals()?;
        Ok(self.append(Payload::Data(data)))
    }

    /// Appends a membership whose outgoing voters are the current ones. If it is joint, whoever leads
    /// once it commits appends the one that settles it.
    pub fn propose_membership(&mut self, next: Membership) -> Result<LogPosition, Declined> {
        self.check_ready_for_change()?;
        let current = self.membership();
        let keeps_outgoing = next.outgoing().count() == current.incoming().count()
            && next.outgoing().all(|voter| current.is_voter(voter));
        if !keeps_outgoing || next.validate().is_err() {
            return Err(Declined::BadMembership);
        }
        Ok(self.append(Payload::Membership(Arc::new(next))))
    }

    /// Whether a membership could be proposed now.
    pub fn check_ready_for_change(&self) -> Result<(), Declined> {
        self.check_open_for_proposals()?;
        // Until then, a change by an earlier leader that we never saw may still win over ours.
        if !self.is_established() {
            return Err(Declined::NotEstablished);
        }
        if self.log.replaced_membership().is_some() || self.membership().is_joint() {
            return Err(Declined::ChangePending);
        }
        Ok(())
    }

    /// Asks for an index at which a read that begins now is linearizable.
    pub fn read(&mut self, id: ReadId) -> Result<(), Declined> {
        let commit = self.is_established().then_some(self.state.commit);
        let Role::Leader(leadership) = &mut self.role else { return Err(Declined::NotLeader) };
        leadership.reads.push_back(Read { id, round: Round(leadership.round.0 + 1), commit });
        Ok(())
    }

    /// Pauses proposals and, once `to` has the whole log, tells it to campaign. Gives up after an
    /// election timeout.
    pub fn transfer(&mut self, to: NodeId) -> Result<(), Declined> {
        let is_fit = to != self.id && self.membership().incoming().any(|voter| voter == to);
        let Role::Leader(leadership) = &mut self.role else { return Err(Declined::NotLeader) };
        match leadership.transfer {
            _ if !is_fit => return Err(Declined::BadTarget),
            Some(transfer) if transfer.to == to => return Ok(()),
            Some(_) => return Err(Declined::Transferring),
            None => leadership.transfer = Some(Transfer { to, until: self.now + self.config.election_timeout }),
        }
        self.order_campaign_if_ready(to);
        Ok(())
    }

    pub(super) fn order_campaign_if_ready(&mut self, follower: NodeId) {
        let (Role::Leader(leadership), last) = (&mut self.role, self.log.last()) else { return };
        if leadership.transfer.is_some_and(|transfer| transfer.to == follower)
            && leadership.follower(follower).is_some_and(|progress| progress.matched == last.index)
        {
            self.send(follower, Body::Campaign { last });
        }
    }

    fn check_open_for_proposals(&self) -> Result<(), Declined> {
        match &self.role {
            Role::Leader(leadership) if leadership.transfer.is_some() => Err(Declined::Transferring),
            Role::Leader(_) => Ok(()),
            _ => Err(Declined::NotLeader),
        }
    }

    pub(super) fn take_office(&mut self) {
        let first = self.log.last().index.next();
        let leadership = Leadership {
            followers: Vec::new(),
            first,
            elected_at: self.now,
            time_at_election: self.log.last_time(),
            round: Round::default(),
            heartbeat_at: self.now,
            rest_ends_at: Moment::NEVER,
            reads: VecDeque::new(),
            transfer: None,
            pace: Pace { older: first, newer: first, turned_at: self.now },
        };
        self.become_role(Role::Leader(Box::new(leadership)), Reason::WonVote);
        self.append(Payload::Blank);
        self.track_members();
    }

    fn append(&mut self, payload: Payload) -> LogPosition {
        let position = LogPosition { term: self.state.term, index: self.log.last().index.next() };
        let changes_members = matches!(payload, Payload::Membership(_));
        self.log.push(Entry { position, time: self.logged_now(), payload });
        if changes_members {
            self.track_members();
        }
        position
    }

    fn track_members(&mut self) {
        let (Role::Leader(leadership), membership) = (&mut self.role, self.log.membership()) else { return };
        leadership.followers.retain(|follower| membership.seat(follower.id).is_some());
        for id in membership.ids().filter(|&id| id != self.id) {
            if leadership.follower(id).is_none() {
                leadership.followers.push(Progress::new(id, self.log.last().index, self.now));
            }
        }
    }

    pub(super) fn advance_commit(&mut self) {
        let Role::Leader(leadership) = &mut self.role else { return };
        let on_quorum = leadership.quorum_value(self.log.membership(), self.journal.synced_index(), Progress::matched);
        // An older term's entry can sit on a majority and still be overwritten by a later leader
        // (Raft figure 8). It commits only beneath one of our own.
        if on_quorum >= leadership.first && on_quorum > self.state.commit {
            let due = self.now + self.config.commit_notice_delay();
            leadership.followers.iter_mut().for_each(|follower| follower.notice_at = follower.notice_at.min(due));
            self.commit_through(on_quorum);
        }
    }

    /// The leader's part of a flush.
    pub(super) fn lead(&mut self) {
        let Role::Leader(leadership) = &self.role else { return };
        let is_heartbeat_due = self.now >= leadership.heartbeat_at;
        if is_heartbeat_due && let Some(reason) = self.review_office() {
            self.step_down(reason);
            if let Reason::DiskStalled | Reason::ReplicationStalled = reason {
                // Our log is the longest, so we would only win again and stall again.
                self.election_at = self.election_at + self.config.silence_limit() * 2;
            }
            return;
        }
        self.finish_membership_change();
        self.replicate();
        self.send_heartbeats(is_heartbeat_due);
        self.release_reads();
    }

    /// The periodic checks. Gives the reason to step down, if there is one.
    fn review_office(&mut self) -> Option<Reason> {
        let (is_disk_stalled, is_outsider) = (self.is_disk_stalled(), self.is_outsider());
        let (Role::Leader(leadership), now) = (&mut self.role, self.now) else { return None };
        if now.since(leadership.pace.turned_at) >= self.config.election_timeout {
            leadership.pace =
                Pace { older: leadership.pace.newer, newer: self.state.commit.max(leadership.first), turned_at: now };
        }
        for follower in leadership.followers.iter_mut().filter(|follower| follower.matched == self.log.last().index) {
            follower.moved_at = now;
        }
        let transfer_failed = leadership.transfer.take_if(|transfer| now >= transfer.until).is_some();
        let heard_at = |follower: &Progress| follower.answered_at.unwrap_or(follower.tracked_since);
        let silence = now.since(leadership.quorum_value(self.log.membership(), now, heard_at));
        let stall = now.since(leadership.quorum_value(self.log.membership(), now, |follower| follower.moved_at));
        if silence > self.config.silence_limit() {
            Some(Reason::NoQuorum)
        } else if is_disk_stalled {
            Some(Reason::DiskStalled)
        } else if stall > self.config.stall_timeout {
            Some(Reason::ReplicationStalled)
        } else {
            (transfer_failed && is_outsider).then_some(Reason::NoLongerVoter)
        }
    }

    /// Whether a committed membership leaves this leader without a vote.
    fn is_outsider(&self) -> bool {
        self.log.replaced_membership().is_none() && !self.membership().is_voter(self.id)
    }

    fn finish_membership_change(&mut self) {
        // Like a proposal, this entry must wait for a handover, or it could cost the target its election.
        let may_append = self.is_established() && !self.is_transferring();
        if self.membership().is_joint() && self.log.replaced_membership().is_none() && may_append {
            self.append(Payload::Membership(Arc::new(self.membership().settled())));
        } else if self.is_outsider()
            // Until then nobody may have answered, and the best successor could be a dead one.
            && self.is_established()
            && let Some(successor) = self.best_successor()
        {
            // It is declined only while another handover is under way, which serves as well.
            let _ = self.transfer(successor);
        }
    }

    fn send_heartbeats(&mut self, is_due: bool) {
        let (Role::Leader(leadership), commit) = (&mut self.role, self.state.commit) else { return };
        // One round at a time for reads: those that arrive meanwhile share the next.
        let reads_wait = leadership.reads.back().is_some_and(|read| read.round > leadership.round)
            && leadership.quorum_value(self.log.membership(), leadership.round, Progress::round) == leadership.round;
        let to_all = is_due || reads_wait;
        if !to_all && self.now < leadership.notice_at() {
            return;
        }
        if to_all {
            leadership.round.0 += 1;
        }
        if is_due {
            leadership.heartbeat_at = self.now + self.config.heartbeat;
        }
        let round = leadership.round;
        self.for_each_follower(|core, follower| {
            if to_all || core.now >= follower.notice_at {
                follower.notice_at = Moment::NEVER;
                core.send(follower.id, Body::Heartbeat { round, commit, matched: follower.matched });
            }
        });
    }

    fn release_reads(&mut self) {
        // Before its own first commit, a leader may not know of every acknowledged write.
        let is_established = self.is_established();
        let Role::Leader(leadership) = &mut self.role else { return };
        if leadership.reads.is_empty() || !is_established {
            return;
        }
        let confirmed = leadership.quorum_value(self.log.membership(), leadership.round, Progress::round);
        while let Some(Read { id, commit, .. }) = leadership.reads.pop_front_if(|read| read.round <= confirmed) {
            self.effects.push_back(Effect::ReadReady { id, index: commit.unwrap_or(self.state.commit) });
        }
    }

    /// Lends out each follower's progress along with the core. `visit` must not change the role.
    pub(super) fn for_each_follower(&mut self, mut visit: impl FnMut(&mut Core, &mut Progress)) {
        let Role::Leader(leadership) = &mut self.role else { return };
        let mut followers = std::mem::take(&mut leadership.followers);
        followers.iter_mut().for_each(|follower| visit(self, follower));
        let Role::Leader(leadership) = &mut self.role else { unreachable!("the role changed during a visit") };
        leadership.followers = followers;
    }
}

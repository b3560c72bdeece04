//! Pre-votes, votes, and when to ask for them.

use super::{Core, Role};
use crate::{Body, LogPosition, Message, NodeId, Poll, Reason, Term};
use std::{collections::BTreeMap, time::Duration};

/// The answers to one round of asking.
pub(super) type Tally = BTreeMap<NodeId, bool>;

/// A campaign that keeps running out of time waits up to 2² times as long, for voters with slow disks.
const MAX_CAMPAIGN_DOUBLINGS: u32 = 2;

impl Core {
    /// The connection from `peer` closed. If that is the leader it is probably dead, so look for
    /// another now. If it is alive, its other followers refuse and no term moves.
    pub fn handle_link_closed(&mut self, peer: NodeId) {
        if peer != self.id && self.leader() == Some(peer) {
            self.suspect = Some(peer);
            self.step_down(Reason::LinkClosed);
            let rank = self.membership().incoming().filter(|&voter| voter != peer && voter < self.id).count();
            self.hurry_after(self.config.stagger() * rank as u32);
        }
    }

    /// Starts pre-votes at once, for a node that knows there to be no leader.
    pub fn hurry(&mut self) {
        self.hurry_after(Duration::ZERO);
    }

    fn hurry_after(&mut self, delay: Duration) {
        self.election_at = self.now + delay;
        self.hurry_until = self.now + self.config.election_timeout;
    }

    pub(super) fn reset_election_timer(&mut self) {
        let shortest = match self.role {
            Role::Candidate(_) => self.config.election_timeout * (1 << self.slow_campaigns),
            _ if self.now < self.hurry_until => self.config.heartbeat / 2,
            _ => self.config.election_timeout,
        };
        self.election_at = self.now + shortest + Duration::from_nanos(self.rng.u64(..=shortest.as_nanos() as u64));
    }

    /// Someone leads or may be about to, so give them a whole timeout.
    pub(super) fn wait_for_leader(&mut self) {
        (self.hurry_until, self.outranks_a_candidate) = (self.now, false);
        self.reset_election_timer();
    }

    pub(super) fn handle_election_timeout(&mut self) {
        if self.is_promise_synced() && self.may_campaign() {
            self.start_pre_vote();
        } else {
            if self.leader().is_some() {
                self.step_down(Reason::Timeout);
            }
            self.reset_election_timer();
        }
    }

    fn may_campaign(&self) -> bool {
        // Until its removal is committed, a node may be the only one whose log can win.
        let was_voter = self.log.replaced_membership().is_some_and(|replaced| replaced.is_voter(self.id));
        // So may a learner, if a candidate holds a promotion of it that was overwritten here, and needs its vote.
        let is_in_the_way = self.outranks_a_candidate && self.membership().seat(self.id).is_some();
        (self.membership().is_voter(self.id) || was_voter || is_in_the_way) && !self.is_disk_stalled()
    }

    fn start_pre_vote(&mut self) {
        if matches!(self.role, Role::Candidate(_)) {
            self.slow_campaigns = MAX_CAMPAIGN_DOUBLINGS.min(self.slow_campaigns + 1);
        }
        match &mut self.role {
            Role::PreCandidate(tally) => tally.clear(),
            _ => self.become_role(Role::PreCandidate(Tally::new()), Reason::Timeout),
        }
        self.reset_election_timer();
        let proposed = self.state.term.next();
        self.ask_voters(proposed, Body::PreVote { last: self.log.last() });
        self.count_pre_vote(self.id, proposed, true);
    }

    fn campaign(&mut self, reason: Reason) {
        self.state.term.advance();
        self.begin_term(Some(self.id));
        self.become_role(Role::Candidate(Tally::new()), reason);
        self.wait_for_leader();
        self.ask_voters(self.state.term, Body::Vote { last: self.log.last(), ordered: reason == Reason::Ordered });
    }

    fn ask_voters(&mut self, term: Term, body: Body) {
        let membership = self.membership().clone();
        for voter in membership.ids() {
            if voter != self.id && membership.is_voter(voter) {
                self.send_message(voter, Message { term, body: body.clone() });
            }
        }
    }

    pub(super) fn obey_campaign_order(&mut self, leaders_last: LogPosition) {
        if !self.is_leader() && self.log.last() >= leaders_last && self.may_campaign() {
            self.campaign(Reason::Ordered);
        }
    }

    /// Whether a live leader stands in the way of `candidate`.
    pub(super) fn is_loyal_against(&self, candidate: NodeId) -> bool {
        match &self.role {
            Role::Leader(_) => true,
            Role::Follower(Some(following)) => {
                following.leader != candidate && self.now < following.heard_at + self.config.election_timeout
            }
            _ => false,
        }
    }

    pub(super) fn answer_pre_vote(&mut self, from: NodeId, proposed: Term, last: LogPosition) {
        let is_ahead = proposed > self.state.term;
        if is_ahead && self.leader() == Some(from) {
            self.step_down(Reason::LeaderCampaigns);
        }
        let is_open = is_ahead && !self.is_loyal_against(from);
        let granted = is_open && last >= self.log.last();
        self.outranks_a_candidate |= is_open && !granted;
        if granted {
            // Do not split the vote that is about to be asked for.
            self.election_at = self.election_at.max(self.now + self.config.stagger());
        }
        // A refusal carries our real term, or a node with a good log and an old term might never learn it.
        let term = if granted { proposed } else { self.state.term };
        self.send_message(from, Message { term, body: Body::PreVoteReply { granted } });
    }

    /// Answers whatever our own membership says: we may be a voter in one that we have not yet seen.
    pub(super) fn answer_vote(&mut self, from: NodeId, last: LogPosition) {
        let is_free = self.state.vote.map_or(self.leader().is_none(), |vote| vote == from);
        let granted = is_free && last >= self.log.last();
        if granted {
            self.state.vote = Some(from);
            self.wait_for_leader();
        }
        self.send(from, Body::VoteReply { granted });
    }

    pub(super) fn count_pre_vote(&mut self, from: NodeId, term: Term, granted: bool) {
        let answers_this_round = !granted || term == self.state.term.next();
        if answers_this_round && matches!(self.role, Role::PreCandidate(_)) && self.tally(from, granted) == Poll::Won {
            self.campaign(Reason::WonPreVote);
        }
    }

    pub(super) fn count_vote(&mut self, from: NodeId, granted: bool) {
        // Until our own vote is synced, nobody has been asked.
        if matches!(self.role, Role::Candidate(_)) && self.is_promise_synced() {
            match self.tally(from, granted) {
                Poll::Won => self.take_office(),
                Poll::Lost => self.step_down(Reason::LostPoll),
                Poll::Pending => {}
            }
        }
    }

    fn tally(&mut self, from: NodeId, granted: bool) -> Poll {
        let (Role::PreCandidate(tally) | Role::Candidate(tally)) = &mut self.role else { return Poll::Pending };
        let membership = self.log.membership();
        if membership.is_voter(from) {
            tally.insert(from, granted);
        }
        membership.poll(|voter| tally.get(&voter).copied())
    }

    /// The term and vote reached the disk. Only now does a candidate's own vote count, and only now
    /// can anyone hear of either, so the wait starts here.
    pub(super) fn handle_promise_synced(&mut self) {
        if self.state.vote.is_some() {
            self.reset_election_timer();
        }
        self.count_vote(self.id, true);
    }
}

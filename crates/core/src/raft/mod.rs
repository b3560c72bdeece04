//! The core's state, its inputs and outputs, and the gate that every term passes.

mod election;
mod follower;
mod leader;
mod replication;
mod rest;
mod storage;
mod view;

use crate::journal::Journal;
use crate::log::Log;
use crate::{Body, Config, Effect, Entry, HardState, Index, Message, Moment, NodeId, Reason, Recovered};
use crate::{Transition, WriteNumber};
use election::Tally;
use follower::Following;
use leader::Leadership;
use regnal_clock::Observed;
use std::collections::VecDeque;

/// A hung disk must not let withheld replies pile up. Beyond this they are dropped, as a network may.
const MAX_HELD: usize = 1024;

/// One node's Raft.
///
/// Tell it the time with [`set_time`](Self::set_time), give it any number of inputs, call
/// [`flush`](Self::flush), then carry out what [`poll_effect`](Self::poll_effect) gives and apply what
/// [`take_committed`](Self::take_committed) gives. Come back by [`next_deadline`](Self::next_deadline).
/// No order of calls is unsafe: the core holds back each message until the write behind it is synced.
#[derive(Debug)]
pub struct Core {
    id: NodeId,
    config: Config,
    now: Moment,
    rng: fastrand::Rng,
    state: HardState,
    role: Role,
    log: Log,
    journal: Journal,
    held: Vec<Held>,
    effects: VecDeque<Effect>,
    /// When to campaign, unless a leader is heard.
    election_at: Moment,
    /// Until then the leader is thought dead, and pre-votes are retried quickly.
    hurry_until: Moment,
    /// This term's leader, if its connection has closed since its last heartbeat.
    suspect: Option<NodeId>,
    /// Since the last leader, it has refused a pre-vote only because its own log is better.
    outranks_a_candidate: bool,
    /// Campaigns in a row that ran out of time.
    slow_campaigns: u32,
    save_commit_at: Moment,
    /// The last index that was given out to be applied.
    taken: Index,
    to_apply: ToApply,
}

#[derive(Debug)]
enum Role {
    Follower(Option<Following>),
    PreCandidate(Tally),
    Candidate(Tally),
    Leader(Box<Leadership>),
    /// The store has lost synced writes, so nothing that this node says can be trusted.
    Barred,
}

#[derive(Debug)]
struct Held {
    needs: WriteNumber,
    to: NodeId,
    message: Message,
}

/// Committed entries that are no longer in memory.
#[derive(Debug)]
enum ToApply {
    NotLoading,
    Loading,
    Loaded(Vec<Entry>),
}

impl Core {
    /// Starts as a follower. `seed` decides its election timeouts.
    pub fn new(id: NodeId, config: Config, recovered: Recovered, now: Moment, seed: u64) -> Core {
        let Recovered { hard_state, applied, log } = recovered;
        let mut core = Core {
            id,
            config,
            now,
            rng: fastrand::Rng::with_seed(seed),
            state: hard_state,
            role: Role::Follower(None),
            journal: Journal::new(hard_state, log.last().index),
            log,
            held: Vec::new(),
            effects: VecDeque::new(),
            election_at: now,
            hurry_until: now,
            suspect: None,
            outranks_a_candidate: false,
            slow_campaigns: 0,
            save_commit_at: Moment::NEVER,
            taken: applied,
            to_apply: ToApply::NotLoading,
        };
        if !core.membership().has_quorum(|voter| voter == id) {
            core.reset_election_timer();
        }
        core
    }

    /// Moves the clock on. Timers fire in the next flush, after the inputs that might cancel them.
    pub fn set_time(&mut self, now: Moment) {
        self.now = self.now.max(now);
    }

    /// Takes a message from another core.
    pub fn handle_message(&mut self, from: NodeId, message: Message) {
        let known_term = self.state.term;
        if from == self.id || matches!(self.role, Role::Barred) || !self.pass_term_gate(from, &message) {
            return;
        }
        match message.body {
            Body::PreVote { last } => self.answer_pre_vote(from, message.term, last),
            Body::PreVoteReply { granted } => self.count_pre_vote(from, message.term, granted),
            Body::Vote { last, .. } => self.answer_vote(from, last),
            Body::VoteReply { granted } => self.count_vote(from, granted),
            Body::Campaign { last } => self.obey_campaign_order(last),
            Body::Append { run, commit } => self.handle_append(from, run, commit),
            // No acknowledgement leaves before its term is synced, so this term cannot be news.
            Body::Heartbeat { matched, .. } if matched > Index(0) && message.term > known_term => self.bar(matched),
            Body::Heartbeat { round, commit, matched } => self.handle_heartbeat(from, round, commit, matched),
            Body::Offer(snapshot) => self.handle_offer(from, snapshot),
            Body::Accepted { matched } => self.handle_accepted(from, matched),
            Body::Rejected { anchor, hint } => self.handle_rejected(from, anchor, hint),
            Body::HeartbeatReply { round } => self.handle_heartbeat_reply(from, round),
            Body::StaleTerm => {}
        }
    }

    /// The one place where a message's term meets ours. Says whether a handler may see the message.
    fn pass_term_gate(&mut self, from: NodeId, message: &Message) -> bool {
        match message.body {
            // These carry a term that is only proposed, so it is tried on a copy of ours.
            Body::PreVote { .. } | Body::PreVoteReply { granted: true } => {
                let mut copy = self.state.term;
                return copy.observe(message.term).is_ok();
            }
            // Or a node that cannot reach a working leader could unseat it again and again.
            Body::Vote { ordered: false, .. } if message.term > self.state.term && self.is_loyal_against(from) => {
                return false;
            }
            _ => {}
        }
        match self.state.term.observe(message.term) {
            Ok(Observed::Current) => true,
            Ok(Observed::Adopted) => {
                self.begin_term(None);
                self.step_down(Reason::HigherTerm);
                true
            }
            Ok(Observed::Stale) => {
                if let Body::Vote { .. } | Body::Append { .. } | Body::Heartbeat { .. } | Body::Offer(_) = message.body
                {
                    self.send(from, Body::StaleTerm);
                }
                false
            }
            Err(_far_ahead) => false,
        }
    }

    /// Fires the timers that are due, and turns all inputs since the last flush into as few writes
    /// and messages as it can.
    pub fn flush(&mut self) {
        match self.role {
            Role::Barred => return,
            Role::Leader(_) => self.lead(),
            _ if self.now >= self.election_at => self.handle_election_timeout(),
            _ => {}
        }
        self.issue_write();
        self.trim_tail();
    }

    /// The next thing to do.
    pub fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    /// When to flush again, if no input comes sooner.
    pub fn next_deadline(&self) -> Moment {
        match &self.role {
            Role::Barred => Moment::NEVER,
            Role::Leader(leadership) => leadership.next_deadline().min(self.save_commit_at),
            _ => self.election_at.min(self.save_commit_at),
        }
    }

    fn begin_term(&mut self, vote: Option<NodeId>) {
        self.state.vote = vote;
        self.suspect = None;
        // What these promised may be overwritten before it reaches the disk.
        self.held.clear();
    }

    fn step_down(&mut self, reason: Reason) {
        if matches!(self.role, Role::Leader(_)) {
            self.reset_election_timer();
        }
        self.become_role(Role::Follower(None), reason);
    }

    fn become_role(&mut self, role: Role, reason: Reason) {
        self.role = role;
        let transition = Transition { role: self.role(), term: self.state.term, leader: self.leader(), reason };
        self.effects.push_back(Effect::Changed(transition));
    }

    fn commit_through(&mut self, index: Index) {
        if index > self.state.commit {
            assert!(index <= self.log.last().index, "commit {index} is past the log's end {}", self.log.last());
            self.state.commit = index;
            self.slow_campaigns = 0;
            self.log.note_commit(index);
        }
    }

    fn send(&mut self, to: NodeId, body: Body) {
        self.send_message(to, Message { term: self.state.term, body });
    }

    /// Every message leaves through here, and only once what it states is on disk.
    fn send_message(&mut self, to: NodeId, message: Message) {
        let mut needs = self.journal.write_of_promise(self.state);
        if let Body::Accepted { matched } = message.body {
            needs = needs.max(self.journal.write_of_index(matched));
        }
        if self.journal.is_synced(needs) {
            self.effects.push_back(Effect::Send { to, message });
        } else if self.held.len() < MAX_HELD {
            self.held.push(Held { needs, to, message });
        }
    }

    fn release_held(&mut self) {
        for Held { to, message, .. } in self.held.extract_if(.., |held| self.journal.is_synced(held.needs)) {
            // One sync often covers several appends, and the highest acknowledgement says it all.
            if let Body::Accepted { matched } = message.body
                && let Some(Effect::Send { to: last_to, message: last }) = self.effects.back_mut()
                && let Body::Accepted { matched: last_matched } = &mut last.body
                && (*last_to, last.term) == (to, message.term)
            {
                *last_matched = matched.max(*last_matched);
            } else {
                self.effects.push_back(Effect::Send { to, message });
            }
        }
    }
}

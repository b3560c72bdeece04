//! Callers' requests, from their arrival to their one response.

mod admin;
mod forwarding;
mod history;
mod opening;
mod reads;

use super::outbox::Outbox;
use super::serving::Parts;
use super::{Caller, Effect};
use crate::config::Founders;
use crate::machine::Spec;
use crate::wire::Wire;
use crate::{
    Batch, Cause, Config, Content, Epoch, Freshness, Lane, Record, Request, Response, Sequence, SessionId, Ticket,
    Tuning,
};
use history::History;
use regnal_core::{Declined, Index, LogPosition, Member, Moment, NodeId, ReadId};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

#[derive(Debug)]
pub(super) struct Desk {
    spec: Spec,
    tuning: Tuning,
    founders: Founders,
    budget: Budget,
    /// When the role, term or leader last changed.
    settled_since: Moment,
    /// In the log, waiting to be applied.
    proposed: VecDeque<(LogPosition, Option<Seal>, Pending)>,
    /// Where the batches among those are.
    proposed_seals: BTreeMap<Seal, LogPosition>,
    /// In the log, waiting to be committed.
    opening: VecDeque<(SessionId, Pending)>,
    /// Passed on to the leader, in order of ticket and so of deadline.
    forwarded: BTreeMap<Ticket, (Moment, Pending)>,
    /// The latest ticket that each follower has forwarded in this term, by lane, since one overtakes the other.
    latest_tickets: BTreeMap<(NodeId, Lane), Ticket>,
    last_read: ReadId,
    /// Waiting for a quorum to confirm this leader.
    confirming: BTreeMap<ReadId, Pending>,
    /// Waiting for an index to reach the applier, until a deadline.
    catching_up: Vec<(Index, Moment, Pending)>,
    /// With the applier.
    answering: BTreeMap<ReadId, Pending>,
    history: History,
    change: Option<(Index, Pending)>,
    transfer: Option<Pending>,
}

type Seal = (SessionId, Sequence);

/// A request that is owed a response.
#[derive(Debug)]
struct Pending {
    origin: Origin,
    weight: usize,
    /// A read's queries, which stay on the node that was asked.
    queries: Option<Batch>,
}

#[derive(Debug)]
enum Origin {
    Local(Caller),
    Peer(Arc<Member>, Ticket),
}

/// The weight of every [`Pending`].
#[derive(Debug, Default)]
struct Budget {
    bytes: usize,
}

impl Budget {
    fn respond(&mut self, out: &mut Outbox, pending: Pending, response: Response) {
        self.bytes -= pending.weight;
        pending.origin.respond(out, response);
    }
}

impl Origin {
    fn respond(self, out: &mut Outbox, response: Response) {
        match self {
            Origin::Local(caller) => out.emit(Effect::Respond(caller, response)),
            Origin::Peer(peer, ticket) => out.send(&peer, Content::Answer { ticket, response }),
        }
    }
}

fn cause_of(declined: Declined) -> Cause {
    match declined {
        Declined::NotLeader | Declined::Transferring => Cause::LeaderChanged,
        Declined::NotEstablished | Declined::ChangePending => Cause::NotReady(declined.to_string()),
        Declined::BadMembership | Declined::BadTarget => Cause::Invalid(declined.to_string()),
    }
}

impl Desk {
    pub(super) fn new(config: &Config, spec: Spec, epoch: Epoch, applied: Index) -> Desk {
        Desk {
            spec,
            tuning: config.tuning,
            founders: config.founders(),
            budget: Budget::default(),
            settled_since: Moment::default(),
            proposed: VecDeque::new(),
            proposed_seals: BTreeMap::new(),
            opening: VecDeque::new(),
            forwarded: BTreeMap::new(),
            latest_tickets: BTreeMap::new(),
            last_read: ReadId(0),
            confirming: BTreeMap::new(),
            catching_up: Vec::new(),
            answering: BTreeMap::new(),
            history: History::new(epoch, applied),
            change: None,
            transfer: None,
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.budget.bytes
    }

    pub(super) fn handle_local(&mut self, parts: &mut Parts, caller: Caller, request: Request) {
        let Some(mut pending) = self.admit(parts.out, Origin::Local(caller), &request) else { return };
        let request = match request {
            Request::Read { queries, freshness } => {
                pending.queries = Some(queries);
                if freshness == Freshness::Stale {
                    return self.query(parts.out, pending);
                }
                Request::ReadIndex
            }
            Request::Follow { epoch, first } => return self.follow(parts.out, pending, epoch, first),
            request => request,
        };
        match parts.core.leader() {
            Some(_) if parts.core.is_leader() => self.serve(parts, pending, request),
            Some(leader) => self.forward(parts, leader, pending, request),
            None => self.budget.respond(parts.out, pending, Response::Refused(Cause::NoLeader)),
        }
    }

    fn admit(&mut self, out: &mut Outbox, origin: Origin, request: &Request) -> Option<Pending> {
        let weight = request.weight();
        if self.budget.bytes > 0 && self.budget.bytes + weight > self.tuning.max_pending_bytes {
            origin.respond(out, Response::Refused(Cause::Overloaded));
            return None;
        }
        self.budget.bytes += weight;
        Some(Pending { origin, weight, queries: None })
    }

    /// The leader's part.
    fn serve(&mut self, parts: &mut Parts, pending: Pending, request: Request) {
        let record = match request {
            Request::Open => return self.begin_opening(parts, pending),
            Request::Close(session) => Record::Close(session),
            Request::Write(batch) => Record::Write(batch),
            Request::ReadIndex => return self.confirm_read(parts, pending),
            Request::Read { .. } | Request::Follow { .. } => {
                let refusal = Response::Refused(Cause::Invalid("only the node that was asked serves this".into()));
                return self.budget.respond(parts.out, pending, refusal);
            }
            Request::Change { change, revision, repeated } => {
                return self.begin_change(parts, pending, &change, revision, repeated);
            }
            Request::Transfer(name) => return self.begin_transfer(parts, pending, &name),
        };
        let seal = if let Record::Write(batch) = &record { Some((batch.session, batch.sequence)) } else { None };
        // A retry takes over the entry of the attempt before it. Otherwise a slow cluster would be given more to do.
        if let Some(position) = seal.and_then(|seal| self.proposed_seals.get(&seal))
            && let Ok(place) = self.proposed.binary_search_by_key(position, |(position, ..)| *position)
        {
            let earlier = std::mem::replace(&mut self.proposed[place].2, pending);
            return self.budget.respond(parts.out, earlier, Response::Lost(Cause::TimedOut));
        }
        match parts.core.propose(record.encode()) {
            Ok(position) => {
                self.proposed_seals.extend(seal.map(|seal| (seal, position)));
                self.proposed.push_back((position, seal, pending));
            }
            Err(declined) => self.budget.respond(parts.out, pending, Response::Refused(cause_of(declined))),
        }
    }

    pub(super) fn handle_applied(&mut self, out: &mut Outbox, responses: Vec<(LogPosition, Response)>) {
        for (applied, response) in responses {
            // By term as well as index: only this very entry says what became of the request.
            if let Some((_, seal, pending)) = self.proposed.pop_front_if(|(position, ..)| *position == applied) {
                seal.and_then(|seal| self.proposed_seals.remove(&seal));
                self.budget.respond(out, pending, response);
            }
        }
    }

    /// Whatever relied on the old leader, this node or another, is answered now, so that its caller can retry.
    pub(super) fn handle_transition(&mut self, out: &mut Outbox) {
        self.settled_since = out.now;
        self.latest_tickets.clear();
        self.abandon_leaders_work(out, &Cause::LeaderChanged);
    }

    fn abandon_leaders_work(&mut self, out: &mut Outbox, cause: &Cause) {
        self.proposed_seals.clear();
        let proposed = self.proposed.drain(..).map(|(.., pending)| pending);
        let proposed = proposed.chain(self.opening.drain(..).map(|(_, pending)| pending));
        let forwarded = std::mem::take(&mut self.forwarded).into_values().map(|(_, pending)| pending);
        let admin = self.change.take().map(|(_, pending)| pending).into_iter().chain(self.transfer.take());
        for pending in proposed.chain(forwarded).chain(admin).chain(std::mem::take(&mut self.confirming).into_values())
        {
            self.budget.respond(out, pending, Response::Lost(cause.clone()));
        }
    }

    pub(super) fn abandon_all(&mut self, out: &mut Outbox, cause: &Cause) {
        self.abandon_leaders_work(out, cause);
        let catching_up =
            self.catching_up.drain(..).chain(self.history.waiting.drain(..)).map(|(_, _, pending)| pending);
        for pending in catching_up.chain(std::mem::take(&mut self.answering).into_values()) {
            self.budget.respond(out, pending, Response::Refused(cause.clone()));
        }
    }

    /// `queued` is the last index that has gone to the applier.
    pub(super) fn flush(&mut self, parts: &mut Parts, queued: Index) {
        self.expire_forwards(parts.out);
        self.release_reads(parts.out, queued);
        self.expire_follows(parts);
        self.finish_opening(parts);
        self.finish_admin(parts);
    }

    pub(super) fn next_deadline(&self) -> Moment {
        let forward = self.forwarded.values().next().map(|(until, _)| *until);
        let reads =
            self.catching_up.first().into_iter().chain(self.history.waiting.front()).map(|(_, until, _)| *until);
        forward.into_iter().chain(reads).min().unwrap_or(Moment::NEVER)
    }

    /// Until when to wait for something that another node must do.
    fn deadline(&self, now: Moment) -> Moment {
        now + self.tuning.raft.silence_limit() * 2
    }
}

//! Passing requests on to the leader.

use super::{Desk, Origin, Pending};
use crate::replica::outbox::Outbox;
use crate::replica::serving::Parts;
use crate::{Cause, Content, Lane, MAX_COMMAND_BYTES, Request, Response, Ticket};
use regnal_core::{Member, NodeId, Term};
use std::sync::Arc;

impl Desk {
    pub(super) fn forward(&mut self, parts: &mut Parts, leader: NodeId, pending: Pending, request: Request) {
        let (term, ticket) = (parts.core.hard_state().term, parts.out.ticket());
        self.forwarded.insert(ticket, (self.deadline(parts.out.now), pending));
        parts.send(leader, Content::Forward { term, ticket, request });
    }

    pub(in crate::replica) fn handle_forward(
        &mut self,
        parts: &mut Parts,
        from: Arc<Member>,
        term: Term,
        ticket: Ticket,
        request: Request,
    ) {
        let is_ours = parts.core.is_leader() && parts.core.hard_state().term == term;
        // The network may repeat a packet. A refusal is the truth only if no other copy was or will be
        // taken, so each ticket gets one chance. Reads have no effect, and need none of this.
        let is_first_copy = is_ours
            && parts.core.membership().seat(from.id).is_some()
            && (request == Request::ReadIndex || self.spend_ticket(from.id, request.lane(), ticket));
        let origin = Origin::Peer(from, ticket);
        if !is_first_copy {
            origin.respond(parts.out, Response::Lost(Cause::LeaderChanged));
        } else if let Err(cause) = request.check(&self.spec, MAX_COMMAND_BYTES) {
            origin.respond(parts.out, Response::Refused(cause));
        } else if let Some(pending) = self.admit(parts.out, origin, &request) {
            self.serve(parts, pending, request);
        }
    }

    fn spend_ticket(&mut self, from: NodeId, lane: Lane, ticket: Ticket) -> bool {
        let latest = self.latest_tickets.entry((from, lane)).or_default();
        let is_new = ticket > *latest;
        *latest = ticket.max(*latest);
        is_new
    }

    pub(in crate::replica) fn handle_answer(&mut self, out: &mut Outbox, ticket: Ticket, response: Response) {
        match (self.forwarded.remove(&ticket), response) {
            (Some((_, pending)), Response::ReadIndex(index)) => self.read_at(out, pending, index),
            (Some((_, pending)), response) => self.budget.respond(out, pending, response),
            (None, _) => {}
        }
    }

    pub(super) fn expire_forwards(&mut self, out: &mut Outbox) {
        while let Some(oldest) = self.forwarded.first_entry().filter(|oldest| oldest.get().0 <= out.now) {
            self.budget.respond(out, oldest.remove().1, Response::Lost(Cause::TimedOut));
        }
    }
}

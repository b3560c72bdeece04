//! A read learns an index from the leader, waits for it, and is answered by the node that was asked.

use super::{Desk, Origin, Pending, cause_of};
use crate::replica::Effect;
use crate::replica::outbox::Outbox;
use crate::replica::serving::Parts;
use crate::{Cause, Job, Response};
use regnal_core::{Index, ReadId};

impl Desk {
    fn read_id(&mut self) -> ReadId {
        self.last_read.0 += 1;
        self.last_read
    }

    pub(super) fn confirm_read(&mut self, parts: &mut Parts, pending: Pending) {
        if let Origin::Peer(follower, _) = &pending.origin {
            parts.core.rouse(follower.id);
        }
        let id = self.read_id();
        match parts.core.read(id) {
            Ok(()) => drop(self.confirming.insert(id, pending)),
            Err(declined) => self.budget.respond(parts.out, pending, Response::Refused(cause_of(declined))),
        }
    }

    pub(in crate::replica) fn handle_read_ready(&mut self, out: &mut Outbox, id: ReadId, index: Index) {
        if let Some(pending) = self.confirming.remove(&id) {
            self.read_at(out, pending, index);
        }
    }

    pub(super) fn read_at(&mut self, out: &mut Outbox, pending: Pending, index: Index) {
        match pending.queries {
            Some(_) => self.catching_up.push((index, self.deadline(out.now), pending)),
            None => self.budget.respond(out, pending, Response::ReadIndex(index)),
        }
    }

    pub(super) fn release_reads(&mut self, out: &mut Outbox, queued: Index) {
        let now = out.now;
        let due: Vec<_> =
            self.catching_up.extract_if(.., |(index, until, _)| *index <= queued || *until <= now).collect();
        for (index, _, pending) in due {
            if index <= queued {
                self.query(out, pending);
            } else {
                self.budget.respond(
                    out,
                    pending,
                    Response::Refused(Cause::NotReady("the node is behind the leader".into())),
                );
            }
        }
    }

    /// The applier works in order, so it answers after everything that is queued now.
    pub(super) fn query(&mut self, out: &mut Outbox, mut pending: Pending) {
        let id = self.read_id();
        out.emit(Effect::Run(Job::Query(id, pending.queries.take().unwrap_or_default())));
        self.answering.insert(id, pending);
    }

    pub(in crate::replica) fn handle_answered(&mut self, out: &mut Outbox, id: ReadId, response: Response) {
        if let Some(pending) = self.answering.remove(&id) {
            self.budget.respond(out, pending, response);
        }
    }
}

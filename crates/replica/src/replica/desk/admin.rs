//! Membership changes and handovers that an operator asks for.

use super::{Desk, Pending, cause_of};
use crate::replica::change;
use crate::replica::serving::Parts;
use crate::{Cause, Change, Response};
use regnal_core::{Index, Revision, Standing};

impl Desk {
    pub(super) fn begin_change(
        &mut self,
        parts: &mut Parts,
        pending: Pending,
        change: &Change,
        revision: Option<Revision>,
        repeated: bool,
    ) {
        self.finish_admin(parts);
        match self.propose_change(parts, change, revision, repeated) {
            Ok(index) => self.change = Some((index, pending)),
            Err(cause) => self.budget.respond(parts.out, pending, Response::Refused(cause)),
        }
    }

    fn propose_change(
        &self,
        parts: &mut Parts,
        change: &Change,
        revision: Option<Revision>,
        repeated: bool,
    ) -> Result<Index, Cause> {
        parts.core.check_ready_for_change().map_err(cause_of)?;
        let next = change::plan(parts.core, change, revision, repeated)?;
        if !(change.add.is_empty() && change.promote.is_empty()) && self.founders.could_split(&next) {
            return Err(Cause::Invalid(
                "the leader's peer list would name no majority of the cluster, and those few would found a second \
                 cluster if they lost their disks; first restart each with the new peers in its list, or with the \
                 cluster id"
                    .into(),
            ));
        }
        if let Some(silent) = change::silent_majority(parts.core, &next) {
            let why = format!("that would leave no live majority, since there is no answer from {silent}");
            // A new leader may simply not have heard from everyone yet.
            let is_sure = parts.out.now.since(self.settled_since) > self.tuning.raft.silence_limit();
            return Err(if is_sure { Cause::Invalid(why) } else { Cause::NotReady(why) });
        }
        parts.core.propose_membership(next).map(|position| position.index).map_err(cause_of)
    }

    pub(super) fn begin_transfer(&mut self, parts: &mut Parts, pending: Pending, name: &str) {
        let seats = &parts.core.membership().seats;
        let voter = seats.iter().find(|seat| *seat.member.name == *name && seat.standing == Standing::Voter);
        let response = match voter.map(|seat| seat.member.id) {
            None => Response::Refused(Cause::Invalid(format!("there is no voter called {name}"))),
            Some(_) if !parts.core.is_established() || parts.core.is_transferring() || self.transfer.is_some() => {
                Response::Refused(Cause::LeaderChanged)
            }
            Some(id) if id == parts.out.me.id => Response::Done,
            // Writes pause during a handover, so do not start one that cannot finish.
            Some(id) if !parts.core.is_caught_up(id) => {
                Response::Refused(Cause::NotReady(format!("{name} is down or behind")))
            }
            Some(id) => match parts.core.transfer(id) {
                // Stepping down answers it as lost, and the retry finds the new leader.
                Ok(()) => return self.transfer = Some(pending),
                Err(declined) => Response::Refused(cause_of(declined)),
            },
        };
        self.budget.respond(parts.out, pending, response);
    }

    pub(super) fn finish_admin(&mut self, parts: &mut Parts) {
        let is_over = |(index, _): &mut (Index, Pending)| {
            parts.core.hard_state().commit >= *index && !parts.core.committed_membership().is_joint()
        };
        if let Some((_, pending)) = self.change.take_if(is_over) {
            self.budget.respond(parts.out, pending, Response::Done);
        }
        if let Some(pending) = self.transfer.take_if(|_| !parts.core.is_transferring()) {
            self.budget.respond(parts.out, pending, Response::Lost(Cause::TimedOut));
        }
    }
}

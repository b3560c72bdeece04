//! Opening a session, which is answered once it is committed.
//!
//! Its entry cannot be refused, and the session's writes come later in the log. If the answer waited for a slow
//! machine, a follower would give up on it, and each retry would open another session and wait as long again.

use super::{Desk, Pending, cause_of};
use crate::replica::serving::Parts;
use crate::wire::Wire;
use crate::{Record, Response, SessionId};

impl Desk {
    pub(super) fn begin_opening(&mut self, parts: &mut Parts, pending: Pending) {
        match parts.core.propose(Record::Open.encode()) {
            Ok(at) => self.opening.push_back((SessionId { epoch: self.history.epoch, index: at.index }, pending)),
            Err(declined) => self.budget.respond(parts.out, pending, Response::Refused(cause_of(declined))),
        }
    }

    /// The index is enough, since all that waits is abandoned when the term or the role changes.
    pub(super) fn finish_opening(&mut self, parts: &mut Parts) {
        let commit = parts.core.hard_state().commit;
        while let Some((session, pending)) = self.opening.pop_front_if(|(session, _)| session.index <= commit) {
            self.budget.respond(parts.out, pending, Response::Opened(session));
        }
    }
}

//! A follower that the quorum can do without takes its entries in larger, rarer appends.
//!
//! That spares its disk, the network and the leader most of their work for it. If it then answers before a follower
//! that the quorum relied on, the two change places.

use super::leader::Leadership;
use super::{Core, Role};
use crate::{Membership, Moment, NodeId, Progress};

impl Core {
    /// Has the next flush send a follower all that it lacks, since someone waits for it there.
    pub fn rouse(&mut self, id: NodeId) {
        if let Role::Leader(leadership) = &mut self.role
            && let Some(follower) = leadership.follower(id)
        {
            follower.may_rest_until = self.now;
        }
    }

    pub(super) fn choose_who_rests(&mut self) {
        let Role::Leader(leadership) = &mut self.role else { return };
        leadership.rest_ends_at = Moment::NEVER;
        for place in 0..leadership.followers.len() {
            let follower = &leadership.followers[place];
            let is_resting = follower.next <= self.log.last().index
                && self.now < follower.may_rest_until
                && leadership.transfer.is_none()
                && leadership.can_do_without(follower, self.log.membership());
            if is_resting {
                leadership.rest_ends_at = leadership.rest_ends_at.min(follower.may_rest_until);
            }
            leadership.followers[place].is_resting = is_resting;
        }
    }
}

impl Leadership {
    /// Whether the leader and the followers that are ahead of this one make a quorum.
    fn can_do_without(&self, follower: &Progress, membership: &Membership) -> bool {
        let progress_of = |id| self.followers.iter().find(|other| other.id == id);
        membership.has_quorum(|id| progress_of(id).is_none_or(|other| other.rank() > follower.rank()))
    }
}

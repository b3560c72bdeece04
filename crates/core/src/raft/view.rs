//! What the core's owner may look at.

use super::{Core, Role};
use crate::{HardState, Index, LogPosition, LoggedTime, Membership, NodeId, Progress, RoleKind, Round};
use std::sync::Arc;

impl Core {
    /// The term, vote and commit index in memory. They may not be on disk yet.
    pub fn hard_state(&self) -> HardState {
        self.state
    }

    /// The current role.
    pub fn role(&self) -> RoleKind {
        match self.role {
            Role::Follower(_) | Role::Barred => RoleKind::Follower,
            Role::PreCandidate(_) => RoleKind::PreCandidate,
            Role::Candidate(_) => RoleKind::Candidate,
            Role::Leader(_) => RoleKind::Leader,
        }
    }

    /// Who leads this term, as far as this node believes.
    pub fn leader(&self) -> Option<NodeId> {
        match &self.role {
            Role::Leader(_) => Some(self.id),
            Role::Follower(Some(following)) => Some(following.leader),
            _ => None,
        }
    }

    /// The highest commit index that this node has heard of. Its own is lower while it lacks the entries.
    pub fn heard_commit(&self) -> Index {
        match &self.role {
            Role::Follower(Some(following)) => following.leaders_commit.max(self.state.commit),
            _ => self.state.commit,
        }
    }

    /// Whether this node leads.
    pub fn is_leader(&self) -> bool {
        matches!(self.role, Role::Leader(_))
    }

    /// Whether this node leads and has committed an entry of its own term.
    pub fn is_established(&self) -> bool {
        matches!(&self.role, Role::Leader(leadership) if self.state.commit >= leadership.first)
    }

    /// Whether this node leads and is handing over.
    pub fn is_transferring(&self) -> bool {
        matches!(&self.role, Role::Leader(leadership) if leadership.transfer.is_some())
    }

    /// The position before the log's first entry.
    pub fn base(&self) -> LogPosition {
        self.log.base()
    }

    /// The end of the log.
    pub fn last(&self) -> LogPosition {
        self.log.last()
    }

    /// The bytes of entries in memory.
    pub fn tail_bytes(&self) -> usize {
        self.log.tail_bytes()
    }

    /// The membership in force: the last in the log.
    pub fn membership(&self) -> &Arc<Membership> {
        self.log.membership()
    }

    /// The last membership that is known to be committed.
    pub fn committed_membership(&self) -> &Arc<Membership> {
        self.log.committed_membership()
    }

    /// The time that an entry would get now. Off the leader, the time of the last entry.
    pub fn logged_now(&self) -> LoggedTime {
        match &self.role {
            Role::Leader(leadership) => leadership.time_at_election + self.now.since(leadership.elected_at),
            _ => self.log.last_time(),
        }
    }

    /// On a leader, every other member's progress.
    pub fn followers(&self) -> &[Progress] {
        match &self.role {
            Role::Leader(leadership) => &leadership.followers,
            _ => &[],
        }
    }

    /// On a leader, one member's progress.
    pub fn follower(&self, id: NodeId) -> Option<&Progress> {
        self.followers().iter().find(|follower| follower.id == id)
    }

    /// On a leader, the latest round of heartbeats.
    pub fn round(&self) -> Round {
        match &self.role {
            Role::Leader(leadership) => leadership.round,
            _ => Round::default(),
        }
    }

    /// On a leader, whether a member has answered lately.
    pub fn is_live(&self, id: NodeId) -> bool {
        let answered_at = self.follower(id).and_then(Progress::answered_at);
        id == self.id || answered_at.is_some_and(|at| self.now.since(at) <= self.config.silence_limit())
    }

    /// On a leader, whether a member is live and has all that was committed a moment ago.
    pub fn is_caught_up(&self, id: NodeId) -> bool {
        let Role::Leader(leadership) = &self.role else { return false };
        let matched = self.follower(id).map_or(Index(0), Progress::matched);
        id == self.id || (self.is_live(id) && matched >= leadership.pace.older)
    }

    /// On a leader, the other voter that could take over soonest.
    pub fn best_successor(&self) -> Option<NodeId> {
        let voters =
            self.followers().iter().filter(|follower| self.membership().incoming().any(|id| id == follower.id));
        let best = voters.max_by_key(|follower| (self.is_live(follower.id), follower.matched, follower.round));
        best.map(Progress::id)
    }
}

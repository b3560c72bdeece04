//! What a replica's owner may look at.

use super::{Phase, Replica, download::Download};
use crate::{FollowerStatus, Role, Status};
use regnal_clock::Time;
use regnal_core::{Core, Index, NodeId, Progress, RoleKind, Standing, Term};

/// The bytes in a replica's queues.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Of requests that are owed a response.
    pub pending_bytes: usize,
    /// Of entries that wait for the state machine.
    pub apply_queue_bytes: usize,
    /// Of log entries in memory.
    pub tail_bytes: usize,
    /// Of the snapshot that it is fetching, if any.
    pub fetching_bytes: u64,
    /// Of the part of that snapshot that is on its disk.
    pub fetched_bytes: u64,
}

impl Replica {
    /// Whether it waits for its own disk or, as the leader, for a quorum's.
    pub fn has_write_under_way(&self) -> bool {
        let is_uncommitted = |core: &Core| core.is_leader() && core.hard_state().commit < core.last().index;
        !self.out.is_synced() || self.core().is_some_and(is_uncommitted)
    }

    /// The id of its store.
    pub fn id(&self) -> NodeId {
        self.out.me.id
    }

    /// Its Lamport clock.
    pub fn clock(&self) -> Time {
        self.out.clock()
    }

    /// Its Raft core, once it has a cluster.
    pub fn core(&self) -> Option<&Core> {
        match &self.phase {
            Phase::Founding(_) => None,
            Phase::Serving(serving) => Some(&serving.core),
        }
    }

    /// The last entry that the applier has reported as applied.
    pub fn applied(&self) -> Index {
        match &self.phase {
            Phase::Founding(_) => Index(0),
            Phase::Serving(serving) => serving.queue.applied(),
        }
    }

    /// The last entry that its saved state covers, or 0.
    pub fn snapshot(&self) -> Index {
        match &self.phase {
            Phase::Founding(_) => Index(0),
            Phase::Serving(serving) => serving.archive.durable(),
        }
    }

    /// The bytes in its queues.
    pub fn usage(&self) -> Usage {
        let Phase::Serving(serving) = &self.phase else { return Usage::default() };
        let (fetched_bytes, fetching_bytes) = serving.download.as_ref().map_or((0, 0), Download::progress);
        Usage {
            pending_bytes: serving.desk.bytes(),
            apply_queue_bytes: serving.queue.bytes(),
            tail_bytes: serving.core.tail_bytes(),
            fetching_bytes,
            fetched_bytes,
        }
    }

    /// What it is doing.
    pub fn role(&self) -> Role {
        let Some(core) = self.core() else { return Role::Joining };
        let standing = core.committed_membership().seat(self.id()).map(|seat| seat.standing);
        match core.role() {
            RoleKind::Leader if core.is_established() => Role::Leader,
            RoleKind::Leader | RoleKind::Candidate | RoleKind::PreCandidate => Role::Candidate,
            RoleKind::Follower if standing.is_some_and(Standing::is_outgoing) => Role::Follower,
            RoleKind::Follower if standing.is_some() || core.leader().is_some() => Role::Learner,
            RoleKind::Follower => Role::Joining,
        }
    }

    /// Its view of itself and its cluster.
    pub fn status(&self) -> Status {
        let joining = Status {
            id: self.id(),
            name: self.out.me.name.clone(),
            machine: self.spec.name.into(),
            cluster: self.out.cluster(),
            epoch: self.out.allegiance().charter().map(|charter| charter.epoch).unwrap_or_default(),
            role: self.role(),
            term: Term::default(),
            leader: None,
            last: Index(0),
            commit: Index(0),
            applied: self.applied(),
            snapshot: self.snapshot(),
            membership: Default::default(),
            followers: Vec::new(),
            peer_errors: Vec::new(),
        };
        let Phase::Serving(serving) = &self.phase else { return joining };
        let follower_status = |follower: &Progress| FollowerStatus {
            id: follower.id(),
            matched: follower.matched(),
            silent_for: follower.answered_at().map(|at| self.out.now.since(at)),
        };
        Status {
            term: serving.core.hard_state().term,
            leader: serving.core.leader().and_then(|id| serving.name_of(id, &self.out)),
            last: serving.core.last().index,
            commit: serving.core.hard_state().commit,
            membership: serving.core.committed_membership().clone(),
            followers: serving.core.followers().iter().map(follower_status).collect(),
            ..joining
        }
    }
}

use crate::{ClusterId, Epoch};
use regnal_core::{Index, Membership, NodeId, Term};
use std::{fmt, sync::Arc, time::Duration};

/// A node's view of itself and its cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    /// Its store's id.
    pub id: NodeId,
    /// Its name.
    pub name: Arc<str>,
    /// The name of its state machine.
    pub machine: Arc<str>,
    /// Its cluster, once it has one.
    pub cluster: Option<ClusterId>,
    /// Its cluster's epoch, or 0.
    pub epoch: Epoch,
    /// Its role.
    pub role: Role,
    /// Its term.
    pub term: Term,
    /// The name of the leader, if it knows one.
    pub leader: Option<Arc<str>>,
    /// The last entry in its log.
    pub last: Index,
    /// The last entry that it knows to be committed.
    pub commit: Index,
    /// The last entry that it has applied.
    pub applied: Index,
    /// The last entry that its saved state covers, or 0. A restart replays the log from there.
    pub snapshot: Index,
    /// The latest membership that it knows to be committed. Empty while it has no cluster.
    pub membership: Arc<Membership>,
    /// On a leader, how the others are doing.
    pub followers: Vec<FollowerStatus>,
    /// What last went wrong on its way to each peer, as its transport tells. A watched status has none.
    pub peer_errors: Vec<PeerError>,
}

/// The longest [`PeerError::cause`].
pub const MAX_CAUSE_BYTES: usize = 512;

/// The last thing that went wrong on the way to a peer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PeerError {
    /// The address that was dialled.
    pub address: Arc<str>,
    /// What went wrong.
    pub cause: Arc<str>,
    /// How long ago. While the trouble lasts, each new attempt renews it.
    pub age: Duration,
}

/// A leader's view of another member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FollowerStatus {
    /// The member.
    pub id: NodeId,
    /// The last entry that it is known to have synced.
    pub matched: Index,
    /// How long ago it last answered, if it has in this term.
    pub silent_for: Option<Duration>,
}

/// What a node is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It leads, and has committed an entry of its own term.
    Leader,
    /// It is a voter that follows a leader, or waits for one.
    Follower,
    /// It asks for votes, or has won and not yet committed.
    Candidate,
    /// It receives the log, and no committed membership has made it a full voter.
    Learner,
    /// It waits to found a cluster, or to be let into one.
    Joining,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Role::Leader => "leader",
            Role::Follower => "follower",
            Role::Candidate => "candidate",
            Role::Learner => "learner",
            Role::Joining => "joining",
        })
    }
}

use crate::{Index, Load, LogWrite, Message, NodeId, ReadId, Snapshot, Term, WriteNumber};
use std::fmt;

/// What the core wants done, or has to say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Send this now. Whatever it depends on is already on disk.
    Send {
        /// The recipient.
        to: NodeId,
        /// The message.
        message: Message,
    },
    /// Sync this after all earlier writes, then report its number.
    Write(WriteNumber, LogWrite),
    /// Read these entries from the store and hand them back.
    Load(Load),
    /// The read is linearizable once `index` is applied.
    ReadReady {
        /// The read.
        id: ReadId,
        /// The commit index when a quorum confirmed this leader.
        index: Index,
    },
    /// This follower needs entries that were compacted. Repeated until it has them.
    WantsSnapshot(NodeId),
    /// The leader has a snapshot that this node needs. Repeated until it is installed.
    Offered {
        /// The leader.
        from: NodeId,
        /// The snapshot.
        snapshot: Box<Snapshot>,
    },
    /// The role, the term or the leader changed. Reads that were waiting are dropped.
    Changed(Transition),
    /// This node lacks entries that it once acknowledged, so its store has gone back in time.
    /// The core does nothing more.
    WentBack {
        /// What the leader knows it to have acknowledged.
        acknowledged: Index,
    },
}

/// A change of role, term or leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transition {
    /// The role now.
    pub role: RoleKind,
    /// The term now.
    pub term: Term,
    /// The leader now.
    pub leader: Option<NodeId>,
    /// Why.
    pub reason: Reason,
}

/// The roles of Raft.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RoleKind {
    /// It follows a leader, or waits for one.
    Follower,
    /// It asks whether it could win, without moving any term.
    PreCandidate,
    /// It asks for votes.
    Candidate,
    /// It leads.
    Leader,
}

/// The cause of a [`Transition`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// A message carried a higher term.
    HigherTerm,
    /// A leader was heard.
    HeardLeader,
    /// No leader was heard for an election timeout.
    Timeout,
    /// The leader's connection closed.
    LinkClosed,
    /// The leader is itself asking for votes.
    LeaderCampaigns,
    /// A quorum would vote for this node.
    WonPreVote,
    /// The leader handed over to this node.
    Ordered,
    /// A quorum voted for this node.
    WonVote,
    /// Too many refused.
    LostPoll,
    /// No quorum has answered for twice the election timeout.
    NoQuorum,
    /// A write to this node's disk has not finished.
    DiskStalled,
    /// Heartbeats are answered, but no quorum takes entries.
    ReplicationStalled,
    /// A committed membership has this node as no voter.
    NoLongerVoter,
    /// This node's store has lost synced writes.
    WentBack,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Reason::HigherTerm => "saw a higher term",
            Reason::HeardLeader => "heard from the leader",
            Reason::Timeout => "no leader was heard",
            Reason::LinkClosed => "the leader's connection closed",
            Reason::LeaderCampaigns => "the leader is campaigning again",
            Reason::WonPreVote => "won the pre-vote",
            Reason::Ordered => "the leader handed over",
            Reason::WonVote => "won the vote",
            Reason::LostPoll => "too many refused",
            Reason::NoQuorum => "no majority answers",
            Reason::DiskStalled => "the disk has stalled",
            Reason::ReplicationStalled => "no majority takes entries",
            Reason::NoLongerVoter => "no longer a voter",
            Reason::WentBack => "the store has lost synced writes",
        })
    }
}

impl fmt::Display for RoleKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            RoleKind::Follower => "follower",
            RoleKind::PreCandidate => "pre-candidate",
            RoleKind::Candidate => "candidate",
            RoleKind::Leader => "leader",
        })
    }
}

/// Why the core took no proposal, read or order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Declined {
    /// It does not lead.
    #[error("this node does not lead")]
    NotLeader,
    /// It is handing leadership over.
    #[error("leadership is being handed over")]
    Transferring,
    /// A membership change must wait for a commit in this term.
    #[error("the leader has not yet committed in its own term")]
    NotEstablished,
    /// The last membership change is not finished.
    #[error("another membership change is under way")]
    ChangePending,
    /// The membership is invalid, or its outgoing voters are not the current ones.
    #[error("the new membership does not follow from the current one")]
    BadMembership,
    /// Only another voter can take over.
    #[error("only another voter can take over")]
    BadTarget,
}

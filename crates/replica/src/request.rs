//! What a caller asks of a node, and what it hears back. A session turns these
//! single attempts into calls that are applied at most once.

use crate::{AppliedBatch, Batch, Epoch, Page};
use regnal_core::{Index, Peer, Revision};
use std::sync::Arc;

/// Names a session by the entry that opened it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId {
    /// The cluster's epoch, so that a client of an earlier cluster is never taken for one of this.
    pub epoch: Epoch,
    /// The entry's index.
    pub index: Index,
}

/// Numbers a session's batches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sequence(pub u64);

/// One attempt. Whatever carries it to a node may lose it, but must not deliver it twice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// Open a session.
    Open,
    /// Forget a session.
    Close(SessionId),
    /// Apply commands.
    Write(SealedBatch),
    /// Answer queries.
    Read {
        /// The encoded queries.
        queries: Batch,
        /// How fresh the answers must be.
        freshness: Freshness,
    },
    /// Name an index that covers every write acknowledged so far.
    ReadIndex,
    /// Give the commands that were applied from an index on. If there are none, wait a moment for some.
    Follow {
        /// The epoch that the index belongs to, if the caller knows it.
        epoch: Option<Epoch>,
        /// The index.
        first: Index,
    },
    /// Change the membership.
    Change {
        /// The change.
        change: Box<Change>,
        /// It is made only to this revision of the membership, and so at most once. With another or
        /// none, it is refused as [`Outdated`](Cause::Outdated), which tells the caller the latest.
        revision: Option<Revision>,
        /// An earlier attempt may have succeeded, so it is done if it holds already, whatever the revision.
        repeated: bool,
    },
    /// Hand leadership to the voter of this name.
    Transfer(Arc<str>),
}

/// Commands under a session's sequence number. Every retry has the same commands and number.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SealedBatch {
    /// The session.
    pub session: SessionId,
    /// The batch's number.
    pub sequence: Sequence,
    /// The sender is done with every batch below this.
    pub floor: Sequence,
    /// The encoded commands.
    pub commands: Batch,
    /// Empty, or a request key for each command. With keys, each reply starts with a [`KeyVerdict`].
    pub keys: Batch,
}

/// The first byte of the reply to a command that has a request key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyVerdict {
    /// Applied now. The machine's reply follows.
    Applied = 1,
    /// Not applied: the key belongs to a different command.
    Reused = 2,
    /// Not applied: there is no room to remember the key.
    TableFull = 3,
    /// Applied earlier. The machine's reply from then follows.
    Repeated = 4,
}

/// How fresh an answer must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// It reflects every write that was acknowledged before the read began.
    Linearizable,
    /// Whatever this node has applied.
    Stale,
}

/// A change of membership, by name. All its parts happen together.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Change {
    /// Nodes that may join as learners.
    pub add: Vec<Peer>,
    /// Learners to make voters, once they have caught up.
    pub promote: Vec<Arc<str>>,
    /// Voters to make learners.
    pub demote: Vec<Arc<str>>,
    /// Members to remove for good.
    pub remove: Vec<Arc<str>>,
    /// Members with their new addresses.
    pub readdress: Vec<Peer>,
}

/// What became of one attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Response {
    /// The session is open.
    Opened(SessionId),
    /// The batch was applied, now or earlier, and these are its replies. If its results grew too large, there
    /// are fewer replies than commands, and the commands with none were not applied.
    Replies(Batch),
    /// Answers to the first queries: all of them, unless that would be too large.
    Answers {
        /// The last entry that had been applied.
        at: Index,
        /// The encoded answers.
        answers: Batch,
    },
    /// Reads are linearizable once this index is applied.
    ReadIndex(Index),
    /// A stretch of history.
    History(Page),
    /// The close, change or transfer is done.
    Done,
    /// *This attempt* had no effect and never will.
    Refused(Cause),
    /// This attempt may take effect, or may have.
    Lost(Cause),
}

/// Why a call did not succeed. Whether it may have taken effect is said by what holds the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The node has no cluster yet.
    #[error("the node has not joined a cluster yet")]
    NotJoined,
    /// The node knows no leader.
    #[error("there is no leader: a majority of the voters must be up and connected")]
    NoLeader,
    /// Leadership moved, or is moving.
    #[error("the leader changed")]
    LeaderChanged,
    /// A queue is full.
    #[error("too many requests are waiting")]
    Overloaded,
    /// Nothing was heard in time.
    #[error("no answer came in time")]
    TimedOut,
    /// The node could not be reached, or the connection broke.
    #[error("the node cannot be reached: {0}")]
    Unreachable(String),
    /// The node has stopped, or is stopping.
    #[error("the node has stopped")]
    Stopped,
    /// The cluster no longer knows the session.
    #[error("the session expired")]
    SessionExpired,
    /// A command or query is over the limit.
    #[error("{size} bytes is over the limit of {limit}")]
    TooLarge {
        /// Its encoded size.
        size: u64,
        /// The limit.
        limit: u64,
    },
    /// The request makes no sense, and never will.
    #[error("{0}")]
    Invalid(String),
    /// A change or transfer cannot be made yet.
    #[error("{0}")]
    NotReady(String),
    /// The request key was used for a different command.
    #[error("the request key was already used for a different command")]
    KeyReused,
    /// The cluster remembers as many request keys as it may.
    #[error("the table of request keys is full until older keys expire")]
    KeyTableFull,
    /// A subscriber wants history that the node no longer has.
    #[error("the history before entry {oldest} is gone")]
    Compacted {
        /// Where the node's history begins.
        oldest: Index,
    },
    /// A change is not for the latest revision of the membership, which is this.
    #[error("the membership was changed meanwhile")]
    Outdated(Revision),
}

impl Cause {
    /// Whether trying again can help.
    pub fn may_pass(&self) -> bool {
        !matches!(self, Cause::TooLarge { .. } | Cause::Invalid(_) | Cause::KeyReused | Cause::Outdated(_))
    }
}

impl Request {
    /// The bytes that it counts for in a queue.
    pub fn weight(&self) -> usize {
        128 + match self {
            Request::Write(batch) => batch.commands.bytes().len() + batch.keys.bytes().len(),
            Request::Read { queries, .. } => queries.bytes().len(),
            _ => 0,
        }
    }
}

impl Response {
    /// The bytes that it counts for in a queue.
    pub fn weight(&self) -> usize {
        128 + match self {
            Response::Replies(batch) | Response::Answers { answers: batch, .. } => batch.bytes().len(),
            Response::History(page) => page.batches.iter().map(AppliedBatch::weight).sum(),
            _ => 0,
        }
    }
}

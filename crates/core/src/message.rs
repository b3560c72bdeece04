use crate::{Index, LogPosition, Round, Run, Snapshot};
use regnal_clock::Term;

/// What one core says to another. Messages may be lost, repeated, delayed and reordered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// The sender's term. In a pre-vote and its grant, the term that is proposed.
    pub term: Term,
    /// The rest.
    pub body: Body,
}

/// The kinds of [`Message`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Body {
    /// Would you vote for me?
    PreVote {
        /// The end of the sender's log.
        last: LogPosition,
    },
    /// The answer to a pre-vote.
    PreVoteReply {
        /// Whether the sender would.
        granted: bool,
    },
    /// Vote for me.
    Vote {
        /// The end of the sender's log.
        last: LogPosition,
        /// The last leader ordered this campaign, so its followers need not stay loyal.
        ordered: bool,
    },
    /// The answer to a request for a vote.
    VoteReply {
        /// Whether the vote is cast, and on disk.
        granted: bool,
    },
    /// Entries from the leader. With none, it asks whether the anchor matches.
    Append {
        /// The entries and their anchor.
        run: Run,
        /// The leader's commit index.
        commit: Index,
    },
    /// The sender's log equals the leader's up to here, on disk.
    Accepted {
        /// The last index that is proved equal.
        matched: Index,
    },
    /// The sender does not have an append's anchor.
    Rejected {
        /// The anchor's index.
        anchor: Index,
        /// The sender's last entry that could still match.
        hint: LogPosition,
    },
    /// The leader is alive.
    Heartbeat {
        /// To be echoed.
        round: Round,
        /// The leader's commit index.
        commit: Index,
        /// How far the recipient has acknowledged in this term.
        matched: Index,
    },
    /// The answer to a heartbeat.
    HeartbeatReply {
        /// The heartbeat's round.
        round: Round,
    },
    /// The entries that you need are gone: fetch this instead.
    Offer(Box<Snapshot>),
    /// Take over: campaign at once.
    Campaign {
        /// The end of the leader's log, which the recipient must have.
        last: LogPosition,
    },
    /// Your term is over.
    StaleTerm,
}

use crate::{Index, Moment, NodeId, Round};
use std::{cmp::Reverse, collections::VecDeque};

/// What a leader knows of one follower, in one term.
#[derive(Debug)]
pub struct Progress {
    pub(crate) id: NodeId,
    pub(crate) matched: Index,
    /// The first index that has not been sent. Always above `matched`.
    pub(crate) next: Index,
    /// Until the follower confirms the entry before `next`, it gets only empty appends.
    pub(crate) probing: bool,
    /// The last index and weight of each unacknowledged append.
    window: VecDeque<(Index, usize)>,
    window_bytes: usize,
    pub(crate) loading: bool,
    pub(crate) round: Round,
    /// When to tell it of a commit, unless an append has by then.
    pub(crate) notice_at: Moment,
    pub(crate) answered_at: Option<Moment>,
    /// When this leader began to track it. It gets a grace period from then.
    pub(crate) tracked_since: Moment,
    /// When it last took entries, or needed none.
    pub(crate) moved_at: Moment,
    pub(crate) probed_at: Moment,
    /// Until then, new entries go to it only if the quorum needs it.
    pub(crate) may_rest_until: Moment,
    pub(crate) is_resting: bool,
}

impl Progress {
    pub(crate) fn new(id: NodeId, next: Index, now: Moment) -> Progress {
        Progress {
            id,
            matched: Index(0),
            next,
            probing: false,
            window: VecDeque::new(),
            window_bytes: 0,
            loading: false,
            round: Round::default(),
            notice_at: Moment::NEVER,
            answered_at: None,
            tracked_since: now,
            moved_at: now,
            probed_at: now,
            may_rest_until: now,
            is_resting: false,
        }
    }

    /// The follower.
    pub fn id(&self) -> NodeId {
        self.id
    }

    /// The last entry that it is known to have synced.
    pub fn matched(&self) -> Index {
        self.matched
    }

    /// The latest heartbeat that it answered.
    pub fn round(&self) -> Round {
        self.round
    }

    /// When it last answered anything.
    pub fn answered_at(&self) -> Option<Moment> {
        self.answered_at
    }

    /// The unacknowledged bytes on their way to it.
    pub fn window_bytes(&self) -> usize {
        self.window_bytes
    }

    /// Higher for a follower that has more of the log, or had as much sooner.
    pub(crate) fn rank(&self) -> impl Ord + use<> {
        (self.matched, Reverse(self.moved_at), Reverse(self.id))
    }

    pub(crate) fn sent(&mut self, last: Index, bytes: usize) {
        self.next = last.next();
        self.window.push_back((last, bytes));
        self.window_bytes += bytes;
    }

    pub(crate) fn accept(&mut self, matched: Index, now: Moment) {
        if matched > self.matched {
            (self.matched, self.moved_at) = (matched, now);
        }
        if self.matched.next() >= self.next {
            (self.next, self.probing) = (self.matched.next(), false);
        }
        while let Some((_, bytes)) = self.window.pop_front_if(|(last, _)| *last <= matched) {
            self.window_bytes -= bytes;
        }
    }

    /// Whether a rejection of `anchor` says anything new. A late one must not undo later progress.
    pub(crate) fn is_news(&self, anchor: Index) -> bool {
        anchor > self.matched && if self.probing { anchor.next() == self.next } else { anchor < self.next }
    }

    /// Forgets what is in flight, and asks next whether the follower has `anchor`.
    pub(crate) fn rewind(&mut self, anchor: Index) {
        self.next = anchor.max(self.matched).next();
        self.probing = true;
        self.window.clear();
        self.window_bytes = 0;
    }
}

use crate::{Membership, NodeId};

/// How a vote stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Poll {
    /// A quorum said yes.
    Won,
    /// No quorum can say yes any more.
    Lost,
    /// It depends on those who have not answered.
    Pending,
}

impl Membership {
    /// The highest value that a majority of each half has reached.
    pub fn quorum_value<T: Ord + Copy + Default>(&self, value_of: impl Fn(NodeId) -> T) -> T {
        let incoming = majority_value(self.incoming().map(&value_of));
        if self.is_joint() { incoming.min(majority_value(self.outgoing().map(&value_of))) } else { incoming }
    }

    /// Whether a majority of each half passes the test.
    pub fn has_quorum(&self, passes: impl Fn(NodeId) -> bool) -> bool {
        is_majority(self.incoming(), &passes) && (!self.is_joint() || is_majority(self.outgoing(), &passes))
    }

    /// Counts votes. `None` is a node that has not answered.
    pub fn poll(&self, vote_of: impl Fn(NodeId) -> Option<bool>) -> Poll {
        if self.has_quorum(|id| vote_of(id) == Some(true)) {
            Poll::Won
        } else if self.has_quorum(|id| vote_of(id) != Some(false)) {
            Poll::Pending
        } else {
            Poll::Lost
        }
    }
}

/// `majority_value` of booleans, in one pass: a leader asks this for each follower whenever it has entries to send.
fn is_majority(voters: impl Iterator<Item = NodeId>, passes: impl Fn(NodeId) -> bool) -> bool {
    voters.map(|id| if passes(id) { 1 } else { -1 }).sum::<i32>() > 0
}

/// Quadratic, but clusters are small, and this runs on every acknowledgement without allocating.
fn majority_value<T: Ord + Copy + Default>(values: impl Iterator<Item = T> + Clone) -> T {
    let majority = values.clone().count() / 2 + 1;
    let is_on_majority = |candidate: &T| values.clone().filter(|value| value >= candidate).count() >= majority;
    values.clone().filter(is_on_majority).max().unwrap_or_default()
}

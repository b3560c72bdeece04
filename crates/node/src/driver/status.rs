use regnal_core::{Index, Membership, Moment, NodeId, Term};
use regnal_replica::{Replica, Role, Status};
use std::{sync::Arc, time::Duration};
use tokio::sync::watch;

/// Indexes move with every write, so watchers hear of them only this often.
const INDEX_PAUSE: Duration = Duration::from_millis(20);

/// Keeps the status watch up to date.
pub(super) struct Publisher {
    sender: watch::Sender<Status>,
    standing: Standing,
    indexes: [Index; 4],
    pause_until: Moment,
    is_behind: bool,
}

/// What watchers hear of at once.
#[derive(PartialEq)]
struct Standing(Role, Option<(Term, Option<NodeId>, Arc<Membership>)>);

impl Publisher {
    pub(super) fn new(sender: watch::Sender<Status>) -> Publisher {
        let standing = Standing(Role::Joining, None);
        Publisher { sender, standing, indexes: Default::default(), pause_until: Moment(0), is_behind: false }
    }

    pub(super) fn update(&mut self, now: Moment, replica: &Replica) {
        let Some(core) = replica.core() else { return };
        let state = core.hard_state();
        let standing = Standing(replica.role(), Some((state.term, core.leader(), core.committed_membership().clone())));
        let indexes = [core.last().index, state.commit, replica.applied(), replica.snapshot()];
        self.is_behind = indexes != self.indexes;
        if standing != self.standing || (self.is_behind && now >= self.pause_until) {
            (self.standing, self.indexes, self.pause_until, self.is_behind) =
                (standing, indexes, now + INDEX_PAUSE, false);
            self.publish(replica);
        }
    }

    pub(super) fn publish(&self, replica: &Replica) {
        self.sender.send_replace(replica.status());
    }

    pub(super) fn next_deadline(&self) -> Moment {
        if self.is_behind { self.pause_until } else { Moment::NEVER }
    }
}

//! Taking entries, commits and snapshots from a leader.

use super::{Core, Role, ToApply};
use crate::log::Log;
use crate::{Body, Checkpoint, Effect, Index, LogPosition, LogStart, Moment, NodeId, Reason, Round, Run, Snapshot};

#[derive(Debug)]
pub(super) struct Following {
    pub(super) leader: NodeId,
    pub(super) heard_at: Moment,
    /// Our log is proved equal to the leader's up to here. What lies beyond may be a stale tail.
    verified: Index,
    pub(super) leaders_commit: Index,
    /// How far the leader says that we have acknowledged.
    acknowledged: Index,
}

/// A snapshot is the one way for a log to leap ahead. Beyond this it would leave no room to append.
const MAX_SNAPSHOT_INDEX: Index = Index(Index::LIMIT.0 / 2);

impl Core {
    pub(super) fn handle_heartbeat(&mut self, from: NodeId, round: Round, commit: Index, matched: Index) {
        self.suspect = None;
        if !self.follow(from) {
            return;
        }
        if matched > self.log.last().index {
            return self.bar(matched);
        }
        if let Role::Follower(Some(following)) = &mut self.role {
            following.acknowledged = following.acknowledged.max(matched);
        }
        // A store that went back may have a stale entry there. Only one of this term is surely the leader's.
        let is_leaders = self.log.contains(LogPosition { term: self.state.term, index: matched });
        self.learn_commit(if is_leaders { matched } else { Index(0) }, commit);
        self.send(from, Body::HeartbeatReply { round });
    }

    /// The store lacks something that this node acknowledged.
    pub(super) fn bar(&mut self, acknowledged: Index) {
        self.held.clear();
        self.become_role(Role::Barred, Reason::WentBack);
        self.effects.push_back(Effect::WentBack { acknowledged });
    }

    pub(super) fn handle_append(&mut self, from: NodeId, run: Run, commit: Index) {
        let (anchor, last) = (run.anchor(), run.last());
        if last.term > self.state.term || !self.follow(from) {
            return;
        }
        // Committed entries match every leader's, even where we have compacted them.
        if anchor.index > self.state.commit && !self.log.contains(anchor) {
            if let Role::Follower(Some(Following { acknowledged, .. })) = self.role
                && anchor.index <= acknowledged
            {
                return self.bar(acknowledged);
            }
            let hint = self.log.last_candidate(anchor).unwrap_or(self.log.base());
            return self.send(from, Body::Rejected { anchor: anchor.index, hint });
        }
        let is_disk_behind = self.journal.unsynced_bytes() > 2 * self.config.window_bytes;
        if (is_disk_behind && last != anchor) || !self.store_run(run) {
            return;
        }
        self.learn_commit(last.index, commit);
        self.send(from, Body::Accepted { matched: last.index.max(self.state.commit) });
    }

    /// Appends what is new in a run whose anchor matches. Fails only on a run that no leader could send.
    fn store_run(&mut self, run: Run) -> bool {
        let mut entries = run.into_entries().into_iter();
        // A late, shorter append must not cut off what we have acknowledged since.
        let Some(first) =
            entries.find(|entry| entry.position.index > self.state.commit && !self.log.contains(entry.position))
        else {
            return true;
        };
        let kept = self.log.position_at(first.position.index.previous());
        let Some(kept) = kept.filter(|kept| kept.check_next(first.position).is_ok()) else { return false };
        if kept != self.log.last() {
            assert!(kept.index >= self.state.commit, "truncating after {kept} would erase committed entries");
            self.log.truncate_after(kept);
            self.journal.invalidate_after(kept.index);
            if let Role::Follower(Some(following)) = &mut self.role {
                following.verified = following.verified.min(kept.index);
            }
        }
        self.log.push(first);
        entries.for_each(|entry| self.log.push(entry));
        true
    }

    pub(super) fn handle_offer(&mut self, from: NodeId, snapshot: Box<Snapshot>) {
        if !self.is_plausible(&snapshot.checkpoint) || !self.follow(from) {
            return;
        }
        if self.needs_snapshot(&snapshot.checkpoint) {
            self.effects.push_back(Effect::Offered { from, snapshot });
        } else {
            self.commit_through(snapshot.checkpoint.last.index);
            self.send(from, Body::Accepted { matched: self.state.commit });
        }
    }

    /// Whether a snapshot would give this node anything that its log does not.
    pub fn needs_snapshot(&self, checkpoint: &Checkpoint) -> bool {
        let last = checkpoint.last;
        let may_replace_log = matches!(self.role, Role::Follower(_) | Role::PreCandidate(_) | Role::Candidate(_));
        may_replace_log && self.is_plausible(checkpoint) && last.index > self.state.commit && !self.log.contains(last)
    }

    fn is_plausible(&self, checkpoint: &Checkpoint) -> bool {
        checkpoint.last.term <= self.state.term && checkpoint.last.index <= MAX_SNAPSHOT_INDEX
    }

    /// Replaces the log by a snapshot that was offered, if it is still needed, and says whether it was.
    ///
    /// The snapshot's file must be synced, and its record must be saved with the write that carries the
    /// [`LogStart::Reset`]. Writes that are already waiting to be polled come too early.
    pub fn install(&mut self, checkpoint: &Checkpoint) -> bool {
        if !self.needs_snapshot(checkpoint) {
            return false;
        }
        let last = checkpoint.last;
        // The log is too short or conflicts at `last`, so nothing in it past `last` can ever commit.
        self.log = Log::new(last, checkpoint);
        self.journal.invalidate_after(self.state.commit);
        self.journal.move_start(LogStart::Reset(last));
        self.commit_through(last.index);
        self.taken = last.index;
        if let ToApply::Loaded(_) = self.to_apply {
            self.to_apply = ToApply::NotLoading;
        }
        if let Role::Follower(Some(following)) = &mut self.role {
            following.verified = last.index;
            let leader = following.leader;
            self.send(leader, Body::Accepted { matched: last.index });
        }
        true
    }

    /// Notes that `leader` leads this term. Says whether to handle its message.
    fn follow(&mut self, leader: NodeId) -> bool {
        match &mut self.role {
            Role::Leader(_) => return false,
            // A dead leader's last appends can arrive after its control connection has closed.
            _ if self.suspect == Some(leader) => return false,
            Role::Follower(Some(following)) if following.leader == leader => following.heard_at = self.now,
            _ => {
                let [verified, leaders_commit, acknowledged] = [Index(0); 3];
                let following = Following { leader, heard_at: self.now, verified, leaders_commit, acknowledged };
                self.become_role(Role::Follower(Some(following)), Reason::HeardLeader);
            }
        }
        self.wait_for_leader();
        true
    }

    fn learn_commit(&mut self, verified: Index, leaders_commit: Index) {
        let Role::Follower(Some(following)) = &mut self.role else { return };
        following.verified = following.verified.max(verified);
        following.leaders_commit = following.leaders_commit.max(leaders_commit);
        let commit = following.leaders_commit.min(following.verified);
        self.commit_through(commit);
    }
}

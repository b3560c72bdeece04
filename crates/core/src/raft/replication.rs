//! Bringing each follower's log level with the leader's.

use super::{Core, Role};
use crate::{Body, Effect, Entry, Index, Load, LogPosition, Moment, NodeId, Progress, Round, Run, Snapshot};

impl Core {
    /// Offers a snapshot to a follower that wants one.
    pub fn offer(&mut self, to: NodeId, snapshot: Snapshot) {
        if self.is_leader() {
            self.send(to, Body::Offer(Box::new(snapshot)));
        }
    }

    /// A follower fetched part of a snapshot, so it has not stalled.
    pub fn note_snapshot_progress(&mut self, from: NodeId) {
        self.with_follower(from, |core, follower| follower.moved_at = core.now);
    }

    /// Sends each follower all that its window allows.
    pub(super) fn replicate(&mut self) {
        self.choose_who_rests();
        self.for_each_follower(|core, follower| {
            while !follower.is_resting && core.may_send(follower) {
                let (first, max_bytes) = (follower.next, core.config.append_bytes);
                if first < core.log.tail_start() {
                    if !std::mem::replace(&mut follower.loading, true) {
                        let last = core.log.tail_start().previous();
                        core.effects.push_back(Effect::Load(Load { peer: Some(follower.id), first, last, max_bytes }));
                    }
                    break;
                }
                core.send_append(follower, core.log.slice(first, core.log.last().index, max_bytes));
            }
        });
    }

    pub(super) fn send_loaded(&mut self, to: NodeId, entries: Vec<Entry>) {
        let mut entries = Some(entries);
        self.with_follower(to, |core, follower| {
            follower.loading = false;
            let is_next =
                |entries: &mut Vec<Entry>| entries.first().is_some_and(|first| first.position.index == follower.next);
            if let Some(entries) = entries.take_if(is_next)
                && core.may_send(follower)
            {
                core.send_append(follower, entries);
            }
        });
    }

    fn may_send(&self, follower: &Progress) -> bool {
        let is_in_log = follower.next > self.log.base().index && follower.next <= self.log.last().index;
        is_in_log && !follower.probing && follower.window_bytes() < self.config.window_bytes
    }

    /// Sends `entries`, which start at the follower's next index. With none, it is a probe.
    fn send_append(&mut self, follower: &mut Progress, entries: Vec<Entry>) {
        let Some(anchor) = self.log.position_at(follower.next.previous()) else {
            return self.effects.push_back(Effect::WantsSnapshot(follower.id));
        };
        if let Some(last) = entries.last() {
            follower.sent(last.position.index, entries.iter().map(Entry::weight).sum());
            // One that is catching up takes no rest.
            if last.position == self.log.last() {
                follower.may_rest_until = self.now + self.config.rest();
            }
        }
        follower.notice_at = Moment::NEVER;
        let run = Run::checked(anchor, entries).expect("a leader's own entries are in order");
        self.send(follower.id, Body::Append { run, commit: self.state.commit });
    }

    pub(super) fn handle_accepted(&mut self, from: NodeId, matched: Index) {
        if matched > self.log.last().index {
            return;
        }
        self.with_follower(from, |core, follower| {
            follower.answered_at = Some(core.now);
            follower.accept(matched, core.now);
        });
        self.advance_commit();
        self.order_campaign_if_ready(from);
    }

    pub(super) fn handle_rejected(&mut self, from: NodeId, anchor: Index, hint: LogPosition) {
        self.with_follower(from, |core, follower| {
            follower.answered_at = Some(core.now);
            if follower.is_news(anchor) {
                let below_base = core.log.base().index.previous().min(hint.index);
                let candidate = core.log.last_candidate(hint).map_or(below_base, |position| position.index);
                follower.rewind(candidate.min(anchor.previous()));
                core.send_append(follower, Vec::new());
            }
        });
    }

    pub(super) fn handle_heartbeat_reply(&mut self, from: NodeId, round: Round) {
        let Role::Leader(leadership) = &self.role else { return };
        if round > leadership.round {
            return;
        }
        self.with_follower(from, |core, follower| {
            (follower.round, follower.answered_at) = (follower.round.max(round), Some(core.now));
            // An append or its answer may have been lost. A probe queues behind whatever is still on
            // its way, so it is rejected only if something is really missing.
            let is_stuck = core.now.since(follower.moved_at.max(follower.probed_at)) >= core.config.heartbeat;
            if is_stuck && follower.matched < core.log.last().index {
                follower.probed_at = core.now;
                core.send_append(follower, Vec::new());
            }
        });
        self.order_campaign_if_ready(from);
    }

    fn with_follower(&mut self, id: NodeId, mut visit: impl FnMut(&mut Core, &mut Progress)) {
        self.for_each_follower(|core, follower| {
            if follower.id == id {
                visit(core, follower);
            }
        });
    }
}

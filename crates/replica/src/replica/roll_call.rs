//! A member calls those that it misses, in case one is now an empty node whose peer list leads it nowhere.

use super::{Phase, Replica};
use crate::{Config, Content};
use regnal_core::{Core, MAX_MEMBERS, Member, Moment, NodeId, Progress};
use std::time::Duration;

fn pause(config: &Config) -> Duration {
    2 * config.tuning.raft.heartbeat
}

/// Long enough for a survivor that knows of the loss to call. One whose peers vanished without closing their
/// connections learns of it later, so only a cluster id or a full peer list is a sure guard.
pub(super) fn listening_time(config: &Config) -> Duration {
    3 * pause(config)
}

impl Replica {
    pub(super) fn call_roll_if_due(&mut self) {
        let (Phase::Serving(serving), now, pause) = (&self.phase, self.out.now, pause(&self.config)) else { return };
        let core = &serving.core;
        if core.leader().is_some() && !core.is_leader() {
            return self.roll_call_at = Moment::NEVER;
        }
        if now < self.roll_call_at {
            // Most elections are over before the first call.
            return self.roll_call_at = self.roll_call_at.min(now + pause);
        }
        self.roll_call_at = now + pause;
        let is_missed = |id: NodeId| id != self.out.me.id && !has_answered(core, id, now, pause);
        let seated = core.membership().ids().filter(|&id| is_missed(id)).filter_map(|id| serving.member(id, &self.out));
        let invited = core.membership().invited.iter().map(|peer| (peer.name.clone(), peer.address.clone()));
        let missed: Vec<_> = seated.map(|it| (it.name.clone(), it.address.clone())).chain(invited).collect();
        for (name, address) in missed {
            self.out.send_to(address, None, Content::Call(name));
        }
    }

    pub(super) fn handle_call(&mut self, from: &Member, name: &str) {
        if let Phase::Founding(founding) = &mut self.phase
            && founding.hear_call(&self.config, from, name)
            && !self.reported.contains(&from.address)
        {
            self.reported.insert(0, from.address.clone());
            self.reported.truncate(2 * MAX_MEMBERS);
        }
    }
}

/// Only a leader can tell.
fn has_answered(core: &Core, id: NodeId, now: Moment, within: Duration) -> bool {
    core.follower(id).and_then(Progress::answered_at).is_some_and(|at| now.since(at) < within)
}

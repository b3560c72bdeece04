//! A leader's dealings with empty nodes: letting them in, and healing a member that lost its disk.

use super::serving::Parts;
use super::{change, note};
use crate::Report;
use regnal_core::{Config, Core, MAX_MEMBERS, Member, Moment, NodeId, Round, Seat, Standing};
use std::collections::VecDeque;

#[derive(Debug)]
pub(super) struct Steward {
    raft: Config,
    claims: VecDeque<Claim>,
}

/// A stranger's claim to a name, as of when this leader first saw it.
#[derive(Clone, Copy, Debug)]
struct Claim {
    id: NodeId,
    since: Moment,
    seen_at: Moment,
    round: Round,
}

impl Claim {
    /// Whether `holder` has answered a heartbeat that left after the claim came. An older answer
    /// could be the last word of the very process that the claimant replaces.
    fn is_contested_by(&self, parts: &Parts, holder: NodeId) -> bool {
        holder == parts.out.me.id || parts.core.follower(holder).is_some_and(|follower| follower.round() > self.round)
    }
}

impl Steward {
    pub(super) fn new(raft: Config) -> Steward {
        Steward { raft, claims: VecDeque::new() }
    }

    pub(super) fn forget_claims(&mut self) {
        self.claims.clear();
    }

    fn claim(&mut self, core: &Core, now: Moment, id: NodeId) -> Claim {
        // Whoever contested a claim long ago may have died since.
        self.claims.retain(|claim| now.since(claim.seen_at) <= self.raft.silence_limit() * 4);
        if let Some(claim) = self.claims.iter_mut().find(|claim| claim.id == id) {
            claim.seen_at = now;
            return *claim;
        }
        self.claims.truncate(MAX_MEMBERS);
        *self.claims.push_front_mut(Claim { id, since: now, seen_at: now, round: core.round() })
    }

    /// Lets a stranger in as a learner if it may come, or gives the reason why it may not.
    pub(super) fn judge_claim(&mut self, parts: &mut Parts, stranger: &Member) -> Option<Report> {
        if !parts.core.is_established() || parts.core.membership().retired.contains(&stranger.id) {
            return None;
        }
        let mut next = (**parts.core.membership()).clone();
        let holders: Vec<Seat> = next.seats.iter().filter(|seat| seat.member.name == stranger.name).cloned().collect();
        if holders.is_empty() && next.invited.extract_if(.., |peer| peer.name == stranger.name).count() == 0 {
            return Some(Report::NameUnknown);
        }
        if !holders.is_empty() {
            let claim = self.claim(parts.core, parts.out.now, stranger.id);
            if holders.iter().any(|holder| claim.is_contested_by(parts, holder.member.id)) {
                self.claims.retain(|other| other.id != claim.id);
                note!(
                    warn,
                    parts.out,
                    "refused a second {} at {:?}: the first is alive",
                    stranger.name,
                    stranger.address
                );
                return Some(Report::NameTaken);
            }
            if parts.out.now.since(claim.since) < self.raft.silence_limit() {
                return None;
            }
        }
        parts.core.check_ready_for_change().ok()?;
        // An earlier heir that is silent too lost its own disk before it could take over.
        holders.iter().filter(|holder| holder.replaces.is_some()).for_each(|heir| next.retire(heir.member.id));
        let replaces = holders.iter().find(|holder| holder.replaces.is_none()).map(|holder| holder.member.id);
        next.seats.push(Seat { member: stranger.clone(), standing: Standing::Learner, replaces });
        if parts.core.propose_membership(next).is_ok() {
            // It has had no time to answer a rival's older claim.
            self.claims.retain(|claim| claim.id == stranger.id);
            note!(info, parts.out, id = %stranger.id, "letting {} in as a learner", stranger.name);
        }
        None
    }

    /// Gives an heir that has caught up its predecessor's place, unless the predecessor is back.
    pub(super) fn review_heirs(&mut self, parts: &mut Parts) {
        if !parts.core.is_leader() || parts.core.membership().seats.iter().all(|seat| seat.replaces.is_none()) {
            return;
        }
        let current = parts.core.membership().clone();
        for (heir, predecessor) in current.seats.iter().filter_map(|seat| Some((&seat.member, seat.replaces?))) {
            if parts.core.check_ready_for_change().is_err() {
                return;
            }
            let claim = self.claim(parts.core, parts.out.now, heir.id);
            let is_settled = parts.out.now.since(claim.since) >= self.raft.silence_limit();
            let next = if claim.is_contested_by(parts, predecessor) {
                change::without(&current, heir.id)
            } else if is_settled && parts.core.is_caught_up(heir.id) {
                change::with_heir_seated(&current, heir.id, predecessor)
            } else {
                continue;
            };
            if change::silent_majority(parts.core, &next).is_none() {
                // It was ready a moment ago, and the next flush tries again in any case.
                let _ = parts.core.propose_membership(next);
            }
        }
    }
}

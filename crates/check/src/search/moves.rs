//! Which moves are worth trying from a position, and in what order.
//!
//! Every move left out is covered by one that is kept: any complete order that starts with it can be rearranged
//! to start with the other.

use super::plan::Plan;
use super::{Mode, Move, Search, Stage};
use crate::Model;
use std::cmp::Reverse;

impl<M: Model> Search<M> {
    /// Offers the open operations that apply.
    pub(super) fn offer_required(&mut self, plan: &Plan<M>) -> Stage {
        let frame = self.top();
        let (state, follows_unknown) = (frame.state.clone(), frame.follows_unknown());
        let mut ranked: Vec<(u8, u32)> = Vec::new();
        for &operation in &self.frontier.open {
            self.steps += 1;
            let kind = plan.kind_of(operation);
            // To overwrite an unknown operation at once is the same as to leave it out.
            if follows_unknown && kind.overwrites() {
                continue;
            }
            let Some(next) = plan.model.step(&state, &kind.action) else { continue };
            // A read that fits now gains nothing by waiting.
            if kind.is_read_only {
                self.moves.push(Move::Required(operation));
                return Stage::Done;
            }
            // Of equal actions, the one due first goes first.
            if !ranked.iter().any(|&(_, other)| std::ptr::eq(plan.kind_of(other), kind)) {
                let is_due = operation == self.frontier.open[0];
                // A swap may not get another chance, while other actions fit anywhere.
                let rank = if kind.needs.is_some() {
                    0
                } else if is_due || self.suits_due(plan, &next) {
                    1
                } else {
                    2
                };
                ranked.push((rank, operation));
            }
        }
        ranked.sort_by_key(|&(rank, _)| rank);
        self.moves.extend(ranked.iter().rev().map(|&(_, operation)| Move::Required(operation)));
        Stage::Unknown
    }

    /// Offers one operation from each pool that could help, and notes the pools that have run dry.
    pub(super) fn offer_unknown(&mut self, plan: &Plan<M>) {
        let (frame, deadline) = (self.top(), self.frontier.deadline(plan));
        let (mut ranked, mut dry_pools, mut steps) = (Vec::new(), Vec::new(), plan.pools.len());
        // Operations that commute are tried in one order only.
        let not_before = match frame.arrived_by {
            Some(Move::Unknown(pool)) if M::UNKNOWNS_COMMUTE && self.mode == Mode::Exact => {
                plan.pools[pool as usize].invoked[self.used[pool as usize] as usize - 1]
            }
            _ => 0,
        };
        for ((index, pool), &used) in (0..).zip(&plan.pools).zip(&self.used) {
            let kind = &plan.kinds[pool.kind];
            let invoked = pool.invoked.get(used as usize).copied().filter(|&invoked| invoked < deadline);
            if pool.invoked[0] > deadline
                || invoked.is_some_and(|invoked| invoked < not_before)
                || (frame.follows_unknown() && kind.overwrites())
            {
                continue;
            }
            let Some(next) = plan.model.step(&frame.state, &kind.action) else { continue };
            let next_id = kind.leaves.or_else(|| plan.state_ids.get(&next).copied());
            let is_useless =
                next_id.map_or_else(|| plan.model.is_isolated(&next), |id| self.frontier.is_spent(plan, id));
            if is_useless
                || !self.keeps_open_reachable(plan, &next, &mut steps)
                || self.repeats_state(&next, &mut steps)
            {
                continue;
            }
            let Some(invoked) = invoked else {
                dry_pools.push(index);
                continue;
            };
            let is_needed = next_id.is_some_and(|id| self.frontier.is_needed(id));
            let scarcity = self.restarts.scarcity[index as usize];
            // The oldest is the least likely to be wanted later. Where that guess has failed, the newest goes first,
            // as the most likely to have taken effect here.
            let age_rank = if scarcity == 0 { invoked } else { usize::MAX - invoked };
            ranked.push((!self.suits_due(plan, &next), !is_needed, scarcity, age_rank, index));
        }
        ranked.sort_unstable_by_key(|&rank| Reverse(rank));
        self.steps += steps as u64;
        self.moves.extend(ranked.iter().map(|&(.., pool)| Move::Unknown(pool)));
        self.restarts.note_dry(&dry_pools, deadline);
        self.blame(dry_pools);
    }

    pub(super) fn keeps_open_reachable(&self, plan: &Plan<M>, state: &M::State, steps: &mut usize) -> bool {
        self.frontier.open.iter().all(|&operation| {
            *steps += 1;
            plan.model.can_reach(state, &plan.kind_of(operation).action)
        })
    }

    fn suits_due(&self, plan: &Plan<M>, state: &M::State) -> bool {
        let due = plan.kind_of(self.frontier.open[0]);
        due.needs.is_some() && plan.model.step(state, &due.action).is_some()
    }

    /// Whether the current run of unknown operations has been in `state` already.
    fn repeats_state(&self, state: &M::State, steps: &mut usize) -> bool {
        // The relaxed search remembers every position, which serves the same end.
        let run = if self.mode == Mode::Exact { self.top().unknown_run as usize } else { 0 };
        *steps += run;
        self.frames.iter().rev().take(run + 1).any(|frame| frame.state == *state)
    }
}

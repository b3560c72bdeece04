//! Which required operations have been placed, and which may come next.

use super::plan::{Plan, StateId};
use crate::Model;
use std::hash::{DefaultHasher, Hash, Hasher};

/// Names a set of placed operations. At 128 bits, two sets will not share one by chance.
pub(super) type Fingerprint = [u64; 2];

pub(super) struct Frontier {
    /// The unplaced operations that no unplaced one precedes in real time, by deadline.
    pub(super) open: Vec<u32>,
    /// How many operations, in order of invocation, are placed or open.
    pub(super) admitted: u32,
    pub(super) fingerprint: Fingerprint,
    /// For each state, how many unplaced operations need it.
    needers: Vec<u32>,
    /// For each state, how many unplaced operations leave it behind them.
    producers: Vec<u32>,
}

impl Frontier {
    pub(super) fn new<M: Model>(plan: &Plan<M>) -> Self {
        let counts = vec![0; plan.states.len()];
        let mut frontier =
            Self { open: Vec::new(), admitted: 0, fingerprint: [0; 2], needers: counts.clone(), producers: counts };
        (0..plan.required.len() as u32).for_each(|operation| frontier.count(plan, operation, 1));
        frontier.admit(plan);
        frontier
    }

    /// The line before which the next operation placed must have been invoked.
    pub(super) fn deadline<M: Model>(&self, plan: &Plan<M>) -> usize {
        self.open.first().map_or(usize::MAX, |&due| plan.required[due as usize].deadline)
    }

    pub(super) fn place<M: Model>(&mut self, plan: &Plan<M>, operation: u32) {
        self.open.retain(|&other| other != operation);
        self.count(plan, operation, -1);
        self.toggle(operation);
        self.admit(plan);
    }

    /// Undoes the latest [`place`](Self::place), before which `admitted` operations had been admitted.
    pub(super) fn take_back<M: Model>(&mut self, plan: &Plan<M>, operation: u32, admitted: u32) {
        self.admitted = admitted;
        self.open.retain(|&other| other < admitted);
        self.insert(plan, operation);
        self.count(plan, operation, 1);
        self.toggle(operation);
    }

    pub(super) fn is_needed(&self, state: StateId) -> bool {
        self.needers[state as usize] > 0
    }

    /// Whether nothing that remains can tell `state` from any other.
    pub(super) fn is_spent<M: Model>(&self, plan: &Plan<M>, state: StateId) -> bool {
        !self.is_needed(state) && plan.states[state as usize].has_known_exits
    }

    /// Whether an operation still needs `state`, though none is left to bring it back.
    pub(super) fn is_stranded<M: Model>(&self, plan: &Plan<M>, state: StateId) -> bool {
        self.is_needed(state) && self.producers[state as usize] == 0 && plan.states[state as usize].has_known_entries
    }

    fn admit<M: Model>(&mut self, plan: &Plan<M>) {
        while plan.required.get(self.admitted as usize).is_some_and(|next| next.invoked < self.deadline(plan)) {
            self.insert(plan, self.admitted);
            self.admitted += 1;
        }
    }

    fn insert<M: Model>(&mut self, plan: &Plan<M>, operation: u32) {
        let rank = |operation: u32| (plan.required[operation as usize].deadline, operation);
        self.open.insert(self.open.partition_point(|&other| rank(other) < rank(operation)), operation);
    }

    fn count<M: Model>(&mut self, plan: &Plan<M>, operation: u32, change: i32) {
        let kind = plan.kind_of(operation);
        for (counts, state) in [(&mut self.needers, kind.needs), (&mut self.producers, kind.leaves)] {
            if let Some(state) = state {
                counts[state as usize] = counts[state as usize].strict_add_signed(change);
            }
        }
    }

    fn toggle(&mut self, operation: u32) {
        for (half, bits) in (0_u8..).zip(&mut self.fingerprint) {
            let mut hasher = DefaultHasher::new();
            (operation, half).hash(&mut hasher);
            *bits ^= hasher.finish();
        }
    }
}

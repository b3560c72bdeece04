//! Which faults strike when. It follows from the seed alone.

use crate::settings::{FaultKind, Faults};
use fastrand::Rng;
use std::{collections::BTreeMap, time::Duration};

#[derive(Debug)]
pub(super) struct Schedule {
    rng: Rng,
    /// The faults take turns to open a round, so that none has to wait long.
    cycle: Vec<FaultKind>,
    rounds: usize,
    turns: BTreeMap<FaultKind, usize>,
}

/// One or two faults that overlap, and are healed together.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Round {
    pub(super) blows: Vec<Blow>,
    /// How long they last after the last has struck, at least.
    pub(super) hold: Duration,
    pub(super) calm: Duration,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Blow {
    pub(super) kind: FaultKind,
    /// Counts up for each kind, so that its forms take turns.
    pub(super) turn: usize,
    pub(super) is_alone: bool,
    /// For the choices that depend on the cluster's state.
    pub(super) rng: Rng,
}

impl Schedule {
    pub(super) fn new(faults: &Faults, seed: u64) -> Schedule {
        let (mut rng, mut cycle) = (Rng::with_seed(seed), Vec::from_iter(faults.0.iter().copied()));
        rng.shuffle(&mut cycle);
        // Power goes first on all nodes at once, which is what shows a missing sync, however short the run is.
        let first_turn = |&kind: &FaultKind| (kind, if kind == FaultKind::Power { 0 } else { rng.usize(..60) });
        let turns = cycle.iter().map(first_turn).collect();
        Schedule { rng, cycle, rounds: 0, turns }
    }

    pub(super) fn has_tried_all(&self) -> bool {
        self.rounds >= self.cycle.len()
    }

    pub(super) fn next_round(&mut self) -> Round {
        let mut kinds = Vec::from_iter(self.cycle.iter().copied().cycle().nth(self.rounds));
        // Each strikes alone first, so that its traces cannot be another's.
        if self.has_tried_all() && self.rng.u8(..3) > 0 {
            let others: Vec<_> = self.cycle.iter().copied().filter(|other| !kinds.contains(other)).collect();
            kinds.extend(self.rng.choice(others));
        }
        // A change of membership is made under the other fault, and finished once that is healed.
        kinds.sort_by_key(|&kind| kind == FaultKind::Membership);
        self.rounds += 1;
        let blow = |&kind: &FaultKind| {
            let turn = self.turns.get_mut(&kind).expect("every kind has a turn");
            *turn += 1;
            Blow { kind, turn: *turn - 1, is_alone: kinds.len() == 1, rng: self.rng.fork() }
        };
        let blows = kinds.iter().map(blow).collect();
        let [hold, calm] = [1200..2200, 200..600].map(|millis| Duration::from_millis(self.rng.u64(millis)));
        Round { blows, hold, calm }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rounds(seed: u64) -> Vec<Round> {
        let mut schedule = Schedule::new(&"kill,wipe,partition".parse().unwrap(), seed);
        (0..30).map(|_| schedule.next_round()).collect()
    }

    #[test]
    fn the_seed_decides_the_schedule() {
        assert_eq!(rounds(1), rounds(1));
        assert_ne!(rounds(1), rounds(2));
    }

    #[test]
    fn each_of_three_faults_is_in_any_three_rounds_and_some_overlap() {
        let rounds = rounds(3);
        for kind in [FaultKind::Kill, FaultKind::Wipe, FaultKind::Partition] {
            let has_it = |round: &Round| round.blows.iter().any(|blow| blow.kind == kind);
            assert!(rounds.windows(3).all(|three| three.iter().any(has_it)));
        }
        assert!(rounds.iter().any(|round| round.blows.len() == 2));
    }
}

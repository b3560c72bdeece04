//! When the exact search starts over, and what it does differently then.
//!
//! An unknown operation spent on the wrong gap may be missed only much later, too far back to reach by retreating.

pub(super) struct Restarts {
    /// For each pool, how many attempts stuck where it was dry. Scarce pools are drawn from last.
    pub(super) scarcity: Vec<u32>,
    /// For each pool, the furthest deadline at which this attempt found it dry.
    dry_at: Vec<usize>,
    /// The furthest deadline of this attempt.
    reached: usize,
    stalled_for: usize,
    /// Grows without bound, so that some attempt runs to its end.
    patience: usize,
}

impl Restarts {
    pub(super) fn new(pools: usize, operations: usize) -> Self {
        Self { scarcity: vec![0; pools], dry_at: vec![0; pools], reached: 0, stalled_for: 0, patience: operations }
    }

    pub(super) fn note_deadline(&mut self, deadline: usize) {
        if deadline > self.reached {
            (self.reached, self.stalled_for) = (deadline, 0);
        }
    }

    pub(super) fn note_dry(&mut self, pools: &[u32], deadline: usize) {
        for &pool in pools {
            self.dry_at[pool as usize] = self.dry_at[pool as usize].max(deadline);
        }
    }

    /// Counts a dead end, and says whether to start over.
    pub(super) fn is_due(&mut self) -> bool {
        self.stalled_for += 1;
        if self.stalled_for <= self.patience {
            return false;
        }
        let mut has_learned = false;
        for (scarcity, _) in self.scarcity.iter_mut().zip(&self.dry_at).filter(|&(_, &at)| at == self.reached) {
            *scarcity += 1;
            has_learned = true;
        }
        self.stalled_for = 0;
        self.patience += self.patience.div_ceil(4);
        if has_learned {
            self.dry_at.fill(0);
            self.reached = 0;
        }
        has_learned
    }
}

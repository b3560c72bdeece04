use crate::{MAX_TERM_LEAP, TooFarAhead, check_leap};
use std::{cmp::Ordering, fmt};

/// A Raft term: a Lamport clock that ticks once for each election.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(pub u64);

/// How a received term compared with our own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Observed {
    /// The sender is behind: refuse its message and say so.
    Stale,
    /// The sender is in our term.
    Current,
    /// The sender was ahead, and its term is now ours: clear the vote and step down.
    Adopted,
}

impl Term {
    /// The term in which a campaign begun now would run.
    pub fn next(self) -> Term {
        Term(self.0.checked_add(1).expect("terms rise by bounded leaps, so they cannot run out"))
    }

    /// Moves to the next term, to campaign.
    pub fn advance(&mut self) {
        *self = self.next();
    }

    /// Adopts `seen` if it is higher.
    pub fn observe(&mut self, seen: Term) -> Result<Observed, TooFarAhead> {
        check_leap(self.0, seen.0, MAX_TERM_LEAP)?;
        Ok(match seen.cmp(self) {
            Ordering::Less => Observed::Stale,
            Ordering::Equal => Observed::Current,
            Ordering::Greater => {
                *self = seen;
                Observed::Adopted
            }
        })
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

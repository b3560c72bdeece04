use crate::{MAX_TIME_LEAP, TooFarAhead, check_leap};
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::AcqRel, Ordering::Acquire};

/// A reading of a [`LamportClock`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub u64);

/// An event's place in the total order: by counter, then by node.
///
/// A cause has a smaller stamp than its effect. A smaller stamp does not prove a cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stamp<N> {
    /// The node's clock at the event.
    pub counter: Time,
    /// Where the event happened.
    pub node: N,
}

/// Why a clock gave no reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClockError {
    /// The reading would pass the ceiling. Save a higher one, raise it, and try again.
    #[error("the clock needs a ceiling of at least {0}")]
    NeedsCeiling(Time),
    /// The received time was refused.
    #[error(transparent)]
    TooFarAhead(#[from] TooFarAhead),
}

/// A lock-free Lamport clock that never repeats a reading, even across restarts.
///
/// It gives out no reading above its *ceiling*. The owner saves a higher ceiling ahead of need
/// ([`wanted_ceiling`](Time::wanted_ceiling)), then calls [`raise_ceiling`](Self::raise_ceiling),
/// and after a restart [`resume`](Self::resume)s from the saved one.
#[derive(Debug)]
pub struct LamportClock {
    now: AtomicU64,
    ceiling: AtomicU64,
}

impl Time {
    /// The ceiling to save next, if the one that was `saved` leaves no more than half of `block` above this time.
    pub fn wanted_ceiling(self, saved: Time, block: u64) -> Option<Time> {
        (saved.0.saturating_sub(self.0) <= block / 2).then(|| Time(self.0.saturating_add(block)))
    }
}

impl LamportClock {
    /// A clock with no ceiling, for a process that never restarts under the same name.
    pub fn in_memory(start: Time) -> Self {
        Self { now: start.0.into(), ceiling: u64::MAX.into() }
    }

    /// A clock that starts at the last saved ceiling, and so above every earlier reading.
    pub fn resume(saved_ceiling: Time) -> Self {
        Self { now: saved_ceiling.0.into(), ceiling: saved_ceiling.0.into() }
    }

    /// The latest reading.
    pub fn now(&self) -> Time {
        Time(self.now.load(Acquire))
    }

    /// Counts a local event.
    pub fn tick(&self) -> Result<Time, ClockError> {
        self.receive(Time(0))
    }

    /// Counts the sending of a message, which must carry the result.
    pub fn send(&self) -> Result<Time, ClockError> {
        self.tick()
    }

    /// Counts the receipt of a message: moves past both our time and the sender's.
    pub fn receive(&self, sent: Time) -> Result<Time, ClockError> {
        let mut now = self.now.load(Acquire);
        loop {
            check_leap(now, sent.0, MAX_TIME_LEAP)?;
            let next = now.max(sent.0).checked_add(1).ok_or(TooFarAhead { own: now, seen: sent.0 })?;
            if next > self.ceiling.load(Acquire) {
                return Err(ClockError::NeedsCeiling(Time(next)));
            }
            match self.now.compare_exchange_weak(now, next, AcqRel, Acquire) {
                Ok(_) => return Ok(Time(next)),
                Err(newer) => now = newer,
            }
        }
    }

    /// Allows readings up to `saved`, which must already be on disk.
    pub fn raise_ceiling(&self, saved: Time) {
        self.ceiling.fetch_max(saved.0, AcqRel);
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<N: fmt::Display> fmt::Display for Stamp<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}, {})", self.counter, self.node)
    }
}

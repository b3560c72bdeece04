//! Logical time, with no I/O.
//!
//! - [`Term`] is the clock that Raft runs on: see a higher one and adopt it.
//! - [`LamportClock`] counts events so that a cause always has a smaller [`Time`] than its effect.
//! - [`Stamp`] breaks ties by process, which gives every event a place in one total order.
//!
//! ```
//! use regnal_clock::{LamportClock, Time};
//!
//! let clock = LamportClock::in_memory(Time(9));
//! assert_eq!(clock.receive(Time(4)), Ok(Time(10)));
//! ```
//!
//! The crate's `examples` folder has Lamport's own algorithms: mutual exclusion and totally ordered broadcast.

mod lamport;
mod term;

pub use lamport::{ClockError, LamportClock, Stamp, Time};
pub use term::{Observed, Term};

/// The furthest that one message may move a [`Term`]. Without a bound, a single damaged message could
/// use up all of a clock's values for good.
pub const MAX_TERM_LEAP: u64 = 1 << 32;

/// The furthest that one message may move a [`LamportClock`]. A newcomer starts at 0 and must be able to
/// adopt the others' time, so this is decades of a busy cluster's events.
pub const MAX_TIME_LEAP: u64 = 1 << 52;

/// A received value was more than one leap ahead, and was not adopted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{seen} is implausibly far ahead of {own}")]
pub struct TooFarAhead {
    /// The clock's value, which has not changed.
    pub own: u64,
    /// The value that was refused.
    pub seen: u64,
}

fn check_leap(own: u64, seen: u64, max_leap: u64) -> Result<(), TooFarAhead> {
    if seen.saturating_sub(own) > max_leap { Err(TooFarAhead { own, seen }) } else { Ok(()) }
}

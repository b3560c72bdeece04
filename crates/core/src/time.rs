use serde::{Deserialize, Serialize};
use std::{ops::Add, time::Duration};

/// A reading of this process's monotonic clock, in nanoseconds from any start.
///
/// It decides only when to try something. No safety rests on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub u64);

/// The time that a leader wrote into the log, in microseconds since the Unix epoch.
///
/// It starts at the founder's wall clock and advances only by each leader's monotonic clock. So it
/// never goes back and is the same on every replica, but it stands still while there is no leader.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct LoggedTime(pub u64);

impl Moment {
    /// Later than any reading.
    pub const NEVER: Moment = Moment(u64::MAX);

    /// How long after `earlier` this is, or zero.
    pub fn since(self, earlier: Moment) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

impl LoggedTime {
    /// How long after `earlier` this is, or zero.
    pub fn since(self, earlier: LoggedTime) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Moment {
    type Output = Moment;

    fn add(self, span: Duration) -> Moment {
        Moment(self.0.saturating_add(span.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

impl Add<Duration> for LoggedTime {
    type Output = LoggedTime;

    fn add(self, span: Duration) -> LoggedTime {
        LoggedTime(self.0.saturating_add(span.as_micros().try_into().unwrap_or(u64::MAX)))
    }
}

use regnal_core::Moment;
use std::task::Context;
use std::{pin::Pin, time::Duration};
use tokio::time::{Instant, Sleep, sleep_until};

/// The longest that a timer is set for. tokio cannot represent [`Moment::NEVER`].
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

/// Gives the pure crates their time, and wakes a task at their deadlines.
#[derive(Debug)]
pub struct Clock {
    start: Instant,
    alarm: Pin<Box<Sleep>>,
    alarm_at: Moment,
}

impl Clock {
    /// A clock at zero. It must be made on a tokio runtime.
    pub fn start() -> Clock {
        let start = Instant::now();
        Clock { start, alarm: Box::pin(sleep_until(start)), alarm_at: Moment(0) }
    }

    /// The time.
    pub fn now(&self) -> Moment {
        Moment(0) + self.start.elapsed()
    }

    /// Whether an alarm has rung. If not, the task is woken by `deadline`, or before it.
    pub fn poll_alarm(&mut self, context: &mut Context<'_>, deadline: Moment) -> bool {
        // Deadlines move later with every message, and an early alarm costs less than setting a timer.
        if deadline < self.alarm_at || self.alarm_at == Moment::NEVER {
            self.alarm_at = deadline.min(self.now() + LONGEST_SLEEP);
            self.alarm.as_mut().reset(self.start + self.alarm_at.since(Moment(0)));
        }
        let has_rung = self.alarm.as_mut().poll(context).is_ready();
        if has_rung {
            self.alarm_at = Moment::NEVER;
        }
        has_rung
    }
}

/// The wall clock.
pub(crate) fn wall() -> regnal_core::LoggedTime {
    regnal_core::LoggedTime(0) + std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

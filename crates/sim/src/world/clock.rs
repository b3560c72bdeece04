use regnal_core::Moment;

/// A process's monotonic clock, which need not keep true time.
#[derive(Clone, Copy, Debug)]
pub(super) struct Clock {
    /// At the true time `set_at`, it showed `showed`.
    set_at: Moment,
    showed: Moment,
    rate: Rate,
}

/// How far a clock moves in 1024 nanoseconds.
pub(super) type Rate = u64;
pub(super) const TRUE_RATE: Rate = 1024;

impl Clock {
    pub(super) fn showing(showed: Moment, now: Moment, rate: Rate) -> Clock {
        Clock { set_at: now, showed, rate }
    }

    pub(super) fn read(&self, now: Moment) -> Moment {
        Moment(self.showed.0 + (now.0 - self.set_at.0) * self.rate / TRUE_RATE)
    }

    /// The first true time at which it shows `deadline`.
    pub(super) fn reaches(&self, deadline: Moment) -> Moment {
        let ahead = deadline.0.saturating_sub(self.showed.0).checked_mul(TRUE_RATE);
        ahead.map_or(Moment::NEVER, |ahead| Moment(self.set_at.0 + ahead.div_ceil(self.rate)))
    }
}

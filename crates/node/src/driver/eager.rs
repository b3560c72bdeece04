//! How a thread or a task waits for what is about to come.
//!
//! Waking a thread takes a good part of a fast disk's sync. So while events follow each other closely, a waiter polls
//! for a moment before it sleeps. Under a light load, or on a machine whose cores are all wanted, it only sleeps.

use std::time::{Duration, Instant};
use std::{convert::Infallible, sync::mpsc::Receiver, thread};

/// About the time from one sync to the next, for a caller that waits for each write on a fast network.
const POLLING_TIME: Duration = Duration::from_micros(200);
/// A poller that offers its core and is this long without it has lost a whole time slice. A sleeper would have
/// been let in as soon as it was woken.
const LOST_SLICE: Duration = Duration::from_millis(1);
/// Each lost slice is made up for by this many times as long without polling.
const PENALTY: u32 = 128;
/// So much of that may be owed, so that a stray loss changes nothing.
const CREDIT: Duration = Duration::from_secs(1);

/// Decides whether to poll, from how the waits before have gone.
#[derive(Debug)]
pub(super) struct Eagerness {
    wait_began: Instant,
    last_came_soon: bool,
    owes_until: Instant,
}

impl Eagerness {
    pub(super) fn new() -> Eagerness {
        let now = Instant::now();
        Eagerness { wait_began: now, last_came_soon: false, owes_until: now }
    }

    fn may_poll(&self, now: Instant) -> bool {
        self.last_came_soon && now - self.wait_began < POLLING_TIME && !self.is_crowded(now)
    }

    fn is_crowded(&self, now: Instant) -> bool {
        self.owes_until >= now + CREDIT
    }

    fn note_end_of_wait(&mut self, now: Instant) {
        self.last_came_soon = now - self.wait_began < POLLING_TIME;
    }

    fn note_yield(&mut self, began: Instant, now: Instant) {
        if now - began >= LOST_SLICE {
            // Far longer than a slice, it is the whole process that was paused.
            self.owes_until = self.owes_until.max(now) + CREDIT.min((now - began) * PENALTY);
        }
    }

    /// Lets the threads that wait for this core run, unless that has cost too much lately.
    pub(super) fn give_way(&mut self) {
        let began = Instant::now();
        if !self.is_crowded(began) {
            thread::yield_now();
            self.note_yield(began, Instant::now());
        }
    }

    /// Gives way, unless it is time to sleep.
    fn goes_on_polling(&mut self) -> bool {
        self.may_poll(Instant::now()).then(|| self.give_way()).is_some()
    }

    /// Gives each job until the sender is gone.
    pub(super) fn jobs<J>(mut self, jobs: &Receiver<J>) -> impl Iterator<Item = J> {
        std::iter::from_fn(move || {
            self.wait_began = Instant::now();
            let job = loop {
                match jobs.try_recv() {
                    Ok(job) => break Some(job),
                    Err(_) if self.goes_on_polling() => {}
                    Err(_) => break jobs.recv().ok(),
                }
            };
            self.note_end_of_wait(Instant::now());
            job
        })
    }

    /// Waits for `news`. If it `is_expected`, the runtime is kept awake meanwhile, and goes on with its other tasks.
    pub(super) async fn news(&mut self, is_expected: bool, news: impl Future<Output = ()>) {
        self.wait_began = Instant::now();
        tokio::select! {
            biased;
            () = news => {}
            never = self.keep_runtime_awake(), if is_expected => match never {},
        }
        self.note_end_of_wait(Instant::now());
    }

    async fn keep_runtime_awake(&mut self) -> Infallible {
        let mut is_polling = self.may_poll(self.wait_began);
        while is_polling {
            // This returns once the runtime has run out of work, and has looked at its sockets.
            tokio::task::yield_now().await;
            is_polling = self.goes_on_polling();
        }
        std::future::pending().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MICROSECOND: Duration = Duration::from_micros(1);

    /// Whether it would poll in a wait that begins at `now`, after one that took `last`.
    fn polls(eagerness: &mut Eagerness, last: Duration, now: Instant) -> bool {
        eagerness.wait_began = now;
        eagerness.note_end_of_wait(now + last);
        eagerness.may_poll(now)
    }

    #[test]
    fn it_polls_only_for_a_moment_and_only_after_a_short_wait() {
        let (mut eagerness, now) = (Eagerness::new(), Instant::now());
        assert!(!polls(&mut eagerness, POLLING_TIME, now));
        assert!(polls(&mut eagerness, MICROSECOND, now));
        assert!(!eagerness.may_poll(now + POLLING_TIME));
    }

    #[test]
    fn on_a_crowded_machine_it_loses_under_a_hundredth_of_the_time() {
        let (mut eagerness, start, slice) = (Eagerness::new(), Instant::now(), 4 * LOST_SLICE);
        let (mut now, mut lost) = (start, Duration::ZERO);
        while now - start < Duration::from_secs(60) {
            if polls(&mut eagerness, MICROSECOND, now) {
                eagerness.note_yield(now, now + slice);
                lost += slice;
            }
            now += slice;
        }
        assert!(lost > 2 * slice && lost < (now - start) / 100, "{lost:?}");
        assert!(polls(&mut eagerness, MICROSECOND, now + CREDIT));
    }

    #[test]
    fn one_long_pause_does_not_stop_it_for_long() {
        let (mut eagerness, start, pause) = (Eagerness::new(), Instant::now(), Duration::from_secs(3600));
        eagerness.note_yield(start, start + pause);
        assert!(polls(&mut eagerness, MICROSECOND, start + pause + MICROSECOND));
    }
}

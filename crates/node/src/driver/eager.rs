//! How a thread waits for its next job.

use std::time::{Duration, Instant};
use std::{sync::mpsc::Receiver, thread};

/// About the time from one sync to the next, for a caller that waits for each write on a fast network.
const POLLING_TIME: Duration = Duration::from_micros(200);

/// Gives each job until the sender is gone. While jobs follow each other closely, it polls for a moment before it
/// sleeps, since waking a thread takes a good part of a fast disk's sync. Under a light load it only sleeps.
pub(super) fn eagerly<J>(jobs: &Receiver<J>) -> impl Iterator<Item = J> {
    let mut last_came_soon = false;
    std::iter::from_fn(move || {
        let until = Instant::now() + POLLING_TIME;
        while last_came_soon && Instant::now() < until {
            match jobs.try_recv() {
                Ok(job) => return Some(job),
                Err(_) => thread::yield_now(),
            }
        }
        let job = jobs.recv().ok();
        last_came_soon = Instant::now() < until;
        job
    })
}

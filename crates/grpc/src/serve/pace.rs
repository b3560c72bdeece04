//! Keeps clients from crowding a node's own work off its runtime.

use tokio::sync::Mutex;

/// The requests that all clients together may start before timers, peers and the driver get their turn.
const BYTES_PER_TURN: usize = 128 << 10;

/// Tokio is fair to tasks, so a hundred busy clients would get a hundred turns for each one that sends heartbeats.
#[derive(Default)]
pub(super) struct Pace(Mutex<usize>);

impl Pace {
    /// Waits, first come first served, until a request of `bytes` may start. Below overload that is at once.
    pub(super) async fn pass(&self, bytes: usize) {
        let mut spent = self.0.lock().await;
        if *spent >= BYTES_PER_TURN {
            tokio::task::yield_now().await;
            *spent = 0;
        }
        *spent += bytes;
    }
}

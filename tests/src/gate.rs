use parking_lot::{Condvar, Mutex};
use std::{sync::Arc, time::Duration};

/// A point at which a test can stop a thread. Clones are the same point.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<Standing>, Condvar)>);

#[derive(Clone, Copy, Default, PartialEq)]
enum Standing {
    #[default]
    Open,
    Set,
    Holding,
}

/// Dropping it lets the thread go on.
#[must_use]
pub struct Hold(Gate);

impl Gate {
    /// Stops the next thread to come here, and no other.
    pub fn hold(&self) -> Hold {
        *self.0.0.lock() = Standing::Set;
        Hold(self.clone())
    }

    /// Blocks while the gate is held.
    pub fn pass(&self) {
        let mut standing = self.0.0.lock();
        if *standing == Standing::Set {
            *standing = Standing::Holding;
            let is_held = |standing: &mut Standing| *standing == Standing::Holding;
            let wait = self.0.1.wait_while_for(&mut standing, is_held, Duration::from_secs(120));
            assert!(!wait.timed_out(), "a gate holds the very thread that should open it");
        }
    }
}

impl Hold {
    /// Whether a thread has come.
    pub fn has_caught(&self) -> bool {
        *self.0.0.0.lock() == Standing::Holding
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let (standing, opened) = &*self.0.0;
        *standing.lock() = Standing::Open;
        opened.notify_all();
    }
}

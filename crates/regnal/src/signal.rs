//! Running until the operator says stop.

use crate::{Fault, Node};
use std::io;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Ctrl-C and SIGTERM. Once they are caught, they never again end the process by themselves.
#[derive(Debug)]
pub struct StopSignals([Signal; 2]);

impl StopSignals {
    /// Catches them from now on.
    pub fn catch() -> io::Result<StopSignals> {
        Ok(StopSignals([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    /// Waits for the next one.
    pub async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

/// Runs `node` until it stops by itself, or until Ctrl-C or SIGTERM, on which it hands leadership over and
/// shuts down. A second signal returns at once, without waiting for that.
pub async fn run_until_signal<M>(node: &Node<M>) -> Result<(), Fault> {
    let signals = StopSignals::catch();
    let mut signals = signals.map_err(|error| Fault::Interrupted(format!("signals cannot be caught: {error}")))?;
    tokio::select! {
        result = node.stopped() => return result,
        () = signals.next() => tracing::info!("shutting down on a signal"),
    }
    tokio::select! {
        result = node.shutdown() => result,
        () = signals.next() => Err(Fault::Interrupted("a second signal came while it was shutting down".into())),
    }
}

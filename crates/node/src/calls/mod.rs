//! Gathers concurrent calls into batches for a [`Session`](regnal_replica::Session).
//!
//! A local node and a remote client share all of this. They differ only in where the requests go.

mod caller;
mod dispatcher;
mod intake;
mod subscription;

pub use caller::Caller;
pub use dispatcher::Dispatcher;
pub use intake::FULL_BATCH_BYTES;
pub use subscription::{Applied, Start, Subscription};

use intake::Intake;
use regnal_replica::machine::Interface;
use std::{sync::Arc, time::Duration};

/// What bounds a caller.
#[derive(Clone, Copy, Debug)]
pub struct CallLimits {
    /// How long a call may take.
    pub call_timeout: Duration,
    /// How long one attempt may go unanswered before another is made.
    pub attempt_timeout: Duration,
    /// The largest encoded command or query.
    pub max_command_bytes: usize,
    /// The most bytes of calls that may be under way. More are refused.
    pub max_pending_bytes: usize,
}

/// A handle to make calls through, and the other end, which a task must drive.
pub fn pair<M: Interface>(limits: CallLimits) -> (Caller<M>, Dispatcher) {
    let intake = Arc::new(Intake::new(limits));
    (Caller::new(intake.clone(), limits.call_timeout), Dispatcher::new(intake, limits.attempt_timeout))
}

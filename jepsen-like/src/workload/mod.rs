//! What clients do, and how it is judged.

mod append;
mod counter;
mod kv;
mod lock;
mod register;
mod watch;
mod worker;

pub use append::Append;
pub use counter::Counter;
pub use lock::Lock;
pub use register::Register;
pub use regnal_check::{Builtin as Model, History};
pub use watch::Watch;
pub use worker::{Mishap, Worker};
pub(crate) use worker::{Pace, client};

use crate::{Check, Settings};
use regnal::{Client, Interface, Machine, ReadError};
use serde_json::Value;

/// Operations on a machine. All workers share one value of this, on one thread.
pub trait Workload: Sized + 'static {
    /// Its name for `--workload`.
    const NAME: &'static str;
    /// What its history must be linearizable against.
    const MODEL: Model;
    /// About how many calls an operation makes, one after another. A run needs that many times fewer successes.
    const CALLS_PER_OPERATION: usize = 1;
    /// What the nodes run.
    type Machine: Interface + Machine + Default;

    /// Prepares for a run.
    fn new(settings: &Settings) -> Self;

    /// A command that changes nothing that the workload looks at. It tests for progress through each node.
    fn idle_command() -> <Self::Machine as Interface>::Command;

    /// Makes one operation, through [`Worker::read`] or [`Worker::write`].
    fn step(&self, worker: &mut Worker<Self::Machine>) -> impl Future<Output = ()>;

    /// Reads everything once the faults are over, so that no lost write goes unseen.
    fn finish(&self, worker: &mut Worker<Self::Machine>) -> impl Future<Output = ()>;

    /// What the one node behind `client` holds, by stale reads. At the end, all nodes must give the same.
    fn state(&self, client: &Client<Self::Machine>) -> impl Future<Output = Result<Value, ReadError>>;

    /// Runs beside the workers, once for each client, and is dropped after [`finish`](Self::finish).
    fn observe(&self, _client: &Client<Self::Machine>) -> impl Future<Output = ()> {
        async {}
    }

    /// Checks more than the model does, if the run got as far as [`finish`](Self::finish).
    fn judge(&self, _history: &History) -> Vec<Check> {
        Vec::new()
    }
}

//! Runs a state machine in a whole cluster, in virtual time, under faults, and checks every promise.
//!
//! The cluster is the code that ships: replica, applier, session and wire encoding. One seed picks the
//! cluster's size, its limits, the faults and the schedule, and replays exactly.
//!
//! ```
//! use proptest::prelude::*;
//! use regnal_replica::machine::{Context, Postcard, StateMachine, Whole};
//! use regnal_sim::Sim;
//!
//! #[derive(Default, Clone, serde::Serialize, serde::Deserialize)]
//! struct Counter(i64);
//!
//! impl StateMachine for Counter {
//!     const NAME: &str = "counter";
//!     type Command = i64;
//!     type Reply = i64;
//!     type Query = ();
//!     type Answer = i64;
//!     type Codec = Postcard;
//!     type Snapshot = Whole;
//!
//!     fn apply(&mut self, _: &Context, delta: i64) -> i64 {
//!         self.0 = self.0.wrapping_add(delta);
//!         self.0
//!     }
//!     fn query(&self, _: ()) -> i64 {
//!         self.0
//!     }
//! }
//!
//! Sim::new(Counter::default).commands(any::<i64>()).queries(Just(())).run_seeds(0..3)?;
//! # Ok::<(), regnal_sim::Failure>(())
//! ```

mod chain;
mod checks;
mod dice;
mod failure;
mod plan;
mod report;
mod sim;
mod subject;
mod trace;
mod world;

pub use chain::Chain;
pub use failure::{Failure, Rule};
pub use report::{Branch, Report};
pub use sim::Sim;
pub use trace::Line;

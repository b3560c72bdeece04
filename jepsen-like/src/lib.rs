//! Runs a cluster of real processes under real faults, and says whether it was safe.
//!
//! To test a machine of your own, implement [`Workload`] and hand it to [`main`]:
//!
//! ```no_run
//! use jepsen_like::{Entry, workload::Counter};
//!
//! fn main() -> std::process::ExitCode {
//!     jepsen_like::main(&[Entry::of::<Counter>()])
//! }
//! ```

mod cli;
mod cluster;
mod logs;
mod matrix;
mod nemesis;
mod node;
mod recorder;
mod report;
mod run;
mod settings;
mod verdict;
pub mod workload;

pub use cli::{Entry, main};
pub use settings::Settings;
pub use verdict::Check;
pub use workload::Workload;

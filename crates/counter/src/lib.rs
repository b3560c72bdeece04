//! A replicated counter: the smallest whole program on Regnal. To begin your own, copy `src/counter.rs`.

mod counter;
mod processes;
mod service;
/// The `counter.v1` messages, client and server, generated from `proto/counter/v1`.
#[allow(missing_docs)]
#[rustfmt::skip]
pub mod v1;

pub use counter::{Counter, Overflow, serve};
pub use processes::{Processes, wait_until, wait_within};
pub use service::{DESCRIPTORS, routes};

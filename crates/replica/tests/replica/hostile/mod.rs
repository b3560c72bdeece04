//! The entry points that the properties and `fuzz/` share. Each takes any bytes, and panics if the library
//! does, or if it allocates out of proportion to them.

mod decoders;
mod files;
mod live;
mod session;
mod tape;

pub(crate) use decoders::decoders;
pub(crate) use files::files;
pub(crate) use live::live;
pub(crate) use session::session;
#[cfg(test)]
pub(crate) use {decoders::sample, live::STAGES};

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// The most that a byte of input may grow to. An empty item of a list is two bytes, and becomes a whole struct.
const GROWTH: usize = 256;

fn within_memory(fixed_bytes: usize, input: &[u8], work: impl FnOnce()) {
    // A panic must not cut the measurement short, or the next one on this thread would begin inside it.
    let mut result = Ok(());
    let peak = allocation_counter::measure(|| result = catch_unwind(AssertUnwindSafe(work))).bytes_max as usize;
    result.unwrap_or_else(|panic| resume_unwind(panic));
    assert!(peak <= fixed_bytes + GROWTH * input.len(), "{} bytes of input took {peak} of memory", input.len());
}

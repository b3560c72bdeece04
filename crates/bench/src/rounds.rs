//! Measures work that never waits, and so needs no runtime.

use crate::load::{Counts, Shape, WARM_UP};
use anyhow::{Result, ensure};
use std::time::Instant;

/// Repeats `round`, which makes `calls` calls, through the warm-up and then for the shape's time.
pub(crate) fn repeat(shape: Shape, calls: u64, mut round: impl FnMut() -> Result<()>) -> Result<Counts> {
    ensure!(shape.rate.is_none(), "this scenario takes no --rate");
    let (mut counts, from) = (Counts::default(), Instant::now() + WARM_UP);
    let (until, calls) = (from + shape.duration(), calls * shape.stride as u64);
    loop {
        let began = Instant::now();
        if began >= until {
            return Ok(counts);
        }
        round()?;
        let nanos = began.elapsed().as_nanos() as u64;
        (1..shape.stride).try_for_each(|_| round())?;
        counts.all += calls;
        if began >= from {
            counts.measured += calls;
            counts.nanos.push(nanos);
        }
    }
}

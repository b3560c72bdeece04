//! Threads that tick one Lamport clock as fast as they can.

use crate::load::{self, Measured, Shape};
use crate::rounds;
use anyhow::{Result, ensure};
use regnal_clock::{LamportClock, Time};
use serde_json::{Value, json};
use std::thread;

const MAX_THREADS: u32 = 1024;
/// A tick is far cheaper than reading the time, which the latencies therefore mostly show.
const SAMPLE_STRIDE: usize = 1021;

pub(crate) fn run(shape: Shape) -> Result<Value> {
    ensure!(shape.clients <= MAX_THREADS, "each client is a thread, so there may be at most {MAX_THREADS}");
    let (shape, clock) = (Shape { stride: SAMPLE_STRIDE, payload: 0, ..shape }, LamportClock::in_memory(Time(0)));
    let tick = || rounds::repeat(shape, 1, || Ok(clock.tick().map(drop)?));
    let counts: Result<_> = thread::scope(|scope| {
        let threads: Vec<_> = (0..shape.clients).map(|_| scope.spawn(tick)).collect();
        threads.into_iter().map(|thread| thread.join().expect("a tick does not panic")).collect()
    });
    let Measured { acknowledged, report } = Measured::of(shape, shape.seconds, counts?)?;
    ensure!(clock.now() == Time(acknowledged), "the clock is at {} after {acknowledged} ticks", clock.now());
    Ok(load::with(report, json!({ "system": "regnal", "scenario": "clock" })))
}

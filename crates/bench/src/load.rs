//! Concurrent callers, and what they measure.

use anyhow::Result;
use hdrhistogram::Histogram;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tokio::task::JoinSet;

pub(crate) const WARM_UP: Duration = Duration::from_secs(1);
/// Reading the clock costs as much as a write in memory, so only one call in this many is timed.
const SAMPLE_STRIDE: usize = 31;

const WARMING: u8 = 0;
const MEASURING: u8 = 1;
const OVER: u8 = 2;

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Shape {
    /// Concurrent callers, each with one call open
    #[arg(long, default_value_t = 256, value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    pub(crate) clients: u32,
    /// The bytes in each command
    #[arg(long, default_value_t = 16, value_name = "BYTES", value_parser = clap::value_parser!(u32).range(1..=16 << 20))]
    pub(crate) payload: u32,
    /// How long to measure, after a second's warm-up
    #[arg(long, default_value_t = 4.0, value_parser = parse_seconds)]
    pub(crate) seconds: f64,
    /// Calls a second in all, on a schedule. Latency then counts from when a call was due
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) rate: Option<u32>,
    /// One call in this many is timed.
    #[arg(skip = SAMPLE_STRIDE)]
    pub(crate) stride: usize,
}

pub(crate) fn parse_seconds(text: &str) -> Result<f64, &'static str> {
    let seconds = text.trim().parse().ok().filter(|seconds| (0.001..=1e6).contains(seconds));
    seconds.ok_or("it must be a number from 0.001 to 1000000")
}

/// Callers at work.
pub(crate) struct Load {
    shape: Shape,
    phase: Arc<AtomicU8>,
    callers: JoinSet<Result<Counts>>,
    measuring_since: Instant,
}

/// One caller's calls.
#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) all: u64,
    pub(crate) measured: u64,
    /// How long some of the measured calls took.
    pub(crate) nanos: Vec<u64>,
}

pub(crate) struct Measured {
    /// Every call that succeeded, measured or not.
    pub(crate) acknowledged: u64,
    pub(crate) report: Value,
}

impl Shape {
    pub(crate) fn closed_loop(clients: u32, payload: u32) -> Shape {
        Shape { clients, payload, seconds: 0.0, rate: None, stride: SAMPLE_STRIDE }
    }

    /// A few callers that wait for a disk or a socket make too few calls to sample, so all of theirs are timed.
    pub(crate) fn for_slow_calls(self) -> Shape {
        Shape { stride: if self.clients < 8 { 1 } else { self.stride }, ..self }
    }

    pub(crate) fn duration(&self) -> Duration {
        Duration::from_secs_f64(self.seconds)
    }

    /// A caller's payload. It is random, so that nothing can compress it.
    pub(crate) fn payload_of(&self, caller: usize) -> Vec<u8> {
        let mut payload = vec![0; self.payload as usize];
        fastrand::Rng::with_seed(caller as u64).fill(&mut payload);
        payload
    }
}

/// One caller's way to make a call. Any failure fails the run.
pub(crate) trait Call: Send + 'static {
    fn call(&mut self) -> impl Future<Output = Result<()>> + Send;
}

/// Warms up, and measures for the shape's time.
pub(crate) async fn measure<C: Call>(shape: Shape, caller: impl FnMut(usize) -> C) -> Result<Measured> {
    let mut load = Load::start(shape, caller);
    tokio::time::sleep(WARM_UP).await;
    load.begin_measuring();
    tokio::time::sleep(shape.duration()).await;
    load.stop().await
}

impl Load {
    pub(crate) fn start<C: Call>(shape: Shape, mut caller: impl FnMut(usize) -> C) -> Load {
        let phase = Arc::new(AtomicU8::new(WARMING));
        let callers =
            (0..shape.clients as usize).map(|number| work(shape, number, caller(number), phase.clone())).collect();
        Load { shape, phase, callers, measuring_since: Instant::now() }
    }

    pub(crate) fn begin_measuring(&mut self) {
        self.phase.store(MEASURING, Relaxed);
        self.measuring_since = Instant::now();
    }

    pub(crate) async fn stop(mut self) -> Result<Measured> {
        self.phase.store(OVER, Relaxed);
        let seconds = self.measuring_since.elapsed().as_secs_f64();
        let mut callers = Vec::new();
        while let Some(counts) = self.callers.join_next().await {
            callers.push(counts??);
        }
        Measured::of(self.shape, seconds, callers)
    }
}

impl Measured {
    pub(crate) fn of(shape: Shape, seconds: f64, callers: Vec<Counts>) -> Result<Measured> {
        let (mut acknowledged, mut measured, mut latency) = (0, 0, Histogram::<u64>::new(3)?);
        for counts in callers {
            (acknowledged, measured) = (acknowledged + counts.all, measured + counts.measured);
            counts.nanos.into_iter().try_for_each(|nanos| latency.record(nanos))?;
        }
        let micros = |quantile| latency.value_at_quantile(quantile) as f64 / 1000.0;
        let report = json!({
            "clients": shape.clients,
            "payload": shape.payload,
            "ops_per_s": (measured as f64 / seconds).round() as u64,
            "p50_us": micros(0.5),
            "p99_us": micros(0.99),
            "max_us": micros(1.0),
        });
        Ok(Measured { acknowledged, report })
    }
}

/// When one caller's calls are due.
struct Schedule {
    period: Duration,
    due: Instant,
}

impl Schedule {
    fn of(shape: Shape, number: usize) -> Option<Box<Schedule>> {
        let period = Duration::from_secs(shape.clients.into()) / shape.rate?;
        Some(Box::new(Schedule { period, due: Instant::now() + period * number as u32 / shape.clients }))
    }

    /// Gives the moment from which the next call's latency counts.
    async fn wait(&mut self) -> Instant {
        self.due += self.period;
        // The timer's lateness is not the system's, but a call that is overdue has waited for it.
        let is_early = Instant::now() < self.due;
        tokio::time::sleep_until(self.due.into()).await;
        if is_early { Instant::now() } else { self.due }
    }
}

/// The task is kept as small as the peer's callers, since thousands of them compete with the node for the cache.
fn work<C: Call>(
    shape: Shape,
    number: usize,
    mut caller: C,
    phase: Arc<AtomicU8>,
) -> impl Future<Output = Result<Counts>> + use<C> {
    let (mut schedule, stride) = (Schedule::of(shape, number), shape.stride);
    let (mut counts, mut until_sample) = (Counts::default(), number % stride);
    async move {
        loop {
            let began = match &mut schedule {
                None => (until_sample == 0).then(Instant::now),
                Some(schedule) => Some(Box::pin(schedule.wait()).await),
            };
            until_sample = until_sample.checked_sub(1).unwrap_or(stride - 1);
            caller.call().await?;
            counts.all += 1;
            match phase.load(Relaxed) {
                WARMING => continue,
                MEASURING => counts.measured += 1,
                _ => return Ok(counts),
            }
            counts.nanos.extend(began.map(|began| began.elapsed().as_nanos() as u64));
        }
    }
}

/// Adds the fields of `more` to those of `report`.
pub(crate) fn with(mut report: Value, more: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (report.as_object_mut(), more) {
        fields.extend(more);
    }
    report
}

/// To a hundredth.
pub(crate) fn seconds_since(began: Instant) -> f64 {
    (began.elapsed().as_secs_f64() * 100.0).round() / 100.0
}

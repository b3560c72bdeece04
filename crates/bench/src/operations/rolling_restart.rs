//! The longest that a remote client's write waits while each node is restarted in turn.

use crate::nodes::{self, THREE};
use anyhow::{Context, Result, ensure};
use hdrhistogram::Histogram;
use regnal::Client;
use regnal_counter::{Counter, Processes};
use serde_json::{Value, json};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tokio::{task::JoinSet, time::sleep};

/// Of load, before each restart.
const CALM: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Concurrent writers, each with one write open. They share three clients, which begin at different nodes
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    clients: u32,
    /// How often to restart every node
    #[arg(long, default_value_t = 5)]
    rounds: u32,
    /// The `regnal-counter` program (default: the one beside this program)
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
}

pub(crate) async fn run(Args { clients, rounds, program }: Args) -> Result<Value> {
    let program = program.map_or_else(|| nodes::program("regnal-counter"), Ok)?;
    let mut nodes =
        Processes::start_all(&program, &THREE).with_context(|| format!("cannot run {}", program.display()))?;
    nodes.leader().await?;
    let mut callers = Vec::new();
    for first in 0..THREE.len() {
        let in_order: Vec<_> = THREE.iter().cycle().skip(first).take(THREE.len()).map(|it| nodes.address(it)).collect();
        let caller = Client::<Counter>::new(&in_order.join(","))?;
        caller.write(0).await??;
        callers.push(caller);
    }
    let (is_over, began) = (Arc::new(AtomicBool::new(false)), Instant::now());
    let writer = |caller: &Client<Counter>| write_until(caller.clone(), is_over.clone());
    let writers: JoinSet<_> = callers.iter().cycle().take(clients as usize).map(writer).collect();
    let mut leaders_stopped = 0;
    for name in (0..rounds).flat_map(|_| THREE) {
        sleep(CALM).await;
        leaders_stopped += u32::from(*nodes.leader().await?.name == *name);
        ensure!(nodes.terminate(name).await?.success(), "{name} did not stop cleanly:\n{}", nodes.log(name));
        nodes.start(name)?;
        nodes.leader().await?;
    }
    sleep(CALM).await;
    is_over.store(true, Relaxed);
    let mut waits = Histogram::<u64>::new(3)?;
    for own in writers.join_all().await {
        waits.add(own.context("a write failed")?)?;
    }
    let (seconds, total) = (began.elapsed().as_secs_f64(), callers[0].read(()).await?);
    ensure!(total.try_into() == Ok(waits.len()), "{} writes were acknowledged, and the total is {total}", waits.len());
    Ok(json!({
        "clients": clients,
        "restarts": rounds as usize * THREE.len(),
        "leaders_stopped": leaders_stopped,
        "writes": total,
        "ops_per_s": (total as f64 / seconds).round() as u64,
        "p50_us": waits.value_at_quantile(0.5),
        "p99_us": waits.value_at_quantile(0.99),
        "max_us": waits.max(),
    }))
}

/// Times every write, in microseconds, since a sample could miss the one that matters.
async fn write_until(caller: Client<Counter>, is_over: Arc<AtomicBool>) -> Result<Histogram<u64>> {
    let mut waits = Histogram::new(3)?;
    while !is_over.load(Relaxed) {
        let began = Instant::now();
        caller.write(1).await??;
        waits.record(began.elapsed().as_micros().try_into()?)?;
    }
    Ok(waits)
}

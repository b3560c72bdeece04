//! A key-value store larger than a node's memory: filling it, restarting a node, and healing a wiped one under load.

use crate::load::{self, Call, Load, Shape, seconds_since};
use crate::nodes::{self, MIB, PATIENCE, THREE, take_peak_memory, wait_for_status};
use anyhow::{Result, ensure};
use regnal::{Client, ClientOptions, Role};
use regnal_counter::Processes;
use regnal_kv::{Command, Kv, Query};
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;
use tokio::task::JoinSet;

const FILLERS: usize = 256;
const WRITERS: u32 = 64;
const WRITE_BYTES: u32 = 256;
const VICTIM: &str = THREE[2];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The size of the state
    #[arg(long, default_value_t = 5.0)]
    gib: f64,
    /// The bytes in each of its values
    #[arg(long, default_value_t = 4096, value_name = "BYTES", value_parser = clap::value_parser!(u32).range(1..=64 << 10))]
    value: u32,
    /// Fills it in random order of key, which makes RocksDB rewrite it more often
    #[arg(long)]
    scattered: bool,
}

/// The rows of the large state. Each one's value is random, and follows from its key.
#[derive(Clone, Copy)]
struct Rows {
    count: u64,
    value_bytes: usize,
    is_scattered: bool,
}

impl Rows {
    fn key(self, number: u64) -> Vec<u8> {
        // An odd factor gives each number a key of its own.
        let place = if self.is_scattered { number.wrapping_mul(0x9e37_79b9_7f4a_7c15) } else { number };
        format!("row/{place:016x}").into()
    }

    fn value(self, key: &[u8]) -> Vec<u8> {
        let mut value = vec![0; self.value_bytes];
        let seed = key.iter().fold(0_u64, |seed, &byte| seed.wrapping_mul(257).wrapping_add(byte.into()));
        fastrand::Rng::with_seed(seed).fill(&mut value);
        value
    }

    async fn fill(self, client: &Client<Kv>) -> Result<()> {
        let next = Arc::new(AtomicU64::new(0));
        let filler = |_| {
            let (client, next) = (client.clone(), next.clone());
            async move {
                while let Some(number) = Some(next.fetch_add(1, Relaxed)).filter(|&number| number < self.count) {
                    let key = self.key(number);
                    client.write(Command::put(key.clone(), self.value(&key))).await??;
                }
                Ok(())
            }
        };
        (0..FILLERS).map(filler).collect::<JoinSet<_>>().join_all().await.into_iter().collect()
    }

    async fn check(self, client: &Client<Kv>) -> Result<()> {
        let (mut found, mut after) = (0, None);
        loop {
            let page = client.read(Query::List { prefix: "row/".into(), after }).await?.rows();
            ensure!(page.iter().all(|(key, value)| *value == self.value(key)), "a value was altered");
            found += page.len() as u64;
            let Some((last, _)) = page.last() else { break };
            after = Some(last.clone());
        }
        ensure!(found == self.count, "{found} rows are left of {}", self.count);
        Ok(())
    }
}

/// Counts up at a key of its own, by swaps, so that a write which is lost or repeated fails the next.
struct Swapper {
    client: Client<Kv>,
    number: usize,
    count: u64,
}

fn count_key(writer: usize) -> String {
    format!("count/{writer}")
}

fn count_value(count: u64) -> String {
    format!("{count:0width$}", width = WRITE_BYTES as usize / 2)
}

impl Call for Swapper {
    async fn call(&mut self) -> Result<()> {
        let old = (self.count > 0).then(|| count_value(self.count).into());
        self.count += 1;
        self.client.write(Command::swap(count_key(self.number), old, count_value(self.count))).await??;
        Ok(())
    }
}

fn client(endpoints: &str) -> Result<Client<Kv>> {
    let options = ClientOptions { timeout: PATIENCE, ..ClientOptions::default() };
    Ok(Client::with_options(endpoints.parse()?, options))
}

fn peaks(cluster: &Processes) -> Result<Vec<f64>> {
    THREE.iter().map(|node| Ok((take_peak_memory(cluster, node)? as f64 / MIB).round())).collect()
}

pub(crate) async fn run(Args { gib, value, scattered }: Args) -> Result<Value> {
    let count = (gib * 1024.0 * MIB / f64::from(value)).ceil() as u64;
    ensure!(gib.is_finite() && count > 0, "--gib must be a number above zero");
    let rows = Rows { count, value_bytes: value as usize, is_scattered: scattered };
    let mut cluster = nodes::plan("regnal-kv", &THREE)?;
    nodes::found(&mut cluster).await?;
    let (all, victim) = (client(&cluster.peers())?, client(cluster.address(VICTIM))?);

    let began = Instant::now();
    rows.fill(&all).await?;
    // A follower that the quorum did not need can be far behind, and with the victim gone, writes would wait for it.
    for node in THREE {
        client(cluster.address(node))?.read(Query::get("")).await?;
    }
    let (fill_seconds, fill_peaks) = (seconds_since(began), peaks(&cluster)?);

    // Until it answers a linearizable read, so with all that it has to replay.
    cluster.kill(VICTIM);
    let began = Instant::now();
    cluster.start(VICTIM)?;
    victim.read(Query::get("")).await?;
    let (restart_seconds, restart_peaks) = (seconds_since(began), peaks(&cluster)?);

    cluster.wipe(VICTIM)?;
    let writer = |number| Swapper { client: all.clone(), number, count: 0 };
    let mut load = Load::start(Shape::closed_loop(WRITERS, WRITE_BYTES), writer);
    load.begin_measuring();
    let began = Instant::now();
    cluster.start(VICTIM)?;
    wait_for_status(&cluster, VICTIM, "the wiped node to vote again", |status| status.role == Role::Follower).await?;
    victim.read(Query::get("")).await?;
    let heal_seconds = seconds_since(began);
    let measured = load.stop().await?;

    rows.check(&victim).await?;
    let mut total = 0;
    for writer in 0..WRITERS as usize {
        let count = victim.read(Query::get(count_key(writer))).await?.value().unwrap_or_default();
        total += str::from_utf8(&count)?.parse::<u64>()?;
    }
    ensure!(total == measured.acknowledged, "the healed node has {total} of {} writes", measured.acknowledged);
    let heal_peaks = peaks(&cluster)?;
    let peak = fill_peaks.iter().chain(&restart_peaks).chain(&heal_peaks).copied().fold(0.0, f64::max);
    let figures = json!({
        "scenario": "large-state",
        "state_gib": gib,
        "rows": count,
        "scattered": scattered,
        "fill_seconds": fill_seconds,
        "restart_seconds": restart_seconds,
        "heal_seconds": heal_seconds,
        "snapshots_fetched": cluster.log(VICTIM).matches("fetching a snapshot").count(),
        "peak_mib": peak,
        "peak_mib_by_node": { "fill": fill_peaks, "restart": restart_peaks, "heal": heal_peaks },
    });
    Ok(load::with(measured.report, figures))
}

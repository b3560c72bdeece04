//! Whether memory, disk and restart time stay flat as compaction cycles go by.
//!
//! A restart replays what was written since the last snapshot, so restarts can be compared only at the same point of
//! a cycle. The load therefore comes in equal steps, and each restart is made late in the node's own cycle.

use crate::callers::Writer;
use crate::load::{self, Call, Load, Shape};
use crate::machines::Tally;
use crate::nodes::{self, MIB, THREE, check_replicas, disk_use, take_peak_memory, wait_for_status};
use anyhow::{Context, Result};
use regnal::{Client, ClientOptions, Status, Tuning};
use regnal_counter::Processes;
use serde::Serialize;
use serde_json::{Value, json};
use std::{sync::Arc, time::Instant};
use tokio::sync::Semaphore;

const LEADER: &str = THREE[0];
const FOLLOWER: &str = THREE[2];
const FIRST_RESTART: u32 = 3;
const STEPS_IN_CYCLE: u64 = 32;
/// Short of the next snapshot, even if the last was noticed a few steps late.
const STEPS_BEFORE_RESTART: u64 = 26;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many snapshots to wait for
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(3..))]
    cycles: u32,
    /// Kill and restart a follower in the third cycle, and each time that this many more have passed
    #[arg(long, default_value_t = 3, value_name = "CYCLES", value_parser = clap::value_parser!(u32).range(1..))]
    restart_every: u32,
    /// Keep that follower down for the whole run
    #[arg(long, conflicts_with = "restart_every")]
    one_down: bool,
    /// Concurrent callers
    #[arg(long, default_value_t = 512, value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    clients: u32,
    /// The bytes in each command
    #[arg(long, default_value_t = 256, value_name = "BYTES", value_parser = clap::value_parser!(u32).range(64..=256 << 10))]
    payload: u32,
}

#[derive(Default, Serialize)]
struct Figures {
    /// The leader's, in each cycle.
    peak_memory_mib: Vec<u64>,
    peak_disk_mib: Vec<u64>,
    restarts: Vec<Restart>,
}

#[derive(Serialize)]
struct Restart {
    cycle: u32,
    /// From the start of the process until it has applied all that it had before.
    ms: u128,
}

/// Lets the callers make only so many writes at a time.
struct Ration {
    allowed: Semaphore,
    made: Semaphore,
}

struct Rationed<C>(C, Arc<Ration>);

impl<C: Call> Call for Rationed<C> {
    async fn call(&mut self) -> Result<()> {
        // It is closed at the end, when each caller makes one more.
        self.1.allowed.acquire().await.map(|permit| permit.forget()).unwrap_or_default();
        let result = self.0.call().await;
        if result.is_ok() {
            self.1.made.add_permits(1)
        } else {
            self.1.made.close()
        }
        result
    }
}

struct Run {
    cluster: Processes,
    ration: Arc<Ration>,
    writes_in_step: u32,
    peak_disk: u64,
    figures: Figures,
}

pub(crate) async fn run(Args { cycles, restart_every, one_down, clients, payload }: Args) -> Result<Value> {
    let mut cluster = nodes::plan("regnal-bench", &THREE)?;
    nodes::found(&mut cluster).await?;
    if one_down {
        cluster.kill(FOLLOWER);
    }
    let (client, shape) = (Client::<Tally>::new(&cluster.peers())?, Shape::closed_loop(clients, payload));
    let ration = Arc::new(Ration { allowed: Semaphore::new(0), made: Semaphore::new(0) });
    let load = Load::start(shape, |caller| Rationed(Writer(client.clone(), shape.payload_of(caller)), ration.clone()));
    let writes_in_step = (Tuning::default().snapshot_log_bytes / STEPS_IN_CYCLE / u64::from(payload)).try_into()?;
    let mut run = Run { cluster, ration, writes_in_step, peak_disk: 0, figures: Figures::default() };
    let is_restart_due =
        |cycle: u32| !one_down && cycle.checked_sub(FIRST_RESTART).is_some_and(|since| since % restart_every == 0);
    let outcome = run.go_through(cycles, if one_down { LEADER } else { FOLLOWER }, is_restart_due).await;
    run.ration.allowed.close();
    // A caller's own error says more than that a step failed.
    let total = load.stop().await?.acknowledged * u64::from(payload);
    outcome?;
    check_replicas::<Tally>(&run.cluster, &THREE[..3 - usize::from(one_down)], &ClientOptions::default(), total)
        .await?;
    let shape = json!({ "scenario": "endurance", "clients": clients, "payload": payload });
    Ok(load::with(shape, serde_json::to_value(run.figures)?))
}

impl Run {
    /// A cycle ends with a snapshot on the node called `watched`.
    async fn go_through(&mut self, cycles: u32, watched: &str, is_restart_due: impl Fn(u32) -> bool) -> Result<()> {
        for cycle in 1..=cycles {
            let snapshot = self.status(watched).await?.snapshot;
            for step in 1.. {
                self.step().await?;
                if step == STEPS_BEFORE_RESTART && is_restart_due(cycle) {
                    let ms = self.restart_follower().await?;
                    self.figures.restarts.push(Restart { cycle, ms });
                }
                if self.status(watched).await?.snapshot != snapshot {
                    break;
                }
            }
            let mib = |bytes: u64| (bytes as f64 / MIB).round() as u64;
            self.figures.peak_memory_mib.push(mib(take_peak_memory(&self.cluster, LEADER)?));
            self.figures.peak_disk_mib.push(mib(std::mem::take(&mut self.peak_disk)));
        }
        Ok(())
    }

    async fn step(&mut self) -> Result<()> {
        self.ration.allowed.add_permits(self.writes_in_step as usize);
        self.ration.made.acquire_many(self.writes_in_step).await.context("a write failed")?.forget();
        self.peak_disk = self.peak_disk.max(disk_use(&self.cluster, LEADER));
        Ok(())
    }

    async fn restart_follower(&mut self) -> Result<u128> {
        let commit = self.status(LEADER).await?.commit;
        wait_for_status(&self.cluster, FOLLOWER, "it to be level", |status| status.applied >= commit).await?;
        self.cluster.kill(FOLLOWER);
        let began = Instant::now();
        self.cluster.start(FOLLOWER)?;
        wait_for_status(&self.cluster, FOLLOWER, "a restart", |status| status.applied >= commit).await?;
        Ok(began.elapsed().as_millis())
    }

    async fn status(&self, name: &str) -> Result<Status> {
        self.cluster.status(name).await.with_context(|| format!("{name} is down"))
    }
}

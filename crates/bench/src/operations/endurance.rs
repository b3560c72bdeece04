//! Whether memory, disk and restart time stay flat as compaction cycles go by.

use crate::callers::Writer;
use crate::load::{self, Load, Shape};
use crate::machines::Tally;
use crate::nodes::{self, MIB, THREE, check_replicas, disk_use, take_peak_memory, wait_for_status};
use anyhow::{Context, Result};
use regnal::{Client, ClientOptions};
use serde_json::{Value, json};
use std::time::{Duration, Instant};

const LEADER: &str = THREE[0];
const FOLLOWER: &str = THREE[2];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many snapshots to wait for
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(3..))]
    cycles: u32,
    /// Keep a follower down for the whole run. Otherwise it is killed and restarted in each cycle
    #[arg(long)]
    one_down: bool,
    /// Concurrent callers
    #[arg(long, default_value_t = 64)]
    clients: u32,
    /// The bytes in each command
    #[arg(long, default_value_t = 256, value_name = "BYTES")]
    payload: u32,
}

pub(crate) async fn run(Args { cycles, one_down, clients, payload }: Args) -> Result<Value> {
    let mut cluster = nodes::plan("regnal-bench", &THREE)?;
    nodes::found(&mut cluster).await?;
    if one_down {
        cluster.kill(FOLLOWER);
    }
    let (client, shape) = (Client::<Tally>::new(&cluster.peers())?, Shape::closed_loop(clients, payload));
    let mut load = Load::start(shape, |caller| Writer(client.clone(), shape.payload_of(caller)));
    load.begin_measuring();
    let (mut memory_mib, mut disk_mib, mut restart_ms, mut level_ms) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut status = cluster.status(LEADER).await.context("the leader is down")?;
    for _ in 0..cycles {
        let (snapshot, mut peak_disk) = (status.snapshot, 0);
        if !one_down {
            let applied = cluster.status(FOLLOWER).await.context("the follower is down")?.applied;
            cluster.kill(FOLLOWER);
            let began = Instant::now();
            cluster.start(FOLLOWER)?;
            wait_for_status(&cluster, FOLLOWER, "a restart", |restarted| restarted.applied >= applied).await?;
            restart_ms.push(began.elapsed().as_millis());
            wait_for_status(&cluster, FOLLOWER, "it to catch up", |restarted| restarted.applied >= status.commit)
                .await?;
            level_ms.push(began.elapsed().as_millis());
        }
        while status.snapshot == snapshot {
            peak_disk = disk_use(&cluster, LEADER).max(peak_disk);
            tokio::time::sleep(Duration::from_millis(20)).await;
            status = cluster.status(LEADER).await.context("the leader is down")?;
        }
        memory_mib.push((take_peak_memory(&cluster, LEADER)? as f64 / MIB).round() as u64);
        disk_mib.push((peak_disk as f64 / MIB).round() as u64);
    }
    let measured = load.stop().await?;
    let (survivors, total) = (&THREE[..3 - usize::from(one_down)], measured.acknowledged * u64::from(payload));
    check_replicas::<Tally>(&cluster, survivors, &ClientOptions::default(), total).await?;
    let figures = json!({ "scenario": "endurance", "peak_memory_mib": memory_mib, "peak_disk_mib": disk_mib, "restart_ms": restart_ms, "level_ms": level_ms });
    Ok(load::with(measured.report, figures))
}

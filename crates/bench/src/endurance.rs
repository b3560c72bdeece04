//! Whether memory, disk and restart time stay flat as compaction cycles go by.

use crate::cluster::{Cluster, MIB};
use crate::load::{self, Call, Load, Shape};
use crate::machines::Tally;
use crate::throughput::check_replicas;
use anyhow::{Context, Result};
use regnal::Client;
use serde_json::{Value, json};
use std::time::{Duration, Instant};

const LEADER: usize = 0;
const FOLLOWER: usize = 2;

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

struct Writer(Client<Tally>, Vec<u8>);

impl Call for Writer {
    async fn call(&mut self) -> Result<()> {
        self.0.write(self.1.clone().into()).await?;
        Ok(())
    }
}

pub(crate) async fn run(Args { cycles, one_down, clients, payload }: Args) -> Result<Value> {
    let mut cluster = Cluster::found("regnal-bench", &[], 3).await?;
    if one_down {
        cluster.kill(FOLLOWER);
    }
    let (client, shape) = (Client::<Tally>::new(&cluster.endpoints())?, Shape::closed_loop(clients, payload));
    let mut load = Load::start(shape, |caller| Writer(client.clone(), shape.payload_of(caller)));
    load.begin_measuring();
    let (mut memory_mib, mut disk_mib, mut restart_ms) = (Vec::new(), Vec::new(), Vec::new());
    let mut status = cluster.status(LEADER).await.context("the leader is down")?;
    for _ in 0..cycles {
        let (snapshot, mut peak_disk) = (status.snapshot, 0);
        if !one_down {
            cluster.kill(FOLLOWER);
            let began = Instant::now();
            cluster.start(FOLLOWER)?;
            cluster.wait_until(FOLLOWER, "a restart", |restarted| restarted.applied >= status.commit).await?;
            restart_ms.push(began.elapsed().as_millis());
        }
        while status.snapshot == snapshot {
            peak_disk = cluster.disk_use(LEADER).max(peak_disk);
            tokio::time::sleep(Duration::from_millis(20)).await;
            status = cluster.status(LEADER).await.context("the leader is down")?;
        }
        memory_mib.push((cluster.take_peak_memory(LEADER)? as f64 / MIB).round() as u64);
        disk_mib.push((peak_disk as f64 / MIB).round() as u64);
    }
    let measured = load.stop().await?;
    check_replicas(&cluster, 3 - usize::from(one_down), measured.acknowledged * u64::from(payload)).await?;
    let figures = json!({ "scenario": "endurance", "peak_memory_mib": memory_mib, "peak_disk_mib": disk_mib, "restart_ms": restart_ms });
    Ok(load::with(measured.report, figures))
}

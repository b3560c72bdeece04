//! From kill -9 of the leader to the next acknowledged write.
//!
//! From the kill on, new writes go to the two survivors in turn, without waiting for the earlier ones. So a write that
//! was passed on to the dead leader holds nothing up, and no client's timeout counts against either system.

use super::{Etcd, Link, RegnalKv, Store, System, followers};
use crate::load::{self, Counts, Measured, Shape, parse_seconds};
use crate::nodes::THREE;
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use serde_json::{Value, json};
use std::time::{Duration, Instant};
use tokio::{task::JoinSet, time};

const RETRY_PERIOD: Duration = Duration::from_millis(5);
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to measure
    #[arg(long, default_value = "regnal", ignore_case = true)]
    system: System,
    /// How often to kill the leader
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    kills: u32,
    /// The nodes' election timeout (default: the system's own, 300ms for Regnal and 1s for etcd)
    #[arg(long, value_parser = humantime::parse_duration, value_name = "DURATION")]
    election_timeout: Option<Duration>,
    /// The writes that are sent every 5 ms, until one is acknowledged
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=4096))]
    clients: u32,
    /// The bytes in each value
    #[arg(long, default_value_t = 256, value_name = "BYTES", value_parser = clap::value_parser!(u32).range(1..=64 << 10))]
    payload: u32,
    /// How long the cluster is left in peace, shared out before the kills
    #[arg(long, default_value_t = 2.0, value_parser = parse_seconds)]
    seconds: f64,
}

pub(crate) async fn run(args: Args) -> Result<Value> {
    let shape = Shape::closed_loop(args.clients, args.payload);
    let outages = match args.system {
        System::Regnal => measure::<RegnalKv>(&args, shape).await?,
        System::Etcd => measure::<Etcd>(&args, shape).await?,
    };
    let nanos = outages.iter().map(|outage| outage.as_nanos() as u64).collect();
    let seconds = outages.iter().sum::<Duration>().as_secs_f64();
    let counts = Counts { all: args.kills.into(), measured: args.kills.into(), nanos };
    let figures = json!({
        "system": args.system,
        "scenario": "failover",
        // Failovers for each second of outage, which may well be below one.
        "ops_per_s": (f64::from(args.kills) / seconds * 100.0).round() / 100.0,
        "outages_ms": outages.iter().map(Duration::as_millis).collect::<Vec<_>>(),
    });
    Ok(load::with(Measured::of(shape, seconds, vec![counts])?.report, figures))
}

async fn measure<S: Store>(args: &Args, shape: Shape) -> Result<Vec<Duration>> {
    let (mut store, value) = (S::start(args.election_timeout)?, Bytes::from(shape.payload_of(0)));
    let (mut outages, mut acknowledged) = (Vec::new(), Vec::new());
    store.leader().await?;
    for kill in 0..args.kills {
        time::sleep(Duration::from_secs_f64(args.seconds) / args.kills).await;
        let (leader, mut links) = (store.leader().await?, Vec::new());
        for name in followers(&leader) {
            let mut link = store.connect(name).await?;
            link.put("warm-up".into(), value.clone()).await?;
            links.push(link);
        }
        let began = Instant::now();
        store.processes().kill(&leader);
        let write = time::timeout(PATIENCE, first_write(&links, args.clients, kill, &value));
        acknowledged.push(write.await.context("no write was acknowledged after the kill")?);
        outages.push(began.elapsed());
        store.start_node(&leader)?;
        store.leader().await?;
    }
    for name in THREE {
        let mut link = store.connect(name).await?;
        for key in &acknowledged {
            ensure!(link.get(key.clone()).await?.as_ref() == Some(&value), "{name} lacks the acknowledged {key:?}");
        }
    }
    Ok(outages)
}

/// Gives the key of the first write that is acknowledged.
async fn first_write(links: &[impl Link], at_once: u32, kill: u32, value: &Bytes) -> Bytes {
    let (mut writes, mut ticks) = (JoinSet::new(), time::interval(RETRY_PERIOD));
    let mut attempts = links.iter().cloned().cycle().enumerate();
    loop {
        tokio::select! {
            _ = ticks.tick() => for (attempt, mut link) in attempts.by_ref().take(at_once as usize) {
                let (key, value) = (Bytes::from(format!("{kill}/{attempt}")), value.clone());
                writes.spawn(async move { link.put(key.clone(), value).await.map(|()| key) });
            },
            Some(outcome) = writes.join_next() => if let Ok(Ok(key)) = outcome {
                return key;
            },
        }
    }
}

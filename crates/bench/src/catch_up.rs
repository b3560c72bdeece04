//! A new node fetches a large state while writes go on, and its link is cut halfway.

use crate::cluster::{Cluster, MIB, name, wait_for};
use crate::load::{self, Call, Load, Shape};
use crate::machines::{BLOCK_BYTES, Hoard, HoardCommand};
use anyhow::{Result, ensure};
use regnal::{Change, Client, Index, Peer};
use serde_json::{Value, json};
use std::time::{Duration, Instant};

const CUT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The size of the state
    #[arg(long, default_value_t = 2048)]
    mib: u32,
}

struct Writer(Client<Hoard>, Vec<u8>);

impl Call for Writer {
    async fn call(&mut self) -> Result<()> {
        Ok(self.0.write(HoardCommand::Count(self.1.clone().into())).await?)
    }
}

pub(crate) async fn run(Args { mib }: Args) -> Result<Value> {
    let mut cluster = Cluster::found("regnal-bench", &["--hoard"], 3).await?;
    let (client, shape) = (Client::<Hoard>::new(&cluster.endpoints())?, Shape::closed_loop(64, 256));
    let state_bytes = u64::from(mib) * BLOCK_BYTES as u64;
    for seed in 0..mib {
        client.write(HoardCommand::Grow(seed.into())).await?;
    }
    let mut load = Load::start(shape, |caller| Writer(client.clone(), shape.payload_of(caller)));
    for node in 0..3 {
        cluster.wait_until(node, "a snapshot", |status| status.snapshot > Index(0)).await?;
    }
    cluster.take_peak_memory(0)?;

    let newcomer = cluster.plan_another()?;
    let peer = Peer { name: name(newcomer).into(), address: cluster.address(newcomer).into() };
    let patient = client.with_timeout(Duration::from_secs(600));
    patient.change_members(Change { add: vec![peer.clone()], ..Change::default() }).await?;
    // The leader keeps a snapshot's log for a moment after it is made.
    tokio::time::sleep(Duration::from_secs(1)).await;
    load.begin_measuring();
    let began = Instant::now();
    cluster.start(newcomer)?;
    wait_for("half the snapshot", async || (cluster.disk_use(newcomer) >= state_bytes / 2).then_some(())).await?;
    cluster.tell(newcomer, "cut")?;
    tokio::time::sleep(CUT).await;
    let cut_at = cluster.disk_use(newcomer);
    ensure!(!cluster.log(newcomer)?.contains("installing a snapshot"), "the cut came too late; use a larger state");
    cluster.tell(newcomer, "heal")?;
    patient.change_members(Change { promote: vec![peer.name], ..Change::default() }).await?;
    let commit = cluster.wait_until(0, "a status", |_| true).await?.commit;
    cluster.wait_until(newcomer, "the newcomer to apply it all", |status| status.applied >= commit).await?;
    let seconds = began.elapsed().as_secs_f64();
    let beyond_state =
        |node| cluster.take_peak_memory(node).map(|peak| ((peak as f64 - state_bytes as f64) / MIB).round());
    let (leader_mib, newcomer_mib) = (beyond_state(0)?, beyond_state(newcomer)?);

    let measured = load.stop().await?;
    let (theirs, newcomers) =
        (patient.read(()).await?, Client::<Hoard>::new(cluster.address(newcomer))?.read(()).await?);
    ensure!(theirs == newcomers, "the newcomer has {newcomers:?}, and the others have {theirs:?}");
    ensure!(
        (theirs.tally, theirs.blocks) == (measured.acknowledged * u64::from(shape.payload), mib as usize),
        "writes were lost"
    );
    let figures = json!({
        "scenario": "catch-up",
        "state_mib": mib,
        "seconds": (seconds * 10.0).round() / 10.0,
        "cut_seconds": CUT.as_secs(),
        "cut_at_mib": (cut_at as f64 / MIB).round(),
        "snapshots_fetched": cluster.log(newcomer)?.matches("fetching a snapshot").count(),
        "leader_mib_beyond_state": leader_mib,
        "newcomer_mib_beyond_state": newcomer_mib,
    });
    Ok(load::with(measured.report, figures))
}

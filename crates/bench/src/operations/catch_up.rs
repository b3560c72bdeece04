//! A new node fetches a large state while writes go on, and its link is cut halfway.

use crate::callers::Writer;
use crate::load::{self, Load, Shape};
use crate::machines::{BLOCK_BYTES, Hoard, growth};
use crate::nodes::{self, MIB, PATIENCE, THREE, disk_use, take_peak_memory, wait_for_status};
use anyhow::{Result, ensure};
use regnal::{Change, Client, Index, Peer};
use regnal_counter::wait_within;
use serde_json::{Value, json};
use std::time::{Duration, Instant};

const LEADER: &str = THREE[0];
const NEWCOMER: &str = "d";
const CUT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The size of the state
    #[arg(long, default_value_t = 2048)]
    mib: u32,
}

pub(crate) async fn run(Args { mib }: Args) -> Result<Value> {
    let mut cluster = nodes::plan("regnal-bench", &THREE)?;
    cluster.add_flags(&["--hoard"]);
    // Huge pages would round each block of the state up, and that would count as the library's memory.
    cluster.set_variable("MIMALLOC_ALLOW_THP", "0");
    nodes::found(&mut cluster).await?;
    let (client, shape) = (Client::<Hoard>::new(&cluster.peers())?, Shape::closed_loop(64, 256));
    let state_bytes = u64::from(mib) * BLOCK_BYTES as u64;
    for command in growth(mib) {
        client.write(command).await?;
    }
    let mut load = Load::start(shape, |caller| Writer(client.clone(), shape.payload_of(caller)));
    for node in THREE {
        wait_for_status(&cluster, node, "a snapshot", |status| status.snapshot > Index(0)).await?;
    }
    take_peak_memory(&cluster, LEADER)?;

    cluster.reserve(NEWCOMER)?;
    let peer = Peer { name: NEWCOMER.into(), address: cluster.address(NEWCOMER).into() };
    let patient = client.with_timeout(PATIENCE);
    patient.change_members(Change { add: vec![peer.clone()], ..Change::default() }).await?;
    // The leader keeps a snapshot's log for a moment after it is made.
    tokio::time::sleep(Duration::from_secs(1)).await;
    load.begin_measuring();
    let began = Instant::now();
    cluster.start(NEWCOMER)?;
    wait_within(PATIENCE, "half the snapshot", async || {
        (disk_use(&cluster, NEWCOMER) >= state_bytes / 2).then_some(())
    })
    .await?;
    cluster.tell(NEWCOMER, "cut")?;
    tokio::time::sleep(CUT).await;
    let cut_at = disk_use(&cluster, NEWCOMER);
    ensure!(!cluster.log(NEWCOMER).contains("installing a snapshot"), "the cut came too late; use a larger state");
    cluster.tell(NEWCOMER, "heal")?;
    patient.change_members(Change { promote: vec![peer.name], ..Change::default() }).await?;
    let commit = wait_for_status(&cluster, LEADER, "a status", |_| true).await?.commit;
    wait_for_status(&cluster, NEWCOMER, "the newcomer to apply it all", |status| status.applied >= commit).await?;
    let seconds = began.elapsed().as_secs_f64();
    let beyond_state =
        |node| take_peak_memory(&cluster, node).map(|peak| ((peak as f64 - state_bytes as f64) / MIB).round());
    let (leader_mib, newcomer_mib) = (beyond_state(LEADER)?, beyond_state(NEWCOMER)?);

    let measured = load.stop().await?;
    let (theirs, newcomers) =
        (patient.read(()).await?, Client::<Hoard>::new(cluster.address(NEWCOMER))?.read(()).await?);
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
        "snapshots_fetched": cluster.log(NEWCOMER).matches("fetching a snapshot").count(),
        "leader_mib_beyond_state": leader_mib,
        "newcomer_mib_beyond_state": newcomer_mib,
    });
    Ok(load::with(measured.report, figures))
}

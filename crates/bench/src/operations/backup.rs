//! A backup while writes go on, and a new cluster restored from it. The latencies are those during the backup.

use crate::callers::Writer;
use crate::load::{self, Load, Shape, seconds_since};
use crate::machines::{Hoard, HoardSummary, growth};
use crate::nodes::{self, PATIENCE, THREE};
use anyhow::{Result, ensure};
use regnal::{Client, ClientOptions, Config, rescue};
use regnal_counter::Processes;
use serde_json::{Value, json};
use std::{fs::File, path::Path, time::Instant};
use tokio::task::JoinSet;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    shape: Shape,
    /// The size of the state
    #[arg(long, default_value_t = 512)]
    mib: u32,
}

fn plan() -> Result<Processes> {
    let mut cluster = nodes::plan("regnal-bench", &THREE)?;
    cluster.add_flags(&["--hoard"]);
    Ok(cluster)
}

pub(crate) async fn run(Args { shape, mib }: Args) -> Result<Value> {
    let (mut old, mut new) = (plan()?, plan()?);
    nodes::found(&mut old).await?;
    let (client, file) = (Client::<Hoard>::new(&old.peers())?, new.data("backup"));
    for command in growth(mib) {
        client.write(command).await?;
    }
    let mut load = Load::start(shape.for_slow_calls(), |caller| Writer(client.clone(), shape.payload_of(caller)));
    tokio::time::sleep(shape.duration()).await;

    let before = client.read(()).await?;
    load.begin_measuring();
    let began = Instant::now();
    rescue::fetch_backup(&old.peers().parse()?, &ClientOptions::default()).await?.save(&file, |_| {}).await?;
    let backup_seconds = seconds_since(began);
    let measured = load.stop().await?;
    let after = client.read(()).await?;
    ensure!(after.tally == measured.acknowledged * u64::from(shape.payload), "writes were lost");
    drop(old);

    let began = Instant::now();
    let restored = restore(&mut new, &file).await?;
    let restore_seconds = seconds_since(began);
    let is_whole = (restored.blocks, restored.digest) == (mib as usize, after.digest);
    ensure!(
        is_whole && (before.tally..=after.tally).contains(&restored.tally),
        "the backup has {restored:?}, and was taken between {before:?} and {after:?}"
    );
    let figures = json!({
        "system": "regnal",
        "scenario": "backup",
        "state_mib": mib,
        "backup_seconds": backup_seconds,
        "restore_seconds": restore_seconds,
    });
    Ok(load::with(measured.report, figures))
}

/// Restores every node at once, starts them, and reads the new cluster's state.
async fn restore(cluster: &mut Processes, file: &Path) -> Result<HoardSummary> {
    let mut restores = JoinSet::new();
    for name in THREE {
        let (backup, config) = (File::open(file)?, Config::new(name, cluster.data(name), &cluster.peers())?);
        restores.spawn_blocking(|| rescue::restore(backup, config).map(drop));
    }
    restores.join_all().await.into_iter().collect::<Result<(), _>>()?;
    THREE.iter().try_for_each(|name| cluster.start(name))?;
    Ok(Client::<Hoard>::new(&cluster.peers())?.with_timeout(PATIENCE).read(()).await?)
}

//! What `durable` would cost with no consensus: its bytes go to two processes over tonic, and all three sync them to
//! RocksDB. A write is acknowledged once this process and either other have synced it.
//!
//! There are no entries, terms, sessions or replies. A place in the stream is the count of bytes up to it.

mod relay;
pub(crate) mod replica;
mod store;

use crate::load::{self, Measured, Shape};
use crate::nodes::{self, THREE};
use anyhow::{Result, bail, ensure};
use relay::{Outlets, Relay, Sender};
use serde_json::{Value, json};
use std::{iter, sync::Arc, sync::mpsc, time::Duration};
use store::Store;
use tokio::task::JoinSet;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    shape: Shape,
    /// How long batches are gathered for the second replica, which the quorum does not need. With 0s, both are alike
    #[arg(long, value_parser = humantime::parse_duration, default_value = "5ms", value_name = "DURATION")]
    spare_lag: Duration,
}

pub(crate) async fn run(Args { shape, spare_lag }: Args, workers: usize) -> Result<Value> {
    let ([local, first, spare], mut processes) = (THREE, nodes::plan("regnal-bench", &THREE)?);
    for name in [first, spare] {
        let flags = [
            "floor-replica".into(),
            format!("--workers={workers}"),
            format!("--listen={}", processes.address(name)),
            format!("--data={}", processes.data(name).display()),
        ];
        processes.start_as(name, &flags)?;
    }
    let (mut store, (disk, batches)) = (Store::create(&processes.data(local))?, mpsc::channel());
    let (first, first_acks) = replica::connect(processes.address(first)).await?;
    let (spare, spare_acks) = replica::connect(processes.address(spare)).await?;
    let relay = Arc::new(Relay::new(Outlets::new(disk, first, spare, spare_lag)));

    let (mut tasks, for_disk) = (JoinSet::new(), relay.clone());
    tasks.spawn_blocking(move || {
        while let Ok(batch) = batches.recv() {
            for_disk.note_local(store.append(iter::once(batch).chain(batches.try_iter()))?);
        }
        Ok(())
    });
    tasks.spawn(relay.clone().follow(first_acks));
    tasks.spawn(relay.clone().follow(spare_acks));
    let pump = tokio::spawn(relay.clone().pump());
    let sender = |caller| Sender(relay.clone(), shape.payload_of(caller));
    let Measured { acknowledged, report } = tokio::select! {
        measured = load::measure(shape.for_slow_calls(), sender) => measured?,
        Some(ended) = tasks.join_next() => return ended?.and_then(|()| bail!("a replica has gone")),
    };

    pump.abort();
    relay.close();
    tasks.join_all().await.into_iter().collect::<Result<()>>()?;
    let total = acknowledged * u64::from(shape.payload);
    for name in THREE {
        processes.kill(name);
        let found = store::stored_bytes(&processes.data(name))?;
        ensure!(found == total, "{name} has {found} bytes on disk, and {total} were acknowledged");
    }
    Ok(load::with(report, json!({ "system": "floor", "scenario": "floor" })))
}

//! What the scenarios ask of their [`Processes`].

use crate::machines::Counting;
use anyhow::{Context, Result, ensure};
use procfs::process::{ClearRefs, Process};
use regnal::{AnyMachine, Client, ClientOptions, Status};
use regnal_counter::{Processes, wait_within};
use std::{path::PathBuf, time::Duration};

pub(crate) const THREE: [&str; 3] = ["a", "b", "c"];
/// For what takes longer with a larger state.
pub(crate) const PATIENCE: Duration = Duration::from_secs(600);
pub(crate) const MIB: f64 = (1 << 20) as f64;

/// The program of that name beside this one.
pub(crate) fn program(name: &str) -> Result<PathBuf> {
    let path = std::env::current_exe()?.with_file_name(name);
    ensure!(path.exists(), "{} is missing; `make build` builds it", path.display());
    Ok(path)
}

/// Finds ports for nodes of a program beside this one, and starts nothing.
pub(crate) fn plan(program_name: &str, names: &[&str]) -> Result<Processes> {
    Ok(Processes::new(program(program_name)?, names)?)
}

/// Starts [`THREE`] nodes, and waits until the first leads.
pub(crate) async fn found(cluster: &mut Processes) -> Result<()> {
    THREE.iter().try_for_each(|name| cluster.start(name))?;
    cluster.leader().await?;
    Ok(Client::<AnyMachine>::new(&cluster.peers())?.transfer_leadership(THREE[0]).await?)
}

pub(crate) async fn wait_for_status(
    cluster: &Processes,
    name: &str,
    what: &str,
    holds: impl Fn(&Status) -> bool,
) -> Result<Status> {
    let found = wait_within(PATIENCE, what, async || cluster.status(name).await.ok().filter(&holds)).await;
    found.with_context(|| cluster.log(name))
}

/// A linearizable read is answered from the state of the node that is asked.
pub(crate) async fn check_replicas<M: Counting>(
    cluster: &Processes,
    names: &[&str],
    options: &ClientOptions,
    total: u64,
) -> Result<()> {
    for name in names {
        let client = Client::<M>::with_options(cluster.address(name).parse()?, options.clone());
        let found = M::total(wait_within(PATIENCE, "a replica's total", async || client.read(()).await.ok()).await?);
        ensure!(found == total, "{name} has {found}, and {total} was acknowledged");
    }
    Ok(())
}

/// The most resident memory since the last call, or since the start.
pub(crate) fn take_peak_memory(cluster: &Processes, name: &str) -> Result<u64> {
    let process = Process::new(cluster.process_id(name).context("the node is down")?.cast_signed())?;
    let peak = process.status()?.vmhwm.context("the node has ended")? << 10;
    process.clear_refs(ClearRefs::PeakRSS)?;
    Ok(peak)
}

/// The length of a node's files. One that goes while they are counted is left out.
pub(crate) fn disk_use(cluster: &Processes, name: &str) -> u64 {
    let files = walkdir::WalkDir::new(cluster.data(name)).into_iter().flatten();
    files.filter_map(|file| file.metadata().ok()).map(|metadata| metadata.len()).sum()
}

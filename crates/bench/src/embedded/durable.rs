//! The first node in this process and each other in its own, on gRPC and RocksDB.

use super::{NAMES, SET_UP_TIMEOUT, certificates::Certificates};
use crate::machines::{Counting, Hoard, Tally, growth};
use crate::nodes::{self, check_replicas};
use crate::{load, serve};
use anyhow::Result;
use regnal::{ClientOptions, Config, Node};
use regnal_counter::Processes;
use serde_json::{Value, json};
use std::time::Duration;

/// Shorter than any large snapshot takes.
const SNAPSHOT_POLL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    common: super::Args,
    /// Make each packet to one follower take this long
    #[arg(long, value_parser = humantime::parse_duration, value_name = "DELAY")]
    one_slow: Option<Duration>,
    /// Use mutual TLS between the nodes
    #[arg(long)]
    tls: bool,
    /// Give the machine a state of this size for its snapshots, and count them. Such a machine is not QUICK
    #[arg(long, value_name = "MIB")]
    state_mib: Option<u32>,
}

struct Cluster<M> {
    node: Node<M>,
    processes: Processes,
    certificates: Option<Certificates>,
}

pub(crate) async fn run(mut args: Args, workers: usize) -> Result<Value> {
    args.common.check(args.one_slow.is_some())?;
    args.common.shape = args.common.shape.for_slow_calls();
    let mut processes = nodes::plan("regnal-bench", args.common.names())?;
    let limit = args.common.max_command_bytes().0;
    processes.add_flags(&[&format!("--workers={workers}"), &format!("--max-command-bytes={limit}")]);
    let Some(mib) = args.state_mib else {
        let cluster = Cluster::<Tally>::start(&args, processes).await?;
        let (report, total) = args.common.measure("durable", &cluster.node).await?;
        return cluster.check(args.common.survivors(), total).await.map(|()| report);
    };

    processes.add_flags(&["--hoard"]);
    let cluster = Cluster::<Hoard>::start(&args, processes).await?;
    let patient = cluster.node.with_timeout(SET_UP_TIMEOUT);
    for command in growth(mib) {
        patient.write(command).await?;
    }
    let mut snapshots = 0;
    let (report, total) = tokio::select! {
        measured = args.common.measure("durable", &cluster.node) => measured?,
        never = count_snapshots(&cluster.node, &mut snapshots) => match never {},
    };
    cluster.check(args.common.survivors(), total).await?;
    Ok(load::with(report, json!({ "state_mib": mib, "snapshots": snapshots })))
}

async fn count_snapshots(node: &Node<Hoard>, count: &mut u32) -> std::convert::Infallible {
    let mut last = node.status().await.snapshot;
    loop {
        tokio::time::sleep(SNAPSHOT_POLL).await;
        let latest = node.status().await.snapshot;
        *count += u32::from(latest != last);
        last = latest;
    }
}

impl<M: Counting> Cluster<M> {
    async fn start(Args { common, one_slow, tls, .. }: &Args, mut processes: Processes) -> Result<Cluster<M>> {
        let certificates = tls.then(|| Certificates::make(&processes)).transpose()?;
        for name in &common.names()[1..] {
            let delay = one_slow.filter(|_| Some(name) == common.names().last()).unwrap_or(common.delay);
            start_process(&mut processes, certificates.as_ref(), name, delay)?;
        }
        let mut config = Config::new(NAMES[0], processes.data(NAMES[0]), &processes.peers())?;
        config.max_command_bytes = Some(common.max_command_bytes());
        if let Some(files) = certificates.as_ref().map(|certificates| certificates.of(NAMES[0])) {
            (config.tls_ca, config.tls_cert, config.tls_key) = (Some(files.ca), Some(files.cert), Some(files.key));
        }
        let node = serve::builder(config, common.faults()).start(M::default()).await?;
        common.choose_leader(&node).await?;
        common.names()[common.survivors().len()..].iter().for_each(|name| processes.kill(name));
        Ok(Cluster { node, processes, certificates })
    }

    /// Checks each node's total, and then again from the disks alone.
    async fn check(mut self, names: &[&str], total: u64) -> Result<()> {
        let tls = self.certificates.as_ref().map(Certificates::of_client).transpose()?;
        let options = ClientOptions { tls, ..ClientOptions::default() };
        check_replicas::<M>(&self.processes, names, &options, total).await?;
        self.node.abort().await?;
        names.iter().for_each(|name| self.processes.kill(name));
        for name in names {
            start_process(&mut self.processes, self.certificates.as_ref(), name, Duration::ZERO)?;
        }
        check_replicas::<M>(&self.processes, names, &options, total).await
    }
}

fn start_process(processes: &mut Processes, tls: Option<&Certificates>, name: &str, delay: Duration) -> Result<()> {
    let mut flags = vec![format!("--delay={}", humantime::format_duration(delay))];
    flags.extend(tls.into_iter().flat_map(|certificates| certificates.flags_of(name)));
    Ok(processes.start_with(name, &flags.iter().map(String::as_str).collect::<Vec<_>>())?)
}

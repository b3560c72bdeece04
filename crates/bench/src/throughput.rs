//! Calls a second, and how long each takes.

use crate::cluster::{Cluster, name, wait_for};
use crate::load::{self, Call, Measured, Shape};
use crate::machines::Tally;
use crate::serve;
use anyhow::{Result, ensure};
use regnal::store::MemoryStore;
use regnal::transport::MemoryNetwork;
use regnal::{Client, Config, Node};
use serde_bytes::ByteBuf;
use serde_json::{Value, json};
use std::time::Duration;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    shape: Shape,
    /// The size of the cluster
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=9))]
    nodes: u8,
    /// Put the callers on a follower, not on the leader
    #[arg(long)]
    follower: bool,
    /// Make linearizable reads, not writes
    #[arg(long)]
    reads: bool,
    /// How long each packet takes between nodes
    #[arg(long, value_parser = humantime::parse_duration, default_value = "0s")]
    delay: Duration,
    /// Kill one follower before the load begins
    #[arg(long)]
    one_down: bool,
    /// Make each packet to one follower take this long (`durable` only)
    #[arg(long, value_parser = humantime::parse_duration, value_name = "DELAY")]
    one_slow: Option<Duration>,
}

struct Writer(Node<Tally>, Vec<u8>);

impl Call for Writer {
    async fn call(&mut self) -> Result<()> {
        self.0.write(ByteBuf::from(&self.1[..])).await?;
        Ok(())
    }
}

struct Reader(Node<Tally>);

impl Call for Reader {
    async fn call(&mut self) -> Result<()> {
        ensure!(self.0.read(()).await? == 1, "a read missed the write before it");
        Ok(())
    }
}

impl Args {
    fn check(&self) -> Result<()> {
        let needs_followers = self.follower || self.one_down || self.one_slow.is_some();
        ensure!(self.nodes >= 3 || !needs_followers, "that needs at least three nodes");
        Ok(())
    }

    fn last(&self) -> usize {
        usize::from(self.nodes) - 1
    }

    fn survivors(&self) -> usize {
        usize::from(self.nodes) - usize::from(self.one_down)
    }

    fn faults(&self) -> Option<regnal::transport::Faults> {
        (!self.delay.is_zero()).then(|| serve::delays(self.delay))
    }

    /// Room for the payload's own framing, if it is near the default limit.
    fn max_command_bytes(&self) -> u64 {
        (u64::from(self.shape.payload) + 8).clamp(1 << 20, 16 << 20)
    }

    /// Runs the load on the first node. Gives the report, and the total that every replica must have.
    async fn measure(&self, scenario: &str, node: &Node<Tally>) -> Result<(Value, u64)> {
        let (shape, patient) = (self.shape, node.with_timeout(Duration::from_secs(30)));
        patient.write(ByteBuf::from([0])).await?;
        let term = node.status().await.term;
        let Measured { acknowledged, report } = if self.reads {
            load::measure(shape, |_| Reader(node.clone())).await?
        } else {
            load::measure(shape, |caller| Writer(node.clone(), shape.payload_of(caller))).await?
        };
        let elections = node.status().await.term.0 - term.0;
        let written = if self.reads { 0 } else { acknowledged * u64::from(shape.payload) };
        Ok((
            load::with(report, json!({ "system": "regnal", "scenario": scenario, "elections": elections })),
            1 + written,
        ))
    }
}

pub(crate) async fn memory(args: Args) -> Result<Value> {
    args.check()?;
    ensure!(args.one_slow.is_none(), "--one-slow is for `durable`");
    let names: Vec<_> = (0..=args.last()).map(name).collect();
    let peers = names.iter().map(|name| format!("{name}={name}")).collect::<Vec<_>>().join(",");
    let (network, mut nodes) = (MemoryNetwork::default(), Vec::new());
    for name in &names {
        let mut config = Config::default();
        (config.name, config.peers) = (Some(name.clone()), Some(peers.parse()?));
        config.max_command_bytes = Some(regnal::ByteSize(args.max_command_bytes()));
        let builder =
            serve::builder(config, args.faults()).store(MemoryStore::default()).transport(network.transport(name));
        nodes.push(builder.start(Tally::default()).await?);
    }
    nodes[0].transfer_leadership(&name(args.follower.into())).await?;
    for node in nodes.drain(args.survivors()..) {
        node.abort().await?;
    }
    let (report, total) = args.measure("memory", &nodes[0]).await?;
    for node in &nodes {
        let found = node.read(()).await?;
        ensure!(found == total, "{node:?} has {found}, and {total} was acknowledged");
    }
    Ok(report)
}

pub(crate) async fn durable(args: Args, workers: usize) -> Result<Value> {
    args.check()?;
    let (workers, limit) =
        (format!("--workers={workers}"), format!("--max-command-bytes={}", args.max_command_bytes()));
    let mut cluster = Cluster::plan("regnal-bench", &[&workers, &limit], args.nodes.into())?;
    for node in 1..=args.last() {
        let delay = args.one_slow.filter(|_| node == args.last()).unwrap_or(args.delay);
        cluster.start_with(node, &[&format!("--delay={}", humantime::format_duration(delay))])?;
    }
    let mut config = Config::new(&name(0), cluster.data(0), &cluster.peers())?;
    config.max_command_bytes = Some(regnal::ByteSize(args.max_command_bytes()));
    let node = serve::builder(config, args.faults()).start(Tally::default()).await?;
    cluster.make_leader(args.follower.into()).await?;
    (args.survivors()..=args.last()).for_each(|node| cluster.kill(node));
    let (report, total) = args.measure("durable", &node).await?;
    check_replicas(&cluster, args.survivors(), total).await?;

    // The same again from the disks alone.
    node.abort().await?;
    (0..args.survivors()).for_each(|node| cluster.kill(node));
    (0..args.survivors()).try_for_each(|node| cluster.start(node))?;
    check_replicas(&cluster, args.survivors(), total).await?;
    Ok(report)
}

/// A linearizable read is answered from the state of the node that is asked.
pub(crate) async fn check_replicas(cluster: &Cluster, nodes: usize, total: u64) -> Result<()> {
    for node in 0..nodes {
        let client = Client::<Tally>::new(cluster.address(node))?;
        let found = wait_for("a replica's total", async || client.read(()).await.ok()).await?;
        ensure!(found == total, "{} has {found}, and {total} was acknowledged", name(node));
    }
    Ok(())
}

//! Every node in this process, with no disk and no sockets.

use super::Args;
use crate::machines::Tally;
use crate::serve;
use anyhow::{Result, ensure};
use regnal::{Config, store::MemoryStore, transport::MemoryNetwork};
use serde_json::Value;

pub(crate) async fn run(args: Args) -> Result<Value> {
    args.check(false)?;
    let peers = args.names().iter().map(|name| format!("{name}={name}")).collect::<Vec<_>>().join(",");
    let (network, mut nodes) = (MemoryNetwork::default(), Vec::new());
    for &name in args.names() {
        let mut config = Config::default();
        (config.name, config.peers) = (Some(name.into()), Some(peers.parse()?));
        config.max_command_bytes = Some(args.max_command_bytes());
        let builder =
            serve::builder(config, args.faults()).store(MemoryStore::default()).transport(network.transport(name));
        nodes.push(builder.start(Tally::default()).await?);
    }
    args.choose_leader(&nodes[0]).await?;
    for node in nodes.drain(args.survivors().len()..) {
        node.abort().await?;
    }
    let (report, total) = args.measure("memory", &nodes[0]).await?;
    for node in &nodes {
        let found = node.read(()).await?;
        ensure!(found == total, "{node:?} has {found}, and {total} was acknowledged");
    }
    Ok(report)
}

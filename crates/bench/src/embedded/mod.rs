//! Callers in the process of a node: calls a second, and how long each takes.

mod certificates;
pub(crate) mod durable;
pub(crate) mod memory;
mod subscribers;

use crate::callers::{Reader, Writer};
use crate::load::{self, Measured, Shape};
use crate::machines::Counting;
use crate::serve;
use anyhow::{Result, ensure};
use regnal::{ByteSize, Node, transport::Faults};
use serde_bytes::ByteBuf;
use serde_json::{Value, json};
use std::time::Duration;
use subscribers::Subscribers;

/// The callers are on the first.
const NAMES: [&str; 9] = ["n0", "n1", "n2", "n3", "n4", "n5", "n6", "n7", "n8"];
const SET_UP_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[group(skip)]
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
    /// Subscribers on the callers' node, each of which is given every write
    #[arg(long, default_value_t = 0, conflicts_with = "reads")]
    subscribers: u16,
}

impl Args {
    fn check(&self, needs_followers: bool) -> Result<()> {
        let needs_followers = needs_followers || self.follower || self.one_down;
        ensure!(self.nodes >= 3 || !needs_followers, "that needs at least three nodes");
        Ok(())
    }

    fn names(&self) -> &'static [&'static str] {
        &NAMES[..self.nodes.into()]
    }

    fn survivors(&self) -> &'static [&'static str] {
        &NAMES[..usize::from(self.nodes) - usize::from(self.one_down)]
    }

    fn faults(&self) -> Option<Faults> {
        (!self.delay.is_zero()).then(|| serve::delays(self.delay))
    }

    /// Room for the payload's own framing, if it is near the default limit.
    fn max_command_bytes(&self) -> ByteSize {
        ByteSize((u64::from(self.shape.payload) + 8).clamp(1 << 20, 16 << 20))
    }

    async fn choose_leader<M: Counting>(&self, node: &Node<M>) -> Result<()> {
        Ok(node.with_timeout(SET_UP_TIMEOUT).transfer_leadership(NAMES[usize::from(self.follower)]).await?)
    }

    /// Runs the load on the first node. Gives the report, and the total that every replica must have.
    async fn measure<M: Counting>(&self, scenario: &str, node: &Node<M>) -> Result<(Value, u64)> {
        let shape = self.shape;
        node.with_timeout(SET_UP_TIMEOUT).write(ByteBuf::from([0]).into()).await?;
        let subscribers = Subscribers::start(node, self.subscribers).await?;
        let term = node.status().await.term;
        let Measured { acknowledged, mut report } = if self.reads {
            load::measure(shape, |_| Reader(node.clone())).await?
        } else {
            load::measure(shape, |caller| Writer(node.clone(), shape.payload_of(caller))).await?
        };
        let elections = node.status().await.term.0 - term.0;
        if self.subscribers > 0 {
            report = load::with(report, subscribers.finish(acknowledged).await?);
        }
        let written = if self.reads { 0 } else { acknowledged * u64::from(shape.payload) };
        let figures = json!({ "system": "regnal", "scenario": scenario, "elections": elections });
        Ok((load::with(report, figures), 1 + written))
    }
}

//! Callers outside a cluster of three processes, which is Regnal's or etcd's. One load drives both.

mod counter;
mod etcd;
pub(crate) mod failover;
mod keys;
mod kv;

use crate::load::{self, Shape};
use crate::nodes::THREE;
use anyhow::Result;
use bytes::Bytes;
use etcd::Etcd;
use kv::RegnalKv;
use regnal_counter::Processes;
use serde_json::{Value, json};
use std::time::Duration;

pub(crate) use etcd::check_installed as check_etcd;

#[derive(Clone, Copy, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum System {
    Regnal,
    Etcd,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    shape: Shape,
    /// What to measure
    #[arg(long, default_value = "regnal", ignore_case = true)]
    system: System,
    /// Call a follower, not the leader
    #[arg(long)]
    follower: bool,
    /// How many connections the callers share
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1000))]
    connections: u16,
}

/// A key-value store on [`THREE`] processes.
trait Store: Sized {
    type Link: Link;

    /// Starts the nodes, and does not wait for them.
    fn start(election_timeout: Option<Duration>) -> Result<Self>;
    fn start_node(&mut self, name: &str) -> Result<()>;
    fn processes(&mut self) -> &mut Processes;
    /// Waits until all the nodes have one leader.
    async fn leader(&mut self) -> Result<String>;
    async fn connect(&self, name: &str) -> Result<Self::Link>;
}

/// A connection to one node. Clones share it.
trait Link: Clone + Send + 'static {
    fn put(&mut self, key: Bytes, value: Bytes) -> impl Future<Output = Result<()>> + Send;
    /// Linearizable.
    fn get(&mut self, key: Bytes) -> impl Future<Output = Result<Option<Bytes>>> + Send;
}

fn followers(leader: &str) -> Vec<&'static str> {
    THREE.into_iter().filter(|&name| name != leader).collect()
}

impl Args {
    /// The node to call.
    fn target<'a>(&self, leader: &'a str) -> &'a str {
        if self.follower { followers(leader)[0] } else { leader }
    }

    /// Makes the connections, and deals them out to the callers.
    async fn connect<T: Clone>(&self, connect: impl AsyncFn() -> Result<T>) -> Result<Vec<T>> {
        let mut links = Vec::new();
        for _ in 0..self.connections {
            links.push(connect().await?);
        }
        Ok(links.into_iter().cycle().take(self.shape.clients as usize).collect())
    }

    fn label(&self, scenario: &str, report: Value) -> Value {
        load::with(report, json!({ "system": self.system, "scenario": scenario, "follower": self.follower }))
    }
}

pub(crate) async fn unary(args: Args) -> Result<Value> {
    let report = match args.system {
        System::Regnal => counter::adds(&args).await,
        System::Etcd => keys::puts::<Etcd>(&args).await,
    };
    Ok(args.label("unary", report?))
}

pub(crate) async fn puts(args: Args) -> Result<Value> {
    let report = match args.system {
        System::Regnal => keys::puts::<RegnalKv>(&args).await,
        System::Etcd => keys::puts::<Etcd>(&args).await,
    };
    Ok(args.label("remote", report?))
}

pub(crate) async fn gets(args: Args) -> Result<Value> {
    let report = match args.system {
        System::Regnal => keys::gets::<RegnalKv>(&args).await,
        System::Etcd => keys::gets::<Etcd>(&args).await,
    };
    Ok(args.label("reads", report?))
}

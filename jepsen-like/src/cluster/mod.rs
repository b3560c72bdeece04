//! The nodes of a run, as processes. Dropping the cluster ends them and removes their data.

mod linux;
mod netns;
mod network;
mod node;
mod process;

pub(crate) use network::Network;
pub(crate) use node::{Died, Node};

use crate::{Settings, node::Exit};
use anyhow::{Context, Result};
use futures_util::future::join_all;
use regnal::{Role, Status, grpc::fetch_status};
use std::collections::{BTreeMap, BTreeSet};
use std::{ffi::OsString, fmt, ops, path::Path, sync::Arc, time::Duration};
use tempfile::TempDir;

/// How many nodes vote. There is one slot more, for a newcomer.
pub(crate) const VOTERS: usize = 5;
/// Only a busy machine makes a node that is awake take long.
const STATUS_TIMEOUT: Duration = Duration::from_secs(5);

/// A node's name and address, whichever store it has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Slot(pub(crate) usize);

pub(crate) type Slots = BTreeSet<Slot>;
/// The links on which nothing arrives, as sender and recipient.
pub(crate) type Cuts = BTreeSet<(Slot, Slot)>;

#[derive(Debug)]
pub(crate) struct Cluster {
    nodes: Vec<Node>,
    /// The voters, when no fault is in force.
    pub(crate) members: Slots,
    pub(crate) network: Arc<Network>,
    /// The peer list that a node is started with.
    pub(crate) peers: Slots,
    program: OsString,
    workload: String,
    seed: u64,
    _data: TempDir,
}

impl Slot {
    pub(crate) fn all() -> impl Iterator<Item = Slot> + Clone {
        (0..=VOTERS).map(Slot)
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "n{}", self.0 + 1)
    }
}

/// `n1 n3`.
pub(crate) fn names<'a>(slots: impl IntoIterator<Item = &'a Slot>) -> String {
    slots.into_iter().collect::<BTreeSet<_>>().iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
}

/// Of those that say they lead, the one with the highest term.
pub(crate) fn leader(statuses: &BTreeMap<Slot, Status>) -> Option<Slot> {
    let leaders = statuses.iter().filter(|(_, status)| status.role == Role::Leader);
    leaders.max_by_key(|(_, status)| status.term).map(|(&slot, _)| slot)
}

impl Cluster {
    /// Prepares the network and the disks. Call it before any other thread starts, so that all share its namespaces.
    pub(crate) fn create(settings: &Settings, out: &Path) -> Result<Cluster> {
        const NEED: &str = "power, disk-hang and disk-full need root on Linux, with loop devices and mkfs.ext4";
        let has_disks = settings.faults.need_disks();
        if has_disks {
            linux::enter_own_mounts().context(NEED)?;
        }
        let network = Arc::new(Network::new(settings.network)?);
        let data = tempfile::Builder::new().prefix("data-").tempdir_in(out)?;
        let nodes = Slot::all().map(|slot| Node::create(slot, data.path(), out, has_disks)).collect::<Result<_>>();
        let nodes = if has_disks { nodes.context(NEED)? } else { nodes? };
        let members: Slots = Slot::all().take(VOTERS).collect();
        let (program, workload, seed) = (std::env::current_exe()?.into(), settings.workload.clone(), settings.seed);
        Ok(Cluster { nodes, peers: members.clone(), members, network, program, workload, seed, _data: data })
    }

    pub(crate) fn start(&mut self, slot: Slot) -> Result<()> {
        let peers: Vec<_> = self.peers.iter().map(|&peer| format!("{peer}={}", self.network.address(peer))).collect();
        let mut command = self.network.node_command(slot, &self.program);
        command.args([&self.workload, &slot.to_string()]).arg(self[slot].data());
        command.args([peers.join(","), self.seed.to_string()]);
        self.nodes[slot.0].spawn(command, &self.network)
    }

    /// Kills them all at one moment.
    pub(crate) async fn kill(&mut self, victims: &[Slot]) -> Result<()> {
        victims.iter().try_for_each(|&slot| self[slot].begin_kill())?;
        for &slot in victims {
            self[slot].finish_kill("killed").await?;
        }
        Ok(())
    }

    /// Notices nodes that have stopped, and gives one that refused a damaged store an empty one.
    pub(crate) fn tend(&mut self) -> Result<()> {
        for slot in Slot::all() {
            if self[slot].reap()? == Some(Exit::StoreRefused) {
                self[slot].move_store_aside()?;
                self.start(slot)?;
            }
        }
        Ok(())
    }

    pub(crate) async fn status(&self, slot: Slot) -> Option<Status> {
        fetch_status(&self.network.address(slot), STATUS_TIMEOUT).await.ok()
    }

    /// Of the nodes that answer.
    pub(crate) async fn statuses(&self) -> BTreeMap<Slot, Status> {
        let awake = Slot::all().filter(|&slot| self[slot].is_running() && !self[slot].is_paused);
        let answers = join_all(awake.map(async |slot| Some((slot, self.status(slot).await?)))).await;
        answers.into_iter().flatten().collect()
    }
}

impl ops::Index<Slot> for Cluster {
    type Output = Node;

    fn index(&self, slot: Slot) -> &Node {
        &self.nodes[slot.0]
    }
}

impl ops::IndexMut<Slot> for Cluster {
    fn index_mut(&mut self, slot: Slot) -> &mut Node {
        &mut self.nodes[slot.0]
    }
}

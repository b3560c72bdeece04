//! The links between nodes. Clients always reach every node that is up.

use super::{Cuts, Slot, netns, netns::Namespaces};
use crate::settings::NetworkKind;
use anyhow::{Context, Result};
use regnal::transport::{Harm, Rule};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{ffi::OsStr, process::Command, sync::Arc};
use tokio::sync::watch;

#[derive(Debug)]
pub(crate) struct Network {
    medium: Medium,
    /// What the nodes' wrappers enforce.
    rules: watch::Sender<Vec<Rule>>,
    harmed: AtomicU64,
}

#[derive(Debug)]
enum Medium {
    /// The nodes take the ports after this one, which keeps other runs off them while a node is down.
    Loopback {
        first_port: u16,
        _claim: TcpListener,
    },
    Namespaces(Arc<Namespaces>),
}

/// Finds free ports below those that the kernel hands out, since an outgoing connection could take one of those.
fn claim_ports() -> Result<Medium> {
    let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok();
    let claim = |port: u16| {
        let claim = bind(port)?;
        let are_free = Slot::all().all(|slot| bind(port + 1 + slot.0 as u16).is_some());
        are_free.then_some(Medium::Loopback { first_port: port + 1, _claim: claim })
    };
    (14_000..16_000).step_by(10).find_map(claim).context("no ports are free on loopback from 14000 to 16000")
}

impl Network {
    pub(super) fn new(kind: NetworkKind) -> Result<Network> {
        let medium = match kind {
            NetworkKind::Wrapper => claim_ports()?,
            NetworkKind::Netns => Medium::Namespaces(Arc::new(
                Namespaces::enter().context("--network netns needs root on Linux, with ip, nft and nsenter")?,
            )),
        };
        Ok(Network { medium, rules: watch::Sender::default(), harmed: AtomicU64::new(0) })
    }

    pub(crate) fn address(&self, slot: Slot) -> String {
        match &self.medium {
            Medium::Loopback { first_port, .. } => format!("127.0.0.1:{}", first_port + slot.0 as u16),
            Medium::Namespaces(_) => format!("{}:7001", netns::ip(slot)),
        }
    }

    /// A command that runs the node in `slot`, but for its positional arguments.
    pub(super) fn node_command(&self, slot: Slot, program: &OsStr) -> Command {
        let (mut command, arguments) = match &self.medium {
            Medium::Loopback { .. } => (Command::new(program), &["node"][..]),
            Medium::Namespaces(namespaces) => (namespaces.command(slot, program), &["node", "--insecure"][..]),
        };
        command.args(arguments);
        command
    }

    /// Cuts these links, and mends the rest.
    pub(crate) async fn cut(&self, cuts: &Cuts) -> Result<()> {
        if let Medium::Namespaces(namespaces) = &self.medium {
            let (namespaces, cuts) = (namespaces.clone(), cuts.clone());
            self.count_harm(tokio::task::spawn_blocking(move || namespaces.cut(&cuts)).await??);
        } else {
            self.rules.send_modify(|rules| {
                rules.retain(|rule| rule.harm != Harm::Cut);
                rules.extend(cuts.iter().map(|(from, to)| Rule::cut().from(&from.to_string()).to(&to.to_string())));
            });
        }
        Ok(())
    }

    /// Replaces the rules that delay, lose and repeat packets. Not every kernel can do that, so the wrapper does.
    pub(crate) fn disturb(&self, disturbances: Vec<Rule>) {
        self.rules.send_modify(|rules| {
            rules.retain(|rule| rule.harm == Harm::Cut);
            rules.extend(disturbances);
        });
    }

    /// How many packets are known to have been harmed so far.
    pub(crate) fn harmed(&self) -> u64 {
        self.harmed.load(Relaxed)
    }

    pub(super) fn count_harm(&self, packets: u64) {
        self.harmed.fetch_add(packets, Relaxed);
    }

    pub(super) fn watch_rules(&self) -> watch::Receiver<Vec<Rule>> {
        self.rules.subscribe()
    }
}

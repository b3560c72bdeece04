//! A network namespace for each node, joined by one for the clients, which routes and drops packets.

use super::{Cuts, Slot, linux};
use anyhow::{Context, Result};
use regnal_loop_disk::run;
use std::{ffi::OsStr, fs, fs::File, os::fd::AsRawFd, process::Command, thread};

#[derive(Debug)]
pub(super) struct Namespaces {
    router: File,
    nodes: Vec<File>,
}

/// An address for documentation and tests, which no real network has.
pub(super) fn ip(slot: Slot) -> String {
    format!("192.0.2.{}", slot.0 * 4 + 2)
}

/// Every command names its namespace, so none can reach the machine's own network.
fn inside(namespace: &File, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("nsenter");
    command.arg(format!("--net={}", path(namespace))).arg("--").arg(program);
    command
}

fn path(namespace: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), namespace.as_raw_fd())
}

fn run_ip(namespace: &File, lines: &[&str]) -> Result<()> {
    lines.iter().try_for_each(|line| Ok(run(inside(namespace, "ip").args(line.split(' '))).map(drop)?))
}

impl Namespaces {
    /// Moves this thread, and those that it starts later, into the router's namespace.
    pub(super) fn enter() -> Result<Namespaces> {
        let router = linux::enter_own_network()?;
        fs::write("/proc/sys/net/ipv4/ip_forward", "1").context("cannot turn on routing")?;
        let mut nodes = Vec::new();
        for slot in Slot::all() {
            let node = thread::spawn(linux::enter_own_network).join().expect("it does not panic")?;
            let gateway = format!("192.0.2.{}", slot.0 * 4 + 1);
            let pair = format!("link add {slot} up type veth peer name eth0 netns {}", path(&node));
            run_ip(&router, &[&pair, &format!("address add {gateway}/30 dev {slot}")])?;
            let address = format!("address add {}/30 dev eth0", ip(slot));
            run_ip(&node, &[&address, "link set eth0 up", &format!("route add default via {gateway}")])?;
            nodes.push(node);
        }
        let namespaces = Namespaces { router, nodes };
        namespaces.nft("add table ip faults; add chain ip faults cuts { type filter hook forward priority 0; }")?;
        Ok(namespaces)
    }

    pub(super) fn command(&self, slot: Slot, program: &OsStr) -> Command {
        inside(&self.nodes[slot.0], program)
    }

    /// Replaces the cuts in one step, and says how many packets the old ones dropped.
    pub(super) fn cut(&self, cuts: &Cuts) -> Result<u64> {
        let old = self.nft("list chain ip faults cuts")?;
        let counts =
            old.split("counter packets ").skip(1).map(|rest| rest.split(' ').next().unwrap_or(rest).parse::<u64>());
        let dropped = counts.sum::<Result<u64, _>>().context("cannot read the counters of nftables")?;
        let rule = |&(from, to): &(Slot, Slot)| {
            format!("; add rule ip faults cuts ip saddr {} ip daddr {} counter drop", ip(from), ip(to))
        };
        self.nft(&format!("flush chain ip faults cuts{}", cuts.iter().map(rule).collect::<String>()))?;
        Ok(dropped)
    }

    fn nft(&self, script: &str) -> Result<String> {
        Ok(run(inside(&self.router, "nft").arg(script))?)
    }
}

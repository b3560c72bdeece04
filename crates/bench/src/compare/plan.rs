//! The cells that `compare` runs, and who runs in each.

use serde::{Deserialize, Serialize};

pub(super) const REGNAL: &str = "regnal";

/// A row of a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Cell {
    pub(super) scenario: String,
    /// What sets it apart from the scenario's plain run, if anything.
    pub(super) variant: String,
    pub(super) clients: u32,
    pub(super) payload: u32,
    pub(super) wide: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Program {
    Own,
    /// This program, with etcd.
    Etcd,
    Openraft,
    RaftRs,
}

pub(super) struct Entrant {
    pub(super) system: &'static str,
    pub(super) program: Program,
    /// The subcommand and its flags, but for those that the [`Pace`] adds.
    pub(super) command: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pace {
    /// The cell's callers go as fast as they can, for the time of a run.
    Closed,
    /// The same for several times as long, to take in something rare.
    Long,
    /// They keep to half the rate that they reach otherwise.
    HalfRate,
    /// The command says it all, and is run only once.
    Once,
}

/// A cell, and how to fill it.
pub(super) struct Heat {
    pub(super) cell: Cell,
    pub(super) pace: Pace,
    pub(super) entrants: Vec<Entrant>,
}

impl Heat {
    fn new(scenario: &str, variant: &str, clients: u32, payload: u32, flags: &str) -> Heat {
        let cell = Cell { scenario: scenario.into(), variant: variant.into(), clients, payload, wide: false };
        let regnal = Entrant { system: REGNAL, program: Program::Own, command: format!("{scenario} {flags}") };
        Heat { cell, pace: Pace::Closed, entrants: vec![regnal] }
    }

    /// Adds a peer that takes Regnal's command, and `flags`.
    fn beside(mut self, system: &'static str, program: Program, flags: &str) -> Heat {
        self.entrants.push(Entrant { system, program, command: format!("{} {flags}", self.entrants[0].command) });
        self
    }

    /// Adds a peer's way to submit many writes at once, if there are many.
    fn beside_batching(self, system: &'static str, program: Program, flags: &str) -> Heat {
        if self.cell.clients > 1 { self.beside(system, program, flags) } else { self }
    }

    fn beside_etcd(self) -> Heat {
        self.beside("etcd", Program::Etcd, "--system etcd")
    }

    fn paced(self, pace: Pace) -> Heat {
        Heat { pace, ..self }
    }
}

/// Regnal beside its peers.
pub(super) fn tall() -> Vec<Heat> {
    let mut heats = Vec::new();
    for scenario in ["memory", "durable"] {
        for (payload, clients) in [16, 256].into_iter().flat_map(|bytes| [1, 64, 256, 4096].map(|it| (bytes, it))) {
            let mut heat = Heat::new(scenario, "", clients, payload, "")
                .beside("openraft", Program::Openraft, "")
                .beside_batching("openraft-packed", Program::Openraft, "--submit packed");
            if scenario == "durable" {
                heat.entrants.push(Entrant { system: "floor", program: Program::Own, command: "floor".into() });
            }
            heats.push(heat);
        }
    }
    // etcd is given no more bytes than an `Add` has.
    heats.extend([1, 256].map(|clients| Heat::new("unary", "", clients, 8, "").beside_etcd()));
    heats.push(Heat::new("remote", "", 256, 256, "").beside_etcd());
    heats.push(Heat::new("reads", "leader", 256, 256, "").beside_etcd());
    heats.push(Heat::new("reads", "follower", 256, 256, "--follower").beside_etcd());
    heats.extend([1, 256].map(|batch| {
        let heat = Heat::new("core", "", batch, 16, "").beside("raft-rs", Program::RaftRs, "");
        heat.beside_batching("raft-rs-many", Program::RaftRs, "--submit many")
    }));
    // Both at Regnal's default, and both at etcd's.
    heats.extend(["300ms", "1s"].map(|timeout| {
        let flags = format!("--election-timeout {timeout}");
        Heat::new("failover", &format!("timeout-{timeout}"), 1, 256, &flags).beside_etcd()
    }));
    heats
}

/// Regnal alone, on the paths that the peers' cells leave out.
pub(super) fn wide() -> Vec<Heat> {
    let durable = |variant, flags| Heat::new("durable", variant, 256, 256, flags);
    let mut heats = vec![
        durable("plain", ""),
        durable("workers-2", "--workers 2"),
        durable("follower", "--follower"),
        durable("nodes-5", "--nodes 5"),
        durable("nodes-7", "--nodes 7"),
        durable("tls", "--tls"),
        durable("delay-10ms", "--delay 10ms"),
        Heat::new("durable", "delay-10ms", 4096, 256, "--delay 10ms"),
        durable("one-slow", "--one-slow 100ms"),
        durable("one-down", "--one-down"),
        // So many that each caller's pause is longer than a tick of the timer.
        Heat::new("durable", "half-rate", 4096, 256, "").paced(Pace::HalfRate),
        durable("subscribers-1", "--subscribers 1"),
        durable("subscribers-16", "--subscribers 16"),
        durable("snapshots", "--state-mib 128").paced(Pace::Long),
        Heat::new("durable", "large", 256, 4 << 10, ""),
        Heat::new("durable", "large", 64, 64 << 10, ""),
        Heat::new("durable", "large", 16, 1 << 20, ""),
        Heat::new("memory", "plain", 256, 256, ""),
        Heat::new("memory", "workers-2", 256, 256, "--workers 2"),
        Heat::new("remote", "follower", 256, 256, "--follower"),
        Heat::new("catch-up", "", 64, 256, "--mib 512").paced(Pace::Once),
        Heat::new("backup", "", 64, 256, "--mib 512 --clients 64 --payload 256").paced(Pace::Once),
    ];
    heats.extend([1, 2, 8].map(|threads| Heat::new("clock", "", threads, 8, "")));
    heats.iter_mut().for_each(|heat| heat.cell.wide = true);
    heats
}

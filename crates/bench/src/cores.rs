//! Three Raft cores on one thread. Messages are moved, and writes go to a log in memory. `peers/raft-rs` is its twin.

use crate::load::{self, Measured, Shape};
use crate::nodes::THREE;
use crate::rounds;
use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use regnal_core::{Checkpoint, Config, Core, Effect, Entry, HardState, Index, LogPosition, LogStart, LogWrite};
use regnal_core::{LoggedTime, Member, Membership, Message, Moment, NodeId, Payload, Recovery, Seat, Standing};
use serde_json::{Value, json};
use std::{collections::VecDeque, time::Duration};

/// Time is counted and not read, so that no pause of this process causes an election.
const ROUND_TIME: Duration = Duration::from_micros(10);
const COMPACT_EVERY: u64 = 1024;
/// Enough for an election, or for followers to hear of a commit.
const MAX_IDLE_ROUNDS: usize = 100_000;

struct Letter {
    from: NodeId,
    message: Message,
}

struct Node {
    core: Core,
    log: VecDeque<Entry>,
    applied: Index,
    applied_bytes: u64,
}

struct Cluster {
    nodes: Vec<Node>,
    inboxes: [VecDeque<Letter>; 3],
    now: Moment,
}

impl Node {
    fn new(id: NodeId, founding: &Checkpoint) -> Result<Node> {
        let recovered = Recovery::new(HardState::default(), founding.last, founding).finish()?;
        // Every follower takes every append, as the peer's do.
        let config = Config { follower_rest: Duration::ZERO, ..Config::default() };
        let core = Core::new(id, config, recovered, Moment(0), id.0);
        Ok(Node { core, log: VecDeque::new(), applied: Index(0), applied_bytes: 0 })
    }

    /// Takes its mail, and does all that follows from it.
    fn step(&mut self, id: NodeId, inboxes: &mut [VecDeque<Letter>; 3]) -> Result<()> {
        while let Some(Letter { from, message }) = inboxes[id.0 as usize].pop_front() {
            self.core.handle_message(from, message);
        }
        self.core.flush();
        while let Some(effect) = self.core.poll_effect() {
            match effect {
                Effect::Send { to, message } => inboxes[to.0 as usize].push_back(Letter { from: id, message }),
                Effect::Write(number, write) => {
                    self.save(write);
                    self.core.handle_synced(number);
                }
                Effect::Changed(_) => {}
                other => bail!("a core asked for {other:?}; try a smaller batch"),
            }
        }
        self.apply();
        Ok(())
    }

    /// With one leader throughout, no entry is ever replaced.
    fn save(&mut self, write: LogWrite) {
        if let Some(LogStart::Compact(base)) = write.start {
            self.log.drain(..self.log.partition_point(|entry| entry.position <= base));
        }
        self.log.extend(write.entries);
    }

    fn apply(&mut self) {
        let before = self.applied;
        for entry in self.core.take_committed(usize::MAX) {
            self.applied = entry.position.index;
            if let Payload::Data(data) = entry.payload {
                self.applied_bytes += data.len() as u64;
            }
        }
        if before.0 - self.core.base().index.0 >= COMPACT_EVERY {
            self.core.compact(before);
        }
    }
}

impl Cluster {
    /// Three cores, of which the first leads.
    fn start() -> Result<Cluster> {
        let seat = |(id, name): (u64, &str)| {
            let member = Member { id: NodeId(id), name: name.into(), address: name.into() };
            Seat { member, standing: Standing::Voter, replaces: None }
        };
        let membership = Membership { seats: (0..).zip(THREE).map(seat).collect(), ..Membership::default() };
        let founding = Checkpoint { last: LogPosition::default(), time: LoggedTime(0), membership: membership.into() };
        let nodes = (0..3).map(|id| Node::new(NodeId(id), &founding)).collect::<Result<_>>()?;
        let mut cluster = Cluster { nodes, inboxes: Default::default(), now: Moment(0) };
        cluster.nodes[0].core.hurry();
        cluster.idle_until("a leader", |nodes| nodes[0].core.is_established())?;
        Ok(cluster)
    }

    /// Lets the leader speak, and delivers messages until none is left.
    fn settle(&mut self) -> Result<()> {
        self.now = self.now + ROUND_TIME;
        self.nodes.iter_mut().for_each(|node| node.core.set_time(self.now));
        self.nodes[0].step(NodeId(0), &mut self.inboxes)?;
        while self.inboxes.iter().any(|inbox| !inbox.is_empty()) {
            for id in [1, 2, 0] {
                if !self.inboxes[id].is_empty() {
                    self.nodes[id].step(NodeId(id as u64), &mut self.inboxes)?;
                }
            }
        }
        Ok(())
    }

    fn commit(&mut self, proposals: u32, payload: &[u8]) -> Result<()> {
        for _ in 0..proposals {
            self.nodes[0].core.propose(Bytes::copy_from_slice(payload))?;
        }
        self.settle()?;
        ensure!(self.nodes[0].applied == self.nodes[0].core.last().index, "a batch was not applied in its round");
        Ok(())
    }

    fn idle_until(&mut self, what: &str, holds: impl Fn(&[Node]) -> bool) -> Result<()> {
        for _ in 0..MAX_IDLE_ROUNDS {
            if holds(&self.nodes) {
                return Ok(());
            }
            self.settle()?;
        }
        bail!("gave up waiting for {what}")
    }
}

pub(crate) fn run(shape: Shape) -> Result<Value> {
    let (mut cluster, payload) = (Cluster::start()?, shape.payload_of(0));
    let counts = rounds::repeat(shape, shape.clients.into(), || cluster.commit(shape.clients, &payload))?;
    let Measured { acknowledged, report } = Measured::of(shape, shape.seconds, vec![counts])?;
    let total = acknowledged * u64::from(shape.payload);
    cluster.idle_until("every core to apply it all", |nodes| nodes.iter().all(|node| node.applied_bytes == total))?;
    Ok(load::with(report, json!({ "system": "regnal", "scenario": "core" })))
}

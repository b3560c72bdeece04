//! The three nodes, and the loop that handles what they have ready.

use crate::Result;
use raft::eraftpb::{Entry, Message, MessageType};
use raft::{Config, RawNode, StateRole, storage::MemStorage};
use std::collections::VecDeque;

const COMPACT_EVERY: u64 = 1024;
/// A round counts as 10 µs, and a tick, which brings a heartbeat, as 50 ms.
const ROUNDS_IN_TICK: u64 = 5000;

/// Node `id` has the inbox at `id - 1`.
type Inboxes = [VecDeque<Message>; 3];

struct Node {
    raw: RawNode<MemStorage>,
    applied: u64,
    applied_bytes: u64,
    compacted: u64,
}

/// The first node leads.
pub struct Cluster {
    nodes: Vec<Node>,
    inboxes: Inboxes,
    rounds: u64,
}

fn post(messages: Vec<Message>, inboxes: &mut Inboxes) {
    messages.into_iter().for_each(|message| inboxes[message.to as usize - 1].push_back(message));
}

impl Node {
    fn new(id: u64) -> Result<Node> {
        let config = Config {
            heartbeat_tick: 1,
            election_tick: 6,
            max_size_per_msg: 1 << 20,
            batch_append: true,
            skip_bcast_commit: true,
            pre_vote: true,
            check_quorum: true,
            ..Config::new(id)
        };
        let store = MemStorage::new_with_conf_state((vec![1, 2, 3], vec![]));
        let raw = RawNode::new(&config, store, &slog::Logger::root(slog::Discard, slog::o!()))?;
        Ok(Node { raw, applied: 0, applied_bytes: 0, compacted: 0 })
    }

    /// Takes its mail, and does all that follows from it.
    fn step(&mut self, inboxes: &mut Inboxes) -> Result<()> {
        while let Some(message) = inboxes[self.raw.raft.id as usize - 1].pop_front() {
            self.raw.step(message)?;
        }
        if !self.raw.has_ready() {
            return Ok(());
        }
        let (mut ready, before) = (self.raw.ready(), self.applied);
        post(ready.take_messages(), inboxes);
        self.apply(ready.take_committed_entries());
        {
            let mut store = self.raw.store().wl();
            store.append(ready.entries())?;
            if let Some(state) = ready.hs() {
                store.set_hardstate(state.clone());
            }
            if before - self.compacted >= COMPACT_EVERY {
                store.compact(before)?;
                self.compacted = before;
            }
        }
        post(ready.take_persisted_messages(), inboxes);
        let mut rest = self.raw.advance_append(ready);
        post(rest.take_messages(), inboxes);
        self.apply(rest.take_committed_entries());
        self.raw.advance_apply();
        Ok(())
    }

    fn apply(&mut self, entries: Vec<Entry>) {
        for entry in entries {
            (self.applied, self.applied_bytes) = (entry.index, self.applied_bytes + entry.data.len() as u64);
        }
    }
}

impl Cluster {
    pub fn start() -> Result<Cluster> {
        let nodes = (1..=3).map(Node::new).collect::<Result<_>>()?;
        let mut cluster = Cluster { nodes, inboxes: Inboxes::default(), rounds: 0 };
        cluster.nodes[0].raw.campaign()?;
        cluster.commit()?;
        Ok(cluster)
    }

    pub fn propose_each(&mut self, count: u64, payload: &[u8]) -> Result<()> {
        Ok((0..count).try_for_each(|_| self.nodes[0].raw.propose(Vec::new(), payload.to_vec()))?)
    }

    pub fn propose_many(&mut self, count: u64, payload: &[u8]) -> Result<()> {
        let entries = (0..count).map(|_| Entry { data: payload.to_vec().into(), ..Entry::default() }).collect();
        let message = Message { msg_type: MessageType::MsgPropose, from: 1, entries, ..Message::default() };
        Ok(self.nodes[0].raw.step(message)?)
    }

    /// Lets the leader speak, and delivers messages until none is left. It must then have applied its whole log.
    pub fn commit(&mut self) -> Result<()> {
        self.rounds += 1;
        if self.rounds.is_multiple_of(ROUNDS_IN_TICK) {
            self.nodes.iter_mut().for_each(|node| _ = node.raw.tick());
        }
        self.nodes[0].step(&mut self.inboxes)?;
        while self.inboxes.iter().any(|inbox| !inbox.is_empty()) {
            for node in [1, 2, 0] {
                if !self.inboxes[node].is_empty() {
                    self.nodes[node].step(&mut self.inboxes)?;
                }
            }
        }
        let Node { raw, applied, .. } = &self.nodes[0];
        let is_done = raw.raft.state == StateRole::Leader && *applied == raw.raft.raft_log.last_index();
        if is_done { Ok(()) } else { Err("a batch was not applied in its round")? }
    }

    /// Idles until a heartbeat has brought the last commit to the followers, and checks what each node applied.
    pub fn check_total(&mut self, bytes: u64) -> Result<()> {
        (0..ROUNDS_IN_TICK).try_for_each(|_| self.commit())?;
        match self.nodes.iter().find(|node| node.applied_bytes != bytes) {
            Some(node) => Err(format!("a node applied {} bytes of {bytes}", node.applied_bytes))?,
            None => Ok(()),
        }
    }
}

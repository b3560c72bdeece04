//! Cores, disks and a network, in which nothing happens until a test says so.

use crate::disk::{Batch, Disk};
use crate::notation::{self, name};
use crate::safety::{Safety, check_sent};
use regnal_core::{Body, Checkpoint, Config, Core, Effect, Entry, FileNumber, LogPosition, LoggedTime, Membership};
use regnal_core::{Message, Moment, NodeId, Payload, Snapshot, SnapshotFile, Term, WriteNumber};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::{sync::Arc, time::Duration};

#[derive(Debug)]
pub(crate) struct Node {
    /// `None` while it is down.
    pub(crate) core: Option<Core>,
    /// Each node has its own clock.
    pub(crate) now: Moment,
    /// When a leader's message last reached it.
    pub(crate) heard_at: Moment,
    pub(crate) disk: Disk,
    /// The disk as it will be once `unsynced` is done.
    pub(crate) written: Disk,
    pub(crate) unsynced: VecDeque<(WriteNumber, Batch)>,
    pub(crate) backup: Option<Disk>,
    pub(crate) applied: Checkpoint,
    /// To be saved with the write that moves the log's start.
    new_snapshot: Option<Checkpoint>,
    pub(crate) holds_disk: bool,
    pub(crate) holds_apply: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Packet {
    pub(crate) from: NodeId,
    pub(crate) to: NodeId,
    pub(crate) message: Message,
}

#[derive(Debug)]
pub(crate) struct Event {
    pub(crate) text: String,
    /// A message, write, load or apply, as opposed to a change of role or an outcome.
    pub(crate) is_routine: bool,
    /// Left out of the transcript, though assertions still see it.
    pub(crate) is_hidden: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Cluster {
    pub(crate) config: Config,
    pub(crate) nodes: BTreeMap<NodeId, Node>,
    pub(crate) in_flight: VecDeque<Packet>,
    pub(crate) delayed: Vec<Packet>,
    /// Links, by sender and recipient, that lose everything.
    pub(crate) cut: BTreeSet<(NodeId, NodeId)>,
    /// Senders whose appends are lost.
    pub(crate) cut_bulk: BTreeSet<NodeId>,
    pub(crate) events: Vec<Event>,
    pub(crate) reads: u64,
    /// `None` when peers lie, since Raft then promises no agreement.
    pub(crate) safety: Option<Safety>,
}

pub(crate) fn snapshot_of(checkpoint: Checkpoint) -> Snapshot {
    Snapshot { checkpoint, file: SnapshotFile { number: FileNumber(0), length: 0, checksum: 0 } }
}

impl Cluster {
    pub(crate) fn new(config: Config, membership: Membership, spares: &[NodeId]) -> Cluster {
        let membership = Arc::new(membership);
        let origin = Checkpoint { last: LogPosition::default(), time: LoggedTime(0), membership: membership.clone() };
        let mut cluster = Cluster { config, safety: Some(Safety::default()), ..Cluster::default() };
        for id in membership.ids().chain(spares.iter().copied()) {
            let node = Node {
                core: None,
                now: Moment(0),
                heard_at: Moment(0),
                disk: Disk::new(origin.clone()),
                written: Disk::new(origin.clone()),
                unsynced: VecDeque::new(),
                backup: None,
                applied: origin.clone(),
                new_snapshot: None,
                holds_disk: false,
                holds_apply: false,
            };
            cluster.nodes.insert(id, node);
        }
        cluster.ids().into_iter().for_each(|id| cluster.restart(id));
        cluster
    }

    pub(crate) fn ids(&self) -> Vec<NodeId> {
        self.nodes.keys().copied().collect()
    }

    pub(crate) fn node(&mut self, id: NodeId) -> &mut Node {
        self.nodes.get_mut(&id).unwrap_or_else(|| panic!("there is no node {}", name(id)))
    }

    pub(crate) fn core(&self, id: NodeId) -> &Core {
        self.nodes[&id].core.as_ref().unwrap_or_else(|| panic!("{} is down", name(id)))
    }

    pub(crate) fn report(&mut self, id: NodeId, text: String) {
        self.events.push(Event { text: format!("{} {text}", name(id)), is_routine: false, is_hidden: false });
    }

    fn report_routine(&mut self, id: NodeId, text: String) {
        self.events.push(Event { text: format!("{} {text}", name(id)), is_routine: true, is_hidden: false });
    }

    /// A power cut: what is not synced is lost.
    pub(crate) fn crash(&mut self, id: NodeId) {
        let node = self.node(id);
        (node.core, node.new_snapshot) = (None, None);
        (node.written, node.applied) = (node.disk.clone(), node.disk.snapshot.clone());
        node.unsynced.clear();
    }

    /// Restarts a node on a log of blank entries with these terms.
    pub(crate) fn preload(&mut self, id: NodeId, terms: impl Iterator<Item = Term>) {
        let disk = &mut self.node(id).disk;
        for term in terms {
            let position = LogPosition { term, index: disk.last().index.next() };
            disk.entries.push(Entry { position, time: LoggedTime(0), payload: Payload::Blank });
            disk.hard_state.term = term;
        }
        self.restart(id);
    }

    pub(crate) fn restart(&mut self, id: NodeId) {
        self.crash(id);
        let (config, node) = (self.config, self.node(id));
        node.core = Some(Core::new(id, config, node.disk.recover(), node.now, id.0 ^ node.now.0));
        self.input(id, |_| ());
    }

    /// Gives a node that is up one input, and carries out all that follows from it on that node.
    pub(crate) fn input<T>(&mut self, id: NodeId, give: impl FnOnce(&mut Core) -> T) -> Option<T> {
        let node = self.node(id);
        let core = node.core.as_mut()?;
        core.set_time(node.now);
        let outcome = give(core);
        assert!((0..10_000).any(|_| !self.turn(id)), "{} never comes to rest", name(id));
        Some(outcome)
    }

    /// Flushes once. Says whether the core has since had another input.
    fn turn(&mut self, id: NodeId) -> bool {
        let membership = self.core(id).membership().clone();
        self.core_mut(id).flush();
        let effects: Vec<_> = std::iter::from_fn(|| self.core_mut(id).poll_effect()).collect();
        let had_effects = !effects.is_empty();
        effects.into_iter().for_each(|effect| self.carry_out(id, effect));
        if self.nodes[&id].new_snapshot.is_some() {
            return had_effects;
        }
        if let Some(safety) = &mut self.safety {
            safety.check_state(id, &membership, &self.nodes);
        }
        had_effects || self.apply(id) || (!self.nodes[&id].holds_disk && self.sync_one(id))
    }

    fn core_mut(&mut self, id: NodeId) -> &mut Core {
        self.node(id).core.as_mut().expect("the node is up")
    }

    fn carry_out(&mut self, id: NodeId, effect: Effect) {
        match effect {
            Effect::Send { to, message } => {
                if self.safety.is_some() {
                    check_sent(id, to, &self.nodes[&id], &message);
                }
                let packet = Packet { from: id, to, message };
                let fate = if self.is_lost(&packet) { " (lost)" } else { "" };
                self.report_routine(id, format!("> {} {}{fate}", name(to), notation::message(&packet.message)));
                self.in_flight.extend(fate.is_empty().then_some(packet));
            }
            Effect::Write(number, write) => {
                self.report_routine(id, format!("write#{}{}", number.0, notation::write(&write)));
                let node = self.node(id);
                let snapshot = node.new_snapshot.take_if(|_| write.start.is_some());
                let batch = (write, snapshot);
                node.written.write(&batch);
                if let Some(safety) = &mut self.safety {
                    safety.check_written(&self.nodes[&id], &batch.0.entries);
                }
                self.node(id).unsynced.push_back((number, batch));
            }
            Effect::Load(load) => {
                let entries = self.nodes[&id].disk.load(load);
                self.report_routine(id, format!("load {}", notation::entries(&entries)));
                self.core_mut(id).handle_loaded(load, entries);
            }
            Effect::ReadReady { id: read, index } => {
                self.safety.iter_mut().for_each(|safety| safety.check_read(read, index));
                self.report(id, format!("read#{} ready at {index}", read.0));
            }
            Effect::WantsSnapshot(to) => {
                let snapshot = snapshot_of(self.nodes[&id].written.snapshot.clone());
                self.core_mut(id).offer(to, snapshot);
            }
            Effect::Offered { snapshot, .. } => {
                if self.core_mut(id).install(&snapshot.checkpoint) {
                    self.report(id, format!("install {}", snapshot.checkpoint.last));
                    let node = self.node(id);
                    (node.applied, node.new_snapshot) = (snapshot.checkpoint.clone(), Some(snapshot.checkpoint));
                }
            }
            Effect::Changed(change) => {
                let leader = change.leader.filter(|&leader| leader != id);
                let of = leader.map_or(String::new(), |leader| format!(" of {}", name(leader)));
                self.report(id, format!("is {}{of} term={} ({:?})", change.role, change.term, change.reason));
            }
            Effect::WentBack { acknowledged } => self.report(id, format!("went-back acknowledged={acknowledged}")),
        }
    }

    /// Says whether the core gave entries or asked for a load.
    fn apply(&mut self, id: NodeId) -> bool {
        if self.nodes[&id].holds_apply {
            return false;
        }
        let max_bytes = self.config.append_bytes;
        let entries = self.core_mut(id).take_committed(max_bytes);
        for entry @ Entry { position, time, payload } in &entries {
            self.safety.iter().for_each(|safety| safety.check_applied(&self.nodes[&id], entry));
            let applied = &mut self.node(id).applied;
            (applied.last, applied.time) = (*position, *time);
            if let Payload::Membership(membership) = payload {
                applied.membership = membership.clone();
            }
        }
        if !entries.is_empty() {
            self.report_routine(id, format!("apply {}", notation::entries(&entries)));
        }
        let load = self.core_mut(id).poll_effect();
        load.map(|load| self.carry_out(id, load)).is_some() || !entries.is_empty()
    }

    /// Finishes the oldest write, and says whether there was one.
    pub(crate) fn sync_one(&mut self, id: NodeId) -> bool {
        let node = self.node(id);
        let Some((number, batch)) = node.unsynced.pop_front() else { return false };
        node.disk.write(&batch);
        self.core_mut(id).handle_synced(number);
        true
    }

    /// Takes a snapshot of all that is applied, and drops the log beneath it.
    pub(crate) fn compact(&mut self, id: NodeId) {
        let node = self.node(id);
        let through = node.applied.last.index;
        if through > node.written.base.index {
            node.new_snapshot = Some(node.applied.clone());
            self.input(id, |core| core.compact(through));
        }
    }

    fn is_lost(&self, Packet { from, to, message }: &Packet) -> bool {
        let is_bulk = matches!(message.body, Body::Append { .. });
        let is_down = self.nodes.get(to).is_none_or(|node| node.core.is_none());
        is_down || self.cut.contains(&(*from, *to)) || (is_bulk && self.cut_bulk.contains(from))
    }

    pub(crate) fn deliver(&mut self, packet: Packet) {
        if !self.is_lost(&packet) {
            let node = self.node(packet.to);
            if let Body::Append { .. } | Body::Heartbeat { .. } | Body::Offer(_) = packet.message.body {
                node.heard_at = node.now;
            }
            self.input(packet.to, |core| core.handle_message(packet.from, packet.message));
        }
    }

    pub(crate) fn settle(&mut self) {
        for _ in 0..100_000 {
            let Some(packet) = self.in_flight.pop_front() else { return };
            self.deliver(packet);
        }
        panic!("the network never falls quiet");
    }

    pub(crate) fn tick(&mut self, id: NodeId, span: Duration) {
        let node = self.node(id);
        node.now = node.now + span;
        self.input(id, |_| ());
    }

    /// Lets `span` pass for `ids`, from deadline to deadline, on a network with no delay.
    pub(crate) fn run(&mut self, ids: &[NodeId], mut span: Duration) {
        self.settle();
        while !span.is_zero() {
            let wait = |node: &Node| Some(node.core.as_ref()?.next_deadline().since(node.now));
            let step = ids.iter().filter_map(|id| wait(&self.nodes[id])).fold(span, Duration::min);
            assert!(!step.is_zero(), "a flush left a deadline that is already due");
            ids.iter().for_each(|&id| self.tick(id, step));
            self.settle();
            span -= step;
        }
    }
}

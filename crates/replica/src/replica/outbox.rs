//! Everything that leaves the replica: numbered writes, and packets stamped by the Lamport clock.

use super::Effect;
use crate::store::Write;
use crate::{Allegiance, ClusterId, Content, Identity, MAX_PACKET_BYTES, Packet, Ticket};
use regnal_clock::{ClockError, LamportClock, Time};
use regnal_core::{LogWrite, Member, Moment, NodeId, Snapshot, WriteNumber};
use std::{collections::VecDeque, sync::Arc};

#[derive(Debug)]
pub(super) struct Outbox {
    pub(super) now: Moment,
    pub(super) me: Arc<Member>,
    identity: Identity,
    effects: VecDeque<Effect>,
    /// What goes into the next write.
    unwritten: Write,
    in_flight: VecDeque<IssuedWrite>,
    issued: WriteNumber,
    /// No packet leaves until the identity that it speaks for is on disk.
    identity_is_synced: bool,
    clock: LamportClock,
    clock_block: u64,
    /// The highest ceiling that is saved, or on its way to the disk.
    reserved: Time,
    last_ticket: Ticket,
    unsent: Waiting<(Arc<str>, Packet)>,
    unread: Waiting<Packet>,
}

/// What follows from a write, once it is synced.
#[derive(Debug)]
pub(super) struct IssuedWrite {
    number: WriteNumber,
    has_identity: bool,
    ceiling: Option<Time>,
    pub(super) core_number: Option<WriteNumber>,
    pub(super) snapshot: Option<Snapshot>,
}

/// Packets that wait for the disk. If it hangs, the oldest are dropped, as a network may drop them.
#[derive(Debug)]
struct Waiting<T> {
    items: VecDeque<(usize, T)>,
    bytes: usize,
}

impl<T> Waiting<T> {
    const MAX_ITEMS: usize = 256;

    fn new() -> Waiting<T> {
        Waiting { items: VecDeque::new(), bytes: 0 }
    }

    fn push(&mut self, weight: usize, item: T) {
        while (self.items.len() >= Self::MAX_ITEMS || self.bytes + weight > MAX_PACKET_BYTES)
            && let Some((dropped, _)) = self.items.pop_front()
        {
            self.bytes -= dropped;
        }
        self.bytes += weight;
        self.items.push_back((weight, item));
    }

    fn take(&mut self) -> impl Iterator<Item = T> + use<T> {
        self.bytes = 0;
        std::mem::take(&mut self.items).into_iter().map(|(_, item)| item)
    }
}

impl Outbox {
    pub(super) fn new(now: Moment, identity: Identity, address: Arc<str>, ceiling: Time, clock_block: u64) -> Outbox {
        Outbox {
            now,
            me: Arc::new(Member { id: identity.id, name: identity.name.clone(), address }),
            identity,
            effects: VecDeque::new(),
            unwritten: Write::default(),
            in_flight: VecDeque::new(),
            issued: WriteNumber::default(),
            identity_is_synced: true,
            clock: LamportClock::resume(ceiling),
            clock_block,
            reserved: ceiling,
            // Nothing is sent until a higher ceiling is saved, so no two runs that send share this.
            last_ticket: Ticket { run: ceiling, number: 0 },
            unsent: Waiting::new(),
            unread: Waiting::new(),
        }
    }

    pub(super) fn clock(&self) -> Time {
        self.clock.now()
    }

    pub(super) fn allegiance(&self) -> &Allegiance {
        &self.identity.allegiance
    }

    pub(super) fn cluster(&self) -> Option<ClusterId> {
        self.allegiance().charter().map(|charter| charter.id)
    }

    pub(super) fn is_identity_synced(&self) -> bool {
        self.identity_is_synced
    }

    pub(super) fn is_synced(&self) -> bool {
        self.in_flight.is_empty()
    }

    pub(super) fn ticket(&mut self) -> Ticket {
        self.last_ticket.number += 1;
        self.last_ticket
    }

    /// Whether this run gave out `ticket`.
    pub(super) fn is_own(&self, ticket: Ticket) -> bool {
        ticket.run == self.last_ticket.run && ticket <= self.last_ticket
    }

    pub(super) fn emit(&mut self, effect: Effect) {
        self.effects.push_back(effect);
    }

    pub(super) fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    pub(super) fn send(&mut self, to: &Member, content: Content) {
        self.send_to(to.address.clone(), Some(to.id), content);
    }

    pub(super) fn send_to(&mut self, address: Arc<str>, to: Option<NodeId>, content: Content) {
        self.stamp_and_send(
            address,
            Packet { cluster: self.cluster(), from: self.me.clone(), to, stamp: Time(0), content },
        );
    }

    fn stamp_and_send(&mut self, address: Arc<str>, packet: Packet) {
        let is_clear = self.identity_is_synced && self.unsent.items.is_empty();
        match is_clear.then(|| self.clock.send()) {
            Some(Ok(stamp)) => self.emit(Effect::Send(address, Packet { stamp, ..packet })),
            _ => self.unsent.push(packet.weight(), (address, packet)),
        }
    }

    /// Merges the sender's clock into ours. If that takes a higher ceiling, the packet waits for it.
    pub(super) fn receive(&mut self, packet: Packet) -> Option<Packet> {
        if self.unread.items.is_empty() {
            match self.clock.receive(packet.stamp) {
                Ok(_) => return Some(packet),
                Err(ClockError::TooFarAhead(_)) => return None,
                Err(ClockError::NeedsCeiling(needed)) => self.reserve(needed),
            }
        }
        self.unread.push(packet.weight(), packet);
        None
    }

    /// Sends what waited for the disk, and gives back the packets that must be received again.
    pub(super) fn release(&mut self) -> impl Iterator<Item = Packet> + use<> {
        self.unsent.take().for_each(|(address, packet)| self.stamp_and_send(address, packet));
        self.unread.take()
    }

    /// Makes sure that a ceiling well above `needed` is on its way to the disk.
    fn reserve(&mut self, needed: Time) {
        if let Some(ceiling) = needed.wanted_ceiling(self.reserved, self.clock_block) {
            (self.reserved, self.unwritten.ceiling) = (ceiling, Some(ceiling));
        }
    }

    pub(super) fn save_allegiance(&mut self, allegiance: Allegiance) {
        self.identity.allegiance = allegiance;
        self.unwritten.identity = Some(self.identity.clone());
        self.identity_is_synced = false;
    }

    /// Puts the record of a snapshot into the same write as the core's next change to the log.
    pub(super) fn save_snapshot(&mut self, snapshot: Snapshot) -> Option<Snapshot> {
        self.unwritten.snapshot.replace(snapshot)
    }

    /// Writes `log` together with whatever else is unwritten.
    pub(super) fn issue(&mut self, core_number: Option<WriteNumber>, log: LogWrite) {
        let write = Write { log, ..std::mem::take(&mut self.unwritten) };
        self.issued = self.issued.next();
        self.in_flight.push_back(IssuedWrite {
            number: self.issued,
            has_identity: write.identity.is_some(),
            ceiling: write.ceiling,
            core_number,
            snapshot: write.snapshot.clone(),
        });
        self.emit(Effect::Write(self.issued, Box::new(write)));
    }

    /// Writes whatever no write of the core's has carried.
    pub(super) fn flush(&mut self) {
        self.reserve(self.clock());
        let Write { identity, ceiling, snapshot, .. } = &self.unwritten;
        if identity.is_some() || ceiling.is_some() || snapshot.is_some() {
            self.issue(None, LogWrite::default());
        }
    }

    /// The oldest write in flight, if it is at or below `synced`.
    pub(super) fn complete_write(&mut self, synced: WriteNumber) -> Option<IssuedWrite> {
        let write = self.in_flight.pop_front_if(|write| write.number <= synced)?;
        if let Some(ceiling) = write.ceiling {
            self.clock.raise_ceiling(ceiling);
        }
        if write.has_identity {
            self.identity_is_synced =
                self.unwritten.identity.is_none() && !self.in_flight.iter().any(|later| later.has_identity);
        }
        Some(write)
    }
}

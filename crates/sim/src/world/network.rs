//! Carries packets between hosts as bytes, badly.

use super::host::{HostId, MAX_HOSTS, host_at};
use super::{Event, World};
use crate::Branch;
use crate::dice::mix;
use crate::failure::{Checked, broken};
use bytes::Bytes;
use regnal_core::Moment;
use regnal_replica::wire::Wire;
use regnal_replica::{Input, Lane, Packet};
use std::time::Duration;

/// By sender, then by recipient.
#[derive(Default)]
pub(super) struct Network([[Link; MAX_HOSTS]; MAX_HOSTS]);

#[derive(Clone, Copy, Default)]
struct Link {
    cut: Option<(Cut, Moment)>,
    /// The latest arrival on each lane. A packet that is not reordered comes after it.
    arrivals: [Moment; 2],
}

/// What is wrong with one direction of a link.
#[derive(Clone, Copy, Debug)]
pub(super) enum Cut {
    /// It drops everything.
    Whole,
    /// It drops entries and snapshots, while heartbeats and votes pass.
    Bulk,
    /// It works and fails in turn, each for this long.
    Flapping(Duration),
    /// It holds everything, and lets it go at the end.
    Clogged,
}

impl Network {
    pub(super) fn cut(&mut self, from: HostId, to: HostId, cut: Cut, until: Moment) {
        self.0[from][to].cut = Some((cut, until));
    }
}

impl World<'_> {
    pub(super) fn send(&mut self, from: HostId, address: &str, packet: &Packet) {
        let (to, lane, noise, now) = (host_at(address), packet.lane(), self.plan.noise, self.now);
        self.report.digest = mix(self.report.digest, packet.stamp.0);
        let is_exposed = !(self.hosts[from].is_spared && self.hosts[to].is_spared);
        let link = &mut self.network.0[from][to];
        let mut arrival = now + self.dice.around(self.plan.pace.network);
        let is_cut = match link.cut.filter(|&(_, until)| is_exposed && now < until) {
            None => false,
            Some((Cut::Whole, _)) => true,
            Some((Cut::Bulk, _)) => lane == Lane::Bulk,
            Some((Cut::Flapping(period), until)) => (until.since(now).as_nanos() / period.as_nanos()).is_multiple_of(2),
            Some((Cut::Clogged, until)) => {
                arrival = until + arrival.since(now);
                false
            }
        };
        if is_cut || (is_exposed && self.dice.one_in(noise.loss)) {
            return self.report.reach(Branch::PacketLost);
        }
        if is_exposed && self.dice.one_in(noise.late) {
            self.report.reach(Branch::PacketLate);
            arrival = arrival + self.spell();
        } else if is_exposed && self.dice.one_in(noise.reorder) {
            arrival = arrival + self.dice.within(self.plan.pace.network * 4);
        } else {
            let latest = &mut link.arrivals[lane as usize];
            arrival = arrival.max(Moment(latest.0 + 1));
            *latest = arrival;
        }
        let bytes = packet.encode();
        if is_exposed && self.dice.one_in(noise.repeat) {
            self.report.reach(Branch::PacketRepeated);
            let gap = if self.dice.one_in(4) { self.spell() } else { self.dice.within(self.plan.pace.network) };
            self.agenda.push(arrival + gap, Event::Packet(to, bytes.clone()));
        }
        self.agenda.push(arrival, Event::Packet(to, bytes));
    }

    pub(super) fn receive(&mut self, at: HostId, bytes: Bytes) -> Checked {
        match Packet::decode(bytes) {
            Ok(packet) => self.post(at, Input::Packet(packet)),
            Err(error) => broken!(NoFailure, "a packet does not survive encoding: {error}"),
        }
    }

    /// Tells `to` that the connection from `from` has closed.
    pub(super) fn close_link(&mut self, from: HostId, to: HostId) {
        if let Some(id) = self.hosts[from].id().filter(|_| from != to) {
            let delay = self.dice.around(self.plan.pace.network);
            self.schedule(delay, Event::LinkClosed(to, id));
        }
    }
}

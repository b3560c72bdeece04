//! Stands between a transport and its node's inbox.

use super::{Faults, Harm};
use crate::transport::Inbox;
use parking_lot::Mutex;
use regnal_core::NodeId;
use regnal_replica::{Lane, Packet};
use std::sync::{Arc, atomic::Ordering};
use std::{collections::BTreeMap, time::Duration};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

/// The most bytes that may be delayed at once, for each lane. More are lost, as on a real link.
const MAX_LATE_BYTES: usize = 64 << 20;
/// Keeps every due time within what the clock can represent.
const LONGEST_DELAY: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Filter {
    name: String,
    faults: Faults,
    inbox: Arc<dyn Inbox>,
    state: Mutex<State>,
    has_late: Notify,
}

struct State {
    rng: fastrand::Rng,
    /// Rules go by name, and a closed link gives only an id.
    names: BTreeMap<NodeId, Arc<str>>,
    /// By when each is due, and then in order of arrival.
    late: BTreeMap<(Instant, u64), Arrival>,
    late_count: u64,
    late_bytes: [usize; 2],
}

#[derive(Clone)]
struct Arrival {
    from: Arc<str>,
    lane: Lane,
    weight: usize,
    news: News,
}

#[derive(Clone)]
enum News {
    Packet(Box<Packet>),
    LinkClosed(NodeId),
}

impl Filter {
    pub(super) fn new(name: String, faults: Faults, inbox: Arc<dyn Inbox>) -> Filter {
        // Nodes that share a seed must not all lose the same broadcast.
        let seed =
            name.bytes().fold(faults.0.seed, |seed, byte| fastrand::Rng::with_seed(seed).u64(..) ^ u64::from(byte));
        let state = State {
            rng: fastrand::Rng::with_seed(seed),
            names: BTreeMap::new(),
            late: BTreeMap::new(),
            late_count: 0,
            late_bytes: [0; 2],
        };
        Filter { name, faults, inbox, state: Mutex::new(state), has_late: Notify::new() }
    }

    pub(super) async fn deliver_late(self: Arc<Self>) {
        loop {
            let now = Instant::now();
            while let Some(arrival) = self.take_due(now) {
                if self.harms(&arrival).contains(&Harm::Cut) {
                    continue;
                }
                self.hand_over(arrival);
            }
            let next = self.state.lock().late.keys().next().map(|&(due, _)| due);
            tokio::select! {
                () = sleep_until(next.unwrap_or(now)), if next.is_some() => {}
                () = self.has_late.notified() => {}
            }
        }
    }

    fn take_due(&self, now: Instant) -> Option<Arrival> {
        let mut state = self.state.lock();
        let arrival = state.late.first_entry().filter(|first| first.key().0 <= now)?.remove();
        state.late_bytes[arrival.lane as usize] -= arrival.weight;
        Some(arrival)
    }

    fn harms(&self, arrival: &Arrival) -> Vec<Harm> {
        let rules = self.faults.0.rules.read();
        rules.iter().filter(|rule| rule.covers(&arrival.from, &self.name, arrival.lane)).map(|rule| rule.harm).collect()
    }

    fn arrive(&self, arrival: Arrival) {
        let delays = draw_delays(&self.harms(&arrival), &mut self.state.lock().rng);
        if delays != [Duration::ZERO] && matches!(arrival.news, News::Packet(_)) {
            self.faults.0.harmed.fetch_add(1, Ordering::Relaxed);
        }
        for (copy, delay) in std::iter::repeat_n(arrival, delays.len()).zip(delays) {
            if delay.is_zero() { self.hand_over(copy) } else { self.hold(copy, delay) }
        }
    }

    fn hold(&self, arrival: Arrival, delay: Duration) {
        let state = &mut *self.state.lock();
        if state.late_bytes[arrival.lane as usize] < MAX_LATE_BYTES {
            state.late_bytes[arrival.lane as usize] += arrival.weight;
            state.late_count += 1;
            state.late.insert((Instant::now() + delay, state.late_count), arrival);
            self.has_late.notify_one();
        }
    }

    fn hand_over(&self, arrival: Arrival) {
        match arrival.news {
            News::Packet(packet) => self.inbox.deliver(*packet),
            News::LinkClosed(peer) => self.inbox.link_closed(peer),
        }
    }
}

/// The delay of each copy that is to arrive.
fn draw_delays(harms: &[Harm], rng: &mut fastrand::Rng) -> Vec<Duration> {
    let (mut copies, mut least_in_all, mut jitter_in_all) = (1, Duration::ZERO, Duration::ZERO);
    for &harm in harms {
        match harm {
            Harm::Cut => return Vec::new(),
            Harm::Lose { percent } if rng.u8(..100) < percent => return Vec::new(),
            Harm::Repeat { percent } if rng.u8(..100) < percent => copies += 1,
            Harm::Delay { least, jitter } => {
                least_in_all += least.min(LONGEST_DELAY);
                jitter_in_all += jitter.min(LONGEST_DELAY);
            }
            Harm::Lose { .. } | Harm::Repeat { .. } => {}
        }
    }
    (0..copies).map(|_| least_in_all + jitter_in_all.mul_f64(rng.f64())).collect()
}

impl Inbox for Filter {
    fn deliver(&self, packet: Packet) {
        let (from, lane, weight) = (packet.from.name.clone(), packet.lane(), packet.weight());
        self.state.lock().names.insert(packet.from.id, from.clone());
        self.arrive(Arrival { from, lane, weight, news: News::Packet(packet.into()) });
    }

    fn link_closed(&self, peer: NodeId) {
        // A peer that has sent nothing had no link to close.
        let Some(from) = self.state.lock().names.remove(&peer) else { return };
        self.arrive(Arrival { from, lane: Lane::Control, weight: size_of::<Arrival>(), news: News::LinkClosed(peer) });
    }

    fn link_failed(&self, address: &str, cause: &str) {
        self.inbox.link_failed(address, cause);
    }

    fn name_of(&self, member: NodeId) -> Option<Arc<str>> {
        self.inbox.name_of(member)
    }

    fn own_name(&self) -> Arc<str> {
        self.inbox.own_name()
    }
}

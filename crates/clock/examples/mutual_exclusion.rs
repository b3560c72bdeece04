//! Lamport's mutual exclusion: `cargo run -p regnal-clock --example mutual_exclusion`.
//!
//! Each process queues all requests by stamp. It enters when its own is first and it has heard something later from
//! everyone, since no earlier request can then be on its way.
//!
//! It assumes links that lose nothing and keep their order, and that no process ever crashes: one that is silent
//! blocks all the rest. For a lock that outlives crashes, see `regnal-kv lock`, which is built on Raft.

mod network;

use network::{Id, Network, Vector};
use regnal_clock::{ClockError, LamportClock, Stamp, Time};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy)]
enum Message {
    Request,
    Acknowledge,
    Release,
}

struct Process {
    id: Id,
    clock: LamportClock,
    requests: BTreeSet<Stamp<Id>>,
    /// The latest stamp from each of the others.
    heard: BTreeMap<Id, Option<Stamp<Id>>>,
}

impl Process {
    fn new(id: Id, size: usize) -> Process {
        let heard = (0..size).filter(|&other| other != id).map(|other| (other, None)).collect();
        Process { id, clock: LamportClock::in_memory(Time(0)), requests: BTreeSet::new(), heard }
    }

    fn stamp(&self) -> Result<Stamp<Id>, ClockError> {
        Ok(Stamp { counter: self.clock.send()?, node: self.id })
    }

    fn request(&mut self, network: &mut Network<Message>) -> Result<Stamp<Id>, ClockError> {
        let stamp = self.stamp()?;
        self.requests.insert(stamp);
        network.broadcast(stamp, Message::Request);
        Ok(stamp)
    }

    fn may_enter(&self) -> bool {
        let is_settled = |first: &Stamp<Id>| self.heard.values().all(|&latest| latest > Some(*first));
        self.requests.first().is_some_and(|first| first.node == self.id && is_settled(first))
    }

    fn release(&mut self, network: &mut Network<Message>) -> Result<(), ClockError> {
        self.requests.retain(|request| request.node != self.id);
        network.broadcast(self.stamp()?, Message::Release);
        Ok(())
    }

    fn receive(&mut self, network: &mut Network<Message>, sent: Stamp<Id>, message: Message) -> Result<(), ClockError> {
        self.clock.receive(sent.counter)?;
        self.heard.insert(sent.node, Some(sent));
        match message {
            Message::Request => {
                self.requests.insert(sent);
                network.send(sent.node, self.stamp()?, Message::Acknowledge);
            }
            Message::Release => self.requests.retain(|request| request.node != sent.node),
            Message::Acknowledge => {}
        }
        Ok(())
    }
}

/// One stay in the critical section.
struct Visit {
    request: Stamp<Id>,
    asked: Vector,
    entered: Vector,
    left: Vector,
}

enum Phase {
    Idle,
    Waiting(Stamp<Id>, Vector),
    Inside(Stamp<Id>, Vector, Vector),
}

/// Has processes ask `entries` times in all, in a random schedule. Gives the visits and the number of messages.
fn run(size: usize, entries: usize, seed: u64) -> Result<(Vec<Visit>, usize), ClockError> {
    let mut network = Network::new(size, seed);
    let mut processes: Vec<_> = (0..size).map(|id| (Process::new(id, size), Phase::Idle)).collect();
    let (mut visits, mut unasked) = (Vec::new(), entries);
    // Far more steps than it takes, so that a deadlock shows as missing visits.
    for _ in 0..100 * size * entries {
        if network.chance.bool()
            && let Some((to, stamp, message)) = network.receive(|_| true)
        {
            processes[to].0.receive(&mut network, stamp, message)?;
        }
        let id = network.chance.usize(..size);
        let (process, phase) = &mut processes[id];
        *phase = match std::mem::replace(phase, Phase::Idle) {
            Phase::Idle if unasked > 0 && network.chance.u8(..4) == 0 => {
                unasked -= 1;
                let asked = network.event(id);
                Phase::Waiting(process.request(&mut network)?, asked)
            }
            Phase::Waiting(request, asked) if process.may_enter() => Phase::Inside(request, asked, network.event(id)),
            Phase::Inside(request, asked, entered) => {
                visits.push(Visit { request, asked, entered, left: network.event(id) });
                process.release(&mut network)?;
                Phase::Idle
            }
            unchanged => unchanged,
        };
    }
    Ok((visits, network.sent))
}

fn main() -> Result<(), ClockError> {
    let (visits, messages) = run(3, 6, 1)?;
    for (place, visit) in visits.iter().enumerate() {
        let is_alone = visits[..place].iter().all(|earlier| earlier.left.precedes(&visit.entered));
        let known = visits.iter().filter(|other| other.asked.precedes(&visit.asked)).count();
        println!("request {} knew of {known} others, and was alone inside: {is_alone}", visit.request);
    }
    println!("{} entries by 3 processes took {messages} messages", visits.len());
    Ok(())
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(network::seeded())]

    #[test]
    fn each_holder_leaves_before_the_next_enters(size in 1..6_usize, seed: u64) {
        let (visits, _) = run(size, 12, seed)?;
        assert!(visits.is_sorted_by(|earlier, later| earlier.left.precedes(&later.entered)));
    }

    #[test]
    fn every_request_is_granted_at_three_messages_for_each_other_process(size in 1..6_usize, seed: u64) {
        let (visits, messages) = run(size, 12, seed)?;
        assert_eq!((visits.len(), messages), (12, 12 * 3 * (size - 1)));
    }

    #[test]
    fn no_request_overtakes_one_that_happened_before_it(size in 1..6_usize, seed: u64) {
        let (visits, _) = run(size, 12, seed)?;
        for (place, visit) in visits.iter().enumerate() {
            assert!(!visits[place..].iter().any(|later| later.asked.precedes(&visit.asked)));
        }
    }
}

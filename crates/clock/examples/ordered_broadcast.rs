//! Totally ordered broadcast by stamps: `cargo run -p regnal-clock --example ordered_broadcast`.
//!
//! Each process queues all updates by stamp, and acknowledges each to everyone. It delivers the first once it has heard
//! that stamp or a later one from all the others, since no earlier update can then be on its way.
//!
//! It assumes links that lose nothing and keep their order, and that no process ever crashes: one that is silent
//! blocks all the rest. `Node::subscribe`, which is built on Raft, gives one order too, and needs only a majority.

mod network;

use network::{Id, Network, Vector};
use regnal_clock::{ClockError, LamportClock, Stamp, Time};
use std::collections::BTreeMap;

#[derive(Clone, Copy)]
enum Message {
    SetX(u32),
    Acknowledge,
}

struct Process {
    id: Id,
    clock: LamportClock,
    pending: BTreeMap<Stamp<Id>, u32>,
    /// The latest stamp from each of the others.
    heard: BTreeMap<Id, Option<Stamp<Id>>>,
    delivered: Vec<Stamp<Id>>,
    x: Option<u32>,
}

impl Process {
    fn new(id: Id, size: usize, start: Time) -> Process {
        let heard = (0..size).filter(|&other| other != id).map(|other| (other, None)).collect();
        let clock = LamportClock::in_memory(start);
        Process { id, clock, pending: BTreeMap::new(), heard, delivered: Vec::new(), x: None }
    }

    fn stamp(&self) -> Result<Stamp<Id>, ClockError> {
        Ok(Stamp { counter: self.clock.send()?, node: self.id })
    }

    fn set_x(&mut self, network: &mut Network<Message>, value: u32) -> Result<Stamp<Id>, ClockError> {
        let stamp = self.stamp()?;
        self.pending.insert(stamp, value);
        network.broadcast(stamp, Message::SetX(value));
        self.deliver();
        Ok(stamp)
    }

    fn receive(&mut self, network: &mut Network<Message>, sent: Stamp<Id>, message: Message) -> Result<(), ClockError> {
        self.clock.receive(sent.counter)?;
        self.heard.insert(sent.node, Some(sent));
        if let Message::SetX(value) = message {
            self.pending.insert(sent, value);
            network.broadcast(self.stamp()?, Message::Acknowledge);
        }
        self.deliver();
        Ok(())
    }

    fn deliver(&mut self) {
        while let Some(first) = self.pending.first_entry()
            && self.heard.values().all(|&latest| latest >= Some(*first.key()))
        {
            self.delivered.push(*first.key());
            self.x = Some(first.remove());
        }
    }
}

struct Group {
    network: Network<Message>,
    processes: Vec<Process>,
    /// What each update's sender knew.
    causes: BTreeMap<Stamp<Id>, Vector>,
}

impl Group {
    fn new(size: usize, start: Time, seed: u64) -> Group {
        let processes = (0..size).map(|id| Process::new(id, size, start)).collect();
        Group { network: Network::new(size, seed), processes, causes: BTreeMap::new() }
    }

    fn set_x(&mut self, at: Id, value: u32) -> Result<Stamp<Id>, ClockError> {
        let known = self.network.event(at);
        let stamp = self.processes[at].set_x(&mut self.network, value)?;
        self.causes.insert(stamp, known);
        Ok(stamp)
    }

    /// Passes on at most `count` messages, and none to a `silent` process.
    fn carry(&mut self, count: usize, silent: Option<Id>) -> Result<(), ClockError> {
        for _ in 0..count {
            let Some((to, stamp, message)) = self.network.receive(|to| Some(to) != silent) else { break };
            self.processes[to].receive(&mut self.network, stamp, message)?;
        }
        Ok(())
    }

    fn xs(&self) -> Vec<Option<u32>> {
        self.processes.iter().map(|process| process.x).collect()
    }
}

fn main() -> Result<(), ClockError> {
    let mut group = Group::new(4, Time(4), 1);
    let (one, seven) = (group.set_x(1, 1)?, group.set_x(3, 7)?);
    println!("x=1 is stamped {one}, and x=7 is stamped {seven}");
    println!("the first happened before the second: {}", group.causes[&one].precedes(&group.causes[&seven]));
    group.carry(usize::MAX, Some(0))?;
    println!("while process 0 is silent, x is {:?}", group.xs());
    group.carry(usize::MAX, None)?;
    println!("once it speaks, x is {:?}, after {} messages", group.xs(), group.network.sent);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(size: usize, seed: u64) -> Group {
        let mut group = Group::new(size, Time(0), seed);
        for value in 0..20 {
            let (at, count) = (group.network.chance.usize(..size), group.network.chance.usize(..2 * size * size));
            group.set_x(at, value).and_then(|_| group.carry(count, None)).unwrap();
        }
        group.carry(usize::MAX, None).unwrap();
        group
    }

    proptest::proptest! {
        #![proptest_config(network::seeded())]

        #[test]
        fn all_processes_deliver_every_update_in_the_order_of_stamps(size in 1..6_usize, seed: u64) {
            let group = run(size, seed);
            assert_eq!(group.causes.len(), 20);
            assert!(group.processes.iter().all(|process| process.delivered.iter().eq(group.causes.keys())));
        }

        #[test]
        fn an_update_that_happened_before_another_has_the_smaller_stamp(size in 1..6_usize, seed: u64) {
            let causes = run(size, seed).causes;
            for (stamp, known) in &causes {
                assert!(causes.iter().all(|(other, theirs)| !known.precedes(theirs) || stamp.counter < other.counter));
            }
        }

        #[test]
        fn of_two_updates_with_one_counter_the_higher_process_wins_everywhere(seed: u64) {
            let mut group = Group::new(4, Time(4), seed);
            assert_eq!(group.set_x(3, 7)?, Stamp { counter: Time(5), node: 3 });
            assert_eq!(group.set_x(1, 1)?, Stamp { counter: Time(5), node: 1 });
            group.carry(usize::MAX, None)?;
            assert_eq!(group.xs(), [Some(7); 4]);
        }

        #[test]
        fn one_silent_process_blocks_every_delivery(size in 2..6_usize, seed: u64) {
            let mut group = Group::new(size, Time(0), seed);
            group.set_x(1, 1)?;
            group.carry(usize::MAX, Some(0))?;
            assert_eq!(group.xs(), vec![None; size]);
            group.carry(usize::MAX, None)?;
            assert_eq!(group.xs(), vec![Some(1); size]);
        }
    }

    #[test]
    fn a_smaller_stamp_does_not_show_a_cause() {
        let causes = run(4, 1).causes;
        let is_unrelated = |(stamp, known): (&Stamp<Id>, &Vector)| {
            causes.iter().any(|(other, theirs)| stamp.counter < other.counter && !known.precedes(theirs))
        };
        assert!(causes.iter().any(is_unrelated));
    }
}

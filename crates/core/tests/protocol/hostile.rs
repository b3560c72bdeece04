//! Peers that say anything well-formed. Agreement is then off, but the core must neither panic nor swell.

use crate::cluster::{Cluster, Packet, snapshot_of};
use crate::{notation::seat, property};
use libtest_mimic::Trial;
use proptest::{collection::vec, prelude::*, sample::select};
use regnal_core::{Body, Checkpoint, Core, Entry, Index, LogPosition, LoggedTime, Membership, Message, NodeId};
use regnal_core::{Payload, Round, Run, Standing, Term};
use std::sync::Arc;

const VICTIM: NodeId = NodeId(0);

/// Scripts that leave `a` in each role.
const ROLES: &[&str] = &[
    "elect b; propose b x y; settle; propose b z; deliver",
    "elect b; timeout a",
    "timeout a; deliver; deliver",
    "elect a; propose a x y; settle; compact a; propose a z",
    "elect a; change a +d -a",
    "elect b; change b ~a; run 100ms",
];

pub(crate) fn trials() -> Vec<Trial> {
    let flood = Trial::test("hostile::a_flood_does_not_swell_a_core_whose_disk_hangs", || {
        ROLES.iter().for_each(|role| flood(role));
        Ok(())
    });
    let leap = Trial::test("hostile::a_snapshot_at_the_index_limit_is_refused", || {
        let mut cluster = start("elect b");
        let last = LogPosition { term: Term(1), index: Index::LIMIT };
        let snapshot = snapshot_of(Checkpoint { last, ..cluster.nodes[&VICTIM].applied.clone() });
        let message = Message { term: last.term, body: Body::Offer(Box::new(snapshot)) };
        cluster.deliver(Packet { from: NodeId(1), to: VICTIM, message });
        cluster.execute("elect a; restart a; expect a last=2@2");
        Ok(())
    });
    vec![property("hostile::no_message_panics_a_core_or_breaks_its_store", steps, survives), flood, leap]
}

fn start(role: &str) -> Cluster {
    let mut cluster = Cluster::default();
    cluster.execute(&format!("cluster a b c spare=d append=250 window=400 tail=300; {role}"));
    cluster.safety = None;
    cluster
}

#[derive(Clone, Debug)]
enum Step {
    /// The seed of a message. It is drawn when it is due, so that it can come close to the core's state.
    Forge(u64),
    Command(&'static str),
}

fn steps() -> impl Strategy<Value = (&'static str, Vec<Step>)> {
    let commands = select(&[
        "timeout a",
        "heartbeat a",
        "propose a x y",
        "read a",
        "transfer a b",
        "change a +d",
        "close b > a",
        "hold-disk a",
        "sync a",
        "release-disk a",
        "compact a",
        "restart a",
    ]);
    let step = prop_oneof![4 => any::<u64>().prop_map(Step::Forge), 1 => commands.prop_map(Step::Command)];
    (select(ROLES), vec(step, 0..400))
}

fn survives((role, steps): (&'static str, Vec<Step>)) {
    let mut cluster = start(role);
    for step in steps {
        match step {
            Step::Forge(seed) => cluster.deliver(Forger::new(seed, cluster.core(VICTIM)).packet()),
            Step::Command(command) => cluster.execute(command),
        }
    }
    cluster.execute("release-disk a; restart a");
}

/// The length of a core's debug text stands for its memory: every queue shows there.
fn flood(role: &str) {
    let mut cluster = start(role);
    cluster.execute("hold-disk a");
    let mut size_after = |seeds: std::ops::Range<u64>| {
        for seed in seeds {
            let packet = Forger::new(seed, cluster.core(VICTIM)).packet();
            // Snapshots come at their owner's pace, and these two kinds can stop the core for good.
            if !matches!(packet.message.body, Body::Offer(_) | Body::Heartbeat { .. }) {
                cluster.deliver(packet);
            }
        }
        format!("{:?}", cluster.core(VICTIM)).len()
    };
    let (early, late) = (size_after(0..10_000), size_after(10_000..30_000));
    assert!(late < early + early / 4, "after `{role}` the core grew from {early} to {late}");
}

struct Forger {
    rng: fastrand::Rng,
    term: Term,
    last: LogPosition,
    commit: Index,
}

impl Forger {
    fn new(seed: u64, core: &Core) -> Forger {
        let state = core.hard_state();
        Forger { rng: fastrand::Rng::with_seed(seed), term: state.term, last: core.last(), commit: state.commit }
    }

    /// Mostly close to `usual`, or the core would turn nearly everything away at the door.
    fn near(&mut self, usual: u64, limit: u64) -> u64 {
        let value = match self.rng.u8(..20) {
            0 => self.rng.u64(..=limit),
            1 => limit - self.rng.u64(..2),
            2 => self.rng.u64(..3),
            3..=5 => usual.saturating_add(self.rng.u64(1..3)),
            6..=7 => usual.saturating_sub(self.rng.u64(1..3)),
            _ => usual,
        };
        value.min(limit)
    }

    fn index(&mut self) -> Index {
        let usual = if self.rng.u8(..3) == 0 { self.commit } else { self.last.index };
        Index(self.near(usual.0, Index::LIMIT.0))
    }

    fn position(&mut self) -> LogPosition {
        LogPosition { term: Term(self.near(self.last.term.0, u64::MAX)), index: self.index() }
    }

    fn membership(&mut self) -> Arc<Membership> {
        use Standing::{Demoting, Learner, Leaving, Promoting, Voter};
        loop {
            let standings = [None, None, Some(Voter), Some(Voter)];
            let standings = standings.into_iter().chain([Learner, Promoting, Demoting, Leaving].map(Some));
            let standings: Vec<_> = standings.collect();
            let seats = (0..4).filter_map(|id| Some(seat(NodeId(id), standings[self.rng.usize(..8)]?))).collect();
            let membership = Membership { seats, ..Membership::default() };
            if membership.validate().is_ok() {
                return Arc::new(membership);
            }
        }
    }

    fn run(&mut self) -> Run {
        let (anchor, mut entries) = (self.position(), Vec::new());
        let mut position = anchor;
        for _ in 0..self.rng.u64(..4).min(Index::LIMIT.0 - anchor.index.0) {
            let term = if self.rng.bool() { position.term } else { position.term.max(self.term) };
            position = LogPosition { term, index: position.index.next() };
            let payload = match self.rng.u8(..4) {
                0 => Payload::Blank,
                1 => Payload::Membership(self.membership()),
                _ => Payload::Data(vec![b'x'; self.rng.usize(..300)].into()),
            };
            entries.push(Entry { position, time: LoggedTime(self.near(0, u64::MAX)), payload });
        }
        Run::checked(anchor, entries).expect("the run is in order")
    }

    fn packet(&mut self) -> Packet {
        let (granted, round) = (self.rng.u8(..4) > 0, Round(self.near(1, u64::MAX)));
        let mut term = Term(self.near(self.term.0, u64::MAX));
        let body = match self.rng.u8(..16) {
            0 => Body::PreVote { last: self.position() },
            1 => {
                term = Term(term.0.saturating_add(1));
                Body::PreVoteReply { granted }
            }
            2 => Body::Vote { last: self.position(), ordered: granted },
            3..=4 => Body::VoteReply { granted },
            5..=7 => Body::Append { run: self.run(), commit: self.index() },
            8 => Body::Accepted { matched: self.index() },
            9 => Body::Rejected { anchor: self.index(), hint: self.position() },
            10 => {
                let matched = if granted { Index(0) } else { self.index() };
                Body::Heartbeat { round, commit: self.index(), matched }
            }
            11 => Body::HeartbeatReply { round },
            12..=13 => {
                let (last, time) = (self.position(), LoggedTime(self.near(0, u64::MAX)));
                Body::Offer(Box::new(snapshot_of(Checkpoint { last, time, membership: self.membership() })))
            }
            14 => Body::Campaign { last: self.position() },
            _ => Body::StaleTerm,
        };
        Packet { from: NodeId(self.rng.u64(..5)), to: VICTIM, message: Message { term, body } }
    }
}

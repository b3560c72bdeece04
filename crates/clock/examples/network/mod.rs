//! A make-believe network: links that lose nothing and keep their order, and deliver when chance says so.
//!
//! It also keeps a vector clock for each process. The algorithms never see those. They judge what really happened
//! before what, which stamps cannot tell.

use regnal_clock::Stamp;
use std::collections::{BTreeMap, VecDeque};

/// Processes are numbered from 0.
pub(crate) type Id = usize;

/// For each process, how many of its events are known here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Vector(Vec<u32>);

impl Vector {
    pub(crate) fn precedes(&self, other: &Vector) -> bool {
        self != other && self.0.iter().zip(&other.0).all(|(ours, theirs)| ours <= theirs)
    }
}

pub(crate) struct Network<M> {
    links: BTreeMap<(Id, Id), VecDeque<Letter<M>>>,
    vectors: Vec<Vector>,
    pub(crate) chance: fastrand::Rng,
    /// How many messages were sent.
    pub(crate) sent: usize,
}

struct Letter<M>(Stamp<Id>, M, Vector);

impl<M: Clone> Network<M> {
    pub(crate) fn new(size: usize, seed: u64) -> Network<M> {
        let (vectors, chance) = (vec![Vector(vec![0; size]); size], fastrand::Rng::with_seed(seed));
        Network { links: BTreeMap::new(), vectors, chance, sent: 0 }
    }

    /// Counts an event at a process, and gives its vector.
    pub(crate) fn event(&mut self, at: Id) -> Vector {
        self.vectors[at].0[at] += 1;
        self.vectors[at].clone()
    }

    /// Sends from the process that made the stamp.
    pub(crate) fn send(&mut self, to: Id, stamp: Stamp<Id>, message: M) {
        let letter = Letter(stamp, message, self.event(stamp.node));
        self.links.entry((stamp.node, to)).or_default().push_back(letter);
        self.sent += 1;
    }

    /// Sends to every other process.
    pub(crate) fn broadcast(&mut self, stamp: Stamp<Id>, message: M) {
        (0..self.vectors.len()).filter(|&to| to != stamp.node).for_each(|to| self.send(to, stamp, message.clone()));
    }

    /// The oldest message on some link whose receiver is listening, and that receiver.
    pub(crate) fn receive(&mut self, is_listening: impl Fn(Id) -> bool) -> Option<(Id, Stamp<Id>, M)> {
        let ready = self.links.iter_mut().filter(|((_, to), link)| is_listening(*to) && !link.is_empty());
        let (&(_, to), link) = self.chance.choice(ready.collect::<Vec<_>>())?;
        let Letter(stamp, message, known) = link.pop_front()?;
        self.vectors[to].0.iter_mut().zip(known.0).for_each(|(ours, theirs)| *ours = theirs.max(*ours));
        Some((to, stamp, message))
    }
}

#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}

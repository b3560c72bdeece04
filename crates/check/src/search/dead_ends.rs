//! Positions from which no order can be completed.
//!
//! Each is kept with the pools that ran dry below it. It is just as dead when reached with other unknown
//! operations used, provided that those pools are no fuller.

use super::frontier::Fingerprint;
use foldhash::HashMap;
use std::hash::Hash;

/// Pools, each with how many of its operations had been used.
type Shortage = Box<[(u32, u32)]>;

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Position<S> {
    pub(super) placed: Fingerprint,
    pub(super) state: S,
    pub(super) follows_unknown: bool,
}

pub(super) struct DeadEnds<S> {
    /// An empty list means dead whatever has been used.
    shortages: HashMap<Position<S>, Vec<Shortage>>,
    size: usize,
}

impl<S: Eq + Hash> DeadEnds<S> {
    pub(super) fn new() -> Self {
        Self { shortages: HashMap::default(), size: 0 }
    }

    /// If `position` is known to be dead, returns the pools to blame.
    pub(super) fn find(&self, position: &Position<S>, used: &[u32], steps: &mut u64) -> Option<Vec<u32>> {
        let shortages = self.shortages.get(position)?;
        if shortages.is_empty() {
            return Some(Vec::new());
        }
        let shortage = shortages.iter().rev().find(|shortage| {
            *steps += 1;
            shortage.iter().all(|&(pool, count)| used[pool as usize] >= count)
        })?;
        Some(shortage.iter().map(|&(pool, _)| pool).collect())
    }

    /// Starts afresh once `capacity` is reached. Forgetting costs time, never correctness.
    pub(super) fn insert(&mut self, position: Position<S>, dry_pools: &[u32], used: &[u32], capacity: usize) {
        if self.size >= capacity {
            *self = Self::new();
        }
        self.size += 1 + dry_pools.len() / 8;
        let shortages = self.shortages.entry(position).or_default();
        if dry_pools.is_empty() {
            *shortages = Vec::new();
        } else {
            shortages.push(dry_pools.iter().map(|&pool| (pool, used[pool as usize])).collect());
        }
    }
}

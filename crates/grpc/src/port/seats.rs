//! The cap on connections. Each kind of caller has a pool of its own, so that none can lock another out.

use super::refusals;
use metrics::{Counter, Gauge};
use regnal_core::MAX_MEMBERS;
use std::collections::{BTreeMap, HashSet};
use tokio_util::sync::CancellationToken;

/// The most connections that have not yet shown what they are for.
pub(super) const MAX_NEWCOMERS: usize = 1024;
/// Each peer has two, and four while it renews its certificate.
const MAX_PEERS: usize = 8 * MAX_MEMBERS;
const MAX_OPERATORS: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(super) enum Pool {
    Peers,
    Operators,
    Clients,
}

/// Connections go by numbers, which rise.
pub(super) struct Seats {
    newcomers: BTreeMap<u64, CancellationToken>,
    pools: [Bench; 3],
    refusals: Counter,
}

struct Bench {
    name: &'static str,
    limit: usize,
    taken: HashSet<u64>,
    gauge: Gauge,
}

impl Seats {
    pub(super) fn new(port: u16, max_clients: usize) -> Seats {
        let bench = |(name, limit): (&'static str, usize)| {
            let labels = [("port", port.to_string()), ("kind", name.into())];
            let gauge = metrics::gauge!(description: "Connections that were let in", "regnal_connections", &labels);
            Bench { name, limit, taken: HashSet::new(), gauge }
        };
        Seats {
            newcomers: BTreeMap::new(),
            pools: [("peer", MAX_PEERS), ("operator", MAX_OPERATORS), ("client", max_clients)].map(bench),
            refusals: refusals(port, "connections"),
        }
    }

    /// There is always room, since this one may be a peer's: the one that has dawdled longest is cut.
    pub(super) fn arrive(&mut self, number: u64, cut: CancellationToken) {
        self.newcomers.insert(number, cut);
        if self.newcomers.len() > MAX_NEWCOMERS
            && let Some((_, oldest)) = self.newcomers.pop_first()
        {
            self.refusals.increment(1);
            oldest.cancel();
        }
    }

    pub(super) fn is_newcomer(&self, number: u64) -> bool {
        self.newcomers.contains_key(&number)
    }

    /// Gives a connection a seat in `pool`, unless it has one.
    pub(super) fn sit(&mut self, number: u64, pool: Pool) -> Result<(), String> {
        let Bench { name, limit, taken, gauge } = &mut self.pools[pool as usize];
        if taken.contains(&number) {
            return Ok(());
        }
        if taken.len() >= *limit {
            self.refusals.increment(1);
            return Err(format!("the node has its limit of {limit} {name} connections"));
        }
        taken.insert(number);
        gauge.set(taken.len() as f64);
        self.newcomers.remove(&number);
        Ok(())
    }

    pub(super) fn leave(&mut self, number: u64) {
        self.newcomers.remove(&number);
        for Bench { taken, gauge, .. } in &mut self.pools {
            taken.remove(&number);
            gauge.set(taken.len() as f64);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowd_of_newcomers_loses_its_oldest_and_unseats_nobody() {
        let mut seats = Seats::new(0, 1);
        let cuts: Vec<_> = (0..MAX_NEWCOMERS + 2).map(|_| CancellationToken::new()).collect();
        seats.arrive(0, cuts[0].clone());
        seats.sit(0, Pool::Clients).unwrap();
        (1..).zip(&cuts[1..]).for_each(|(number, cut)| seats.arrive(number, cut.clone()));
        assert_eq!((0..cuts.len()).filter(|&number| cuts[number].is_cancelled()).collect::<Vec<_>>(), [1]);
    }
}

//! The cap on the memory that is held for all clients together.

use super::refusals;
use metrics::{Counter, Gauge};
use parking_lot::Mutex;
use std::{collections::HashMap, sync::Arc};
use tokio_util::sync::CancellationToken;

pub(super) struct Budget {
    node: Arc<str>,
    limit: usize,
    ledger: Mutex<Ledger>,
    gauge: Gauge,
    refusals: Counter,
    evictions: Counter,
}

#[derive(Default)]
struct Ledger {
    total: Held,
    /// For each connection, what it holds and how to cut it.
    accounts: HashMap<u64, (Held, CancellationToken)>,
}

#[derive(Clone, Copy, Default)]
struct Held {
    all: usize,
    /// The part that refusing calls would free. The rest is buffers, which go only with their streams.
    work: usize,
}

impl Held {
    fn replace(&mut self, before: usize, after: usize, is_work: bool) {
        self.all = self.all + after - before;
        if is_work {
            self.work = self.work + after - before;
        }
    }
}

/// What one connection holds.
#[derive(Clone)]
pub(crate) struct Account {
    budget: Arc<Budget>,
    number: u64,
}

/// Some bytes, which count until this is dropped.
pub(crate) struct Charge {
    account: Account,
    bytes: usize,
    is_work: bool,
}

impl Budget {
    pub(super) fn new(node: Arc<str>, port: u16, limit: usize) -> Arc<Budget> {
        let labels = [("port", port.to_string())];
        Arc::new(Budget {
            node,
            limit,
            ledger: Mutex::default(),
            gauge: metrics::gauge!(description: "Requests and responses held for clients", "regnal_client_bytes", &labels),
            refusals: refusals(port, "overload"),
            evictions: refusals(port, "memory"),
        })
    }

    pub(super) fn open(self: &Arc<Self>, number: u64, cut: CancellationToken) -> Account {
        self.ledger.lock().accounts.insert(number, (Held::default(), cut));
        Account { budget: self.clone(), number }
    }
}

impl Ledger {
    /// What it holds stops counting at once, or others would be cut for it while it is being freed.
    fn close(&mut self, number: u64) {
        if let Some((held, cut)) = self.accounts.remove(&number) {
            self.total = Held { all: self.total.all - held.all, work: self.total.work - held.work };
            cut.cancel();
        }
    }
}

impl Account {
    pub(crate) fn charge(&self, bytes: usize) -> Charge {
        let mut charge = Charge { account: self.clone(), bytes: 0, is_work: true };
        charge.set(bytes);
        charge
    }

    /// A charge for a buffer, at first of nothing. It can have the connection cut, but no call refused.
    pub(super) fn buffer(&self) -> Charge {
        Charge { account: self.clone(), bytes: 0, is_work: false }
    }

    /// Whether to take one more request. Those that hold little are served whatever the others do.
    pub(crate) fn admits_more(&self) -> bool {
        let (ledger, half) = (self.budget.ledger.lock(), self.budget.limit / 2);
        let has_room = |(held, _): &(Held, _)| ledger.total.work <= half || held.work <= half / ledger.accounts.len();
        let admits = ledger.accounts.get(&self.number).is_some_and(has_room);
        if !admits {
            self.budget.refusals.increment(1);
        }
        admits
    }

    pub(super) fn close(&self) {
        let mut ledger = self.budget.ledger.lock();
        ledger.close(self.number);
        self.budget.gauge.set(ledger.total.all as f64);
    }
}

impl Charge {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn set(&mut self, bytes: usize) {
        let (before, Account { budget, number }) = (std::mem::replace(&mut self.bytes, bytes), &self.account);
        if before == bytes {
            return;
        }
        let ledger = &mut *budget.ledger.lock();
        let Some((held, _)) = ledger.accounts.get_mut(number) else { return };
        held.replace(before, bytes, self.is_work);
        ledger.total.replace(before, bytes, self.is_work);
        while ledger.total.all > budget.limit
            && let Some((&largest, &(held, _))) = ledger.accounts.iter().max_by_key(|(_, (held, _))| held.all)
        {
            let node = &budget.node;
            tracing::warn!(%node, bytes = held.all, "cut off the client that holds most, since max_client_bytes is used up");
            budget.evictions.increment(1);
            ledger.close(largest);
        }
        budget.gauge.set(ledger.total.all as f64);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whoever_holds_most_is_refused_and_then_cut_and_nobody_else() {
        let (budget, cuts) = (Budget::new("a".into(), 0, 100), [CancellationToken::new(), CancellationToken::new()]);
        let (greedy, modest) = (budget.open(0, cuts[0].clone()), budget.open(1, cuts[1].clone()));
        let mut hoard = greedy.charge(50);
        assert!(greedy.admits_more());
        hoard.set(90);
        assert!(!greedy.admits_more() && modest.admits_more());
        let last_straw = modest.charge(11);
        assert_eq!(cuts.map(|cut| cut.is_cancelled()), [true, false]);
        drop((hoard, last_straw));
        assert_eq!(budget.ledger.lock().total.all, 0);
    }

    #[test]
    fn a_buffer_has_no_call_refused_and_still_counts_towards_the_limit() {
        let cut = CancellationToken::new();
        let account = Budget::new("a".into(), 0, 100).open(0, cut.clone());
        let mut buffer = account.buffer();
        buffer.set(100);
        assert!(account.admits_more() && !cut.is_cancelled());
        buffer.set(101);
        assert!(cut.is_cancelled());
    }
}

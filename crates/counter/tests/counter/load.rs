//! Writers that never pause, and an exact audit of what they were told.
//!
//! Deltas are distinct, large and random, and each acknowledgement gives the total before and after its add. So the
//! acknowledged adds must form one chain from zero to the final total, with gaps only for adds of unknown outcome.

use crate::support::{PATIENCE, client};
use regnal::{Client, WriteError};
use regnal_counter::{Counter, wait_until};
use std::sync::{Arc, Mutex};
use std::{collections::BTreeSet, time::Duration};
use tokio::task::JoinSet;

/// The audit tries every subset of them.
const MAX_UNKNOWN: usize = 12;

#[derive(Default)]
struct Ledger {
    used: BTreeSet<i64>,
    /// The totals before and after each acknowledged add.
    acknowledged: Vec<(i64, i64)>,
    unknown: Vec<i64>,
    errors: Vec<WriteError>,
    is_over: bool,
}

pub(crate) struct Load {
    endpoints: String,
    ledger: Arc<Mutex<Ledger>>,
    writers: JoinSet<()>,
}

impl Load {
    /// Two patient writers for each endpoint, which they try first.
    pub(crate) fn start(endpoints: &str) -> Load {
        let mut load = Load { endpoints: endpoints.into(), ledger: Arc::default(), writers: JoinSet::new() };
        for first in endpoints.split(',') {
            let client = client(&format!("{first},{endpoints}"), PATIENCE);
            load.add_writer(client.clone());
            load.add_writer(client);
        }
        load
    }

    /// Adds a writer that gives up so soon that a crash leaves it in doubt.
    pub(crate) fn with_hasty_writer(mut self) -> Load {
        self.add_writer(client(&self.endpoints, Duration::from_millis(40)));
        self
    }

    fn add_writer(&mut self, client: Client<Counter>) {
        let (ledger, mut rng) = (self.ledger.clone(), fastrand::Rng::with_seed(self.writers.len() as u64));
        self.writers.spawn(async move {
            let mut doubts = 0;
            while doubts < MAX_UNKNOWN && !ledger.lock().unwrap().is_over {
                let delta = rng.i64(1 << 39..1 << 40);
                if ledger.lock().unwrap().used.insert(delta) {
                    let outcome = client.write(delta).await;
                    doubts += usize::from(matches!(outcome, Err(WriteError::Unknown(_))));
                    ledger.lock().unwrap().record(delta, outcome.map(Result::unwrap));
                }
            }
        });
    }

    /// Waits until some more adds have been acknowledged.
    pub(crate) async fn progress(&self) {
        let count = || self.ledger.lock().unwrap().acknowledged.len();
        let goal = count() + 100;
        wait_until("adds to be acknowledged", async || (count() >= goal).then_some(())).await.unwrap();
    }

    /// Stops the writers and audits the total. Gives the errors that they met.
    pub(crate) async fn audit(self) -> Vec<WriteError> {
        self.progress().await;
        self.ledger.lock().unwrap().is_over = true;
        self.writers.join_all().await;
        let total = client(&self.endpoints, PATIENCE).read(()).await.unwrap();
        let Ledger { acknowledged, unknown, errors, .. } = std::mem::take(&mut *self.ledger.lock().unwrap());
        audit(acknowledged, unknown, total).unwrap();
        errors
    }
}

impl Ledger {
    fn record(&mut self, delta: i64, outcome: Result<i64, WriteError>) {
        match outcome {
            Ok(total) => self.acknowledged.push((total - delta, total)),
            Err(error) => {
                self.unknown.extend(matches!(error, WriteError::Unknown(_)).then_some(delta));
                self.errors.push(error);
            }
        }
    }
}

fn audit(mut acknowledged: Vec<(i64, i64)>, mut unknown: Vec<i64>, total: i64) -> Result<(), String> {
    acknowledged.sort_unstable();
    let mut reached = 0;
    for (before, after) in acknowledged.into_iter().chain([(total, total)]) {
        unknown = without_sum(&unknown, before - reached)
            .ok_or_else(|| format!("no adds of unknown outcome lead from {reached} to {before}"))?;
        reached = after;
    }
    Ok(())
}

/// What is left of `deltas` after taking out some that add up to `sum`.
fn without_sum(deltas: &[i64], sum: i64) -> Option<Vec<i64>> {
    match deltas.split_first() {
        _ if sum == 0 => Some(deltas.to_vec()),
        Some((&first, rest)) if sum > 0 => {
            without_sum(rest, sum - first).or_else(|| Some([vec![first], without_sum(rest, sum)?].concat()))
        }
        _ => None,
    }
}

#[test]
fn the_audit_catches_an_add_that_is_lost_or_repeated() {
    assert!(audit(vec![(101, 111), (0, 1)], vec![1000, 100], 111).is_ok());
    assert!(audit(vec![(0, 1), (1, 11)], vec![], 1).is_err(), "the last add is lost");
    assert!(audit(vec![(0, 1), (0, 10)], vec![], 10).is_err(), "an earlier add is lost");
    assert!(audit(vec![(0, 1), (2, 12)], vec![100], 12).is_err(), "an acknowledged add is repeated");
    assert!(audit(vec![(100, 101)], vec![100], 201).is_err(), "an add of unknown outcome is repeated");
}

use super::{History, Mishap, Model, Worker, Workload, kv};
use crate::{Check, Settings};
use regnal::{Client, Fenced, Position, ReadError};
use regnal_kv::{Command, Guard, Kv, LockError, Query};
use serde_json::Value;
use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};
use tokio::time::sleep;

const LOCKS: usize = 10;
const LEASE: Duration = Duration::from_millis(1500);
/// Between a holder's read and its write.
const WORK: Duration = Duration::from_millis(2);
/// One holder in `PAUSE_ODDS` takes this long instead, as in a garbage collection, and does not know.
const PAUSE: Duration = Duration::from_millis(2500);
const PAUSE_ODDS: u32 = 50;

/// Each lock guards a count outside the cluster. A holder reads it, and writes it back one higher.
#[derive(Debug)]
pub struct Lock {
    counts: RefCell<[Fenced<i64>; LOCKS]>,
    is_fenced: bool,
    refused: Cell<usize>,
    /// Holders that were refused before their lease could have passed.
    overtaken: Cell<usize>,
}

impl Lock {
    /// Without fencing, every holder shows the same token.
    fn access<T>(&self, place: usize, token: Position, access: impl FnOnce(&mut i64) -> T) -> Result<T, Mishap> {
        let token = if self.is_fenced { token } else { Position::default() };
        self.counts.borrow_mut()[place].access(token).map(access).map_err(|stale| {
            self.refused.update(|refused| refused + 1);
            Mishap::Failed(stale.to_string())
        })
    }

    async fn increment(&self, place: usize, token: Position, delay: Duration) -> Result<Value, Mishap> {
        let total = self.access(place, token, |count| *count)? + 1;
        sleep(delay).await;
        self.access(place, token, |count| *count = total).map(|()| total.into())
    }
}

impl Workload for Lock {
    const NAME: &str = "lock";
    const MODEL: Model = Model::Counter;
    const CALLS_PER_OPERATION: usize = 5;
    type Machine = Kv;

    fn new(settings: &Settings) -> Lock {
        Lock {
            counts: RefCell::default(),
            is_fenced: !settings.no_fencing,
            refused: Cell::new(0),
            overtaken: Cell::new(0),
        }
    }

    fn idle_command() -> Command {
        kv::idle_command()
    }

    async fn step(&self, worker: &mut Worker<Kv>) {
        let (place, delay) = (worker.rng.usize(..LOCKS), if worker.rng.u32(..PAUSE_ODDS) == 0 { PAUSE } else { WORK });
        let (name, mut claim) = (place.to_string(), None);
        // Whatever became of the claim, the count was not touched.
        let untouched = |error: LockError| Mishap::Failed(error.to_string());
        let update = async |client: &Client<Kv>| {
            let began = Instant::now();
            let claim = claim.insert(regnal_kv::Lock::join(client, name.clone(), LEASE).await.map_err(untouched)?);
            let result = self.increment(place, claim.granted().await.map_err(untouched)?.token, delay).await;
            // Fencing would hide a lock with two holders, or a token that went back.
            self.overtaken.update(|count| count + usize::from(result.is_err() && began.elapsed() < LEASE));
            result
        };
        worker.write("add", Some(&name), 1.into(), update).await;
        if let Some(claim) = claim {
            // If this fails, the claim lapses.
            drop(claim.release().await);
        }
    }

    /// The counts are here, so [`judge`](Self::judge) reads them itself.
    async fn finish(&self, _: &mut Worker<Kv>) {}

    /// A lock's queue can only be counted.
    async fn state(&self, client: &Client<Kv>) -> Result<Value, ReadError> {
        let (mut claims, token) = (Vec::new(), (u64::MAX, 0, 0, 0).into());
        for place in 0..LOCKS {
            let query = Query::Ahead(Guard { lock: place.to_string().into(), token });
            claims.push(format!("{:?}", client.read_stale(query).await?));
        }
        Ok(claims.into())
    }

    fn judge(&self, history: &History) -> Vec<Check> {
        let updates = history.operations().iter().filter_map(|operation| operation.acknowledgement()).count() as i64;
        let lost = updates - self.counts.borrow().iter().map(Fenced::peek).sum::<i64>();
        let (percent, refused) = (100.0 * lost as f64 / updates.max(1) as f64, self.refused.get());
        let finding = format!("{lost} of {updates} were lost ({percent:.1}%); {refused} stale tokens were refused");
        let overtaken = self.overtaken.get();
        let exclusion = format!("{overtaken} holders were overtaken within their lease");
        vec![Check::new("no lost update", lost == 0, finding), Check::new("one holder", overtaken == 0, exclusion)]
    }
}

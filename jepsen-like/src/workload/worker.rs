//! One process of the history: it has one operation open at a time, and records what it learns of each.

use crate::recorder::{Ending, Recorder, Sample};
use crate::settings::Reads;
use fastrand::Rng;
use regnal::{Client, ClientOptions, Interface, ReadError, WriteError};
use serde_json::{Value, json};
use std::{cell::Cell, rc::Rc, time::Duration};
use tokio::time::{Instant, sleep_until};

/// Operations start in bursts this far apart, so that they overlap even when each is quick.
const BURST_PERIOD: Duration = Duration::from_millis(10);

/// Makes operations and records them.
pub struct Worker<M> {
    /// Several workers share it, and so its session.
    pub client: Client<M>,
    /// Follows from the run's seed.
    pub rng: Rng,
    recorder: Rc<Recorder>,
    process: usize,
    reads: Reads,
}

/// Why a write is not `ok`. `?` makes one of a [`WriteError`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// It had no effect.
    Failed(String),
    /// It may take effect at any time, or never.
    Unknown(String),
}

impl From<WriteError> for Mishap {
    fn from(error: WriteError) -> Mishap {
        match error {
            WriteError::NotApplied(_) => Mishap::Failed(error.to_string()),
            WriteError::Unknown(_) | WriteError::UnreadableReply(_) => Mishap::Unknown(error.to_string()),
        }
    }
}

/// A client whose calls outlast most elections, so that its retries are tested, but not most faults.
pub(crate) fn client<M: Interface>(addresses: &[String]) -> Client<M> {
    let (timeout, attempt_timeout) = (Duration::from_millis(1500), Duration::from_millis(500));
    let endpoints = addresses.join(",").parse().expect("the harness made the addresses");
    Client::with_options(endpoints, ClientOptions { timeout, attempt_timeout, ..ClientOptions::default() })
}

impl<M: Interface> Worker<M> {
    pub(crate) fn new(process: usize, client: Client<M>, rng: Rng, recorder: Rc<Recorder>, reads: Reads) -> Self {
        Worker { client, rng, recorder, process, reads }
    }

    /// Asks `query` as `--reads` says, and records it as `f`. `value` says how the history shows the answer.
    pub async fn read(
        &self,
        f: &str,
        key: Option<&str>,
        query: M::Query,
        value: impl FnOnce(M::Answer) -> Value,
    ) -> Option<Value> {
        let read = async {
            let answer = match self.reads {
                Reads::Linearizable => self.client.read(query).await,
                Reads::Stale => self.client.read_stale(query).await,
            };
            answer.map(value).map_err(|error: ReadError| Mishap::Failed(error.to_string()))
        };
        self.record(f, key, Value::Null, false, read).await
    }

    /// Its client, for calls that are no part of the history.
    pub fn client(&self) -> &Client<M> {
        &self.client
    }

    /// Records `f` of `input` around `write`, which gives the value for the `ok` event.
    pub async fn write(
        &self,
        f: &str,
        key: Option<&str>,
        input: Value,
        write: impl AsyncFnOnce(&Client<M>) -> Result<Value, Mishap>,
    ) -> Option<Value> {
        self.record(f, key, input, true, write(&self.client)).await
    }

    /// `call` does nothing until it is awaited, which is after the invocation is recorded.
    async fn record(
        &self,
        f: &str,
        key: Option<&str>,
        input: Value,
        is_write: bool,
        call: impl Future<Output = Result<Value, Mishap>>,
    ) -> Option<Value> {
        let mut event = json!({"process": self.process, "type": "invoke", "f": f, "value": input});
        if let Some(key) = key {
            event["key"] = key.into();
        }
        let began = self.recorder.now();
        self.recorder.event(event.clone());
        let result = call.await;
        let (ending, field, value) = match result.clone() {
            Ok(value) => (Ending::Ok, "value", value),
            Err(Mishap::Failed(why)) => (Ending::Fail, "error", why.into()),
            Err(Mishap::Unknown(why)) => (Ending::Info, "error", why.into()),
        };
        (event["type"], event[field]) = (json!(ending), value);
        self.recorder.event(event);
        self.recorder.sample(Sample { began, ended: self.recorder.now(), ending, is_write });
        result.ok()
    }
}

/// Shares out starting times. Those that a stall left unused are not made up for.
#[derive(Debug)]
pub(crate) struct Pace {
    start: Instant,
    period: Duration,
    next: Cell<Duration>,
}

impl Pace {
    pub(crate) fn new(rate: u32) -> Pace {
        Pace { start: Instant::now(), period: Duration::from_secs(1) / rate, next: Cell::default() }
    }

    pub(crate) async fn wait_for_turn(&self) {
        let turn = self.next.get().max(self.start.elapsed());
        self.next.set(turn + self.period);
        sleep_until(self.start + BURST_PERIOD * turn.div_duration_f64(BURST_PERIOD).ceil() as u32).await;
    }
}

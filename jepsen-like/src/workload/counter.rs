use super::{Mishap, Model, Worker, Workload};
use crate::Settings;
use regnal::{Client, ReadError};
use serde_json::Value;

/// Reads and small positive adds, on the counter example, whose state is in memory.
#[derive(Debug)]
pub struct Counter;

impl Workload for Counter {
    const NAME: &str = "counter";
    const MODEL: Model = Model::Counter;
    type Machine = regnal_counter::Counter;

    fn new(_: &Settings) -> Counter {
        Counter
    }

    fn idle_command() -> i64 {
        0
    }

    async fn step(&self, worker: &mut Worker<Self::Machine>) {
        if worker.rng.bool() {
            worker.read("read", None, (), Value::from).await;
        } else {
            let delta = worker.rng.i64(1..=5);
            let add = async |client: &Client<Self::Machine>| {
                client.write(delta).await?.map(Value::from).map_err(|overflow| Mishap::Failed(overflow.to_string()))
            };
            worker.write("add", None, delta.into(), add).await;
        }
    }

    async fn finish(&self, worker: &mut Worker<Self::Machine>) {
        while worker.read("read", None, (), Value::from).await.is_none() {}
    }

    async fn state(&self, client: &Client<Self::Machine>) -> Result<Value, ReadError> {
        client.read_stale(()).await.map(Value::from)
    }
}

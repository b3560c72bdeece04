use super::{Model, Worker, Workload, kv};
use crate::Settings;
use regnal::{Client, ReadError};
use regnal_kv::{Command, Kv, Query};
use serde_json::Value;
use std::cell::Cell;

const KEYS_IN_USE: u64 = 4;
/// The keys in use move on by one this often, since every read records a whole value.
const APPENDS_PER_KEY: u64 = 100;

/// Appends of unique values, and reads. A write that is lost, repeated or reordered stays visible.
#[derive(Debug, Default)]
pub struct Append {
    appends: Cell<u64>,
}

impl Append {
    fn first_key_in_use(&self) -> u64 {
        self.appends.get() / APPENDS_PER_KEY
    }
}

async fn get(worker: &Worker<Kv>, key: &str) -> Option<Value> {
    worker
        .read("get", Some(key), Query::get(key.to_owned()), |answer| kv::value(answer).unwrap_or_default().into())
        .await
}

impl Workload for Append {
    const NAME: &str = "append";
    const MODEL: Model = Model::Kv;
    type Machine = Kv;

    fn new(_: &Settings) -> Append {
        Append::default()
    }

    fn idle_command() -> Command {
        kv::idle_command()
    }

    async fn step(&self, worker: &mut Worker<Kv>) {
        let key = (self.first_key_in_use() + worker.rng.u64(..KEYS_IN_USE)).to_string();
        if worker.rng.u8(..3) == 0 {
            get(worker, &key).await;
        } else {
            self.appends.update(|appends| appends + 1);
            let value = format!("[{}]", self.appends.get());
            let (command, value) = (Command::append(key.clone(), value.clone()), Value::from(value));
            worker
                .write("append", Some(&key), value.clone(), async |client| kv::apply(client, command, value).await)
                .await;
        }
    }

    async fn finish(&self, worker: &mut Worker<Kv>) {
        for key in 0..self.first_key_in_use() + KEYS_IN_USE {
            while get(worker, &key.to_string()).await.is_none() {}
        }
    }

    async fn state(&self, client: &Client<Kv>) -> Result<Value, ReadError> {
        kv::all_rows(client).await
    }
}

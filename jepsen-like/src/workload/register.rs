use super::{Model, Worker, Workload, kv};
use crate::Settings;
use regnal::{Client, ReadError};
use regnal_kv::{Command, Kv, Query};
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};

const KEYS: usize = 16;

/// Reads, writes and compare-and-swaps of unique values, on a few keys.
#[derive(Debug, Default)]
pub struct Register {
    last_value: Cell<u64>,
    /// What a swap expects, so that most can succeed.
    last_seen: RefCell<[Option<String>; KEYS]>,
}

async fn read(worker: &Worker<Kv>, key: &str) -> Option<Value> {
    worker.read("read", Some(key), Query::get(key.to_owned()), |answer| kv::value(answer).into()).await
}

impl Workload for Register {
    const NAME: &str = "register";
    const MODEL: Model = Model::Register;
    type Machine = Kv;

    fn new(_: &Settings) -> Register {
        Register::default()
    }

    fn idle_command() -> Command {
        kv::idle_command()
    }

    async fn step(&self, worker: &mut Worker<Kv>) {
        let place = worker.rng.usize(..KEYS);
        let (key, old) = (place.to_string(), self.last_seen.borrow()[place].clone());
        self.last_value.update(|last| last + 1);
        let new = self.last_value.get().to_string();
        let (f, input, command) = match worker.rng.u8(..4) {
            0 => ("write", json!(new), Command::put(key.clone(), new.clone())),
            1 => ("cas", json!([old, new]), Command::swap(key.clone(), old.map(Into::into), new.clone())),
            _ => {
                if let Some(Value::String(seen)) = read(worker, &key).await {
                    self.last_seen.borrow_mut()[place] = Some(seen);
                }
                return;
            }
        };
        if worker
            .write(f, Some(&key), input.clone(), async |client| kv::apply(client, command, input).await)
            .await
            .is_some()
        {
            self.last_seen.borrow_mut()[place] = Some(new);
        }
    }

    async fn finish(&self, worker: &mut Worker<Kv>) {
        for place in 0..KEYS {
            while read(worker, &place.to_string()).await.is_none() {}
        }
    }

    async fn state(&self, client: &Client<Kv>) -> Result<Value, ReadError> {
        kv::all_rows(client).await
    }
}

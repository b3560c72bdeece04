//! The state machine. A value is a row under `v`, and a lock's queue of claims is a row under `l`.

use crate::{Answer, Command, Edit, Guard, Outcome, Query, Refusal, Reply};
use bytes::Bytes;
use regnal::{Codec, Context, DiskMachine, LoggedTime, OnDisk, Position, Postcard, Transaction};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The longest key, or name of a lock.
pub const MAX_KEY_BYTES: usize = 16 << 10;
/// The longest value.
pub const MAX_VALUE_BYTES: usize = 1 << 20;
/// The most claims on one lock, the holder's included.
pub const MAX_CLAIMS: usize = 1024;
/// A page ends with the row that takes it past this.
const PAGE_BYTES: usize = 256 << 10;

/// The store, as a node or a client takes it. A node starts with `Kv::default()`.
pub type Kv = OnDisk<KvMachine>;

/// The store's rules.
#[derive(Debug)]
pub struct KvMachine;

impl DiskMachine for KvMachine {
    const NAME: &str = "kv";

    type Command = Command;
    type Reply = Reply;
    type Query = Query;
    type Answer = Answer;
    type Codec = Postcard;

    fn apply(state: &mut Transaction, context: &Context, command: Command) -> Reply {
        match command {
            Command::Write(key, edit, guard) => {
                // Here, where the write lands. The writer's own check may be any number of leases old.
                if guard.is_some_and(|guard| Queue::at(context.time, state, &guard.lock).holder() != Some(guard.token))
                {
                    return Err(Refusal::NotHeld);
                }
                write(state, &key, edit)
            }
            Command::Join(lock, lease) => {
                check_key(&lock)?;
                Queue::update(state, context, &lock, |queue| queue.join(context, lease))
            }
            Command::Renew(Guard { lock, token }) => {
                Queue::update(state, context, &lock, |queue| queue.renew(token, context.time))
            }
            Command::Release(Guard { lock, token }) => {
                Queue::update(state, context, &lock, |queue| Ok(queue.release(token)))
            }
        }
    }

    fn query(state: &Transaction, query: Query) -> Answer {
        match query {
            Query::Get(key) => Answer::Value(state.get(value_row(&key))),
            Query::List { prefix, after } => Answer::Page(page(state, &prefix, after.as_deref())),
            Query::Ahead(Guard { lock, token }) => {
                Answer::Ahead(Queue::stored(state, &lock).0.partition_point(|claim| claim.token < token))
            }
        }
    }
}

fn value_row(key: &[u8]) -> Vec<u8> {
    [b"v", key].concat()
}

fn lock_row(name: &[u8]) -> Vec<u8> {
    [b"l", name].concat()
}

fn check_key(key: &[u8]) -> Result<(), Refusal> {
    if key.len() <= MAX_KEY_BYTES { Ok(()) } else { Err(Refusal::KeyTooLong) }
}

fn write(state: &mut Transaction, key: &[u8], edit: Edit) -> Reply {
    check_key(key)?;
    let row = value_row(key);
    let value = match edit {
        Edit::Put(value) => value,
        Edit::Append(more) => [state.get(&row).unwrap_or_default(), more].concat().into(),
        Edit::Swap { old, new } if state.get(&row) == old => new,
        Edit::Swap { .. } => return Err(Refusal::Mismatch),
        Edit::Delete if state.get(&row).is_none() => return Ok(Outcome::Absent),
        Edit::Delete => {
            state.delete(row);
            return Ok(Outcome::Done);
        }
    };
    if value.len() > MAX_VALUE_BYTES {
        return Err(Refusal::ValueTooLong);
    }
    state.put(row, value);
    Ok(Outcome::Done)
}

fn page(state: &Transaction, prefix: &[u8], after: Option<&[u8]>) -> Vec<(Bytes, Bytes)> {
    let (mut rows, mut bytes) = (Vec::new(), 0);
    for (row, value) in state.prefixed(&value_row(prefix), after.map(value_row).as_deref()) {
        bytes += size_of::<(Bytes, Bytes)>() + row.len() + value.len();
        rows.push((row.slice(1..), value));
        if bytes >= PAGE_BYTES {
            break;
        }
    }
    rows
}

/// A lock's claims, oldest first. The first holds it.
///
/// A waiter has a lease too, or one that died would take the lock and keep it. Nothing watches the time: a claim goes
/// when a command finds that it has lapsed.
#[derive(Default, Serialize, Deserialize)]
struct Queue(Vec<Claim>);

#[derive(Serialize, Deserialize)]
struct Claim {
    token: Position,
    lease: Duration,
    /// The logged time of its last renewal, in microseconds.
    renewed_at: u64,
}

impl Queue {
    fn stored(state: &Transaction, lock: &[u8]) -> Queue {
        let decode = |row: Bytes| Postcard::decode(&row).expect("only `update` writes a lock's row");
        state.get(lock_row(lock)).map(decode).unwrap_or_default()
    }

    fn at(now: LoggedTime, state: &Transaction, lock: &[u8]) -> Queue {
        let mut queue = Queue::stored(state, lock);
        queue.0.retain(|claim| now.since(LoggedTime(claim.renewed_at)) < claim.lease);
        queue
    }

    fn update(state: &mut Transaction, at: &Context, lock: &[u8], change: impl FnOnce(&mut Queue) -> Reply) -> Reply {
        let mut queue = Queue::at(at.time, state, lock);
        let reply = change(&mut queue);
        if queue.0.is_empty() {
            state.delete(lock_row(lock));
        } else {
            let mut row = Vec::new();
            Postcard::encode(&queue, &mut row).expect("numbers can be encoded");
            state.put(lock_row(lock), row);
        }
        reply
    }

    fn holder(&self) -> Option<Position> {
        self.0.first().map(|claim| claim.token)
    }

    fn standing(&self, token: Position) -> Outcome {
        if self.holder() == Some(token) { Outcome::Granted(token) } else { Outcome::Waiting(token) }
    }

    fn join(&mut self, context: &Context, lease: Duration) -> Reply {
        if self.0.len() >= MAX_CLAIMS {
            return Err(Refusal::QueueFull);
        }
        self.0.push(Claim { token: context.position, lease, renewed_at: context.time.0 });
        Ok(self.standing(context.position))
    }

    fn renew(&mut self, token: Position, now: LoggedTime) -> Reply {
        self.0.iter_mut().find(|claim| claim.token == token).ok_or(Refusal::NotHeld)?.renewed_at = now.0;
        Ok(self.standing(token))
    }

    fn release(&mut self, token: Position) -> Outcome {
        self.0.extract_if(.., |claim| claim.token == token).next().map_or(Outcome::Absent, |_| Outcome::Done)
    }
}

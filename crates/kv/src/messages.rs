//! What the store is told and asked, and what it gives back.

use crate::{MAX_CLAIMS, MAX_KEY_BYTES, MAX_VALUE_BYTES};
use bytes::Bytes;
use regnal::Position;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// A change to the store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    /// Edits the value at a key. With a guard, only if that token holds its lock when the write is applied.
    Write(Bytes, Edit, Option<Guard>),
    /// Queues a claim on the lock of this name. The claim lapses unless it is renewed within each such lease.
    Join(Bytes, Duration),
    /// Begins a claim's lease anew.
    Renew(Guard),
    /// Ends a claim, whether it holds the lock or waits for it.
    Release(Guard),
}

/// What becomes of a value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Edit {
    /// Sets it.
    Put(Bytes),
    /// Removes it.
    Delete,
    /// Adds to its end. A missing one counts as empty.
    Append(Bytes),
    /// Sets it, if it is as expected.
    Swap {
        /// The value that must be there, or `None` if there must be none.
        old: Option<Bytes>,
        /// Its replacement.
        new: Bytes,
    },
}

/// A claim on a lock.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Guard {
    /// The lock's name.
    pub lock: Bytes,
    /// The position of the command that queued the claim. Claims are served in order, so each holder's is higher.
    pub token: Position,
}

/// What a command gives back.
pub type Reply = Result<Outcome, Refusal>;

/// What a command did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// It took effect.
    Done,
    /// There was nothing to delete or release.
    Absent,
    /// The claim with this token holds its lock.
    Granted(Position),
    /// The claim with this token waits behind others.
    Waiting(Position),
}

/// Why a command changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    /// A swap found another value.
    #[error("not applied: the value is not as expected")]
    Mismatch,
    /// The guard's claim has lapsed or was released, or for a write, still waits.
    #[error("not applied: the token does not hold the lock")]
    NotHeld,
    /// A key or a lock's name is over [`MAX_KEY_BYTES`].
    #[error("not applied: a key or a lock's name may have at most {MAX_KEY_BYTES} bytes")]
    KeyTooLong,
    /// The value would be over [`MAX_VALUE_BYTES`].
    #[error("not applied: a value may have at most {MAX_VALUE_BYTES} bytes")]
    ValueTooLong,
    /// The lock has [`MAX_CLAIMS`] already.
    #[error("not applied: a lock may have at most {MAX_CLAIMS} claims")]
    QueueFull,
}

/// A question for the store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Query {
    /// The [value](Answer::Value) at a key.
    Get(Bytes),
    /// The next [page](Answer::Page) of the rows whose keys start with a prefix.
    List {
        /// The prefix.
        prefix: Bytes,
        /// The last key of the page before.
        after: Option<Bytes>,
    },
    /// How many claims are [ahead](Answer::Ahead) of this one, with any that no command has yet seen to lapse.
    Ahead(Guard),
}

/// What a query gives back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    /// The value, if there is one.
    Value(Option<Bytes>),
    /// Keys and values, in order of key. It is empty only if no more follow.
    Page(Vec<(Bytes, Bytes)>),
    /// A number of claims.
    Ahead(usize),
}

impl Command {
    /// Sets the value at `key`.
    pub fn put(key: impl Into<Bytes>, value: impl Into<Bytes>) -> Command {
        Command::Write(key.into(), Edit::Put(value.into()), None)
    }

    /// Removes the value at `key`.
    pub fn delete(key: impl Into<Bytes>) -> Command {
        Command::Write(key.into(), Edit::Delete, None)
    }

    /// Adds to the end of the value at `key`.
    pub fn append(key: impl Into<Bytes>, more: impl Into<Bytes>) -> Command {
        Command::Write(key.into(), Edit::Append(more.into()), None)
    }

    /// Sets the value at `key` if it is `old`.
    pub fn swap(key: impl Into<Bytes>, old: Option<Bytes>, new: impl Into<Bytes>) -> Command {
        Command::Write(key.into(), Edit::Swap { old, new: new.into() }, None)
    }

    /// The same write, to be applied only while `guard` holds its lock. Any other command stays as it is.
    pub fn guarded(self, guard: Guard) -> Command {
        match self {
            Command::Write(key, edit, _) => Command::Write(key, edit, Some(guard)),
            other => other,
        }
    }
}

impl Query {
    /// Asks for the value at `key`.
    pub fn get(key: impl Into<Bytes>) -> Query {
        Query::Get(key.into())
    }
}

impl Answer {
    /// The value that a [`Query::Get`] found.
    pub fn value(self) -> Option<Bytes> {
        if let Answer::Value(value) = self { value } else { None }
    }

    /// The rows that a [`Query::List`] found.
    pub fn rows(self) -> Vec<(Bytes, Bytes)> {
        if let Answer::Page(rows) = self { rows } else { Vec::new() }
    }
}

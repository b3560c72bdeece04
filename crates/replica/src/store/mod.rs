//! Where a node keeps what it must not lose.

pub mod conformance;
mod contract;
mod memory;
mod table;

pub use memory::{MemorySnapshots, MemoryStore};
pub use table::{Changes, Frozen, MemoryTable, Row, Rows, Table};

use crate::Identity;
use regnal_clock::Time;
use regnal_core::{Entry, FileNumber, HardState, Index, LogPosition, LogWrite, Snapshot};
use std::{io, sync::Arc};

/// A store failed. The node stops, and never tries again: after a failed sync, a second one can
/// succeed with nothing on disk.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// Data that was synced is missing or altered.
    #[error(
        "{0}; if a majority of the voters still have their data, move this node's data folder aside and start it \
         again, and it will heal from them. Keep the folder until it has"
    )]
    Damaged(String),
    /// Anything else, such as a full disk or a folder that is in use.
    #[error(transparent)]
    Failed(Box<dyn std::error::Error + Send + Sync>),
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> StoreError {
        StoreError::Failed(error.into())
    }
}

/// One change to a store. A field that is `None` stays as it was.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Write {
    /// Whose store it is.
    pub identity: Option<Identity>,
    /// The ceiling of the node's Lamport clock.
    pub ceiling: Option<Time>,
    /// The current snapshot. Its file is already synced.
    pub snapshot: Option<Snapshot>,
    /// The hard state and the log.
    pub log: LogWrite,
}

/// All that a store holds, but for the entries themselves. A new store holds the default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stored {
    /// Whose store it is.
    pub identity: Option<Identity>,
    /// The ceiling of the node's Lamport clock.
    pub ceiling: Time,
    /// The current snapshot.
    pub snapshot: Option<Snapshot>,
    /// The term, the vote and the commit index.
    pub hard_state: HardState,
    /// The position before the first entry.
    pub base: LogPosition,
    /// The index of the last entry, or of the base if there is none.
    pub last: Index,
}

/// A node's log, hard state and snapshots.
///
/// A store that has lost a synced write must refuse to open, with [`StoreError::Damaged`].
pub trait LogStore: Send + 'static {
    /// What the store holds now.
    fn stored(&mut self) -> Result<Stored, StoreError>;

    /// Makes `writes` durable, in order, before it returns. A crash must leave each write whole or
    /// absent, and none present without all those before it.
    fn write(&mut self, writes: &[Write]) -> Result<(), StoreError>;

    /// Consecutive entries from `first` to at most `last`. It stops before their
    /// [weight](Entry::weight) passes `max_bytes`, but gives at least one.
    ///
    /// If `first` is outside the log, the result is empty. A gap inside the log is damage.
    fn entries(&mut self, first: Index, last: Index, max_bytes: usize) -> Result<Vec<Entry>, StoreError>;

    /// Where this store keeps snapshot files.
    fn snapshots(&self) -> Arc<dyn SnapshotStore>;

    /// Opens the table for a machine on disk. It is called at most once. A store for machines in memory
    /// needs none.
    fn table(&mut self) -> Result<Arc<dyn Table>, StoreError> {
        Err(StoreError::Failed("this store has no table for a machine on disk".into()))
    }

    /// Whether a call can take long. If so, the store gets a thread of its own.
    fn blocks(&self) -> bool {
        true
    }
}

impl LogStore for Box<dyn LogStore> {
    fn stored(&mut self) -> Result<Stored, StoreError> {
        (**self).stored()
    }

    fn write(&mut self, writes: &[Write]) -> Result<(), StoreError> {
        (**self).write(writes)
    }

    fn entries(&mut self, first: Index, last: Index, max_bytes: usize) -> Result<Vec<Entry>, StoreError> {
        (**self).entries(first, last, max_bytes)
    }

    fn snapshots(&self) -> Arc<dyn SnapshotStore> {
        (**self).snapshots()
    }

    fn table(&mut self) -> Result<Arc<dyn Table>, StoreError> {
        (**self).table()
    }

    fn blocks(&self) -> bool {
        (**self).blocks()
    }
}

/// A folder of numbered files. The library checks their contents, and removes those it does not need.
pub trait SnapshotStore: Send + Sync {
    /// Starts a file, in place of any with that number.
    fn create(&self, number: FileNumber) -> io::Result<Box<dyn SnapshotSink>>;

    /// Reads a finished file from `offset` on. A missing one is [`io::ErrorKind::NotFound`].
    fn open(&self, number: FileNumber, offset: u64) -> io::Result<Box<dyn io::Read + Send>>;

    /// Removes a file, finished or not. It is no error if there is none.
    fn remove(&self, number: FileNumber) -> io::Result<()>;

    /// Every file, finished or not.
    fn list(&self) -> io::Result<Vec<FileNumber>>;
}

/// A snapshot file that is being written.
pub trait SnapshotSink: io::Write + Send {
    /// Makes the file, and its name, durable.
    fn finish(self: Box<Self>) -> io::Result<()>;
}

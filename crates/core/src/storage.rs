//! What the core keeps on disk, and how it asks for it.

use crate::{Entry, Index, LogPosition, LoggedTime, Membership, NodeId, Payload};
use regnal_clock::Term;
use std::sync::Arc;

/// What a node has promised. It is saved as one record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HardState {
    /// The highest term seen.
    pub term: Term,
    /// Who got this node's vote in that term.
    pub vote: Option<NodeId>,
    /// An index that is known to be committed. It may lag, since it can be learned again.
    pub commit: Index,
}

/// A change to the stored log. Its parts take effect in field order, all or none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LogWrite {
    /// The new hard state, if it changed.
    pub hard_state: Option<HardState>,
    /// The log's new start, if it moved.
    pub start: Option<LogStart>,
    /// Consecutive entries. They replace *every* stored entry from the first one's index on.
    pub entries: Vec<Entry>,
}

/// Moves the log's *base*: the position before its first entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogStart {
    /// Drop the entries up to and including this one.
    Compact(LogPosition),
    /// Drop every entry. The next one will follow this position.
    Reset(LogPosition),
}

/// A request for stored entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Load {
    /// The follower that they are for, or `None` if they are to be applied.
    pub peer: Option<NodeId>,
    /// The first index wanted.
    pub first: Index,
    /// The last index wanted.
    pub last: Index,
    /// Stop before the [weight](Entry::weight) passes this, but give at least one entry.
    pub max_bytes: usize,
}

/// All that the core needs to know of the log up to a committed entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    /// The entry.
    pub last: LogPosition,
    /// Its time.
    pub time: LoggedTime,
    /// The membership in force there.
    pub membership: Arc<Membership>,
}

impl Checkpoint {
    /// Moves on to the next entry.
    pub fn advance(&mut self, entry: &Entry) {
        assert_eq!(entry.position.index, self.last.index.next(), "entries are applied in order");
        (self.last, self.time) = (entry.position, entry.time);
        if let Payload::Membership(membership) = &entry.payload {
            self.membership = membership.clone();
        }
    }
}

/// The state at a checkpoint, in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    /// What it covers.
    pub checkpoint: Checkpoint,
    /// Where it is.
    pub file: SnapshotFile,
}

/// Names a snapshot's file on one node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileNumber(pub u64);

/// A finished file, and how to tell that it is whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SnapshotFile {
    /// Its name.
    pub number: FileNumber,
    /// Its length in bytes.
    pub length: u64,
    /// The CRC32C of all of it.
    pub checksum: u32,
}

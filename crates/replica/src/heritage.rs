//! What a cluster takes over from an earlier one, by a restore or a recovery.
//!
//! Either way the old log's numbering goes on. One committed entry, the *handover*, follows what was
//! taken over and names the new members, so the old memberships before it never count again.

use crate::{ClusterId, Epoch};
use regnal_core::{Entry, HardState, Index, LogPosition, LogWrite, LoggedTime, Membership, Payload, Term};
use std::{fmt, sync::Arc};

/// The most [`Era`]s that a charter holds.
pub(crate) const MAX_ERAS: usize = 1024;

/// What came before a cluster. One that began empty has the default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Heritage {
    /// The backup that all its founders held.
    pub seed: Option<Seed>,
    /// The earlier clusters whose entries its log may still hold, oldest first.
    pub eras: Vec<Era>,
}

/// Tells one backup from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seed {
    /// The cluster that it was taken from.
    pub cluster: ClusterId,
    /// That cluster's epoch.
    pub epoch: Epoch,
    /// The last entry that it covers.
    pub last: LogPosition,
    /// The CRC32C of the state in it.
    pub checksum: u32,
}

/// A stretch of the log that an earlier cluster wrote. Its commands keep their positions on every replay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Era {
    /// That cluster's epoch.
    pub epoch: Epoch,
    /// Its last entry.
    pub last: Index,
}

impl Heritage {
    /// Whether the cluster was restored or recovered.
    pub(crate) fn is_successor(&self) -> bool {
        *self != Heritage::default()
    }
}

impl Epoch {
    /// The epoch of a cluster that takes over at `time` from one of this epoch.
    pub(crate) fn successor(self, time: LoggedTime) -> Epoch {
        Epoch(self.0 + 1).max(Epoch::at(time))
    }
}

impl Seed {
    /// What people call the backup.
    pub fn name(&self) -> String {
        format!("{:08x}", self.checksum)
    }
}

impl fmt::Display for Seed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "backup {} (cluster {}, entry {})", self.name(), self.cluster, self.last.index)
    }
}

/// The write that commits the handover, after `last` and in a term after `term` that nobody leads.
pub(crate) fn handover(term: Term, last: Index, time: LoggedTime, members: Arc<Membership>) -> LogWrite {
    let position = LogPosition { term: term.next(), index: last.next() };
    LogWrite {
        hard_state: Some(HardState { term: position.term, vote: None, commit: position.index }),
        start: None,
        entries: vec![Entry { position, time, payload: Payload::Membership(members) }],
    }
}

/// Whether a cluster could go on from here, with room for its numbers, and be joined by an empty node.
pub(crate) fn leaves_room(epoch: Epoch, term: Term, last: Index) -> bool {
    epoch.0.max(last.0) < Index::LIMIT.0 / 4 && term.0 < regnal_clock::MAX_TERM_LEAP / 2
}

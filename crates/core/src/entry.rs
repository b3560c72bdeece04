use crate::{Index, LogPosition, LoggedTime, Membership};
use bytes::Bytes;
use std::sync::Arc;

/// One entry of the log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Its term and index.
    pub position: LogPosition,
    /// When its leader created it.
    pub time: LoggedTime,
    /// What it holds.
    pub payload: Payload,
}

/// What an entry holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Payload {
    /// Nothing. A new leader commits one to settle the entries of earlier terms.
    Blank,
    /// A proposal, which the core does not look into.
    Data(Bytes),
    /// The membership from here on.
    Membership(Arc<Membership>),
}

impl Entry {
    /// What an entry counts for beyond its payload. More than its encoding adds.
    pub const OVERHEAD: usize = 96;

    /// The bytes that it counts for in every limit.
    pub fn weight(&self) -> usize {
        Entry::OVERHEAD
            + match &self.payload {
                Payload::Blank => 0,
                Payload::Data(data) => data.len(),
                Payload::Membership(membership) => {
                    let seats = membership.seats.iter().map(|seat| seat.member.name.len() + seat.member.address.len());
                    let invited = membership.invited.iter().map(|peer| peer.name.len() + peer.address.len());
                    seats.chain(invited).map(|text| text + 48).sum::<usize>() + 10 * membership.retired.len()
                }
            }
    }
}

/// Consecutive entries, with the position of the one before them. Terms never fall along a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    anchor: LogPosition,
    entries: Vec<Entry>,
}

/// Entries did not follow one another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("entry {found} cannot follow {after}")]
pub struct BrokenRun {
    /// The last position that was in order.
    pub after: LogPosition,
    /// What came next.
    pub found: LogPosition,
}

impl LogPosition {
    /// Checks that an entry at `next` can come straight after this one.
    pub fn check_next(self, next: LogPosition) -> Result<(), BrokenRun> {
        let follows = self.index < Index::LIMIT && next.index == self.index.next() && next.term >= self.term;
        if follows { Ok(()) } else { Err(BrokenRun { after: self, found: next }) }
    }
}

impl Run {
    /// Checks that `entries` follow `anchor` and each other.
    pub fn checked(anchor: LogPosition, entries: Vec<Entry>) -> Result<Run, BrokenRun> {
        entries.iter().try_fold(anchor, |last, entry| last.check_next(entry.position).map(|()| entry.position))?;
        Ok(Run { anchor, entries })
    }

    /// The position before the first entry.
    pub fn anchor(&self) -> LogPosition {
        self.anchor
    }

    /// The position of the last entry, or the anchor if there is none.
    pub fn last(&self) -> LogPosition {
        self.entries.last().map_or(self.anchor, |entry| entry.position)
    }

    /// The entries.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Gives up the entries.
    pub(crate) fn into_entries(self) -> Vec<Entry> {
        self.entries
    }
}

//! The arithmetic of [`LogStore`](super::LogStore)'s contract, for every store to share.

use super::{StoreError, Stored, Write};
use regnal_core::{Entry, Index, LogStart};

impl Stored {
    /// Becomes what a store holds after `write`. A compaction that would move the base back does nothing.
    ///
    /// Entries that would leave a gap in the log, or lie before its start, are refused, with nothing changed.
    pub fn apply(&mut self, write: &Write) -> Result<(), StoreError> {
        let (base, mut last) = match write.log.start {
            Some(LogStart::Reset(base)) => (base, base.index),
            Some(LogStart::Compact(base)) if base.index > self.base.index => (base, self.last.max(base.index)),
            Some(LogStart::Compact(_)) | None => (self.base, self.last),
        };
        let mut lowest = base.index.next();
        for entry in &write.log.entries {
            let index = entry.position.index;
            if index < lowest || index > last.next() {
                let reason = format!("entry {index} cannot be stored: its index must be {lowest} to {}", last.next());
                return Err(StoreError::Failed(reason.into()));
            }
            (lowest, last) = (index.next(), index);
        }
        (self.base, self.last) = (base, last);
        self.ceiling = write.ceiling.unwrap_or(self.ceiling);
        self.hard_state = write.log.hard_state.unwrap_or(self.hard_state);
        if write.identity.is_some() {
            self.identity.clone_from(&write.identity);
        }
        if write.snapshot.is_some() {
            self.snapshot.clone_from(&write.snapshot);
        }
        Ok(())
    }

    /// Answers [`LogStore::entries`](super::LogStore::entries), given a way to `read` one entry of the log.
    pub fn select_entries(
        &self,
        first: Index,
        last: Index,
        max_bytes: usize,
        mut read: impl FnMut(Index) -> Result<Entry, StoreError>,
    ) -> Result<Vec<Entry>, StoreError> {
        let (mut entries, mut weight) = (Vec::new(), 0);
        if first <= self.base.index {
            return Ok(entries);
        }
        for index in first.0..=last.min(self.last).0 {
            let entry = read(Index(index))?;
            weight += entry.weight();
            if weight > max_bytes && !entries.is_empty() {
                break;
            }
            entries.push(entry);
            // No entry can fit now, so do not read a large one to find that out.
            if weight + Entry::OVERHEAD > max_bytes {
                break;
            }
        }
        Ok(entries)
    }
}

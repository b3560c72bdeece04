//! The core's dealings with its disk and with the state machine.

use super::{Core, Role, ToApply};
use crate::{Effect, Entry, Index, Load, LogStart, Moment, Progress, WriteNumber};

impl Core {
    /// Every write up to `number` is on disk.
    pub fn handle_synced(&mut self, number: WriteNumber) {
        let was_promise_synced = self.is_promise_synced();
        self.journal.complete(number);
        self.release_held();
        if !was_promise_synced && self.is_promise_synced() {
            self.handle_promise_synced();
        }
        self.advance_commit();
    }

    /// Takes the result of an [`Effect::Load`].
    pub fn handle_loaded(&mut self, load: Load, mut entries: Vec<Entry>) {
        // The log may have changed since. If the entries at both ends are still ours, so are those between.
        let is_in_order = entries.is_sorted_by(|a, b| a.position.check_next(b.position).is_ok());
        let is_ours = |end: Option<&Entry>| end.is_some_and(|entry| self.log.contains(entry.position));
        if !(is_in_order && is_ours(entries.first()) && is_ours(entries.last())) {
            entries.clear();
        }
        match load.peer {
            Some(peer) => self.send_loaded(peer, entries),
            None if entries.first().is_some_and(|first| first.position.index == self.taken.next()) => {
                self.to_apply = ToApply::Loaded(entries);
            }
            None => self.to_apply = ToApply::NotLoading,
        }
    }

    /// The next entries to apply, of about `max_bytes`. Each committed entry is given once, in order,
    /// and only when this node has synced it. Poll for effects afterwards: it may need a load.
    pub fn take_committed(&mut self, max_bytes: usize) -> Vec<Entry> {
        let (first, last) = (self.taken.next(), self.state.commit.min(self.journal.synced_index()));
        let entries = match std::mem::replace(&mut self.to_apply, ToApply::NotLoading) {
            ToApply::Loaded(entries) => entries,
            ToApply::NotLoading if first > last => Vec::new(),
            ToApply::NotLoading if first >= self.log.tail_start() => self.log.slice(first, last, max_bytes),
            state => {
                if let ToApply::NotLoading = state {
                    let last = last.min(self.log.tail_start().previous());
                    self.effects.push_back(Effect::Load(Load { peer: None, first, last, max_bytes }));
                }
                self.to_apply = ToApply::Loading;
                Vec::new()
            }
        };
        self.taken = entries.last().map_or(self.taken, |entry| entry.position.index);
        entries
    }

    /// Drops the log up to `through`, which a snapshot must cover by the time of the next write.
    pub fn compact(&mut self, through: Index) {
        assert!(through <= self.taken, "compacting through {through} would drop entries that are not applied");
        if let Some(base) = self.log.position_at(through).filter(|&base| base != self.log.base()) {
            self.log.compact(base);
            self.journal.move_start(LogStart::Compact(base));
        }
    }

    /// Has the next flush save the commit index, even if nothing else changed.
    pub fn save_commit(&mut self) {
        self.save_commit_at = self.now;
    }

    pub(super) fn issue_write(&mut self) {
        let with_commit = self.now >= self.save_commit_at;
        if let Some((number, write)) = self.journal.take_write(self.now, self.state, &self.log, with_commit) {
            self.effects.push_back(Effect::Write(number, write));
        }
        let later = self.now + self.config.commit_save_delay();
        self.save_commit_at = if self.journal.written_commit() == self.state.commit {
            Moment::NEVER
        } else if with_commit {
            // The journal put the write off.
            later
        } else {
            self.save_commit_at.min(later)
        };
    }

    /// Frees entries that nobody needs, and synced ones beyond the limit.
    pub(super) fn trim_tail(&mut self) {
        let synced = self.journal.synced_index();
        let unneeded = match &self.role {
            Role::Leader(leadership) => leadership.followers.iter().map(Progress::matched).fold(self.taken, Index::min),
            _ => self.taken,
        };
        self.log.evict(unneeded.min(synced), 0);
        // A follower whose machine has fallen behind the tail reads its entries from disk anyway.
        let is_outrun = !self.is_leader() && self.taken.next() < self.log.tail_start();
        self.log.evict(synced, if is_outrun { self.config.tail_bytes / 8 } else { self.config.tail_bytes });
    }

    /// Whether the current term and vote are on disk.
    pub(super) fn is_promise_synced(&self) -> bool {
        self.journal.is_synced(self.journal.write_of_promise(self.state))
    }

    pub(super) fn is_disk_stalled(&self) -> bool {
        self.journal.waiting_since().is_some_and(|since| self.now.since(since) > self.config.stall_timeout)
    }
}

//! What a node has stored.

use regnal_core::{Checkpoint, Entry, HardState, Index, Load, LogPosition, LogStart, LogWrite, Recovered, Recovery};

/// A write, with the snapshot that is saved along with it.
pub(crate) type Batch = (LogWrite, Option<Checkpoint>);

#[derive(Clone, Debug)]
pub(crate) struct Disk {
    pub(crate) hard_state: HardState,
    pub(crate) snapshot: Checkpoint,
    pub(crate) base: LogPosition,
    pub(crate) entries: Vec<Entry>,
}

impl Disk {
    pub(crate) fn new(snapshot: Checkpoint) -> Disk {
        Disk { hard_state: HardState::default(), base: snapshot.last, snapshot, entries: Vec::new() }
    }

    pub(crate) fn write(&mut self, (write, snapshot): &Batch) {
        if let Some(next) = write.hard_state {
            let old = self.hard_state;
            assert!(next.term >= old.term && next.commit >= old.commit, "{next:?} goes back from {old:?}");
            assert!(next.term > old.term || old.vote.is_none() || old.vote == next.vote, "a second vote in a term");
            self.hard_state = next;
        }
        if let Some(snapshot) = snapshot {
            self.snapshot = snapshot.clone();
        }
        if let Some(start @ (LogStart::Compact(base) | LogStart::Reset(base))) = write.start {
            self.entries.retain(|entry| matches!(start, LogStart::Compact(_)) && entry.position.index > base.index);
            self.base = base;
        }
        if let Some(first) = write.entries.first() {
            self.entries.truncate(self.entries.partition_point(|entry| entry.position.index < first.position.index));
            self.last().check_next(first.position).expect("a write joins the stored log");
            self.entries.extend_from_slice(&write.entries);
        }
    }

    pub(crate) fn last(&self) -> LogPosition {
        self.entries.last().map_or(self.base, |entry| entry.position)
    }

    pub(crate) fn entry(&self, index: Index) -> Option<&Entry> {
        self.entries.get(index.0.checked_sub(self.base.index.next().0)? as usize)
    }

    /// Whether it has `entry`, in its log or beneath its snapshot.
    pub(crate) fn holds(&self, entry: &Entry) -> bool {
        entry.position.index <= self.base.index || self.entry(entry.position.index) == Some(entry)
    }

    pub(crate) fn load(&self, load: Load) -> Vec<Entry> {
        let mut bytes = 0;
        let fits = |entry: &&Entry| {
            bytes += entry.weight();
            bytes <= load.max_bytes || entry.position.index == load.first
        };
        (load.first.0..=load.last.0).map_while(|index| self.entry(Index(index))).take_while(fits).cloned().collect()
    }

    pub(crate) fn recover(&self) -> Recovered {
        let mut recovery = Recovery::new(self.hard_state, self.base, &self.snapshot);
        self.entries.iter().for_each(|entry| recovery.push(entry).expect("the stored log is in order"));
        recovery.finish().expect("the stored log is whole")
    }
}

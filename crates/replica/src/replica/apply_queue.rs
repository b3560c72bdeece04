//! The one ordered queue between the replica and its applier.

use super::Effect;
use super::archive::Archive;
use super::outbox::Outbox;
use crate::{Charter, Epoch, Era, Job};
use regnal_core::{Checkpoint, Core, Entry, Index, LoggedTime, Snapshot};
use std::collections::VecDeque;

#[derive(Debug)]
pub(super) struct ApplyQueue {
    epoch: Epoch,
    eras: Vec<Era>,
    max_bytes: usize,
    /// Where the machine will be once it has run every job so far.
    queued: Checkpoint,
    applied: Index,
    /// The last index of the latest snapshot that was queued.
    restoring: Index,
    /// The last index and the weight of each unfinished job of entries.
    jobs: VecDeque<(Index, usize)>,
    bytes: usize,
    due: Option<LoggedTime>,
}

impl ApplyQueue {
    pub(super) fn new(charter: &Charter, at: Checkpoint, max_bytes: usize) -> ApplyQueue {
        let (epoch, eras) = (charter.epoch, charter.heritage.eras.clone());
        ApplyQueue {
            epoch,
            eras,
            max_bytes,
            applied: at.last.index,
            restoring: Index(0),
            queued: at,
            jobs: VecDeque::new(),
            bytes: 0,
            due: None,
        }
    }

    pub(super) fn queued(&self) -> &Checkpoint {
        &self.queued
    }

    pub(super) fn applied(&self) -> Index {
        self.applied
    }

    pub(super) fn is_restoring(&self) -> bool {
        self.applied < self.restoring
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// When the applier next has something to expire.
    pub(super) fn due(&self) -> Option<LoggedTime> {
        self.due
    }

    /// The earlier cluster that wrote the entry at `index`, unless this one did.
    pub(super) fn era_of(&self, index: Index) -> Option<Era> {
        self.eras.iter().copied().find(|era| index <= era.last)
    }

    /// Queues committed entries while there is room. The rest wait in the log.
    pub(super) fn fill(&mut self, out: &mut Outbox, core: &mut Core, archive: &mut Archive) {
        while self.bytes < self.max_bytes {
            let entries = core.take_committed(self.max_bytes / 8);
            let mut bytes = 0;
            for entry in &entries {
                self.queued.advance(entry);
                archive.count(entry);
                bytes += entry.weight();
            }
            if entries.is_empty() {
                return;
            }
            self.bytes += bytes;
            self.jobs.push_back((self.queued.last.index, bytes));
            self.apply(out, entries);
        }
    }

    /// One job for each epoch that wrote some of the entries.
    fn apply(&self, out: &mut Outbox, mut entries: Vec<Entry>) {
        while let Some(era) = entries.first().and_then(|first| self.era_of(first.position.index)) {
            let later = entries.split_off(entries.partition_point(|entry| entry.position.index <= era.last));
            out.emit(Effect::Run(Job::Apply(era.epoch, std::mem::replace(&mut entries, later))));
        }
        if !entries.is_empty() {
            out.emit(Effect::Run(Job::Apply(self.epoch, entries)));
        }
    }

    pub(super) fn restore(&mut self, out: &mut Outbox, snapshot: Snapshot) {
        (self.queued, self.restoring) = (snapshot.checkpoint.clone(), snapshot.checkpoint.last.index);
        out.emit(Effect::Run(Job::Restore(snapshot)));
    }

    pub(super) fn note_applied(&mut self, through: Index, due: Option<LoggedTime>) {
        (self.applied, self.due) = (through, due);
        while let Some((_, bytes)) = self.jobs.pop_front_if(|(last, _)| *last <= through) {
            self.bytes -= bytes;
        }
    }
}

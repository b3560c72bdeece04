//! When to save the state, and how much log to keep.

mod serve;

pub(super) use serve::MAX_CHUNK_BYTES;

use super::apply_queue::ApplyQueue;
use super::outbox::Outbox;
use super::serving::Parts;
use super::{Effect, note};
use crate::{FileJob, Job, Tuning};
use regnal_core::{Core, Entry, FileNumber, Index, Moment, NodeId, Progress, Snapshot};
use serve::Pin;
use std::collections::{BTreeMap, VecDeque};

#[derive(Debug)]
pub(super) struct Archive {
    tuning: Tuning,
    /// A machine on disk makes its state durable by syncing its table. It has a snapshot only while a
    /// follower needs one, or while it installs one.
    is_on_disk: bool,
    /// A restart needs no entry up to here.
    durable: Index,
    /// The snapshot whose record is on disk, and when it was last of use.
    current: Option<Snapshot>,
    current_used_at: Moment,
    /// The last index that a record covers, synced or not.
    recorded: Index,
    unsynced_records: usize,
    wants_capture: bool,
    capturing: Option<Index>,
    is_settling: bool,
    last_file: FileNumber,
    /// The weight of all the entries that have been counted.
    total_bytes: u64,
    /// Its value when the state was last saved, unless a save is due whatever the count.
    total_at_save: Option<u64>,
    /// Points where the log may be cut, with `total_bytes` at each.
    marks: VecDeque<(Index, u64)>,
    total_at_mark: u64,
    pins: BTreeMap<NodeId, Pin>,
    /// Replaced snapshots, which go once no follower and no restore reads them.
    replaced: Vec<Snapshot>,
    reads: usize,
    is_verifying: bool,
}

fn last_index(snapshot: &Snapshot) -> Index {
    snapshot.checkpoint.last.index
}

impl Archive {
    /// `last_file` is the highest number that the store has a record of.
    pub(super) fn new(tuning: Tuning, is_on_disk: bool, current: Option<Snapshot>, last_file: FileNumber) -> Archive {
        let recorded = current.as_ref().map_or(Index(0), last_index);
        Archive {
            tuning,
            is_on_disk,
            durable: if is_on_disk { Index(0) } else { recorded },
            current,
            current_used_at: Moment::default(),
            recorded,
            unsynced_records: 0,
            wants_capture: false,
            capturing: None,
            is_settling: false,
            last_file,
            total_bytes: 0,
            total_at_save: Some(0),
            marks: VecDeque::new(),
            total_at_mark: 0,
            pins: BTreeMap::new(),
            replaced: Vec::new(),
            reads: 0,
            is_verifying: false,
        }
    }

    pub(super) fn durable(&self) -> Index {
        self.durable
    }

    /// Saves the state soon, unless it is durable up to `index` already.
    pub(super) fn save_through(&mut self, index: Index) {
        self.total_at_save.take_if(|_| self.durable < index);
    }

    pub(super) fn new_file(&mut self) -> FileNumber {
        self.last_file.0 += 1;
        self.last_file
    }

    /// Counts a committed entry, in order.
    pub(super) fn count(&mut self, entry: &Entry) {
        self.total_bytes += entry.weight() as u64;
        if self.total_bytes - self.total_at_mark >= self.tuning.snapshot_log_bytes / 64 {
            self.total_at_mark = self.total_bytes;
            self.marks.push_back((entry.position.index, self.total_bytes));
        }
    }

    /// The state covers all that was counted so far. On disk, it has yet to be synced.
    pub(super) fn note_restored(&mut self) {
        self.total_at_save = (!self.is_on_disk).then_some(self.total_bytes);
    }

    /// The state is a table that covers all that was counted so far, and is durable up to `through`.
    pub(super) fn note_resumed(&mut self, through: Index) {
        (self.durable, self.total_at_save) = (through, Some(self.total_bytes));
    }

    /// The log that was counted is gone, replaced by a snapshot from the leader.
    pub(super) fn begin_restore(&mut self) {
        self.marks.clear();
        self.note_restored();
    }

    /// The log that is kept even under a snapshot, so that a new leader can serve a follower that lags a little.
    fn trailing_bytes(&self) -> u64 {
        let (least, most) = (self.tuning.snapshot_log_bytes / 32, self.tuning.snapshot_log_bytes / 2);
        // Past the size of a snapshot, the log is the dearer one to send.
        if self.is_on_disk { most } else { self.snapshot_bytes().clamp(least, most) }
    }

    fn snapshot_bytes(&self) -> u64 {
        self.current.as_ref().map_or(0, |snapshot| snapshot.file.length)
    }

    pub(super) fn flush(&mut self, parts: &mut Parts, queue: &ApplyQueue) {
        // Until an install's record is synced, the queue is still at the state that it replaces.
        if self.unsynced_records == 0 {
            self.save_if_due(parts.out, queue);
        }
        let (now, patience) = (parts.out.now, self.tuning.catch_up_patience);
        self.compact(parts.core, now);
        self.pins.retain(|&peer, pin| {
            let last = last_index(&pin.snapshot);
            let is_installed = parts.core.follower(peer).is_some_and(|follower| follower.matched() >= last);
            !is_installed && last >= parts.core.base().index && now.since(pin.used_at) < patience
        });
        let is_spare = |current: &mut Snapshot| {
            let is_stale = last_index(current) < parts.core.base().index || now.since(self.current_used_at) >= patience;
            // However long a transfer takes, its snapshot's size must go on counting towards the log that is kept.
            let is_pinned = self.pins.values().any(|pin| pin.snapshot.file == current.file);
            self.is_on_disk && last_index(current) <= self.durable && is_stale && !is_pinned
        };
        self.replaced.extend(self.current.take_if(is_spare));
        let is_unused = |old: &mut Snapshot| {
            last_index(old) <= queue.applied() && !self.pins.values().any(|pin| pin.snapshot.file == old.file)
        };
        for old in self.replaced.extract_if(.., is_unused) {
            parts.out.emit(Effect::File(FileJob::Remove(old.file.number)));
        }
    }

    fn save_if_due(&mut self, out: &mut Outbox, queue: &ApplyQueue) {
        // By the snapshot's own size too, or a large state would be written out over and over.
        let period = self.tuning.snapshot_log_bytes.max(if self.is_on_disk { 0 } else { self.snapshot_bytes() });
        let is_due = self.total_at_save.is_none_or(|total| self.total_bytes - total >= period);
        if is_due && self.is_on_disk && !self.is_settling {
            (self.is_settling, self.total_at_save) = (true, Some(self.total_bytes));
            out.emit(Effect::Run(Job::Settle));
        }
        if (self.wants_capture || (is_due && !self.is_on_disk)) && self.capturing.is_none() {
            (self.capturing, self.wants_capture) = (Some(queue.queued().last.index), false);
            if !self.is_on_disk {
                self.total_at_save = Some(self.total_bytes);
            }
            out.emit(Effect::Run(Job::Capture(queue.queued().clone(), self.new_file())));
        }
    }

    fn compact(&mut self, core: &mut Core, now: Moment) {
        let (trailing_bytes, max_bytes) =
            (self.trailing_bytes(), self.tuning.max_retained_bytes.max(self.snapshot_bytes()));
        // A snapshot is of no use without the log after it, so one that is on its way holds that too.
        let limit = match self.capturing {
            Some(capturing) => self.durable.min(capturing),
            None if self.unsynced_records > 0 => self.durable.min(self.recorded),
            None => self.durable,
        };
        let is_needed = |index: Index| {
            let is_waited_for = |follower: &&Progress| {
                let is_recent = |at| now.since(at) < self.tuning.catch_up_patience;
                follower.answered_at().is_some_and(is_recent) && follower.matched() >= core.base().index
            };
            let just_made =
                self.current.iter().filter(|_| now.since(self.current_used_at) < self.tuning.raft.silence_limit());
            let pinned = self.pins.values().map(|pin| &pin.snapshot).chain(just_made).map(last_index);
            core.followers().iter().filter(is_waited_for).map(Progress::matched).chain(pinned).any(|has| has < index)
        };
        let may_go = |&mut (index, total): &mut (Index, u64)| {
            let bytes_after = self.total_bytes - total;
            index <= limit && bytes_after >= trailing_bytes && (bytes_after >= max_bytes || !is_needed(index))
        };
        if let Some((through, _)) = std::iter::from_fn(|| self.marks.pop_front_if(may_go)).last() {
            core.compact(through);
        }
    }

    /// The machine's table is durable up to `through`.
    pub(super) fn handle_settled(&mut self, through: Index) {
        (self.is_settling, self.durable) = (false, self.durable.max(through));
    }

    pub(super) fn handle_saved(&mut self, out: &mut Outbox, snapshot: Snapshot) {
        self.capturing = None;
        // A slow capture must never replace a newer snapshot that was installed meanwhile.
        if last_index(&snapshot) < self.recorded {
            return out.emit(Effect::File(FileJob::Remove(snapshot.file.number)));
        }
        note!(debug, out, at = %snapshot.checkpoint.last, bytes = snapshot.file.length, "saved a snapshot");
        self.record(out, snapshot);
    }

    /// Points the store at a snapshot whose file is synced.
    pub(super) fn record(&mut self, out: &mut Outbox, snapshot: Snapshot) {
        self.recorded = last_index(&snapshot);
        match out.save_snapshot(snapshot) {
            Some(never_written) => out.emit(Effect::File(FileJob::Remove(never_written.file.number))),
            None => self.unsynced_records += 1,
        }
    }

    /// A snapshot's record reached the disk.
    pub(super) fn make_current(&mut self, now: Moment, snapshot: Snapshot) {
        self.unsynced_records -= 1;
        (self.wants_capture, self.current_used_at) = (false, now);
        if !self.is_on_disk {
            self.durable = last_index(&snapshot);
        } else if last_index(&snapshot) > self.durable {
            // It stays until the table has passed it, which in an idle cluster would be for ever.
            self.total_at_save = None;
        }
        self.replaced.extend(self.current.replace(snapshot));
    }
}

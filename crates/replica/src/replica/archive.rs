//! When to take a snapshot, how much log to keep, and serving both to followers that are behind.

use super::apply_queue::ApplyQueue;
use super::outbox::Outbox;
use super::serving::Parts;
use super::{Effect, note};
use crate::{Content, FileJob, Job, Tuning};
use bytes::Bytes;
use regnal_core::{Core, Entry, FileNumber, Index, Moment, NodeId, Progress, Snapshot, SnapshotFile};
use std::collections::{BTreeMap, VecDeque};

/// The most that one fetch may ask for.
pub(super) const MAX_CHUNK_BYTES: usize = 256 << 10;
/// The most chunks that may be on their way from the disk.
const MAX_READS: usize = 128;

#[derive(Debug)]
pub(super) struct Archive {
    tuning: Tuning,
    /// The snapshot whose record is on disk.
    current: Option<Snapshot>,
    /// The last index that a record covers, synced or not.
    recorded: Index,
    is_current_damaged: bool,
    is_capturing: bool,
    last_file: FileNumber,
    /// The weight of all the entries that have been counted, and its value at the latest snapshot.
    total_bytes: u64,
    total_at_snapshot: u64,
    /// Points where the log may be cut, with `total_bytes` at each.
    marks: VecDeque<(Index, u64)>,
    total_at_mark: u64,
    pins: BTreeMap<NodeId, Pin>,
    /// Replaced snapshots, which go once no follower and no restore reads them.
    replaced: Vec<Snapshot>,
    reads: usize,
    is_verifying: bool,
}

/// Keeps a snapshot, and the log after it, for a follower that is fetching it.
#[derive(Debug)]
struct Pin {
    snapshot: Snapshot,
    used_at: Moment,
    has_reached_end: bool,
}

impl Archive {
    pub(super) fn new(tuning: Tuning, current: Option<Snapshot>) -> Archive {
        Archive {
            tuning,
            recorded: current.as_ref().map_or(Index(0), |snapshot| snapshot.checkpoint.last.index),
            last_file: current.as_ref().map_or(FileNumber(0), |snapshot| snapshot.file.number),
            current,
            is_current_damaged: false,
            is_capturing: false,
            total_bytes: 0,
            total_at_snapshot: 0,
            marks: VecDeque::new(),
            total_at_mark: 0,
            pins: BTreeMap::new(),
            replaced: Vec::new(),
            reads: 0,
            is_verifying: false,
        }
    }

    /// The last index that the current snapshot covers.
    pub(super) fn covered(&self) -> Index {
        self.current.as_ref().map_or(Index(0), |snapshot| snapshot.checkpoint.last.index)
    }

    pub(super) fn new_file(&mut self) -> FileNumber {
        self.last_file.0 += 1;
        self.last_file
    }

    /// Counts a committed entry, in order.
    pub(super) fn count(&mut self, entry: &Entry) {
        self.total_bytes += entry.weight() as u64;
        if self.total_bytes - self.total_at_mark >= self.trailing_bytes() / 2 {
            self.total_at_mark = self.total_bytes;
            self.marks.push_back((entry.position.index, self.total_bytes));
        }
    }

    /// All that was counted so far lies under the current snapshot.
    pub(super) fn finish_scan(&mut self) {
        self.total_at_snapshot = self.total_bytes;
    }

    /// The log that is kept even under a snapshot, so that a new leader can serve a follower that lags a little.
    fn trailing_bytes(&self) -> u64 {
        self.tuning.snapshot_log_bytes / 2
    }

    pub(super) fn flush(&mut self, parts: &mut Parts, queue: &ApplyQueue) {
        let snapshot_bytes = self.current.as_ref().map_or(0, |snapshot| snapshot.file.length);
        // By the snapshot's own size too, or a large state would be written out over and over.
        let is_due = self.total_bytes - self.total_at_snapshot >= self.tuning.snapshot_log_bytes.max(snapshot_bytes);
        if (is_due || self.is_current_damaged) && !self.is_capturing && self.recorded == self.covered() {
            (self.is_capturing, self.is_current_damaged, self.total_at_snapshot) = (true, false, self.total_bytes);
            parts.out.emit(Effect::Run(Job::Capture(queue.queued().clone(), self.new_file())));
        }
        let (now, patience) = (parts.out.now, self.tuning.catch_up_patience);
        self.compact(parts.core, now, self.tuning.max_retained_bytes.max(snapshot_bytes));
        self.pins.retain(|&peer, pin| {
            let last = pin.snapshot.checkpoint.last.index;
            let is_installed = parts.core.follower(peer).is_some_and(|follower| follower.matched() >= last);
            !is_installed && last >= parts.core.base().index && now.since(pin.used_at) < patience
        });
        let is_unused = |old: &mut Snapshot| {
            old.checkpoint.last.index <= queue.applied() && !self.pins.values().any(|pin| pin.snapshot.file == old.file)
        };
        for old in self.replaced.extract_if(.., is_unused) {
            parts.out.emit(Effect::File(FileJob::Remove(old.file.number)));
        }
    }

    fn compact(&mut self, core: &mut Core, now: Moment, max_retained_bytes: u64) {
        let (covered, trailing_bytes) = (self.covered(), self.trailing_bytes());
        let is_needed = |index: Index| {
            let is_waited_for = |follower: &&Progress| {
                let is_recent = |at| now.since(at) < self.tuning.catch_up_patience;
                follower.answered_at().is_some_and(is_recent) && follower.matched() >= core.base().index
            };
            let pinned = self.pins.values().map(|pin| pin.snapshot.checkpoint.last.index);
            core.followers().iter().filter(is_waited_for).map(Progress::matched).chain(pinned).any(|has| has < index)
        };
        let may_go = |&mut (index, total): &mut (Index, u64)| {
            let bytes_after = self.total_bytes - total;
            index <= covered
                && bytes_after >= trailing_bytes
                && (bytes_after >= max_retained_bytes || !is_needed(index))
        };
        if let Some((through, _)) = std::iter::from_fn(|| self.marks.pop_front_if(may_go)).last() {
            core.compact(through);
        }
    }

    pub(super) fn handle_saved(&mut self, out: &mut Outbox, snapshot: Snapshot) {
        self.is_capturing = false;
        // A slow capture must never replace a newer snapshot that was installed meanwhile.
        if snapshot.checkpoint.last.index < self.recorded {
            return out.emit(Effect::File(FileJob::Remove(snapshot.file.number)));
        }
        note!(debug, out, at = %snapshot.checkpoint.last, bytes = snapshot.file.length, "saved a snapshot");
        self.record(out, snapshot);
    }

    /// Points the store at a snapshot whose file is synced.
    pub(super) fn record(&mut self, out: &mut Outbox, snapshot: Snapshot) {
        self.recorded = snapshot.checkpoint.last.index;
        if let Some(never_written) = out.save_snapshot(snapshot) {
            out.emit(Effect::File(FileJob::Remove(never_written.file.number)));
        }
    }

    /// The log that was counted is gone, replaced by a snapshot from the leader.
    pub(super) fn begin_restore(&mut self) {
        self.marks.clear();
        self.total_at_snapshot = self.total_bytes;
    }

    /// A snapshot's record reached the disk.
    pub(super) fn make_current(&mut self, snapshot: Snapshot) {
        self.is_current_damaged = false;
        self.replaced.extend(self.current.replace(snapshot));
    }

    pub(super) fn offer(&mut self, parts: &mut Parts, peer: NodeId) {
        let (now, base) = (parts.out.now, parts.core.base().index);
        // The same one each time, or a slow transfer would start over with every new snapshot.
        let pinned =
            self.pins.get(&peer).map(|pin| &pin.snapshot).filter(|pinned| pinned.checkpoint.last.index >= base);
        if let Some(snapshot) = pinned.or(self.current.as_ref()).cloned() {
            self.pin(peer, &snapshot, now);
            parts.core.offer(peer, snapshot);
        }
    }

    fn pin(&mut self, peer: NodeId, snapshot: &Snapshot, now: Moment) -> &mut Pin {
        let fresh = || Pin { snapshot: snapshot.clone(), used_at: now, has_reached_end: false };
        let pin = self.pins.entry(peer).or_insert_with(fresh);
        if pin.snapshot.file != snapshot.file {
            *pin = fresh();
        }
        pin.used_at = now;
        pin
    }

    pub(super) fn handle_fetch(
        &mut self,
        parts: &mut Parts,
        peer: NodeId,
        file: SnapshotFile,
        offset: u64,
        length: u32,
    ) {
        let pinned = self.pins.get(&peer).map(|pin| &pin.snapshot);
        let Some(snapshot) = pinned.into_iter().chain(&self.current).find(|snapshot| snapshot.file == file).cloned()
        else {
            return;
        };
        let end = offset.saturating_add(length.into());
        let is_sane = end <= file.length && length as usize <= MAX_CHUNK_BYTES;
        if !is_sane || parts.core.membership().seat(peer).is_none() || self.reads >= MAX_READS {
            return;
        }
        let pin = self.pin(peer, &snapshot, parts.out.now);
        // A follower starts over when the whole fails its checksum, and the fault may be in our file.
        let starts_over = offset == 0 && std::mem::take(&mut pin.has_reached_end);
        pin.has_reached_end |= end == file.length;
        if starts_over {
            self.verify(parts.out, file);
        }
        self.reads += 1;
        parts.core.note_snapshot_progress(peer);
        parts.out.emit(Effect::File(FileJob::Read { peer, file, offset, length: length as usize }));
    }

    pub(super) fn handle_read(
        &mut self,
        parts: &mut Parts,
        peer: NodeId,
        file: SnapshotFile,
        offset: u64,
        chunk: Option<(Bytes, u32)>,
    ) {
        self.reads -= 1;
        match chunk {
            Some((data, checksum)) => parts.send(peer, Content::Chunk { file, offset, data, checksum }),
            None => self.verify(parts.out, file),
        }
    }

    fn verify(&mut self, out: &mut Outbox, file: SnapshotFile) {
        if !std::mem::replace(&mut self.is_verifying, true) {
            out.emit(Effect::File(FileJob::Verify(file)));
        }
    }

    pub(super) fn handle_verified(&mut self, out: &mut Outbox, file: SnapshotFile, is_whole: bool) {
        self.is_verifying = false;
        if is_whole {
            return;
        }
        self.pins.retain(|_, pin| pin.snapshot.file != file);
        if self.current.as_ref().is_some_and(|current| current.file == file) && !self.is_capturing {
            note!(warn, out, "snapshot {} is damaged; taking a new one", file.number.0);
            self.is_current_damaged = true;
        }
    }
}

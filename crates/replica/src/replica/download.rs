//! Fetching a snapshot. The follower asks for each chunk, so after a broken link it goes on where it
//! was, and it never holds more than its window.

use super::Effect;
use super::archive::MAX_CHUNK_BYTES;
use super::outbox::Outbox;
use super::serving::Parts;
use crate::{Content, FileJob, Tuning};
use bytes::Bytes;
use regnal_core::{Core, FileNumber, Moment, NodeId, Snapshot, SnapshotFile, Term};
use std::{collections::BTreeMap, time::Duration};

/// The most chunks that are asked for and not yet staged.
const MAX_WINDOW_CHUNKS: u64 = 32;

#[derive(Debug)]
pub(super) struct Download {
    from: NodeId,
    term: Term,
    snapshot: Snapshot,
    local: FileNumber,
    chunk_bytes: u64,
    window_bytes: u64,
    /// Offsets, each at most the one before: asked for, received in order, and written.
    asked: u64,
    received: u64,
    staged: u64,
    /// Chunks that overtook an earlier one.
    early: BTreeMap<u64, Bytes>,
    moved_at: Moment,
    /// While the offer is repeated the file is still there, and starting over would only lose ground.
    offered_at: Moment,
    ask_again_at: Moment,
    /// How long a chunk may take. It grows, so that a slow link is not flooded with repeats.
    wait: Duration,
    longest_wait: Duration,
    patience: Duration,
}

impl Download {
    pub(super) fn new(
        tuning: &Tuning,
        now: Moment,
        from: NodeId,
        term: Term,
        snapshot: Snapshot,
        local: FileNumber,
    ) -> Download {
        let chunk_bytes = tuning.raft.append_bytes.min(MAX_CHUNK_BYTES) as u64;
        let wait = tuning.raft.election_timeout;
        Download {
            from,
            term,
            snapshot,
            local,
            chunk_bytes,
            window_bytes: (tuning.raft.window_bytes as u64 / 2).clamp(chunk_bytes, chunk_bytes * MAX_WINDOW_CHUNKS),
            asked: 0,
            received: 0,
            staged: 0,
            early: BTreeMap::new(),
            moved_at: now,
            offered_at: now,
            ask_again_at: now + wait,
            wait,
            longest_wait: wait * 4,
            patience: tuning.catch_up_patience,
        }
    }

    pub(super) fn local(&self) -> FileNumber {
        self.local
    }

    /// The bytes that are staged, and those that there are in all.
    pub(super) fn progress(&self) -> (u64, u64) {
        (self.staged, self.snapshot.file.length)
    }

    fn is_complete(&self) -> bool {
        self.received == self.snapshot.file.length
    }

    /// Whether to go on with this one, and not start on what is offered.
    pub(super) fn outranks(&mut self, now: Moment, from: NodeId, term: Term, offered: &Snapshot) -> bool {
        if (from, offered.file) == (self.from, self.snapshot.file) {
            (self.term, self.offered_at) = (term, now);
            return true;
        }
        // A new leader keeps the log after its own snapshot only. From the same one, a different
        // offer may just be a late one, unless ours has stopped coming.
        self.is_complete() || (term == self.term && now.since(self.moved_at) < self.wait)
    }

    pub(super) fn is_pointless(&self, now: Moment, core: &Core) -> bool {
        self.snapshot.file.length == 0
            || !core.needs_snapshot(&self.snapshot.checkpoint)
            || (!self.is_complete() && now.since(self.moved_at.max(self.offered_at)) > self.patience)
    }

    pub(super) fn next_deadline(&self) -> Moment {
        self.ask_again_at
    }

    pub(super) fn fetch(&mut self, parts: &mut Parts) {
        let (now, file) = (parts.out.now, self.snapshot.file);
        if now >= self.ask_again_at {
            if self.asked > self.received {
                (self.asked, self.wait) = (self.received, self.longest_wait.min(self.wait * 2));
            }
            self.ask_again_at = now + self.wait;
        }
        while self.asked < file.length && self.asked - self.staged < self.window_bytes {
            let (offset, length) = (self.asked, self.length_at(self.asked));
            if !self.early.contains_key(&offset) {
                parts.send(self.from, Content::Fetch { file, offset, length: length as u32 });
            }
            self.asked += length;
        }
    }

    fn length_at(&self, offset: u64) -> u64 {
        self.chunk_bytes.min(self.snapshot.file.length - offset)
    }

    pub(super) fn handle_chunk(
        &mut self,
        out: &mut Outbox,
        from: NodeId,
        file: SnapshotFile,
        offset: u64,
        data: Bytes,
        checksum: u32,
    ) {
        let window = self.received..file.length.min(self.staged + self.window_bytes);
        let is_ours = (from, file) == (self.from, self.snapshot.file) && window.contains(&offset);
        let is_whole = || data.len() as u64 == self.length_at(offset) && crc32c::crc32c(&data) == checksum;
        if !(is_ours && offset.is_multiple_of(self.chunk_bytes) && is_whole()) {
            return;
        }
        self.early.insert(offset, data);
        while let Some(data) = self.early.remove(&self.received) {
            self.received += data.len() as u64;
            (self.moved_at, self.ask_again_at) = (out.now, out.now + self.wait);
            out.emit(Effect::File(FileJob::Stage(self.local, data)));
        }
        self.asked = self.asked.max(self.received);
        if self.is_complete() {
            out.emit(Effect::File(FileJob::Finish(self.local)));
        }
    }

    pub(super) fn handle_staged(&mut self, now: Moment, number: FileNumber, bytes: usize) {
        if number == self.local {
            (self.staged, self.moved_at) = (self.staged + bytes as u64, now);
        }
    }

    /// The snapshot in our own file, if that is what was offered.
    pub(super) fn into_snapshot(self, file: SnapshotFile) -> Option<Snapshot> {
        let is_same = file == SnapshotFile { number: self.local, ..self.snapshot.file };
        is_same.then_some(Snapshot { file, ..self.snapshot })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use regnal_core::{Checkpoint, HardState, Index, LogPosition, LoggedTime, Member, Membership, Recovery};

    #[test]
    fn a_stalled_download_is_kept_for_as_long_as_it_is_offered() {
        let (tuning, leader, term) = (Tuning::default(), NodeId(1), Term(1));
        let membership = Membership::of_voters([Member { id: leader, name: "a".into(), address: "a".into() }]).into();
        let start = Checkpoint { last: LogPosition::default(), time: LoggedTime(0), membership };
        let recovered = Recovery::new(HardState { term, ..HardState::default() }, start.last, &start).finish().unwrap();
        let core = Core::new(NodeId(2), tuning.raft, recovered, Moment(0), 0);
        let checkpoint = Checkpoint { last: LogPosition { term, index: Index(9) }, ..start };
        let snapshot = Snapshot { checkpoint, file: SnapshotFile { number: FileNumber(1), length: 100, checksum: 0 } };

        let mut download = Download::new(&tuning, Moment(0), leader, term, snapshot.clone(), FileNumber(1));
        let after = |patiences| Moment(0) + tuning.catch_up_patience * patiences;
        assert!(download.outranks(after(1), leader, term, &snapshot));
        assert!(!download.is_pointless(after(2), &core));
        assert!(download.is_pointless(after(3), &core));
    }
}

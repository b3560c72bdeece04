//! Serving a snapshot to a follower that is behind.

use super::{Archive, last_index};
use crate::replica::outbox::Outbox;
use crate::replica::serving::Parts;
use crate::replica::{Effect, note};
use crate::{Content, FileJob};
use bytes::Bytes;
use regnal_core::{Moment, NodeId, Snapshot, SnapshotFile};

/// The most that one fetch may ask for.
pub(in crate::replica) const MAX_CHUNK_BYTES: usize = 256 << 10;
/// The most chunks that may be on their way from the disk.
const MAX_READS: usize = 128;

/// Keeps a snapshot, and the log after it, for a follower that is fetching it.
#[derive(Debug)]
pub(super) struct Pin {
    pub(super) snapshot: Snapshot,
    pub(super) used_at: Moment,
    has_reached_end: bool,
}

impl Archive {
    pub(in crate::replica) fn offer(&mut self, parts: &mut Parts, peer: NodeId) {
        // The same one each time, or a slow transfer would start over with every new snapshot.
        let pinned = self.pins.get(&peer).map(|pin| &pin.snapshot);
        let joins_log = |snapshot: &&Snapshot| last_index(snapshot) >= parts.core.base().index;
        if let Some(snapshot) = pinned.into_iter().chain(&self.current).find(joins_log).cloned() {
            self.pin(peer, &snapshot, parts.out.now);
            parts.core.offer(peer, snapshot);
        } else {
            self.wants_capture |= self.capturing.is_none();
            // The wait is ours, so the follower has not stalled.
            parts.core.note_snapshot_progress(peer);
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

    pub(in crate::replica) fn handle_fetch(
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

    pub(in crate::replica) fn handle_read(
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

    pub(in crate::replica) fn handle_verified(&mut self, out: &mut Outbox, file: SnapshotFile, is_whole: bool) {
        self.is_verifying = false;
        if is_whole {
            return;
        }
        self.pins.retain(|_, pin| pin.snapshot.file != file);
        if self.current.as_ref().is_some_and(|current| current.file == file) && self.capturing.is_none() {
            note!(warn, out, "snapshot {} is damaged; taking a new one", file.number.0);
            self.wants_capture = true;
        }
    }
}

//! When to flush the memtable, which also begins the next WAL file.
//!
//! A flush copies every entry that is still in the log. So while entries are dropped soon after they are written, it
//! waits for the drop, and most of them reach the disk only once.
//!
//! A sync that overwrites is much quicker than one that appends, since it needs no journal commit. RocksDB reuses
//! only WAL files that it has filled since it was opened, and small writes would take minutes to fill the two that
//! take turns. So those two are filled with padding, spread over many writes, so that none waits long for it.

use rocksdb::WriteBatch;

/// The size at which a memtable is flushed, unless it waits for a drop.
const USUAL_BYTES: usize = 8 << 20;
/// What is written from one drop to the next with the default `snapshot_log_bytes`, and a little more.
const CYCLE_BYTES: usize = 36 << 20;
/// The size at which RocksDB flushes a memtable by itself. It bounds both memory and the time to reopen.
pub(crate) const MAX_MEMTABLE_BYTES: usize = 48 << 20;
/// Batches smaller than this cannot fill a memtable fast, so its memory is dearer than its flush.
const LARGE_BATCH_BYTES: usize = 2 << 10;
/// What a batch's keys take up in a memtable beyond their bytes.
const BATCH_OVERHEAD: usize = 128;

/// A store that is hardly used pays nothing.
const UNPADDED_WRITES: u32 = 128;
const PADDED_FILES: u32 = 2;
const PADDED_BATCH_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub(crate) struct Turnover {
    early_writes: u32,
    files_filled: u32,
    file: File,
    /// What was written since most of the log was last dropped, and between that time and the one before.
    cycle_bytes: [usize; 2],
}

/// The current WAL file, and its memtable.
#[derive(Debug, Default)]
struct File {
    batches: usize,
    bytes: usize,
    padding_bytes: usize,
}

impl Turnover {
    /// If so, its flush can be put off at little cost in memory.
    pub(crate) fn is_mostly_padding(&self) -> bool {
        self.file.padding_bytes > self.file.bytes
    }

    /// Whether the first files are still being filled.
    fn is_warming_up(&self) -> bool {
        self.files_filled < PADDED_FILES
    }

    /// Counts a batch, and pads it if that is due, with bytes that go to the WAL alone.
    pub(crate) fn count(&mut self, batch: &mut WriteBatch) {
        let size = batch.size_in_bytes() + BATCH_OVERHEAD;
        if self.is_warming_up() && !self.is_flush_due() {
            self.early_writes += 1;
            if self.early_writes > UNPADDED_WRITES && size < PADDED_BATCH_BYTES {
                batch.put_log_data(vec![0; PADDED_BATCH_BYTES - size]);
                self.file.padding_bytes += PADDED_BATCH_BYTES - size;
            }
        }
        (self.file.batches, self.file.bytes) = (self.file.batches + 1, self.file.bytes + size);
        self.cycle_bytes[0] = self.cycle_bytes[0].saturating_add(size);
    }

    /// The last batch dropped most of the log.
    pub(crate) fn note_drop(&mut self) {
        self.cycle_bytes = [0, self.cycle_bytes[0]];
    }

    /// The last batch replaced the log by a snapshot, so there is no telling when the next drop comes.
    pub(crate) fn note_reset(&mut self) {
        self.cycle_bytes = [MAX_MEMTABLE_BYTES; 2];
    }

    pub(crate) fn is_flush_due(&self) -> bool {
        let File { batches, bytes, padding_bytes } = self.file;
        let waits_for_drop = bytes >= batches * LARGE_BATCH_BYTES
            && (1..MAX_MEMTABLE_BYTES).contains(&self.cycle_bytes[0])
            && self.cycle_bytes[1] < MAX_MEMTABLE_BYTES;
        let limit = match waits_for_drop {
            true if self.is_warming_up() => CYCLE_BYTES,
            true => MAX_MEMTABLE_BYTES,
            false => USUAL_BYTES,
        };
        bytes + padding_bytes >= limit
    }

    pub(crate) fn note_flush(&mut self) {
        self.files_filled = self.files_filled.saturating_add(self.is_flush_due().into());
        self.file = File::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After which MiB each flush of the third cycle comes, if most of the log is dropped every `cycle` MiB.
    fn flushes(batch_bytes: usize, cycle: usize) -> Vec<usize> {
        let (mut turnover, mut flushes) = (Turnover::default(), Vec::new());
        for written in (batch_bytes..=(3 * cycle) << 20).step_by(batch_bytes) {
            let mut batch = WriteBatch::default();
            batch.put("", vec![0; batch_bytes - BATCH_OVERHEAD - 16]);
            turnover.count(&mut batch);
            if written % (cycle << 20) == 0 {
                turnover.note_drop();
            }
            if turnover.is_flush_due() {
                turnover.note_flush();
                flushes.extend((written > (2 * cycle) << 20).then_some(written >> 20));
            }
        }
        flushes
    }

    #[test]
    fn a_flush_waits_only_for_a_drop_that_will_come_soon() {
        assert_eq!(flushes(1 << 20, 32), [96]);
        assert_eq!(flushes(1 << 20, 56).len(), 7);
        assert_eq!(flushes(1 << 10, 32).len(), 4);
    }
}

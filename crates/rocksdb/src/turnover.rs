//! Brings recycled WAL files into use early.
//!
//! A sync that overwrites is much quicker than one that appends, since it needs no journal commit. RocksDB reuses
//! only WAL files that it has filled since it was opened, and small writes would take minutes to fill the two that
//! take turns. So those two are filled with padding, a little with each write, so that no write waits long for it.

use crate::options::MEMTABLE_BYTES;
use rocksdb::WriteBatch;

/// A store that is hardly used pays nothing.
const UNPADDED_WRITES: u32 = 256;
const FILES: u32 = 2;
static PADDING: [u8; 16 << 10] = [0; _];

#[derive(Debug, Default)]
pub(crate) struct WarmUp {
    writes: u32,
    files_filled: u32,
    file_bytes: usize,
}

impl WarmUp {
    /// Pads `batch` if that is due, with bytes that go to the WAL alone.
    pub(crate) fn pad(&mut self, batch: &mut WriteBatch) {
        if self.files_filled == FILES || self.has_filled_file() {
            return;
        }
        self.writes += 1;
        if self.writes > UNPADDED_WRITES && batch.size_in_bytes() < PADDING.len() {
            batch.put_log_data(&PADDING[batch.size_in_bytes()..]);
        }
        self.file_bytes += batch.size_in_bytes();
    }

    /// Whether it waits for a flush, which begins the next WAL file.
    pub(crate) fn has_filled_file(&self) -> bool {
        self.file_bytes >= MEMTABLE_BYTES
    }

    pub(crate) fn begin_next_file(&mut self) {
        (self.files_filled, self.file_bytes) = (self.files_filled + 1, 0);
    }
}

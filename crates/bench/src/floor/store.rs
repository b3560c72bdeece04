//! RocksDB at its cheapest: a key for each batch, WAL files that are overwritten, and next to nothing in SST files.

use anyhow::Result;
use bytes::Bytes;
use rocksdb::{DB, DBCompressionType, FlushOptions, IteratorMode, Options, WriteBatch, WriteOptions};
use std::path::Path;

const MIB: usize = 1 << 20;
/// How much is written before it is deleted and its WAL file is given back.
const CYCLE_BYTES: usize = 32 * MIB;
const WAL_FILES: usize = 2;

pub(super) struct Store {
    database: DB,
    synced: WriteOptions,
    /// The bytes so far. Each batch's key is the count at its end.
    end: u64,
    cycle_bytes: usize,
}

impl Store {
    pub(super) fn create(folder: &Path) -> Result<Store> {
        let (mut options, mut synced) = (Options::default(), WriteOptions::default());
        options.create_if_missing(true);
        options.set_compression_type(DBCompressionType::None);
        // A memtable that filled up by itself would be flushed with its data still live.
        options.set_write_buffer_size(4 * CYCLE_BYTES);
        options.set_max_write_buffer_number(4);
        options.set_allow_concurrent_memtable_write(false);
        options.set_recycle_log_file_num(WAL_FILES);
        synced.set_sync(true);
        let database = DB::open(&options, folder)?;

        // As on a node that has run for a while: a sync that only overwrites is spared the file system's journal.
        let filler = vec![0; MIB];
        for _ in 0..WAL_FILES {
            (0..CYCLE_BYTES / MIB + 2).try_for_each(|_| database.put(key(0), &filler))?;
            database.delete_opt(key(0), &synced)?;
            database.flush()?;
        }
        Ok(Store { database, synced, end: 0, cycle_bytes: 0 })
    }

    /// Syncs `batches` in one write, and gives the count of all the bytes so far.
    pub(super) fn append(&mut self, batches: impl Iterator<Item = Bytes>) -> Result<u64> {
        let batches: Vec<_> = batches.collect();
        let mut write = WriteBatch::with_capacity_bytes(batches.iter().map(|batch| batch.len() + 64).sum());
        for batch in batches {
            self.end += batch.len() as u64;
            write.put(key(self.end), batch);
        }
        self.cycle_bytes += write.size_in_bytes();
        let ends_cycle = self.cycle_bytes >= CYCLE_BYTES;
        if ends_cycle {
            write.delete_range(key(0), key(self.end));
        }
        self.database.write_opt(write, &self.synced)?;
        if ends_cycle {
            let mut in_background = FlushOptions::default();
            in_background.set_wait(false);
            self.database.flush_opt(&in_background)?;
            self.cycle_bytes = 0;
        }
        Ok(self.end)
    }
}

fn key(end: u64) -> [u8; 8] {
    end.to_be_bytes()
}

/// How far the store in `folder` had come when it stopped.
pub(super) fn stored_bytes(folder: &Path) -> Result<u64> {
    let database = DB::open_for_read_only(&Options::default(), folder, false)?;
    let Some((last, _)) = database.iterator(IteratorMode::End).next().transpose()? else { return Ok(0) };
    Ok(u64::from_be_bytes(last[..].try_into()?))
}

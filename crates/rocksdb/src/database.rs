//! The RocksDB instance that holds the log and its records.

use crate::{
    error::{Context, failed, from_rocksdb},
    mark::{Mark, StoreId},
    options::options,
    records::{Records, entry_key},
    turnover::Turnover,
};
use regnal_core::{Entry, Index, LogStart};
use regnal_replica::store::{StoreError, Write};
use rocksdb::{DB, FlushOptions, ReadOptions, WriteBatch, WriteOptions, properties};
use std::path::Path;

/// Dropped entries leave the disk at the next flush. A database over this size does not wait for a full memtable.
const LARGE_BYTES: u64 = 128 << 20;

#[derive(Debug)]
pub(crate) struct Database {
    db: DB,
    records: Records,
    turnover: Turnover,
}

impl Database {
    /// Creates a database, closes it, and gives its mark.
    pub(crate) fn create(path: &Path, store: StoreId) -> Result<Mark, StoreError> {
        let mut options = options()?;
        options.create_if_missing(true);
        let (records, batch) = Records::begin(store);
        write_synced(&DB::open(&options, path).map_err(from_rocksdb)?, batch)?;
        Ok(records.mark)
    }

    /// Opens a database that has every write up to `mark`. Any other is refused, and left as it was.
    pub(crate) fn open(path: &Path, mark: Mark) -> Result<Database, StoreError> {
        // A normal open deletes a damaged WAL, and with it whatever could still be saved.
        drop(Database::open_read_only(path, mark)?);
        // This copies the WAL into synced files, so a write that was killed before its sync is durable from now on.
        Database::checked(DB::open(&options()?, path), mark)
    }

    /// Like [`open`](Self::open), and changes no file.
    pub(crate) fn open_read_only(path: &Path, mark: Mark) -> Result<Database, StoreError> {
        // Even a read-only open would create the folder.
        if !path.join("CURRENT").try_exists().cannot("read", path)? {
            return Err(StoreError::Damaged(format!("the database {} is missing", path.display())));
        }
        Database::checked(DB::open_for_read_only(&options()?, path, false), mark)
    }

    fn checked(opened: Result<DB, rocksdb::Error>, mark: Mark) -> Result<Database, StoreError> {
        let db = opened.map_err(from_rocksdb)?;
        let records = Records::load(&db)?;
        let (path, held, synced) = (db.path().display(), records.mark.writes, mark.writes);
        if records.mark.store != mark.store {
            return Err(StoreError::Damaged(format!("the database {path} is beside another store's mark")));
        }
        if held < synced {
            return Err(StoreError::Damaged(format!(
                "the database {path} holds only {held} of {synced} synced writes"
            )));
        }
        let database = Database { db, records, turnover: Turnover::default() };
        let stored = &database.records.stored;
        for end in [stored.base.index.next(), stored.last] {
            database.entries(end, end, 0)?;
        }
        Ok(database)
    }

    pub(crate) fn records(&self) -> &Records {
        &self.records
    }

    /// Saves `writes` as one synced batch. After an error, the records are no longer those on disk.
    pub(crate) fn write(&mut self, writes: &[Write]) -> Result<(), StoreError> {
        let old_base = self.records.stored.base.index;
        let mut batch = self.records.apply(writes)?;
        self.turnover.count(&mut batch);
        write_synced(&self.db, batch)?;
        check_background(&self.db)?;
        let (base, last) = (self.records.stored.base.index, self.records.stored.last);
        if writes.iter().any(|write| matches!(write.log.start, Some(LogStart::Reset(_)))) {
            self.turnover.note_reset();
        } else if base.0.saturating_sub(old_base.0) > 2 * (last.0 - base.0) {
            self.turnover.note_drop();
        }
        let is_due = self.turnover.is_flush_due()
            // Until the flush before is over, its WAL file is not there to be reused.
            && !(self.turnover.is_mostly_padding() && self.is_flushing()?);
        if is_due || (writes.iter().any(|write| write.log.start.is_some()) && self.bytes_in_files()? > LARGE_BYTES) {
            self.start_flush()?;
        }
        Ok(())
    }

    pub(crate) fn entries(&self, first: Index, last: Index, max_bytes: usize) -> Result<Vec<Entry>, StoreError> {
        let stored = &self.records.stored;
        let mut bounded = ReadOptions::default();
        bounded.set_iterate_upper_bound(entry_key(stored.last.next()));
        let mut cursor = self.db.raw_iterator_opt(bounded);
        stored.select_entries(first, last, max_bytes, |index| {
            if index == first {
                cursor.seek(entry_key(first));
            } else {
                cursor.next();
            }
            cursor.status().map_err(from_rocksdb)?;
            self.records.entry(index, cursor.item())
        })
    }

    /// It waits if two flushes are under way already.
    fn start_flush(&mut self) -> Result<(), StoreError> {
        self.turnover.note_flush();
        let mut in_background = FlushOptions::default();
        in_background.set_wait(false);
        self.db.flush_opt(&in_background).map_err(from_rocksdb)
    }

    fn is_flushing(&self) -> Result<bool, StoreError> {
        Ok(self.property(properties::NUM_IMMUTABLE_MEM_TABLE)? + self.property(properties::NUM_RUNNING_FLUSHES)? > 0)
    }

    fn bytes_in_files(&self) -> Result<u64, StoreError> {
        Ok(self.property(properties::LIVE_SST_FILES_SIZE)? + self.property("rocksdb.live-blob-file-size")?)
    }

    fn property(&self, name: impl rocksdb::CStrLike) -> Result<u64, StoreError> {
        Ok(self.db.property_int_value(name).map_err(from_rocksdb)?.expect("RocksDB has this property"))
    }
}

/// No option stops RocksDB from resuming once a full disk has room again.
pub(crate) fn check_background(db: &DB) -> Result<(), StoreError> {
    if db.property_int_value(properties::BACKGROUND_ERRORS).map_err(from_rocksdb)? == Some(0) {
        return Ok(());
    }
    Err(failed(format!("RocksDB could not write its files; {} says why", db.path().join("LOG").display())))
}

fn write_synced(db: &DB, batch: WriteBatch) -> Result<(), StoreError> {
    let mut synced = WriteOptions::default();
    synced.set_sync(true);
    db.write_opt(batch, &synced).map_err(from_rocksdb)
}

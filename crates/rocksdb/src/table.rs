//! The table of a machine on disk: a RocksDB instance of its own, with no WAL.
//!
//! The Raft log is its WAL. RocksDB puts a batch into one memtable, and records flushed memtables in the order in which
//! they were filled, so a crash leaves the table as it was after some batch.

use crate::{
    database::check_background,
    error::{Context, from_rocksdb},
    folder::{Folder, create_whole},
    mark::StoreId,
    options::table_options,
};
use bytes::Bytes;
use regnal_replica::store::{Changes, Frozen, Rows, StoreError, Table};
use rocksdb::{DB, ReadOptions, Snapshot, WriteBatch, WriteOptions};
use std::{path::Path, sync::Arc};

/// The key of the store's id. It is above every row.
const OWNER: &[u8] = b"\xff";
/// A frozen table is read whole, and RocksDB would work up to this anew in each file.
const SCAN_READAHEAD_BYTES: usize = 1 << 20;

pub(crate) struct RocksTable(Arc<Instance>);

struct Instance {
    db: DB,
    /// Last, so that it stays locked until the database is closed, even if the store goes first.
    _folder: Arc<Folder>,
}

self_cell::self_cell! {
    struct Pinned {
        owner: Arc<Instance>,
        #[covariant]
        dependent: Snapshot,
    }
}

impl RocksTable {
    /// Opens the table at `path`, or creates one if there is none. One that has gone missing is thus empty, and the
    /// replica finds that its log does not reach back that far.
    pub(crate) fn open(path: &Path, store: StoreId, folder: Arc<Folder>) -> Result<RocksTable, StoreError> {
        create_whole(path, |draft| create(draft, store))?;
        RocksTable::checked(path, store, folder, |options| DB::open(options, path))
    }

    /// Opens the table at `path`, if there is one, and changes no file.
    pub(crate) fn open_read_only(
        path: &Path,
        store: StoreId,
        folder: Arc<Folder>,
    ) -> Result<Option<RocksTable>, StoreError> {
        let open = || RocksTable::checked(path, store, folder, |options| DB::open_for_read_only(options, path, false));
        path.try_exists().cannot("read", path)?.then(open).transpose()
    }

    fn checked(
        path: &Path,
        store: StoreId,
        folder: Arc<Folder>,
        open: impl FnOnce(&rocksdb::Options) -> Result<DB, rocksdb::Error>,
    ) -> Result<RocksTable, StoreError> {
        if !path.join("CURRENT").try_exists().cannot("read", path)? {
            return Err(StoreError::Damaged(format!("the table {} has lost its files", path.display())));
        }
        let db = open(&table_options()?).map_err(from_rocksdb)?;
        if db.get(OWNER).map_err(from_rocksdb)?.is_none_or(|owner| owner != store.0) {
            return Err(StoreError::Damaged(format!("the table {} is not this store's", path.display())));
        }
        Ok(RocksTable(Arc::new(Instance { db, _folder: folder })))
    }
}

fn create(path: &Path, store: StoreId) -> Result<(), StoreError> {
    let mut options = table_options()?;
    options.create_if_missing(true);
    let db = DB::open(&options, path).map_err(from_rocksdb)?;
    db.put_opt(OWNER, store.0, &unlogged()).and_then(|()| db.flush()).map_err(from_rocksdb)
}

fn unlogged() -> WriteOptions {
    let mut options = WriteOptions::default();
    options.disable_wal(true);
    options
}

fn ending_at(end: &[u8]) -> ReadOptions {
    let mut options = ReadOptions::default();
    options.set_iterate_upper_bound(end);
    options
}

impl Table for RocksTable {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        Ok(self.0.db.get_pinned(key).map_err(from_rocksdb)?.as_deref().map(Bytes::copy_from_slice))
    }

    fn range(&self, start: &[u8], end: &[u8]) -> Rows<'_> {
        let from = rocksdb::IteratorMode::From(start, rocksdb::Direction::Forward);
        let rows = self.0.db.iterator_opt(from, ending_at(end.min(OWNER)));
        Box::new(rows.map(|row| row.map(|(key, value)| (key.into(), value.into())).map_err(from_rocksdb)))
    }

    fn write(&self, changes: &Changes) -> Result<(), StoreError> {
        let bytes = changes.iter().map(|(key, value)| key.len() + value.as_ref().map_or(0, Bytes::len) + 16).sum();
        let mut batch = WriteBatch::with_capacity_bytes(bytes);
        for (key, value) in changes {
            match value {
                Some(value) => batch.put(key, value),
                None => batch.delete(key),
            }
        }
        self.0.db.write_opt(batch, &unlogged()).map_err(from_rocksdb)
    }

    fn clear(&self) -> Result<(), StoreError> {
        // Every read would have to consult the tombstone until it is compacted away.
        if self.range(&[], OWNER).next().transpose()?.is_none() {
            return Ok(());
        }
        // One record in the memtable, and so ordered like any other write. Deleting files would not be.
        let mut batch = WriteBatch::default();
        batch.delete_range(&[][..], OWNER);
        self.0.db.write_opt(batch, &unlogged()).map_err(from_rocksdb)
    }

    fn sync(&self) -> Result<(), StoreError> {
        self.0.db.flush().map_err(from_rocksdb)?;
        check_background(&self.0.db)
    }

    fn freeze(&self) -> Frozen {
        let pinned = Pinned::new(self.0.clone(), |instance| instance.db.snapshot());
        Box::new(move |visit| {
            let mut options = ending_at(OWNER);
            options.fill_cache(false);
            options.set_readahead_size(SCAN_READAHEAD_BYTES);
            let mut cursor = pinned.borrow_dependent().raw_iterator_opt(options);
            cursor.seek_to_first();
            while let Some((key, value)) = cursor.item() {
                visit(key, value)?;
                cursor.next();
            }
            cursor.status().map_err(from_rocksdb)
        })
    }
}

//! Work on a data folder that no node has open.

use crate::{
    database::Database,
    error::{Context, failed},
    folder::Folder,
    mark::MarkFile,
    snapshots::Snapshots,
    store::{self, DATABASE, MARK, RocksStore, TABLE},
    table::RocksTable,
};
use regnal_core::{Entry, Index, NodeId};
use regnal_replica::rescue::{self, BackupInfo, RescueError, Survey, Takeover};
use regnal_replica::store::{LogStore, SnapshotStore, StoreError, Stored, Table, Write};
use regnal_replica::{Config, Fault};
use std::path::{Path, PathBuf};
use std::{fmt, fs, io, slice, sync::Arc};

/// Creates a store in `dir` from a backup, for the node that `config` names. `dir` must be missing or empty.
///
/// A failure leaves nothing behind. After a crash, the folder holds the whole store, or else a draft on which
/// no node starts and which the next restore replaces.
pub fn restore(backup: impl io::Read, config: &Config, dir: impl AsRef<Path>) -> Result<BackupInfo, RescueError> {
    let (dir, id) = (dir.as_ref(), NodeId(getrandom::u64().map_err(io::Error::from)?));
    let was_missing = !dir.exists();
    let folder = Arc::new(Folder::lock(dir)?);
    let restored = folder.restore(|draft| {
        store::create(draft)?;
        rescue::restore(backup, config, id, &mut RocksStore::at(draft, folder.clone())?)
    });
    if restored.is_err() && was_missing {
        // It goes only if it is empty, and the first error is the one to report.
        drop(fs::remove_dir(dir));
    }
    restored
}

/// The store of a node that is not running. No file changes, except by [`recover`](Self::recover), and no node
/// can start on the folder until this is dropped.
pub struct StoppedStore {
    log: ReadOnlyLog,
    table: Option<RocksTable>,
    path: PathBuf,
    folder: Arc<Folder>,
}

struct ReadOnlyLog {
    database: Database,
    snapshots: Arc<Snapshots>,
}

impl StoppedStore {
    /// Opens the store in `dir`. Whatever [`RocksStore::open`] refuses is refused here too, as is a folder with none.
    pub fn open(dir: impl AsRef<Path>) -> Result<StoppedStore, StoreError> {
        let dir = dir.as_ref();
        fs::metadata(dir).cannot("open the data folder", dir)?;
        let folder = Arc::new(Folder::lock(dir)?);
        let path = folder.existing_store()?;
        let mark = MarkFile::read(&path.join(MARK))?;
        let database = Database::open_read_only(&path.join(DATABASE), mark)?;
        let table = RocksTable::open_read_only(&path.join(TABLE), mark.store, folder.clone())?;
        let log = ReadOnlyLog { database, snapshots: Arc::new(store::snapshots_in(&path)?) };
        Ok(StoppedStore { log, table, path, folder })
    }

    /// What it holds. This reads and checks the whole log.
    pub fn survey(&mut self) -> Result<Survey, Fault> {
        Survey::of(&mut self.log, self.table.as_ref().map(|table| table as &dyn Table))
    }

    /// Like [`survey`](Self::survey), and checks all of the saved state too.
    pub fn verify(&mut self) -> Result<Survey, Fault> {
        Survey::verified(&mut self.log, self.table.as_ref().map(|table| table as &dyn Table))
    }

    /// Makes a recovery that was planned from this store's survey.
    pub fn recover(self, takeover: &Takeover) -> Result<(), StoreError> {
        let StoppedStore { log, table, path, folder } = self;
        drop((log, table));
        RocksStore::at(&path, folder)?.write(slice::from_ref(&takeover.write))
    }
}

impl fmt::Debug for StoppedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "StoppedStore({})", self.path.display())
    }
}

impl LogStore for ReadOnlyLog {
    fn stored(&mut self) -> Result<Stored, StoreError> {
        Ok(self.database.records().stored.clone())
    }

    fn write(&mut self, _: &[Write]) -> Result<(), StoreError> {
        Err(failed("the store is open only for reading".into()))
    }

    fn entries(&mut self, first: Index, last: Index, max_bytes: usize) -> Result<Vec<Entry>, StoreError> {
        self.database.entries(first, last, max_bytes)
    }

    fn snapshots(&self) -> Arc<dyn SnapshotStore> {
        self.snapshots.clone()
    }
}

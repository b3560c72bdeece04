//! The store: a database, its mark and its snapshot files, in a locked folder.

use crate::{
    database::Database,
    error::{Context, failed},
    folder::Folder,
    mark::{MarkFile, Marker, StoreId},
    snapshots::Snapshots,
    table::RocksTable,
};
use regnal_core::{Entry, Index};
use regnal_replica::store::{LogStore, SnapshotStore, StoreError, Stored, Table, Write};
use std::{fs, io, path::Path, path::PathBuf, sync::Arc};

pub(crate) const DATABASE: &str = "log";
pub(crate) const MARK: &str = "mark";
const SNAPSHOTS: &str = "snapshots";
pub(crate) const TABLE: &str = "table";

/// A [`LogStore`] in a folder on disk. Dropping it, and its table if that was opened, closes it.
///
/// Once a write has failed, so does every later call, until the store is opened again.
#[derive(Debug)]
pub struct RocksStore {
    database: Database,
    marker: Marker,
    snapshots: Arc<Snapshots>,
    table_path: PathBuf,
    failure: Option<String>,
    /// Last, so that it stays locked until the rest is closed.
    folder: Arc<Folder>,
}

impl RocksStore {
    /// Opens the store in `dir`, or creates one if `dir` is missing or empty.
    ///
    /// A store that has lost a synced write is refused as [`StoreError::Damaged`], and left as it was. Also refused
    /// are a folder that is in use, one that holds other things and no store, and a store of a newer format.
    pub fn open(dir: impl AsRef<Path>) -> Result<RocksStore, StoreError> {
        let folder = Folder::lock(dir.as_ref())?;
        let store = folder.store(|draft| {
            // A mistyped path or a disk that is not mounted looks just like a first start.
            tracing::warn!("there is no store in {}, so this node starts empty", folder.path().display());
            create(draft)
        })?;
        RocksStore::at(&store, Arc::new(folder))
    }

    /// Opens the store at `path`, within `folder`.
    pub(crate) fn at(path: &Path, folder: Arc<Folder>) -> Result<RocksStore, StoreError> {
        let mark_file = MarkFile::open(&path.join(MARK))?;
        let database = Database::open(&path.join(DATABASE), mark_file.mark())?;
        let snapshots = snapshots_in(path)?;
        let marker = Marker::start(mark_file)?;
        // The node will vouch for all that it finds, even a write that it never got to acknowledge.
        marker.record(database.records().mark.writes)?;
        let (snapshots, table_path) = (Arc::new(snapshots), path.join(TABLE));
        Ok(RocksStore { database, marker, snapshots, table_path, failure: None, folder })
    }

    fn check_usable(&self) -> Result<(), StoreError> {
        self.failure.as_ref().map_or(Ok(()), |cause| Err(failed(format!("the store has stopped: {cause}"))))
    }

    fn write_and_mark(&mut self, writes: &[Write]) -> Result<(), StoreError> {
        self.database.write(writes)?;
        Ok(self.marker.record(self.database.records().mark.writes)?)
    }
}

pub(crate) fn snapshots_in(store: &Path) -> Result<Snapshots, StoreError> {
    let folder = store.join(SNAPSHOTS);
    if !folder.try_exists().cannot("read", &folder)? {
        return Err(StoreError::Damaged(format!("the folder {} is missing", folder.display())));
    }
    Ok(Snapshots { folder })
}

pub(crate) fn create(path: &Path) -> Result<(), StoreError> {
    let mut id = StoreId([0; _]);
    getrandom::fill(&mut id.0).map_err(io::Error::from)?;
    let snapshots = path.join(SNAPSHOTS);
    fs::create_dir(&snapshots).cannot("create", &snapshots)?;
    Ok(MarkFile::create(&path.join(MARK), Database::create(&path.join(DATABASE), id)?)?)
}

impl LogStore for RocksStore {
    fn stored(&mut self) -> Result<Stored, StoreError> {
        self.check_usable()?;
        Ok(self.database.records().stored.clone())
    }

    fn write(&mut self, writes: &[Write]) -> Result<(), StoreError> {
        self.check_usable()?;
        self.write_and_mark(writes).inspect_err(|error| self.failure = Some(error.to_string()))
    }

    fn entries(&mut self, first: Index, last: Index, max_bytes: usize) -> Result<Vec<Entry>, StoreError> {
        self.check_usable()?;
        self.database.entries(first, last, max_bytes)
    }

    fn snapshots(&self) -> Arc<dyn SnapshotStore> {
        self.snapshots.clone()
    }

    fn table(&mut self) -> Result<Arc<dyn Table>, StoreError> {
        self.check_usable()?;
        Ok(Arc::new(RocksTable::open(&self.table_path, self.database.records().mark.store, self.folder.clone())?))
    }
}

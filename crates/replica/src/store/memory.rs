//! A store that lasts as long as its process.

use super::{LogStore, MemoryTable, SnapshotSink, SnapshotStore, StoreError, Stored, Table, Write};
use bytes::Bytes;
use parking_lot::Mutex;
use regnal_core::{Entry, FileNumber, Index};
use std::{
    collections::{BTreeMap, VecDeque},
    io,
    sync::Arc,
};

/// A [`LogStore`] in memory, for tests and benchmarks.
///
/// Clones share their contents, so starting a node on a clone is a restart.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore {
    log: Arc<Mutex<Log>>,
    files: MemorySnapshots,
    rows: MemoryTable,
}

#[derive(Debug, Default)]
struct Log {
    stored: Stored,
    /// Every entry after the base.
    entries: VecDeque<Entry>,
}

impl MemoryStore {
    /// Its snapshot files.
    pub fn files(&self) -> &MemorySnapshots {
        &self.files
    }

    /// Its table.
    pub fn rows(&self) -> &MemoryTable {
        &self.rows
    }
}

impl LogStore for MemoryStore {
    fn stored(&mut self) -> Result<Stored, StoreError> {
        Ok(self.log.lock().stored.clone())
    }

    fn write(&mut self, writes: &[Write]) -> Result<(), StoreError> {
        let Log { stored, entries } = &mut *self.log.lock();
        for write in writes {
            let old_base = stored.base.index;
            stored.apply(write)?;
            let compacted = stored.base.index.0.saturating_sub(old_base.0).min(entries.len() as u64);
            entries.drain(..compacted as usize);
            entries.truncate((stored.last.0 - stored.base.index.0) as usize - write.log.entries.len());
            entries.extend(write.log.entries.iter().cloned());
        }
        Ok(())
    }

    fn entries(&mut self, first: Index, last: Index, max_bytes: usize) -> Result<Vec<Entry>, StoreError> {
        let Log { stored, entries } = &*self.log.lock();
        let start = stored.base.index.next();
        stored.select_entries(first, last, max_bytes, |index| Ok(entries[(index.0 - start.0) as usize].clone()))
    }

    fn snapshots(&self) -> Arc<dyn SnapshotStore> {
        Arc::new(self.files.clone())
    }

    fn table(&mut self) -> Result<Arc<dyn Table>, StoreError> {
        Ok(Arc::new(self.rows.clone()))
    }

    fn blocks(&self) -> bool {
        false
    }
}

/// A [`SnapshotStore`] in memory. Clones share their files.
#[derive(Clone, Debug, Default)]
pub struct MemorySnapshots(Arc<Mutex<BTreeMap<FileNumber, File>>>);

/// Empty until it is finished. Its sink shares it, so a sink that outlives its file's name touches no successor.
type File = Arc<Mutex<Option<Bytes>>>;

impl MemorySnapshots {
    /// The contents of a finished file.
    pub fn read(&self, number: FileNumber) -> Option<Bytes> {
        self.0.lock().get(&number)?.lock().clone()
    }

    /// Puts a finished file in place of any with that number, as damage to a disk might.
    pub fn replace(&self, number: FileNumber, contents: impl Into<Bytes>) {
        self.0.lock().insert(number, Arc::new(Mutex::new(Some(contents.into()))));
    }
}

impl SnapshotStore for MemorySnapshots {
    fn create(&self, number: FileNumber) -> io::Result<Box<dyn SnapshotSink>> {
        let file = File::default();
        self.0.lock().insert(number, file.clone());
        Ok(Box::new(Sink { file, written: Vec::new() }))
    }

    fn open(&self, number: FileNumber, offset: u64) -> io::Result<Box<dyn io::Read + Send>> {
        let missing = || io::Error::new(io::ErrorKind::NotFound, format!("there is no snapshot file {}", number.0));
        let mut reader = io::Cursor::new(self.read(number).ok_or_else(missing)?);
        reader.set_position(offset);
        Ok(Box::new(reader))
    }

    fn remove(&self, number: FileNumber) -> io::Result<()> {
        self.0.lock().remove(&number);
        Ok(())
    }

    fn list(&self) -> io::Result<Vec<FileNumber>> {
        Ok(self.0.lock().keys().copied().collect())
    }
}

struct Sink {
    file: File,
    written: Vec<u8>,
}

impl io::Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.written.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SnapshotSink for Sink {
    fn finish(self: Box<Self>) -> io::Result<()> {
        *self.file.lock() = Some(self.written.into());
        Ok(())
    }
}

use crate::Gate;
use parking_lot::Mutex;
use regnal_core::{Entry, FileNumber, Index, LogWrite};
use regnal_node::testing::Disk;
use regnal_replica::store::{LogStore, MemoryStore, SnapshotSink, SnapshotStore, StoreError, Stored, Write};
use std::{io, sync::Arc};

/// A disk in memory that a test can hang or break. It panics if its record names a snapshot that it lacks.
#[derive(Clone, Default)]
pub struct RiggedDisk {
    /// What has been synced.
    pub memory: MemoryStore,
    /// Every write passes it before it is synced.
    pub sync: Gate,
    /// Every snapshot file passes it before it is synced.
    pub file_sync: Gate,
    /// How many more steps succeed. Below zero, how many have failed.
    steps_left: Arc<Mutex<Option<i64>>>,
}

struct Sink(Box<dyn SnapshotSink>, RiggedDisk);

impl RiggedDisk {
    /// Lets this many more changes succeed, and fails all later ones, as a loss of power would.
    pub fn fail_after(&self, steps: i64) {
        *self.steps_left.lock() = Some(steps);
    }

    /// Makes it work again, and says how many changes failed.
    pub fn repair(&self) -> i64 {
        self.steps_left.lock().take().map_or(0, |left| (-left).max(0))
    }

    /// What it holds.
    pub fn synced(&self) -> Stored {
        self.memory.clone().stored().unwrap()
    }

    /// A disk of its own with the same contents. The log must not have been compacted.
    pub fn copy(&self) -> RiggedDisk {
        let (Stored { identity, ceiling, hard_state, last, .. }, copy) = (self.synced(), RiggedDisk::default());
        let entries = self.memory.clone().entries(Index(1), last, usize::MAX).unwrap();
        let log = LogWrite { hard_state: Some(hard_state), start: None, entries };
        copy.memory.clone().write(&[Write { identity, ceiling: Some(ceiling), snapshot: None, log }]).unwrap();
        copy
    }

    fn step(&self) -> io::Result<()> {
        let Some(left) = &mut *self.steps_left.lock() else { return Ok(()) };
        *left -= 1;
        if *left < 0 { Err(io::Error::other("the disk is broken")) } else { Ok(()) }
    }

    fn check_snapshot(&self) {
        // Twice, since another thread may move the record on and remove the file in between.
        let named = self.synced().snapshot;
        let is_missing = named.as_ref().is_some_and(|named| self.memory.files().read(named.file.number).is_none());
        assert!(!is_missing || self.synced().snapshot != named, "the store names a snapshot whose file is not synced");
    }
}

impl Disk for RiggedDisk {
    fn open(&self) -> Result<Box<dyn LogStore>, StoreError> {
        Ok(Box::new(self.clone()))
    }
}

impl LogStore for RiggedDisk {
    fn stored(&mut self) -> Result<Stored, StoreError> {
        self.memory.stored()
    }

    fn write(&mut self, writes: &[Write]) -> Result<(), StoreError> {
        self.sync.pass();
        for write in writes {
            self.step()?;
            self.memory.write(std::slice::from_ref(write))?;
            self.check_snapshot();
        }
        Ok(())
    }

    fn entries(&mut self, first: Index, last: Index, max_bytes: usize) -> Result<Vec<Entry>, StoreError> {
        self.memory.entries(first, last, max_bytes)
    }

    fn snapshots(&self) -> Arc<dyn SnapshotStore> {
        Arc::new(self.clone())
    }
}

impl SnapshotStore for RiggedDisk {
    fn create(&self, number: FileNumber) -> io::Result<Box<dyn SnapshotSink>> {
        self.step()?;
        Ok(Box::new(Sink(self.memory.files().create(number)?, self.clone())))
    }

    fn open(&self, number: FileNumber, offset: u64) -> io::Result<Box<dyn io::Read + Send>> {
        self.memory.files().open(number, offset)
    }

    fn remove(&self, number: FileNumber) -> io::Result<()> {
        self.step()?;
        self.memory.files().remove(number)?;
        self.check_snapshot();
        Ok(())
    }

    fn list(&self) -> io::Result<Vec<FileNumber>> {
        self.memory.files().list()
    }
}

impl io::Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.step()?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl SnapshotSink for Sink {
    fn finish(self: Box<Self>) -> io::Result<()> {
        self.1.file_sync.pass();
        self.1.step()?;
        self.0.finish()
    }
}

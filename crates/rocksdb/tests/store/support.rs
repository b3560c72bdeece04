//! A numbered series of writes, and ways to look at a store's files.

use regnal_core::{Entry, HardState, Index, LogPosition, LogStart, LogWrite, LoggedTime, NodeId, Payload, Term};
use regnal_replica::store::{LogStore, StoreError, Write};
use regnal_rocksdb::RocksStore;
use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};
use tempfile::TempDir;

/// A series in which write `n` votes in term `n` and appends entry `n`, so that its last index implies all of a store.
#[derive(Clone, Copy)]
pub(crate) struct Series {
    pub(crate) entry_bytes: fn(u64) -> usize,
    /// Each time that this many entries have been added, the log is compacted down to this many.
    pub(crate) cycle: u64,
}

pub(crate) const SMALL: Series = Series { entry_bytes: |_| 100, cycle: 1 << 40 };
/// Mostly small writes, with enough large ones to get through WAL files quickly.
pub(crate) const MIXED: Series =
    Series { entry_bytes: |n| if n % 8 == 0 { 50_000 + n as usize * 7919 % 400_000 } else { 100 }, cycle: 200 };

pub(crate) fn position(n: u64) -> LogPosition {
    LogPosition { term: Term(n), index: Index(n) }
}

impl Series {
    pub(crate) fn write(self, n: u64) -> Write {
        let payload = Payload::Data(vec![n as u8; (self.entry_bytes)(n)].into());
        let log = LogWrite {
            hard_state: Some(HardState { term: Term(n), vote: Some(NodeId(n)), commit: Index(n - 1) }),
            start: n.is_multiple_of(self.cycle).then(|| LogStart::Compact(position(n - self.cycle))),
            entries: vec![Entry { position: position(n), time: LoggedTime(n), payload }],
        };
        Write { log, ..Write::default() }
    }

    /// Makes the next write, and gives its number.
    pub(crate) fn step(self, store: &mut RocksStore) -> Result<u64, StoreError> {
        let n = store.stored()?.last.0 + 1;
        store.write(&[self.write(n)]).map(|()| n)
    }

    pub(crate) fn extend(self, store: &mut RocksStore, writes: u64) {
        for _ in 0..writes {
            self.step(store).unwrap();
        }
    }

    /// Checks that the store holds just what some number of whole writes leave, and gives that number.
    pub(crate) fn verify(self, store: &mut RocksStore) -> u64 {
        let stored = store.stored().unwrap();
        let last = stored.last.0;
        assert_eq!(stored.base, position((last / self.cycle).saturating_sub(1) * self.cycle));
        assert_eq!(stored.hard_state.term, Term(last));
        let entries = store.entries(stored.base.index.next(), stored.last, usize::MAX).unwrap();
        let expected = (stored.base.index.0 + 1..=last).flat_map(|n| self.write(n).log.entries);
        assert!(entries.into_iter().eq(expected), "the entries up to {last} are not those that were written");
        last
    }
}

/// A data folder.
pub(crate) struct Place(TempDir);

impl Place {
    pub(crate) fn new() -> Place {
        Place(tempfile::tempdir().unwrap())
    }

    /// A closed store with this many [`SMALL`] writes.
    pub(crate) fn with_writes(writes: u64) -> Place {
        let place = Place::new();
        SMALL.extend(&mut place.open(), writes);
        place
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn open(&self) -> RocksStore {
        RocksStore::open(self.path()).unwrap()
    }

    pub(crate) fn part(&self, name: &str) -> PathBuf {
        self.path().join("raft-store").join(name)
    }

    /// The database's files of one kind, oldest first.
    pub(crate) fn files(&self, extension: &str) -> Vec<PathBuf> {
        files_under(&self.part("log")).into_iter().filter(|path| path.extension() == Some(extension.as_ref())).collect()
    }

    pub(crate) fn live_wal(&self) -> PathBuf {
        self.files("log").pop().unwrap()
    }

    pub(crate) fn contents(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        files_under(self.path()).into_iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    }
}

pub(crate) fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|item| item.unwrap().path());
    let mut files: Vec<_> =
        paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

pub(crate) fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

pub(crate) fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(1));
    }
}

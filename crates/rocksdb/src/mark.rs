//! The synced-write mark: the store's id and the number of its last synced write, kept outside RocksDB.
//!
//! A number is written here only after its write is synced, so whenever the kernel writes it out, the mark is never
//! ahead of the database.
//!
//! A power cut can tear any block that is dirty, so one slot must always be synced and left alone. The slots take
//! three parts in turn: one is overwritten by the writer, one is being synced, and one rests. With only two, the
//! writer would have to wait for each sync.

use crate::error::{Context, failed};
use parking_lot::Mutex;
use regnal_replica::{store::StoreError, wire::DISK_VERSION};
use std::{
    fs::File,
    io::{self, Read, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};

const SLOTS: usize = 3;
const BLOCK_BYTES: usize = 4096;
const SYNC_PERIOD: Duration = Duration::from_secs(1);

/// Drawn at random when a store is created. It never leaves the store's folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StoreId(pub(crate) [u8; 16]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mark {
    pub(crate) store: StoreId,
    pub(crate) writes: u64,
}

impl Mark {
    /// Every format must keep this layout, or an older program would take a newer store for a damaged one.
    fn encode(self) -> Vec<u8> {
        let mut slot = [&DISK_VERSION.to_be_bytes()[..], &self.store.0, &self.writes.to_be_bytes()].concat();
        slot.extend(crc32c::crc32c(&slot).to_be_bytes());
        slot
    }

    /// The format and the mark in a block, unless it is torn.
    fn decode(block: &[u8]) -> Option<(u32, Mark)> {
        let (format, rest) = block.split_first_chunk()?;
        let (store, rest) = rest.split_first_chunk()?;
        let (writes, rest) = rest.split_first_chunk()?;
        let is_whole = crc32c::crc32c(&block[..block.len() - rest.len()]) == u32::from_be_bytes(*rest.first_chunk()?);
        let mark = Mark { store: StoreId(*store), writes: u64::from_be_bytes(*writes) };
        is_whole.then_some((u32::from_be_bytes(*format), mark))
    }
}

#[derive(Debug)]
pub(crate) struct MarkFile {
    path: PathBuf,
    file: File,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    mark: Mark,
    /// The slot that the writer overwrites.
    slot: usize,
    is_dirty: bool,
    failed_sync: Option<String>,
}

impl MarkFile {
    /// Writes every block in full, so that later overwrites need no space and no journal commit.
    pub(crate) fn create(path: &Path, mark: Mark) -> io::Result<()> {
        let mut block = mark.encode();
        block.resize(BLOCK_BYTES, 0);
        let fill = |mut file: File| file.write_all(&block.repeat(SLOTS)).and_then(|()| file.sync_all());
        File::create_new(path).and_then(fill).cannot("create", path)
    }

    /// Finds the newest whole slot, and changes nothing.
    pub(crate) fn open(path: &Path) -> Result<MarkFile, StoreError> {
        MarkFile::open_as(path, true)
    }

    /// The mark, with no need of leave to write.
    pub(crate) fn read(path: &Path) -> Result<Mark, StoreError> {
        MarkFile::open_as(path, false).map(|file| file.mark())
    }

    fn open_as(path: &Path, may_write: bool) -> Result<MarkFile, StoreError> {
        let damaged = |how| StoreError::Damaged(format!("the synced-write mark {} is {how}", path.display()));
        let file = match File::options().read(true).write(may_write).open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(damaged("missing")),
            other => other.cannot("open", path)?,
        };
        let mut blocks = Vec::new();
        (&file).take((SLOTS * BLOCK_BYTES) as u64).read_to_end(&mut blocks).cannot("read", path)?;
        let slots = blocks.chunks(BLOCK_BYTES).enumerate();
        let (newest, (format, mark)) = slots
            .filter_map(|(slot, block)| Some((slot, Mark::decode(block)?)))
            .max_by_key(|(_, (format, mark))| (*format, mark.writes))
            .ok_or_else(|| damaged("damaged in every slot"))?;
        if format > DISK_VERSION {
            let store = path.parent().unwrap_or(path).display();
            return Err(failed(format!(
                "the store {store} has format {format}, and this version of Regnal reads only format {DISK_VERSION}; \
                 run a newer one"
            )));
        }
        let state = State { mark, slot: (newest + 1) % SLOTS, is_dirty: false, failed_sync: None };
        Ok(MarkFile { path: path.into(), file, state: Mutex::new(state) })
    }

    pub(crate) fn mark(&self) -> Mark {
        self.state.lock().mark
    }

    fn record(&self, writes: u64) -> io::Result<()> {
        let mut state = self.state.lock();
        if let Some(reason) = &state.failed_sync {
            return Err(io::Error::other(reason.clone()));
        }
        (state.mark.writes, state.is_dirty) = (writes, true);
        self.file.write_all_at(&state.mark.encode(), (state.slot * BLOCK_BYTES) as u64).cannot("write", &self.path)
    }

    /// Moves the writer on to the next slot, and syncs the one that it left.
    fn sync(&self) {
        let mut state = self.state.lock();
        if state.is_dirty && state.failed_sync.is_none() {
            (state.slot, state.is_dirty) = ((state.slot + 1) % SLOTS, false);
            drop(state);
            if let Err(error) = self.file.sync_data().cannot("sync", &self.path) {
                self.state.lock().failed_sync = Some(error.to_string());
            }
        }
    }
}

/// Writes the mark, and has a thread sync it once a second and when it is dropped.
#[derive(Debug)]
pub(crate) struct Marker {
    file: Arc<MarkFile>,
    stop: mpsc::Sender<()>,
    syncer: Option<JoinHandle<()>>,
}

impl Marker {
    pub(crate) fn start(file: MarkFile) -> io::Result<Marker> {
        // A killed process can leave the newest slot dirty, and it is about to be the one that rests.
        file.file.sync_data().cannot("sync", &file.path)?;
        let (file, (stop, stopped)) = (Arc::new(file), mpsc::channel());
        let synced = file.clone();
        let syncer = thread::Builder::new().name("regnal-mark".into()).spawn(move || {
            while stopped.recv_timeout(SYNC_PERIOD) == Err(mpsc::RecvTimeoutError::Timeout) {
                synced.sync();
            }
            synced.sync();
        })?;
        Ok(Marker { file, stop, syncer: Some(syncer) })
    }

    /// Notes that this many writes are synced. It fails if a sync of the mark ever has.
    pub(crate) fn record(&self, writes: u64) -> io::Result<()> {
        self.file.record(writes)
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        if let (Ok(()), Some(syncer)) = (self.stop.send(()), self.syncer.take()) {
            drop(syncer.join());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

    fn slots(path: &Path) -> Vec<u64> {
        fs::read(path).unwrap().chunks(BLOCK_BYTES).map(|block| Mark::decode(block).unwrap().1.writes).collect()
    }

    #[test]
    fn neither_of_the_last_two_synced_slots_is_overwritten() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("mark");
        MarkFile::create(&path, Mark { store: StoreId([7; 16]), writes: 0 }).unwrap();
        let mut file = MarkFile::open(&path).unwrap();
        for round in 2..12 {
            file.record(round * 10 - 1).unwrap();
            file.record(round * 10).unwrap();
            let held = slots(&path);
            assert!((2..=round).rev().take(SLOTS).all(|recent| held.contains(&(recent * 10))), "{held:?}");
            file.sync();
            file.sync();
            if round % 4 == 0 {
                file = MarkFile::open(&path).unwrap();
                assert_eq!(file.mark().writes, round * 10);
            }
        }
    }
}

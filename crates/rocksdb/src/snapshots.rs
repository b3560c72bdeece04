//! Snapshot files: `NUMBER.snapshot` once finished, and `NUMBER.RANDOM.partial` until then.

use crate::{
    error::Context,
    folder::{self, names_in},
};
use regnal_core::FileNumber;
use regnal_replica::store::{SnapshotSink, SnapshotStore};
use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, File},
    io::{self, BufReader, BufWriter, Seek, SeekFrom, Write},
    path::PathBuf,
};

/// The most that a file leaves unsynced. A sync of the WAL can have to wait until all of it is written.
const MAX_DIRTY_BYTES: usize = 4 << 20;
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub(crate) struct Snapshots {
    pub(crate) folder: PathBuf,
}

impl Snapshots {
    fn finished(&self, number: FileNumber) -> PathBuf {
        self.folder.join(format!("{}.snapshot", number.0))
    }
}

fn number_of(name: &OsStr) -> Option<FileNumber> {
    let (number, rest) = name.to_str()?.split_once('.')?;
    number.parse().ok().filter(|_| rest == "snapshot" || rest.ends_with(".partial")).map(FileNumber)
}

impl SnapshotStore for Snapshots {
    fn create(&self, number: FileNumber) -> io::Result<Box<dyn SnapshotSink>> {
        self.remove(number)?;
        // A name of its own, so that an abandoned sink cannot finish its successor's file.
        let partial = self.folder.join(format!("{}.{:016x}.partial", number.0, getrandom::u64()?));
        let file = BufWriter::with_capacity(BUFFER_BYTES, File::create_new(&partial).cannot("create", &partial)?);
        let (folder, finished) = (self.folder.clone(), self.finished(number));
        Ok(Box::new(Sink { file, folder, partial, finished, dirty_bytes: 0, has_failed: false }))
    }

    fn open(&self, number: FileNumber, offset: u64) -> io::Result<Box<dyn io::Read + Send>> {
        let path = self.finished(number);
        let mut file = File::open(&path).cannot("open", &path)?;
        file.seek(SeekFrom::Start(offset)).cannot("read", &path)?;
        Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, file)))
    }

    fn remove(&self, number: FileNumber) -> io::Result<()> {
        for name in names_in(&self.folder)?.iter().filter(|name| number_of(name) == Some(number)) {
            let path = self.folder.join(name);
            match fs::remove_file(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                other => other.cannot("remove", &path)?,
            }
        }
        Ok(())
    }

    fn list(&self) -> io::Result<Vec<FileNumber>> {
        let numbers: BTreeSet<_> = names_in(&self.folder)?.iter().filter_map(|name| number_of(name)).collect();
        Ok(numbers.into_iter().collect())
    }
}

struct Sink {
    file: BufWriter<File>,
    folder: PathBuf,
    partial: PathBuf,
    finished: PathBuf,
    dirty_bytes: usize,
    has_failed: bool,
}

impl Sink {
    /// Tries nothing after a failure: a second sync can succeed with nothing on disk.
    fn attempt(&mut self, action: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> io::Result<()> {
        let result = if self.has_failed { Err(io::Error::other("it failed before")) } else { action(&mut self.file) };
        self.has_failed = result.is_err();
        result.cannot("write", &self.partial)
    }

    fn sync(&mut self) -> io::Result<()> {
        self.dirty_bytes = 0;
        self.attempt(|file| file.flush().and_then(|()| file.get_ref().sync_data()))
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.dirty_bytes == MAX_DIRTY_BYTES {
            self.sync()?;
        }
        let taken = bytes.len().min(MAX_DIRTY_BYTES - self.dirty_bytes);
        self.attempt(|file| file.write_all(&bytes[..taken]))?;
        self.dirty_bytes += taken;
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(Write::flush)
    }
}

impl SnapshotSink for Sink {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.sync()?;
        fs::rename(&self.partial, &self.finished).cannot("finish", &self.partial)?;
        folder::sync(&self.folder)
    }
}

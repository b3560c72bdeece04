//! The layout of a snapshot file, and the jobs that write and read one.
//!
//! A file is the length of its header (8 bytes, little-endian), the header, and the machine's bytes.
//! Its length and checksum are kept in the store's record of it.

use crate::machine::{Capture, Position};
use crate::store::{SnapshotSink, SnapshotStore, Table};
use crate::wire::Wire;
use crate::{Fault, SnapshotHeader};
use bytes::Bytes;
use regnal_core::{FileNumber, Index, NodeId, Snapshot, SnapshotFile};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{fmt, sync::Arc};

const BUFFER_BYTES: usize = 256 << 10;

/// A state on its way to being durable. It can take long, and may run beside any other job.
pub struct Save {
    at: Position,
    state: Saving,
}

enum Saving {
    Snapshot(FileNumber, SnapshotHeader, Capture),
    Table(Arc<dyn Table>),
}

/// Work for [`Files`]. Jobs must run in the order in which the replica gave them.
#[derive(Clone, Debug)]
pub enum FileJob {
    /// Read a chunk for a follower.
    Read {
        /// The follower.
        peer: NodeId,
        /// The file.
        file: SnapshotFile,
        /// Where the chunk starts.
        offset: u64,
        /// Its length.
        length: usize,
    },
    /// Check a file against its length and checksum.
    Verify(SnapshotFile),
    /// Add to a file that is being fetched.
    Stage(FileNumber, Bytes),
    /// Make a fetched file durable.
    Finish(FileNumber),
    /// Remove a file.
    Remove(FileNumber),
}

/// The result of a [`FileJob`] or a [`Save`], for the replica.
#[derive(Clone, Debug)]
pub enum FileDone {
    /// A chunk was read.
    Read {
        /// The follower.
        peer: NodeId,
        /// The file.
        file: SnapshotFile,
        /// Where the chunk starts.
        offset: u64,
        /// The chunk and its checksum, unless the file is missing or short.
        chunk: Option<(Bytes, u32)>,
    },
    /// Whether the file is whole.
    Verified(SnapshotFile, bool),
    /// This many more bytes are staged.
    Staged(FileNumber, usize),
    /// A fetched file is durable.
    Finished(SnapshotFile),
    /// A file is gone.
    Removed,
    /// A capture is durable.
    Saved(Snapshot),
    /// A machine's table is durable up to this entry.
    Settled(Index),
    /// Something could not be written.
    Failed(Fault),
}

/// Runs [`FileJob`]s against a store.
pub struct Files {
    store: Arc<dyn SnapshotStore>,
    staging: Option<(FileNumber, Measured<Box<dyn SnapshotSink>>)>,
}

impl Save {
    pub(crate) fn snapshot(number: FileNumber, header: SnapshotHeader, body: Capture, at: Position) -> Save {
        Save { at, state: Saving::Snapshot(number, header, body) }
    }

    pub(crate) fn table(table: Arc<dyn Table>, at: Position) -> Save {
        Save { at, state: Saving::Table(table) }
    }

    /// Writes and syncs the snapshot's file, or syncs the machine's table.
    pub fn run(self, store: &dyn SnapshotStore) -> FileDone {
        let Save { at, state } = self;
        let save = || match state {
            Saving::Table(table) => Ok(table.sync().map(|()| FileDone::Settled(at.index))?),
            Saving::Snapshot(number, header, body) => write_snapshot(store, number, header, body)
                .map(FileDone::Saved)
                .map_err(|error| io::Error::other(format!("a snapshot cannot be saved: {error}")).into()),
        };
        let result = catch_unwind(AssertUnwindSafe(save)).unwrap_or_else(|panic| Err(Fault::of_panic(at, &*panic)));
        result.unwrap_or_else(FileDone::Failed)
    }
}

fn write_snapshot(
    store: &dyn SnapshotStore,
    number: FileNumber,
    header: SnapshotHeader,
    body: Capture,
) -> io::Result<Snapshot> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, Measured::new(store.create(number)?));
    write_section(&mut out, &header.encode())?;
    body(&mut out)?;
    Ok(Snapshot { checkpoint: header.checkpoint, file: out.into_inner()?.finish(number)? })
}

/// Writes `bytes` after their length.
pub(crate) fn write_section(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    out.write_all(&(bytes.len() as u64).to_le_bytes())?;
    out.write_all(bytes)
}

/// Memory grows with what is read, and not with the length that is claimed.
pub(crate) fn read_section(from: &mut impl Read) -> io::Result<Bytes> {
    let (mut length, mut bytes) = ([0; 8], Vec::new());
    from.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    let is_whole = from.take(length).read_to_end(&mut bytes)? as u64 == length;
    if is_whole { Ok(bytes.into()) } else { Err(io::Error::new(io::ErrorKind::UnexpectedEof, "a header is cut short")) }
}

impl fmt::Debug for Save {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Save(at {})", self.at)
    }
}

impl Files {
    /// Works on the files of `store`.
    pub fn new(store: Arc<dyn SnapshotStore>) -> Files {
        Files { store, staging: None }
    }

    /// Runs a job.
    pub fn run(&mut self, job: FileJob) -> FileDone {
        self.try_run(job).unwrap_or_else(|error| FileDone::Failed(error.into()))
    }

    fn try_run(&mut self, job: FileJob) -> io::Result<FileDone> {
        Ok(match job {
            FileJob::Read { peer, file, offset, length } => {
                let mut data = vec![0; length];
                let read = self.store.open(file.number, offset).and_then(|mut from| from.read_exact(&mut data));
                let checksum = crc32c::crc32c(&data);
                FileDone::Read { peer, file, offset, chunk: read.ok().map(|()| (data.into(), checksum)) }
            }
            FileJob::Verify(file) => FileDone::Verified(file, verify(&*self.store, file).is_ok()),
            FileJob::Stage(number, data) => {
                let mut sink = self.take_sink(number)?;
                sink.write_all(&data)?;
                self.staging = Some((number, sink));
                FileDone::Staged(number, data.len())
            }
            FileJob::Finish(number) => FileDone::Finished(self.take_sink(number)?.finish(number)?),
            FileJob::Remove(number) => {
                self.staging.take_if(|(staged, _)| *staged == number);
                self.store.remove(number)?;
                FileDone::Removed
            }
        })
    }

    fn take_sink(&mut self, number: FileNumber) -> io::Result<Measured<Box<dyn SnapshotSink>>> {
        match self.staging.take() {
            Some((staged, sink)) if staged == number => Ok(sink),
            _ => self.store.create(number).map(Measured::new),
        }
    }
}

/// Checks the whole file first, so that a machine never sees damaged bytes. Gives the header and the body.
pub(crate) fn open_snapshot(
    store: &dyn SnapshotStore,
    snapshot: &Snapshot,
) -> Result<(SnapshotHeader, impl Read + use<>), Fault> {
    let damaged = |cause: &dyn fmt::Display| Fault::damaged(format!("snapshot {} {cause}", snapshot.file.number.0));
    verify(store, snapshot.file).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => damaged(&"is missing"),
        io::ErrorKind::InvalidData => damaged(&error),
        _ => error.into(),
    })?;
    let mut from = BufReader::with_capacity(BUFFER_BYTES, store.open(snapshot.file.number, 0)?);
    let header = SnapshotHeader::decode(read_section(&mut from)?)
        .map_err(|error| damaged(&format!("has a bad header: {error}")))?;
    if header.checkpoint != snapshot.checkpoint {
        return Err(damaged(&"is not the one that the store names"));
    }
    Ok((header, from))
}

fn verify(store: &dyn SnapshotStore, file: SnapshotFile) -> io::Result<()> {
    let mut measured = Measured::new(io::sink());
    io::copy(&mut BufReader::with_capacity(BUFFER_BYTES, store.open(file.number, 0)?), &mut measured)?;
    if (measured.length, measured.checksum) == (file.length, file.checksum) {
        Ok(())
    } else {
        Err(io::Error::new(io::ErrorKind::InvalidData, "does not match its length and checksum"))
    }
}

/// Keeps the length and checksum of what passes through.
pub(crate) struct Measured<W> {
    inner: W,
    length: u64,
    checksum: u32,
}

impl<W> Measured<W> {
    pub(crate) fn new(inner: W) -> Measured<W> {
        Measured { inner, length: 0, checksum: 0 }
    }

    pub(crate) fn checksum(&self) -> u32 {
        self.checksum
    }
}

impl Measured<Box<dyn SnapshotSink>> {
    pub(crate) fn finish(self, number: FileNumber) -> io::Result<SnapshotFile> {
        self.inner.finish()?;
        Ok(SnapshotFile { number, length: self.length, checksum: self.checksum })
    }
}

impl<W: Write> Write for Measured<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.length += written as u64;
        self.checksum = crc32c::crc32c_append(self.checksum, &bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

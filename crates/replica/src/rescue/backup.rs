//! A backup file: a magic word and a version, then in frames a label and all that a snapshot file holds.

use super::RescueError;
use super::frames::{FrameReader, FrameWriter};
use crate::files::{Measured, read_section, write_section};
use crate::heritage::leaves_room;
use crate::machine::{Capture, Position};
use crate::store::{LogStore, Stored, Write};
use crate::wire::Wire;
use crate::{Allegiance, ClusterId, Config, Epoch, Fault, Identity, MachineId, Seed, SnapshotHeader};
use regnal_core::{Checkpoint, FileNumber, Index, LogStart, LogWrite, LoggedTime, NodeId, Snapshot};
use std::fmt;
use std::io::{self, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};

const MAGIC: &[u8; 8] = b"REGNALBK";
/// The version of a backup's layout. The snapshot in it carries the disk version too.
pub const BACKUP_VERSION: u32 = 1;

/// Where and when a backup was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BackupLabel {
    /// The cluster.
    pub cluster: ClusterId,
    /// Its epoch.
    pub epoch: Epoch,
    /// The wall clock of the node that gave it.
    pub taken_at: LoggedTime,
}

/// What a whole backup holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BackupInfo {
    /// What tells it from other backups.
    pub seed: Seed,
    /// The wall clock of the node that gave it.
    pub taken_at: LoggedTime,
    /// The state machine that saved it.
    pub machine: MachineId,
    /// The last entry that it covers, and the members there.
    pub checkpoint: Checkpoint,
    /// The length of the file.
    pub bytes: u64,
}

/// A state that was fixed for a backup. Writing it can take long, and holds up nothing.
pub struct Export {
    pub(crate) label: BackupLabel,
    pub(crate) header: SnapshotHeader,
    pub(crate) body: Capture,
    pub(crate) at: Position,
}

impl Export {
    /// Writes the backup, in pieces of about 256 KiB.
    pub fn write_to(self, mut out: impl io::Write) -> io::Result<()> {
        let Export { label, header, body, at } = self;
        out.write_all(&[&MAGIC[..], &BACKUP_VERSION.to_le_bytes()].concat())?;
        let mut frames = FrameWriter::new(out);
        write_section(&mut frames, &label.encode())?;
        write_section(&mut frames, &header.encode())?;
        let written = catch_unwind(AssertUnwindSafe(|| body(&mut frames)));
        written.map_err(|panic| io::Error::other(Fault::of_panic(at, &*panic)))??;
        frames.finish()
    }
}

impl fmt::Debug for Export {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Export(at {})", self.at)
    }
}

/// Reads a backup to its end, and checks every byte.
pub fn check_backup(from: impl Read) -> Result<BackupInfo, RescueError> {
    read(from, &mut Measured::new(io::sink()))
}

/// Fills a new `store` from a backup, for the node that `config` names. `id` must be drawn at random.
///
/// The node then founds a cluster with its peers, once they all hold the same backup. Unless this
/// succeeds, the store must be thrown away.
pub fn restore(
    from: impl Read,
    config: &Config,
    id: NodeId,
    store: &mut dyn LogStore,
) -> Result<BackupInfo, RescueError> {
    if store.stored()? != Stored::default() {
        return Err(RescueError::Refused("a backup can be restored only into a new store".into()));
    }
    let number = FileNumber(1);
    let mut sink = Measured::new(store.snapshots().create(number)?);
    let info = read(from, &mut sink)?;
    let (name, machine) = (config.me().name.clone(), info.machine.clone());
    store.write(&[Write {
        identity: Some(Identity { id, name, machine, allegiance: Allegiance::Empty(None), seed: Some(info.seed) }),
        ceiling: None,
        snapshot: Some(Snapshot { checkpoint: info.checkpoint.clone(), file: sink.finish(number)? }),
        log: LogWrite { start: Some(LogStart::Reset(info.seed.last)), ..LogWrite::default() },
    }])?;
    Ok(info)
}

/// Copies the snapshot in a backup to `sink`.
fn read(mut from: impl Read, sink: &mut Measured<impl io::Write>) -> Result<BackupInfo, RescueError> {
    let offset = read_preamble(&mut from)?;
    let mut frames = FrameReader::new(from, offset);
    let unreadable = |what, cause: &dyn fmt::Display| RescueError::Refused(format!("the backup's {what}: {cause}"));
    let label = BackupLabel::decode(read_section(&mut frames)?);
    let BackupLabel { cluster, epoch, taken_at } = label.map_err(|error| unreadable("label cannot be read", &error))?;
    let encoded = read_section(&mut frames)?;
    write_section(sink, &encoded)?;
    let SnapshotHeader { machine, checkpoint, .. } =
        SnapshotHeader::decode(encoded).map_err(|error| unreadable("header cannot be read", &error))?;
    let last = checkpoint.last;
    if last.index == Index(0) || !leaves_room(epoch, last.term, last.index) {
        return Err(unreadable("position is impossible", &last));
    }
    io::copy(&mut frames, sink)?;
    let seed = Seed { cluster, epoch, last, checksum: sink.checksum() };
    Ok(BackupInfo { seed, taken_at, machine, checkpoint, bytes: frames.offset() })
}

/// Gives its length.
fn read_preamble(from: &mut impl Read) -> Result<u64, RescueError> {
    let mut preamble = Vec::new();
    let length = from.take(MAGIC.len() as u64 + 4).read_to_end(&mut preamble)? as u64;
    match preamble.strip_prefix(MAGIC).and_then(<[u8]>::first_chunk).copied().map(u32::from_le_bytes) {
        Some(BACKUP_VERSION) => Ok(length),
        Some(other) => Err(RescueError::UnknownFormat(other)),
        None if preamble.iter().zip(MAGIC).all(|(found, magic)| found == magic) => Err(RescueError::Truncated(length)),
        None => Err(RescueError::NotABackup),
    }
}

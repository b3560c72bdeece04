//! Taking a backup, or a snapshot, of a running node.

use crate::driver::Event;
use crate::{RawNode, ReadError};
use bytes::Bytes;
use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use regnal_core::Index;
use regnal_replica::rescue::{BackupInfo, Export, RescueError, check_backup};
use regnal_replica::{Batch, Cause, Freshness, Request, Response};
use std::io::{self, Seek, Write};
use std::path::{self, Path};
use std::{fmt, fs, time::Duration};
use tempfile::{NamedTempFile, TempPath};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

/// How long a backup may stand still. Its node keeps the state that it fixed until then.
pub const BACKUP_PATIENCE: Duration = Duration::from_secs(60);

/// A piece of the file, `None` at its end, or why there is no more.
pub(crate) type Piece = io::Result<Option<Bytes>>;

/// The bytes of a backup file, made as fast as they are read. It covers every write that was acknowledged
/// before it was asked for.
#[must_use = "nothing is kept until it is saved"]
pub struct Backup(BoxStream<'static, io::Result<Bytes>>);

impl Backup {
    /// A backup that comes by way of `pieces`.
    pub fn new(pieces: impl Stream<Item = io::Result<Bytes>> + Send + 'static) -> Backup {
        Backup(pieces.boxed())
    }

    /// Its bytes, for a store of your own. The backup is whole if they end with no error.
    pub fn into_stream(self) -> BoxStream<'static, io::Result<Bytes>> {
        self.0
    }

    /// Writes it to `path`, which must not hold data, and tells `progress` how many bytes have come.
    ///
    /// The file gets its name only once it is synced and has passed its checks. Only its owner may read it.
    pub async fn save(
        mut self,
        path: impl AsRef<Path>,
        mut progress: impl FnMut(u64),
    ) -> Result<BackupInfo, RescueError> {
        let path = path::absolute(path)?;
        // The name stays here, so that dropping this future removes the draft at once.
        let (mut draft, name) = create_draft(&path)?.into_parts();
        let mut received = 0;
        while let Some(piece) = self.0.next().await.transpose()? {
            received += piece.len() as u64;
            draft = blocking(move || Ok(draft.write_all(&piece).map(|()| draft)?)).await?;
            progress(received);
        }
        let info =
            blocking(move || draft.sync_all().and_then(|()| draft.rewind()).map(|()| check_backup(draft))?).await?;
        blocking(move || Ok(publish(name, &path).map(|()| info)?)).await
    }
}

impl fmt::Debug for Backup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backup").finish_non_exhaustive()
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, RescueError> + Send + 'static,
) -> Result<T, RescueError> {
    tokio::task::spawn_blocking(work).await.map_err(io::Error::from)?
}

fn is_empty_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() == 0)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn create_draft(path: &Path) -> Result<NamedTempFile, RescueError> {
    if path.symlink_metadata().is_ok() && !is_empty_file(path) {
        return Err(RescueError::Refused("it exists already, and a backup overwrites nothing".into()));
    }
    Ok(tempfile::Builder::new().prefix("regnal-backup-").suffix(".partial").tempfile_in(folder_of(path))?)
}

fn publish(draft: TempPath, path: &Path) -> io::Result<()> {
    let renamed = if is_empty_file(path) { draft.persist(path) } else { draft.persist_noclobber(path) };
    renamed.map_err(|failure| failure.error)?;
    fs::File::open(folder_of(path))?.sync_all()
}

impl RawNode {
    /// One attempt to begin a backup. A node gives one at a time, and goes on serving meanwhile.
    pub async fn backup(&self) -> Result<Backup, ReadError> {
        match self.attempt(Request::Read { queries: Batch::default(), freshness: Freshness::Linearizable }).await {
            Response::Answers { .. } => self.export(),
            Response::Refused(cause) | Response::Lost(cause) => Err(ReadError(cause)),
            _ => Err(ReadError(Cause::LeaderChanged)),
        }
    }

    /// A backup of whatever the node has applied.
    pub(crate) fn export(&self) -> Result<Backup, ReadError> {
        let busy = |_| ReadError(Cause::NotReady("the node is giving another backup".into()));
        let turn = self.backups.clone().try_acquire_owned().map_err(busy)?;
        let ((maker, mut made), (relay, relayed)) = (mpsc::channel(1), mpsc::channel(1));
        self.mailbox.post(Event::Backup(maker));
        let mut status = self.watch_status();
        // The thread that makes the pieces has no timer, so this closes its channel for it.
        tokio::spawn(async move {
            let relaying = async {
                while let Some(piece) = made.recv().await
                    && relay.send_timeout(piece, BACKUP_PATIENCE).await.is_ok()
                {}
            };
            tokio::select! {
                () = relaying => {}
                () = relay.closed() => {}
                _ = status.wait_for(|_| false) => {}
            }
            drop(turn);
        });
        Ok(Backup::new(stream::try_unfold(relayed, async |mut relayed| {
            let ended = || io::Error::other("the node stopped, or the backup was left unread for a minute");
            let piece: Piece = relayed.recv().await.ok_or_else(ended)?;
            Ok(piece?.map(|bytes| (bytes, relayed)))
        })))
    }

    /// Saves the node's state now, so that a restart replays no log. Gives the last entry that is covered.
    pub async fn snapshot(&self) -> Result<Index, ReadError> {
        let (sender, receiver) = oneshot::channel();
        self.mailbox.post(Event::Snapshot(sender));
        let index = receiver.await.map_err(|_| ReadError(Cause::Stopped))?.ok_or(ReadError(Cause::NotJoined))?;
        let saved = self.watch_status().wait_for(|status| status.snapshot >= index).await.map(|status| status.snapshot);
        saved.map_err(|_| ReadError(Cause::Stopped))
    }
}

/// Takes a backup's bytes on a thread, and blocks until they are wanted.
pub(crate) struct PieceWriter {
    pub(crate) pieces: mpsc::Sender<Piece>,
    pub(crate) runtime: Handle,
    /// A runtime that is being dropped may wait for this thread before it drops the task that reads the pieces.
    pub(crate) stop: CancellationToken,
}

impl PieceWriter {
    pub(crate) fn write_export(mut self, export: io::Result<Export>) {
        let written = export.and_then(|export| export.write_to(&mut self));
        // Nobody is left to tell if this fails.
        let _ = self.send(written.map(|()| None));
    }

    fn send(&self, piece: Piece) -> io::Result<()> {
        let sent = self.runtime.block_on(self.stop.run_until_cancelled(self.pieces.send(piece)));
        sent.and_then(Result::ok).ok_or(io::ErrorKind::BrokenPipe.into())
    }
}

impl Write for PieceWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(Ok(Some(Bytes::copy_from_slice(bytes)))).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

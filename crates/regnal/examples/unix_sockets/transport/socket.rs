//! The socket's file, which outlives a process that crashes.

use std::fs::{self, File, TryLockError};
use std::{io, os::unix::fs::FileTypeExt, path::PathBuf};
use tokio::net::UnixListener;

/// The sole right to a socket's path, held as a lock on a file beside it.
pub(super) struct Claim {
    path: PathBuf,
    lock: File,
}

pub(super) fn listen(path: &str) -> io::Result<(UnixListener, Claim)> {
    let lock = File::options().create(true).append(true).open(format!("{path}.lock"))?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => io::Error::new(io::ErrorKind::AddrInUse, "another node listens there"),
        TryLockError::Error(error) => error,
    })?;
    let claim = Claim { path: path.into(), lock };
    claim.remove_socket()?;
    Ok((UnixListener::bind(path)?, claim))
}

impl Claim {
    /// Any other kind of file is somebody's data, and stays.
    fn remove_socket(&self) -> io::Result<()> {
        match fs::symlink_metadata(&self.path) {
            Ok(found) if found.file_type().is_socket() => fs::remove_file(&self.path),
            Ok(_) => Err(io::Error::new(io::ErrorKind::AlreadyExists, "a file is there that is not a socket")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            Err(error) => Err(error),
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // The next to listen removes a socket that is left.
        let _ = self.remove_socket();
        // Closing is not enough: a child process that is just starting holds a copy of the handle.
        let _ = self.lock.unlock();
    }
}

//! Backups, restores and recoveries, and looking into a store that no node has open. Only taking a
//! backup needs the state machine.

mod backup;
mod frames;
mod recover;
mod survey;

pub use backup::{BACKUP_VERSION, BackupInfo, BackupLabel, Export, check_backup, restore};
pub use recover::Takeover;
pub use survey::Survey;

use crate::{Fault, store::StoreError};
use std::io;

/// Why a backup or a store cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RescueError {
    /// The bytes do not begin as a backup does.
    #[error("this is not a Regnal backup")]
    NotABackup,
    /// The backup is in a format that this build does not know.
    #[error("the backup has format {0}, and this version of Regnal reads only format {BACKUP_VERSION}")]
    UnknownFormat(u32),
    /// The backup ends too soon, after this many bytes.
    #[error("the backup is cut short after {0} bytes")]
    Truncated(u64),
    /// The backup is not as it was written.
    #[error("the backup is damaged: {0}")]
    Altered(String),
    /// What was asked for makes no sense here.
    #[error("{0}")]
    Refused(String),
    /// The store failed or is damaged.
    #[error(transparent)]
    Store(#[from] Fault),
    /// Bytes could not be read or written.
    #[error(transparent)]
    Io(io::Error),
}

impl From<StoreError> for RescueError {
    fn from(error: StoreError) -> RescueError {
        RescueError::Store(error.into())
    }
}

impl From<io::Error> for RescueError {
    /// Unwraps one of these that had to pass through a reader.
    fn from(error: io::Error) -> RescueError {
        error.downcast().unwrap_or_else(RescueError::Io)
    }
}

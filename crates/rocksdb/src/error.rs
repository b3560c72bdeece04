//! Errors that say which file failed, and whether it is damage.

use regnal_replica::store::StoreError;
use rocksdb::ErrorKind;
use std::{io, path::Path};

pub(crate) fn failed(reason: String) -> StoreError {
    StoreError::Failed(reason.into())
}

pub(crate) fn from_rocksdb(error: rocksdb::Error) -> StoreError {
    // The bindings give an error's subcode only as text.
    if error.kind() == ErrorKind::Corruption || error.as_ref().contains("No such file or directory") {
        StoreError::Damaged(format!("the database is damaged ({error})"))
    } else {
        StoreError::Failed(error.into())
    }
}

pub(crate) trait Context<T> {
    /// Turns an error into "cannot `verb` `path`: cause", of the same kind.
    fn cannot(self, verb: &str, path: &Path) -> io::Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn cannot(self, verb: &str, path: &Path) -> io::Result<T> {
        self.map_err(|error| io::Error::new(error.kind(), format!("cannot {verb} {}: {error}", path.display())))
    }
}

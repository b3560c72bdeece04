//! The data folder: its lock, and the one rename that creates a store in it.

use crate::error::{Context, failed};
use regnal_replica::store::StoreError;
use std::{
    ffi::OsString,
    fs::{self, File, TryLockError},
    io,
    path::{self, Path, PathBuf},
};

const STORE: &str = "raft-store";
const DRAFT: &str = "raft-store.new";

/// A data folder that nobody else is using.
#[derive(Debug)]
pub(crate) struct Folder {
    path: PathBuf,
    /// The folder itself is locked, so that no lock file can be deleted, or left in a folder that is refused.
    handle: File,
}

impl Folder {
    /// Creates the folder if it is missing.
    pub(crate) fn lock(path: &Path) -> Result<Folder, StoreError> {
        let path = path::absolute(path).cannot("use the data folder", path)?;
        let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
        if missing == 0 && !path.is_dir() {
            return Err(failed(format!("the data folder {} is not a folder", path.display())));
        }
        fs::create_dir_all(&path).cannot("create the data folder", &path)?;
        path.ancestors().skip(1).take(missing).try_for_each(sync)?;
        let handle = File::open(&path).cannot("open the data folder", &path)?;
        match handle.try_lock() {
            Err(TryLockError::WouldBlock) => {
                return Err(failed(format!("the data folder {} is in use by another node", path.display())));
            }
            other => other.map_err(io::Error::from).cannot("lock the data folder", &path)?,
        }
        Ok(Folder { path, handle })
    }

    /// Where the store is. If there is none, `fill` writes one into an empty folder, which is then renamed.
    pub(crate) fn store(&self, fill: impl FnOnce(&Path) -> Result<(), StoreError>) -> Result<PathBuf, StoreError> {
        let (store, names) = (self.path.join(STORE), names_in(&self.path)?);
        if !names.iter().any(|name| name == STORE)
            && let Some(other) = names.iter().filter(|&name| name != DRAFT && name != "lost+found").min()
        {
            let (path, other) = (self.path.display(), other.display());
            return Err(failed(format!("the data folder {path} holds \"{other}\" and no store; use an empty one")));
        }
        create_whole(&store, fill).map(|()| store)
    }
}

/// Unless `path` exists, has `fill` write into an empty folder beside it, which is then renamed.
pub(crate) fn create_whole(path: &Path, fill: impl FnOnce(&Path) -> Result<(), StoreError>) -> Result<(), StoreError> {
    let (parent, draft) = (path.parent().expect("it is within a data folder"), path.with_extension("new"));
    let names = names_in(parent)?;
    let exists = |path: &Path| names.iter().any(|name| Some(&**name) == path.file_name());
    if !exists(path) {
        if exists(&draft) {
            fs::remove_dir_all(&draft).cannot("remove", &draft)?;
        }
        fs::create_dir(&draft).cannot("create", &draft)?;
        fill(&draft)?;
        sync(&draft)?;
        fs::rename(&draft, path).cannot("create", path)?;
    }
    // Also for one that was here: its creator may have been killed straight after the rename.
    Ok(sync(parent)?)
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Closing is not enough: a child process that is just starting holds a copy of the handle.
        drop(self.handle.unlock());
    }
}

/// Makes the names in a folder durable.
pub(crate) fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder).and_then(|handle| handle.sync_all()).cannot("sync", folder)
}

pub(crate) fn names_in(folder: &Path) -> io::Result<Vec<OsString>> {
    fs::read_dir(folder).and_then(|items| items.map(|item| Ok(item?.file_name())).collect()).cannot("list", folder)
}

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
const RESTORE_DRAFT: &str = "raft-store.restoring";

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

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Where the store is. If there is none, `fill` writes one into an empty folder, which is then renamed.
    pub(crate) fn store(&self, fill: impl FnOnce(&Path) -> Result<(), StoreError>) -> Result<PathBuf, StoreError> {
        let store = self.path.join(STORE);
        self.check_fit_for_node()?;
        create_whole(&store, fill).map(|()| store)
    }

    /// Where the store is. It is an error if there is none.
    pub(crate) fn existing_store(&self) -> Result<PathBuf, StoreError> {
        let store = self.path.join(STORE);
        is_listed(&store)?.then_some(store).ok_or_else(|| self.refusal("holds no store"))
    }

    /// Has `fill` write the store, unless the folder holds anything. Its draft has a name of its own, which keeps
    /// a node from starting empty where a restore was cut short.
    pub(crate) fn restore<T, E: From<io::Error> + From<StoreError>>(
        &self,
        fill: impl FnOnce(&Path) -> Result<T, E>,
    ) -> Result<T, E> {
        if let Some(other) = self.contents()?.iter().find(|&name| name != RESTORE_DRAFT) {
            let what = if other == STORE { "a store".into() } else { format!("\"{}\"", other.display()) };
            return Err(self.refusal(&format!("holds {what} already; move it aside, or use an empty one")).into());
        }
        let draft = self.path.join(RESTORE_DRAFT);
        let filled =
            fill_and_rename(&draft, &self.path.join(STORE), fill).inspect_err(|_| drop(fs::remove_dir_all(&draft)))?;
        Ok(sync(&self.path).map(|()| filled)?)
    }

    /// Refuses a folder that holds other things and no store.
    fn check_fit_for_node(&self) -> Result<(), StoreError> {
        let names = self.contents()?;
        match names.first() {
            None => Ok(()),
            _ if names.iter().any(|name| name == STORE) => Ok(()),
            Some(other) if other == RESTORE_DRAFT => {
                Err(self.refusal("holds a restore that was cut short; run it again"))
            }
            Some(other) => Err(self.refusal(&format!("holds \"{}\" and no store; use an empty one", other.display()))),
        }
    }

    /// The names that may hold data, in order.
    fn contents(&self) -> io::Result<Vec<OsString>> {
        let mut names = names_in(&self.path)?;
        names.retain(|name| name != DRAFT && name != "lost+found");
        names.sort();
        Ok(names)
    }

    fn refusal(&self, why: &str) -> StoreError {
        failed(format!("the data folder {} {why}", self.path.display()))
    }
}

/// Unless `path` exists, has `fill` write into an empty folder beside it, which is then renamed.
pub(crate) fn create_whole(path: &Path, fill: impl FnOnce(&Path) -> Result<(), StoreError>) -> Result<(), StoreError> {
    if !is_listed(path)? {
        fill_and_rename(&path.with_extension("new"), path, fill)?;
    }
    // Also for one that was here: its creator may have been killed straight after the rename.
    Ok(sync(parent(path))?)
}

fn fill_and_rename<T, E: From<io::Error>>(
    draft: &Path,
    path: &Path,
    fill: impl FnOnce(&Path) -> Result<T, E>,
) -> Result<T, E> {
    if is_listed(draft)? {
        fs::remove_dir_all(draft).cannot("remove", draft)?;
    }
    fs::create_dir(draft).cannot("create", draft)?;
    let filled = fill(draft)?;
    sync(draft)?;
    fs::rename(draft, path).cannot("create", path)?;
    Ok(filled)
}

fn is_listed(path: &Path) -> io::Result<bool> {
    Ok(names_in(parent(path))?.iter().any(|name| Some(&**name) == path.file_name()))
}

fn parent(path: &Path) -> &Path {
    path.parent().expect("it is within a data folder")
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

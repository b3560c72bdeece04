//! Damage to the files of a store that is closed.

use anyhow::{Context, Result};
use fastrand::Rng;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Flips a bit in a WAL file or a snapshot, or cuts one short, and says what it did.
pub(super) fn inflict(data: &Path, rng: &mut Rng) -> Result<String> {
    let path = rng.choice(newest_files(data)?).context("the store has no WAL and no snapshot")?;
    let mut bytes = fs::read(&path)?;
    // The end of a WAL file that is being reused holds nothing, so favour the start.
    let offset = rng.usize(..bytes.len()).min(rng.usize(..bytes.len()));
    let deed = if rng.bool() {
        bytes[offset] ^= 1 << rng.u8(..8);
        "flipped a bit in"
    } else {
        bytes.truncate(offset);
        "cut short"
    };
    fs::write(&path, bytes)?;
    Ok(format!("{deed} {} at byte {offset}", path.strip_prefix(data)?.display()))
}

/// The latest WAL file or snapshot of each folder, of those that are not empty.
fn newest_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let (mut below, mut here) = (Vec::new(), Vec::new());
    for item in fs::read_dir(folder)? {
        let (path, metadata) = item.and_then(|item| Ok((item.path(), item.metadata()?)))?;
        if metadata.is_dir() {
            below.extend(newest_files(&path)?);
        } else if metadata.len() > 0 && path.extension().is_some_and(|it| it == "log" || it == "snapshot") {
            here.push((metadata.modified()?, path));
        }
    }
    below.extend(here.into_iter().max().map(|(_, path)| path));
    below.sort();
    Ok(below)
}

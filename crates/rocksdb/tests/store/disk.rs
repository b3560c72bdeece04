//! A small ext4 file system of a test's own, whose power can be cut.

use regnal_loop_disk::LoopDisk;
use std::{
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::Path,
    thread,
};
use tempfile::TempDir;

pub(crate) struct Disk {
    disk: LoopDisk,
    _folder: TempDir,
}

impl Disk {
    /// `None`, with a notice that the test is skipped, unless this is root on a machine with loop devices.
    pub(crate) fn new(mebibytes: u64) -> Option<Disk> {
        let folder = tempfile::tempdir().unwrap();
        let is_root = folder.path().metadata().unwrap().uid() == 0;
        if !is_root || !Path::new("/dev/loop-control").exists() {
            // Not `eprintln!`, which a passing test keeps to itself.
            let notice = format!("SKIPPED {}: it needs root and loop devices\n", thread::current().name().unwrap());
            io::stderr().write_all(notice.as_bytes()).unwrap();
            return None;
        }
        Some(Disk { disk: LoopDisk::create(folder.path(), mebibytes).unwrap(), _folder: folder })
    }

    pub(crate) fn path(&self) -> &Path {
        self.disk.path()
    }

    pub(crate) fn cut_power(&self) {
        self.disk.cut_power().unwrap();
    }

    pub(crate) fn restore_power(&self) {
        self.disk.restore_power().unwrap();
    }
}

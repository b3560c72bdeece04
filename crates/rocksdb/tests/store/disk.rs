//! A small ext4 file system of a test's own, whose power can be cut.

use nix::{libc, sys::stat};
use std::{
    fs::{self, File},
    io::{self, Write},
    os::{fd::AsRawFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
    process::Command,
    thread,
};
use tempfile::TempDir;

const EXT4_IOC_SHUTDOWN: u32 = 0x8004_587d;
const FLUSH_NOTHING: u32 = 2;

pub(crate) struct Disk {
    image: PathBuf,
    mount_point: PathBuf,
    _folder: TempDir,
}

fn run(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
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
        let path = folder.path().canonicalize().unwrap();
        let disk = Disk { image: path.join("image"), mount_point: path.join("mount"), _folder: folder };
        File::create(&disk.image).unwrap().set_len(mebibytes << 20).unwrap();
        fs::create_dir(&disk.mount_point).unwrap();
        run(Command::new("mkfs.ext4").args(["-q", "-b", "4096", "-m", "0"]).arg(&disk.image));
        disk.mount();
        Some(disk)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.mount_point
    }

    /// From here on nothing reaches the disk, and what was not synced is lost.
    pub(crate) fn cut_power(&self) {
        let root = File::open(&self.mount_point).unwrap();
        // On any other folder, this would shut down the machine's own disk.
        let device = root.metadata().unwrap().dev();
        let backing = format!("/sys/dev/block/{}:{}/loop/backing_file", stat::major(device), stat::minor(device));
        assert_eq!(Path::new(fs::read_to_string(backing).unwrap().trim_end()), self.image);
        // SAFETY: the descriptor is open, and the request reads one `u32` through the pointer.
        #[allow(unsafe_code)]
        let status = unsafe { libc::ioctl(root.as_raw_fd(), EXT4_IOC_SHUTDOWN as _, &FLUSH_NOTHING) };
        assert_eq!(status, 0, "{}", io::Error::last_os_error());
    }

    /// Mounts it again. Every file on it must be closed.
    pub(crate) fn restore_power(&self) {
        // A process that another test is starting holds copies of our descriptors for a moment.
        let unmount = || Command::new("umount").arg(&self.mount_point).output().unwrap().status.success();
        crate::support::wait_until("the disk unmounts", unmount);
        self.mount();
    }

    fn mount(&self) {
        run(Command::new("mount").args(["-o", "loop"]).arg(&self.image).arg(&self.mount_point));
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        drop(Command::new("umount").arg("--lazy").arg(&self.mount_point).status());
    }
}

//! A small ext4 file system of a test's own, which can lose power, hang and fill up. It needs root on Linux.

use nix::{libc, sys::stat};
use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read},
    os::{fd::AsRawFd, unix::fs::MetadataExt, unix::process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

const EXT4_IOC_SHUTDOWN: u32 = 0x8004_587d;
const FLUSH_NOTHING: u32 = 2;
const BALLAST: &str = "ballast";
const UNMOUNT_PATIENCE: Duration = Duration::from_secs(30);

/// An image file, mounted through a loop device. Dropping it unmounts it.
#[derive(Debug)]
pub struct LoopDisk {
    image: PathBuf,
    mount_point: PathBuf,
}

/// Every write to a disk waits until this is dropped, or until this process ends, even by `kill -9`.
#[derive(Debug)]
pub struct Hang(Child);

/// Runs a command to its end, and gives what it printed. A failure names the command and quotes its complaint.
pub fn run(command: &mut Command) -> io::Result<String> {
    let output = command.output().map_err(|error| io::Error::new(error.kind(), format!("{command:?}: {error}")))?;
    if output.status.success() {
        Ok(String::from_utf8_lossy(&output.stdout).into())
    } else {
        Err(io::Error::other(format!("{command:?}: {}", String::from_utf8_lossy(&output.stderr).trim_end())))
    }
}

impl LoopDisk {
    /// Makes `image` and `mount` in `folder`, where neither may exist.
    pub fn create(folder: &Path, mebibytes: u64) -> io::Result<LoopDisk> {
        let folder = folder.canonicalize()?;
        let (image, mount_point) = (folder.join("image"), folder.join("mount"));
        File::create_new(&image)?.set_len(mebibytes << 20)?;
        fs::create_dir(&mount_point)?;
        run(Command::new("mkfs.ext4").args(["-q", "-b", "4096", "-m", "0"]).arg(&image))?;
        let disk = LoopDisk { image, mount_point };
        disk.mount()?;
        Ok(disk)
    }

    /// Where it is mounted.
    pub fn path(&self) -> &Path {
        &self.mount_point
    }

    /// From here on nothing reaches the disk, and what was not synced is lost.
    pub fn cut_power(&self) -> io::Result<()> {
        let root = self.own_root()?;
        // SAFETY: the descriptor is open, and the request reads one `u32` through the pointer.
        #[allow(unsafe_code)]
        let status = unsafe { libc::ioctl(root.as_raw_fd(), EXT4_IOC_SHUTDOWN as _, &FLUSH_NOTHING) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    /// Mounts it again. Every file on it must be closed.
    pub fn restore_power(&self) -> io::Result<()> {
        let deadline = Instant::now() + UNMOUNT_PATIENCE;
        // A process that another thread is starting holds copies of our descriptors for a moment.
        while let Err(error) = run(Command::new("umount").arg(&self.mount_point)) {
            if Instant::now() > deadline {
                return Err(error);
            }
            thread::sleep(Duration::from_millis(10));
        }
        self.mount()
    }

    /// Freezes it.
    pub fn hang(&self) -> io::Result<Hang> {
        // A frozen file system outlives its mount, and its writers cannot be killed. So a process of its own thaws
        // it, when our end of its input closes.
        const SCRIPT: &str = "trap '' HUP INT TERM PIPE; fsfreeze -f . || exit; echo; read -r _; fsfreeze -u .";
        let _root = self.own_root()?;
        let mut shell = Command::new("sh");
        shell.args(["-c", SCRIPT]).current_dir(&self.mount_point).process_group(0);
        let mut hang = Hang(shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
        let frozen = hang.0.stdout.take().expect("it is piped").read_exact(&mut [0]);
        frozen.map_err(|_| io::Error::other(format!("fsfreeze failed on {}", self.mount_point.display())))?;
        Ok(hang)
    }

    /// Takes all the space that is free.
    pub fn fill(&self) -> io::Result<()> {
        let (_root, path) = (self.own_root()?, self.mount_point.join(BALLAST));
        let mut ballast = File::options().create(true).append(true).open(&path)?;
        // This fails for want of space, but keeps nearly all of it, which is far quicker than writing.
        Command::new("fallocate").arg(format!("--length={}", self.image.metadata()?.len())).arg(&path).output()?;
        match io::copy(&mut io::repeat(0), &mut ballast).map(drop) {
            Err(error) if error.kind() == ErrorKind::StorageFull => Ok(()),
            other => other,
        }
    }

    /// Gives back what [`fill`](Self::fill) took.
    pub fn make_room(&self) -> io::Result<()> {
        fs::remove_file(self.mount_point.join(BALLAST))?;
        // Freed blocks cannot be used until the journal has committed.
        self.own_root()?.sync_all()
    }

    /// The top folder, if our image is what is mounted there. On any other, a fault would hit the machine's own disk.
    fn own_root(&self) -> io::Result<File> {
        let root = File::open(&self.mount_point)?;
        let device = root.metadata()?.dev();
        let backing = format!("/sys/dev/block/{}:{}/loop/backing_file", stat::major(device), stat::minor(device));
        if fs::read_to_string(backing).is_ok_and(|backing| Path::new(backing.trim_end()) == self.image) {
            Ok(root)
        } else {
            Err(io::Error::other(format!("{} is not the mount that was made there", self.mount_point.display())))
        }
    }

    fn mount(&self) -> io::Result<()> {
        run(Command::new("mount").args(["-o", "loop"]).arg(&self.image).arg(&self.mount_point)).map(drop)
    }
}

impl Drop for LoopDisk {
    fn drop(&mut self) {
        drop(Command::new("umount").arg("--lazy").arg(&self.mount_point).output());
    }
}

impl Drop for Hang {
    fn drop(&mut self) {
        // Waiting closes its input first.
        drop(self.0.wait());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_is_not_the_images_mount_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let disk = LoopDisk { image: folder.path().join("image"), mount_point: folder.path().into() };
        assert!(disk.own_root().unwrap_err().to_string().contains("is not the mount"));
    }
}

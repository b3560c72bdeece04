//! Namespaces without names, which the kernel removes when the run's last process ends, however that comes about.

pub(super) use calls::*;

#[cfg(target_os = "linux")]
mod calls {
    use nix::mount::{MsFlags, mount};
    use nix::sched::{CloneFlags, unshare};
    use std::{fs::File, io};

    /// Mounts that this thread makes from now on, or the threads and processes that it starts, are theirs alone.
    pub(crate) fn enter_own_mounts() -> io::Result<()> {
        unshare(CloneFlags::CLONE_NEWNS)?;
        Ok(mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>)?)
    }

    /// Moves this thread into an empty network, which lasts at least as long as the file is open.
    pub(crate) fn enter_own_network() -> io::Result<File> {
        unshare(CloneFlags::CLONE_NEWNET)?;
        File::open("/proc/thread-self/ns/net")
    }
}

#[cfg(not(target_os = "linux"))]
mod calls {
    use std::{fs::File, io};

    pub(crate) fn enter_own_mounts() -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn enter_own_network() -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

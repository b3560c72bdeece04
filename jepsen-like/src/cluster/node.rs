//! One place in the cluster: its folder or disk, its log, and the process that runs there.

use super::{Network, Slot, process::Process};
use crate::logs::{self, Life};
use crate::node::Exit;
use anyhow::{Context, Result};
use nix::sys::signal::{SIGCONT, SIGKILL, SIGSTOP};
use regnal_loop_disk::{Hang, LoopDisk};
use std::path::{Path, PathBuf};
use std::{fs, fs::File, io, os::unix::process::ExitStatusExt, process::Command, sync::Arc, time::Duration};
use tokio::time::Instant;

const DISK_MEBIBYTES: u64 = 256;

/// A node stopped, and no fault excuses it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Died(String);

/// The fields are dropped in order: a process on a hung disk cannot be killed, nor a disk in use unmounted.
#[derive(Debug)]
pub(crate) struct Node {
    pub(crate) hang: Option<Hang>,
    process: Option<Process>,
    disk: Option<Arc<LoopDisk>>,
    slot: Slot,
    home: PathBuf,
    log: PathBuf,
    pub(crate) is_paused: bool,
    /// How it may stop by itself, given what was done to it.
    pub(crate) excuse: Option<Exit>,
    pub(crate) power_restored_at: Option<Instant>,
}

impl Node {
    pub(super) fn create(slot: Slot, data: &Path, out: &Path, has_disk: bool) -> Result<Node> {
        let (folder, log) = (data.join(slot.to_string()), logs::path(out, slot));
        fs::create_dir(&folder)?;
        File::create(&log).with_context(|| format!("cannot create {}", log.display()))?;
        let disk = has_disk.then(|| LoopDisk::create(&folder, DISK_MEBIBYTES).map(Arc::new)).transpose()?;
        let home = disk.as_ref().map_or(folder, |disk| disk.path().into());
        let (hang, process, excuse, power_restored_at) = (None, None, None, None);
        Ok(Node { hang, process, disk, slot, home, log, is_paused: false, excuse, power_restored_at })
    }

    pub(crate) fn data(&self) -> PathBuf {
        self.home.join("data")
    }

    pub(crate) fn is_running(&self) -> bool {
        self.process.is_some()
    }

    pub(super) fn spawn(&mut self, command: Command, network: &Arc<Network>) -> Result<()> {
        self.note(Life::Started, "started")?;
        self.process = Some(Process::spawn(command, File::options().append(true).open(&self.log)?, network)?);
        Ok(())
    }

    pub(crate) fn set_paused(&mut self, is_paused: bool) -> Result<()> {
        self.process()?.signal(if is_paused { SIGSTOP } else { SIGCONT })?;
        self.is_paused = is_paused;
        if is_paused { self.note(Life::Paused, "paused") } else { self.note(Life::Resumed, "resumed") }
    }

    /// From here on it runs no more of its own code, though a write that it has begun may go on.
    pub(crate) fn begin_kill(&mut self) -> Result<()> {
        self.process()?.signal(SIGKILL)
    }

    /// Waits until the process is gone, and its files are closed.
    pub(crate) async fn finish_kill(&mut self, why: &str) -> Result<()> {
        while let Some(process) = &mut self.process {
            match process.exit_status()? {
                Some(status) if status.signal() == Some(SIGKILL as i32) => self.process = None,
                Some(_) => drop(self.reap()?),
                None => tokio::time::sleep(Duration::from_millis(2)).await,
            }
        }
        self.note(Life::Down, why)
    }

    /// If it has just stopped by itself, how. Without an excuse, that is an error.
    pub(super) fn reap(&mut self) -> Result<Option<Exit>> {
        let Some(status) = self.process.as_mut().map(Process::exit_status).transpose()?.flatten() else {
            return Ok(None);
        };
        self.process = None;
        let last_words = logs::last_words(&self.log)?;
        self.note(Life::Down, &format!("stopped by itself with {status}"))?;
        match self.excuse.take().filter(|&excuse| status.code() == Some(excuse as i32)) {
            Some(exit) => Ok(Some(exit)),
            None => Err(Died(format!("{} stopped with {status}: {last_words}", self.slot)).into()),
        }
    }

    /// What an operator does with a store that is refused or retired. Only the latest is kept.
    pub(crate) fn move_store_aside(&self) -> Result<()> {
        let aside = self.home.join("aside");
        if aside.exists() {
            fs::remove_dir_all(&aside)?;
        }
        fs::rename(self.data(), aside)?;
        self.note(Life::Down, "store moved aside")
    }

    /// Does something slow to its disk, without holding up the clients.
    pub(crate) async fn on_disk<T: Send + 'static>(&self, job: fn(&LoopDisk) -> io::Result<T>) -> Result<T> {
        let disk = self.disk.clone().context("the node has no disk of its own")?;
        Ok(tokio::task::spawn_blocking(move || job(&disk)).await??)
    }

    fn process(&self) -> Result<&Process> {
        self.process.as_ref().with_context(|| format!("{} is not running", self.slot))
    }

    fn note(&self, life: Life, message: &str) -> Result<()> {
        Ok(logs::append(&self.log, life, message)?)
    }
}

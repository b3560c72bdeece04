//! `lock`: holds a lock until a signal comes, or for as long as a command runs.

use crate::bytes;
use bytes::Bytes;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use regnal::cli::{self, ClientArgs, Failure};
use regnal::{Client, StopSignals};
use regnal_kv::{Guard, Kv, Lock, LockError};
use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal, Write};
use std::os::unix::{ffi::OsStrExt, process::ExitStatusExt};
use std::{pin::pin, process::ExitCode, time::Duration};
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout_at};

pub(crate) const LOCK_VARIABLE: &str = "REGNAL_LOCK";
pub(crate) const TOKEN_VARIABLE: &str = "REGNAL_LOCK_TOKEN";
/// A shorter one would not outlast an election.
const SHORTEST_LEASE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The lock's name
    #[arg(value_parser = bytes(), allow_negative_numbers = true)]
    name: Bytes,
    /// How long the lock outlives a holder that has gone silent
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_lease)]
    lease: Duration,
    /// How long to wait for other holders (default: for ever)
    #[arg(long, value_name = "DURATION", value_parser = cli::parse_duration)]
    wait: Option<Duration>,
    #[command(flatten)]
    cluster: ClientArgs,
    /// A program and its arguments, run with no shell. It gets REGNAL_LOCK and REGNAL_LOCK_TOKEN, is stopped if the
    /// lease cannot be renewed, and otherwise gives the exit status
    #[arg(last = true)]
    command: Vec<OsString>,
}

fn parse_lease(text: &str) -> Result<Duration, String> {
    Some(cli::parse_duration(text)?).filter(|&lease| lease >= SHORTEST_LEASE).ok_or("it must be at least 1s".into())
}

impl Args {
    pub(crate) async fn run(self) -> Result<ExitCode, Failure> {
        let claim = async |client: &Client<Kv>| {
            let mut signals = StopSignals::catch()?;
            let mut lock = Lock::join(client, self.name.clone(), self.lease).await.map_err(Failure::new)?;
            let result = self.hold(&mut lock, &mut signals).await;
            // The claim lapses by itself at that time.
            let released = timeout_at(lock.safe_until(), lock.release()).await;
            if result.is_ok() && !matches!(released, Ok(Ok(()))) {
                let _ = writeln!(io::stderr(), "warning: the lock was not released, and is left to lapse");
            }
            result
        };
        self.cluster.with_client(claim).await
    }

    async fn hold(&self, lock: &mut Lock, signals: &mut StopSignals) -> Result<ExitCode, Failure> {
        let guard = tokio::select! {
            biased;
            granted = lock.granted() => granted.map_err(Failure::new)?,
            () = sleep(self.wait.unwrap_or(Duration::MAX)) => return Err(Failure::new("the lock is still held")),
            () = signals.next() => return Err(Failure::new("interrupted while waiting for the lock")),
        };
        let Some((program, arguments)) = self.command.split_first() else {
            cli::print(guard.token).map_err(Failure::new)?;
            return tokio::select! {
                lost = lock.keep() => Err(Failure::new(lost)),
                () = signals.next() => Ok(ExitCode::SUCCESS),
            };
        };
        let mut job = Job::start(program, arguments, &guard)?;
        let ended = job.attend(lock.keep(), signals).await;
        if ended.is_err() {
            job.signal(Signal::SIGTERM);
            let _ = timeout_at(lock.safe_until(), job.child.wait()).await;
            job.signal(Signal::SIGKILL);
            job.child.wait().await?;
        }
        ended
    }
}

struct Job {
    child: Child,
    /// Its process group, if it has one of its own.
    group: Option<Pid>,
}

impl Job {
    fn start(program: &OsStr, arguments: &[OsString], guard: &Guard) -> Result<Job, Failure> {
        let mut command = Command::new(program);
        command.args(arguments).env(LOCK_VARIABLE, OsStr::from_bytes(&guard.lock));
        command.env(TOKEN_VARIABLE, guard.token.to_string());
        // In a group of its own, its children can be stopped with it. But only the foreground may read a terminal.
        let is_apart = !io::stdin().is_terminal();
        if is_apart {
            command.process_group(0);
        }
        let child =
            command.spawn().map_err(|error| Failure::new(format!("cannot run {}: {error}", program.display())))?;
        let group = child.id().filter(|_| is_apart).map(|id| Pid::from_raw(-id.cast_signed()));
        Ok(Job { child, group })
    }

    fn signal(&self, signal: Signal) {
        if let Some(target) = self.group.or(self.child.id().map(|id| Pid::from_raw(id.cast_signed()))) {
            // This fails only if it has ended.
            let _ = kill(target, signal);
        }
    }

    /// Waits for it to end, unless the lock is `lost` first. A first signal asks it to end, and a second makes it.
    async fn attend(
        &mut self,
        lost: impl Future<Output = LockError>,
        signals: &mut StopSignals,
    ) -> Result<ExitCode, Failure> {
        let (mut lost, mut next_signal) = (pin!(lost), Signal::SIGTERM);
        loop {
            tokio::select! {
                // After a pause both may be ready, and the command may then have run without the lock.
                biased;
                lost = &mut lost => return Err(Failure::new(format!("{lost}, so the command was stopped"))),
                status = self.child.wait() => {
                    let status = status?;
                    return Ok(ExitCode::from(status.code().or(status.signal().map(|it| 128 + it)).unwrap_or(1) as u8));
                }
                () = signals.next() => self.signal(std::mem::replace(&mut next_signal, Signal::SIGKILL)),
            }
        }
    }
}

//! A node's process, which never outlives this handle.

use super::Network;
use anyhow::{Context, Result};
use nix::{sys::signal, unistd::Pid};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::{fs::File, io, os::unix::process::CommandExt, sync::Arc};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::task::JoinSet;

#[derive(Debug)]
pub(super) struct Process {
    child: Child,
    pipes: JoinSet<io::Result<()>>,
}

impl Process {
    pub(super) fn spawn(mut command: Command, log: File, network: &Arc<Network>) -> Result<Process> {
        // In a group of its own, so that Ctrl-C reaches the harness alone.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log);
        let child = command.spawn().with_context(|| format!("cannot start {command:?}"))?;
        let mut process = Process { child, pipes: JoinSet::new() };
        let input = ChildStdin::from_std(process.child.stdin.take().expect("it is piped"))?;
        let output = ChildStdout::from_std(process.child.stdout.take().expect("it is piped"))?;
        process.pipes.spawn(send_rules(input, network.clone()));
        process.pipes.spawn(count_harm(output, network.clone()));
        Ok(process)
    }

    /// Until [`exit_status`](Self::exit_status) has given a status, the id cannot be another process's.
    pub(super) fn signal(&self, signal: signal::Signal) -> Result<()> {
        Ok(signal::kill(Pid::from_raw(self.child.id().try_into()?), signal)?)
    }

    pub(super) fn exit_status(&mut self) -> io::Result<Option<ExitStatus>> {
        self.child.try_wait()
    }
}

async fn send_rules(mut input: ChildStdin, network: Arc<Network>) -> io::Result<()> {
    let mut rules = network.watch_rules();
    loop {
        let line = serde_json::to_string(&*rules.borrow_and_update())? + "\n";
        input.write_all(line.as_bytes()).await?;
        rules.changed().await.map_err(io::Error::other)?;
    }
}

async fn count_harm(output: ChildStdout, network: Arc<Network>) -> io::Result<()> {
    let mut lines = BufReader::new(output).lines();
    while let Some(line) = lines.next_line().await? {
        // A user's machine may print other things.
        network.count_harm(line.parse().unwrap_or(0));
    }
    Ok(())
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}

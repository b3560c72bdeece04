use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use regnal::{Client, ClientOptions};
use regnal_counter::Processes;
use regnal_kv::Kv;
use std::{ffi::OsStr, process::Stdio, time::Duration};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdout, Command};

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_regnal-kv");
pub(crate) const THREE: [&str; 3] = ["a", "b", "c"];
/// Only a failure takes this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) async fn cluster(names: &[&str]) -> Processes {
    let mut nodes = Processes::start_all(PROGRAM, names).unwrap();
    nodes.leader().await.unwrap();
    nodes
}

pub(crate) fn client(endpoints: &str) -> Client<Kv> {
    Client::with_options(endpoints.parse().unwrap(), ClientOptions { timeout: PATIENCE, ..ClientOptions::default() })
}

pub(crate) async fn patiently<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.expect("it never came")
}

/// A client command that is running.
pub(crate) struct Running {
    child: Child,
    stdout: BufReader<ChildStdout>,
    stderr: BufReader<ChildStderr>,
}

/// How it ended, and what it printed that had not been read.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

pub(crate) fn spawn(nodes: &Processes, arguments: &[impl AsRef<OsStr>]) -> Running {
    let mut command = Command::from(nodes.command());
    command.args(arguments).env("REGNAL_ENDPOINTS", nodes.peers()).env("REGNAL_TIMEOUT", "60s").env("KV", PROGRAM);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().unwrap();
    Running {
        stdout: BufReader::new(child.stdout.take().unwrap()),
        stderr: BufReader::new(child.stderr.take().unwrap()),
        child,
    }
}

/// Runs a command whose arguments have no spaces in them.
pub(crate) async fn call(nodes: &Processes, line: &str) -> Ran {
    spawn(nodes, &line.split(' ').collect::<Vec<_>>()).end().await
}

async fn next_line(from: &mut BufReader<impl AsyncRead + Unpin>) -> String {
    patiently(from.lines().next_line()).await.unwrap().expect("it printed no more")
}

impl Running {
    pub(crate) async fn line(&mut self) -> String {
        next_line(&mut self.stdout).await
    }

    pub(crate) async fn remark(&mut self) -> String {
        next_line(&mut self.stderr).await
    }

    pub(crate) async fn feed(mut self, input: &[u8]) -> Running {
        self.child.stdin.take().unwrap().write_all(input).await.unwrap();
        self
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().unwrap().cast_signed()), signal).unwrap();
    }

    /// Waits until it has ended, and so has everything that shares its output.
    pub(crate) async fn end(mut self) -> Ran {
        let (mut stdout, mut stderr) = (Vec::new(), String::new());
        let output =
            async { tokio::try_join!(self.stdout.read_to_end(&mut stdout), self.stderr.read_to_string(&mut stderr)) };
        patiently(output).await.unwrap();
        Ran { status: self.child.wait().await.unwrap().code(), stdout, stderr }
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn printed(&self, output: impl AsRef<[u8]>) {
        let printed = self.stdout.escape_ascii().to_string();
        assert_eq!((self.status, printed, &*self.stderr), (Some(0), output.as_ref().escape_ascii().to_string(), ""));
    }

    #[track_caller]
    pub(crate) fn failed(&self, status: i32, why: &str) {
        assert!(self.status == Some(status) && self.stdout.is_empty() && self.stderr.contains(why), "{self:?}");
    }
}

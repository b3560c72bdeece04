use regnal::{Client, ClientOptions};
use regnal_counter::{Counter, Processes};
use std::{process::Command, time::Duration};

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_regnal-counter");
pub(crate) const THREE: [&str; 3] = ["a", "b", "c"];
/// Only a failure takes this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) async fn cluster(names: &[&str]) -> Processes {
    let mut nodes = Processes::start_all(PROGRAM, names).unwrap();
    nodes.leader().await.unwrap();
    nodes
}

pub(crate) fn client(endpoints: &str, timeout: Duration) -> Client<Counter> {
    Client::with_options(endpoints.parse().unwrap(), ClientOptions { timeout, ..ClientOptions::default() })
}

/// How a command ended.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    #[track_caller]
    pub(crate) fn printed(&self, line: &str) {
        assert_eq!((self.status, &*self.stdout, &*self.stderr), (Some(0), &*format!("{line}\n"), ""));
    }

    #[track_caller]
    pub(crate) fn failed(&self, status: i32, why: &str) {
        assert!(self.status == Some(status) && self.stdout.is_empty() && self.stderr.contains(why), "{self:?}");
        assert!(!self.stderr.contains('\x1b'), "there is colour in a pipe: {self:?}");
    }
}

pub(crate) async fn run(command: Command) -> Ran {
    let mut command = tokio::process::Command::from(command);
    let output = tokio::time::timeout(PATIENCE, command.kill_on_drop(true).output()).await.unwrap().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// Runs a client command against every node.
pub(crate) async fn call(nodes: &Processes, arguments: &[&str]) -> Ran {
    let mut command = nodes.command();
    command.args(arguments).args(["--endpoints", &nodes.peers()]);
    run(command).await
}

/// Runs a node that is expected to end by itself, in the folder that `nodes` has for `folder`.
pub(crate) async fn serve(nodes: &Processes, name: &str, folder: &str, peers: &str) -> Ran {
    let mut command = nodes.command();
    command.args(["serve", "--name", name, "--peers", peers, "--data"]).arg(nodes.data(folder));
    run(command).await
}

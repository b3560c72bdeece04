use regnal::store::MemoryStore;
use regnal::{Config, Context, Node, Postcard, Role, StateMachine, Status, Whole};
use serde_json::Value;
use std::{collections::BTreeMap, net::Ipv4Addr, time::Duration};
use tokio::{net::TcpSocket, process::Command};

/// Only a failure takes this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

/// A machine that the command has never heard of, with a name that a terminal would act on.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct Idle;

impl StateMachine for Idle {
    const NAME: &str = "idle\u{1b}[2J\u{9b}2J";
    type Command = ();
    type Reply = ();
    type Query = ();
    type Answer = ();
    type Codec = Postcard;
    type Snapshot = Whole;

    fn apply(&mut self, _: &Context, (): ()) {}

    fn query(&self, (): ()) {}
}

#[derive(Default)]
pub(crate) struct Cluster {
    /// Bound and not listening, so that a port stays ours while its node is down.
    ports: BTreeMap<&'static str, TcpSocket>,
    stores: BTreeMap<&'static str, MemoryStore>,
    pub(crate) nodes: BTreeMap<&'static str, Node<Idle>>,
}

impl Cluster {
    /// Voters that all follow the first.
    pub(crate) async fn of(names: &[&'static str]) -> Cluster {
        let mut cluster = Cluster::default();
        names.iter().for_each(|name| cluster.reserve(name));
        for name in names {
            cluster.start(name).await;
        }
        cluster.nodes[names[0]].transfer_leadership(names[0]).await.unwrap();
        for name in names {
            cluster
                .wait(name, |status| status.leader.is_some() && matches!(status.role, Role::Leader | Role::Follower))
                .await;
        }
        cluster
    }

    pub(crate) fn reserve(&mut self, name: &'static str) {
        self.ports.insert(name, bound(0));
    }

    pub(crate) fn address(&self, name: &str) -> String {
        self.ports[name].local_addr().unwrap().to_string()
    }

    pub(crate) fn peer(&self, name: &str) -> String {
        format!("{name}={}", self.address(name))
    }

    pub(crate) fn peers(&self) -> String {
        self.ports.keys().map(|name| self.peer(name)).collect::<Vec<_>>().join(",")
    }

    pub(crate) async fn start(&mut self, name: &'static str) {
        let mut config = Config::new(name, "", &self.peers()).unwrap();
        // Long, so that a busy machine does not move the leader.
        (config.election_timeout, config.call_timeout) = (Some(Duration::from_secs(1)), Some(PATIENCE));
        let listener = bound(self.ports[name].local_addr().unwrap().port()).listen(64).unwrap().into_std().unwrap();
        let builder = regnal::builder(config).listener(listener).store(self.stores.entry(name).or_default().clone());
        self.nodes.insert(name, builder.start(Idle).await.unwrap());
    }

    pub(crate) async fn stop(&mut self, name: &str) {
        self.nodes.remove(name).unwrap().abort().await.unwrap();
    }

    pub(crate) async fn wait(&self, name: &str, condition: impl FnMut(&Status) -> bool) {
        let mut status = self.nodes[name].watch_status();
        tokio::time::timeout(PATIENCE, status.wait_for(condition)).await.unwrap().unwrap();
    }

    /// Runs `regnal` with the words of `line`, against every node.
    pub(crate) async fn run(&self, line: &str) -> Ran {
        run(line, &self.peers()).await
    }

    /// Such as `a voter, b learner`.
    pub(crate) async fn members(&self) -> String {
        let list = self.run("member list --json").await.json();
        let member = |it: &Value| format!("{} {}", it["name"].as_str().unwrap(), it["standing"].as_str().unwrap());
        list.iter().map(member).collect::<Vec<_>>().join(", ")
    }
}

pub(crate) fn bound(port: u16) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseport(true).unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, port).into()).unwrap();
    socket
}

pub(crate) fn command(line: &str, endpoints: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_regnal"));
    command.args(line.split(' ')).args(["--endpoints", endpoints]).env("REGNAL_TIMEOUT", "20s").kill_on_drop(true);
    command
}

pub(crate) async fn run(line: &str, endpoints: &str) -> Ran {
    ran(command(line, endpoints)).await
}

pub(crate) async fn ran(mut command: Command) -> Ran {
    let output = tokio::time::timeout(PATIENCE, command.output()).await.unwrap().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let ran = Ran { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) };
    assert!(!(ran.stdout.clone() + &ran.stderr).contains(|c: char| c.is_control() && c != '\n'), "{ran:?}");
    ran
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
    pub(crate) fn printed(&self, text: &str) {
        assert!(self.status == Some(0) && self.stdout.contains(text), "{self:?}");
    }

    #[track_caller]
    pub(crate) fn failed(&self, status: i32, why: &str) {
        assert!(self.status == Some(status) && self.stderr.contains(why), "{self:?}");
    }

    /// A timeout that meets an attempt on its way leaves the outcome unknown.
    #[track_caller]
    pub(crate) fn timed_out(&self, why: &str) {
        self.failed(if self.stderr.contains("outcome unknown") { 3 } else { 1 }, why);
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Vec<Value> {
        self.printed("[");
        serde_json::from_str(&self.stdout).unwrap()
    }
}

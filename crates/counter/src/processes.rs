//! A cluster of real processes on this machine, for the demo, tests and benchmarks.

use nix::{sys::signal, unistd::Pid};
use regnal::{Role, Status, cli::Failure, grpc::fetch_status};
use std::ffi::OsStr;
use std::io::Write;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::{collections::BTreeMap, env, fs, io, net::Ipv4Addr, path::PathBuf, time::Duration};
use tempfile::TempDir;
use tokio::net::TcpSocket;

/// How long anything is waited for. Only a failure takes this long.
const PATIENCE: Duration = Duration::from_secs(30);
const POLL_PAUSE: Duration = Duration::from_millis(5);

/// Nodes of any program that takes `serve --name --data --peers`, on free loopback ports and in a temporary folder.
/// Dropping it kills them and removes the folder.
///
/// Its methods panic on a name that it does not have.
#[derive(Debug)]
pub struct Processes {
    program: PathBuf,
    flags: Vec<String>,
    variables: Vec<(String, String)>,
    nodes: BTreeMap<String, Slot>,
    folder: TempDir,
}

#[derive(Debug)]
struct Slot {
    address: String,
    /// Bound and not listening. Linux lets the node bind beside it, and gives its port to nobody else meanwhile.
    _reservation: Option<TcpSocket>,
    child: Option<Child>,
}

/// Tries `probe` until it gives something. After 30 s it fails, saying `what` it waited for.
pub async fn wait_until<T>(what: &str, probe: impl AsyncFnMut() -> Option<T>) -> Result<T, Failure> {
    wait_within(PATIENCE, what, probe).await
}

/// Like [`wait_until`], for something that may take as long as `patience`.
pub async fn wait_within<T>(
    patience: Duration,
    what: &str,
    mut probe: impl AsyncFnMut() -> Option<T>,
) -> Result<T, Failure> {
    let poll = async {
        loop {
            match probe().await {
                Some(found) => return found,
                None => tokio::time::sleep(POLL_PAUSE).await,
            }
        }
    };
    tokio::time::timeout(patience, poll).await.map_err(|_| Failure::new(format!("waited {patience:?} for {what}")))
}

impl Processes {
    /// Finds ports for `names`, and starts nothing.
    pub fn new(program: impl Into<PathBuf>, names: &[&str]) -> io::Result<Processes> {
        let folder = tempfile::Builder::new().prefix("regnal-").tempdir()?;
        let mut processes = Processes {
            program: program.into(),
            flags: Vec::new(),
            variables: Vec::new(),
            nodes: BTreeMap::new(),
            folder,
        };
        names.iter().try_for_each(|name| processes.reserve(name))?;
        Ok(processes)
    }

    /// Starts a node for each of `names`, and does not wait for them.
    pub fn start_all(program: impl Into<PathBuf>, names: &[&str]) -> io::Result<Processes> {
        let mut processes = Processes::new(program, names)?;
        names.iter().try_for_each(|name| processes.start(name))?;
        Ok(processes)
    }

    /// Gives `flags` to every node that starts from now on.
    pub fn add_flags(&mut self, flags: &[&str]) {
        self.flags.extend(flags.iter().map(|flag| flag.to_string()));
    }

    /// Sets an environment variable for every process that starts from now on.
    pub fn set_variable(&mut self, variable: &str, value: &str) {
        self.variables.push((variable.into(), value.into()));
    }

    /// Finds a port for one more name, which is in the peer list of every node that starts from now on.
    pub fn reserve(&mut self, name: &str) -> io::Result<()> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let address = socket.local_addr()?.to_string();
        let _reservation = cfg!(target_os = "linux").then_some(socket);
        self.nodes.insert(name.into(), Slot { address, _reservation, child: None });
        Ok(())
    }

    /// Where a node listens.
    pub fn address(&self, name: &str) -> &str {
        &self.nodes[name].address
    }

    /// The id of a node's process, while it runs.
    pub fn process_id(&self, name: &str) -> Option<u32> {
        self.nodes[name].child.as_ref().map(Child::id)
    }

    /// The peer list, which also serves as a list of endpoints.
    pub fn peers(&self) -> String {
        self.nodes.iter().map(|(name, slot)| format!("{name}={}", slot.address)).collect::<Vec<_>>().join(",")
    }

    /// A node's data folder.
    pub fn data(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// What a node has logged since it last started.
    pub fn log(&self, name: &str) -> String {
        fs::read_to_string(self.log_file(name)).unwrap_or_default()
    }

    /// The program, with no arguments and none of the settings in this process's environment.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        for (variable, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"REGNAL_")) {
            command.env_remove(variable);
        }
        command.env_remove("RUST_LOG").envs(self.variables.iter().cloned()).stdin(Stdio::null());
        command
    }

    /// Starts a node, in place of any that runs under that name.
    pub fn start(&mut self, name: &str) -> io::Result<()> {
        self.start_with(name, &[])
    }

    /// Like [`start`](Self::start), with more `flags` for this run.
    pub fn start_with(&mut self, name: &str, flags: &[&str]) -> io::Result<()> {
        let mut command = self.command();
        command.args(["serve", "--name", name, "--peers", &self.peers(), "--data"]).arg(self.data(name));
        self.spawn(name, command.args(&self.flags).args(flags))
    }

    /// Starts a node with these `arguments` alone, for a program that has no `serve`.
    pub fn start_as(&mut self, name: &str, arguments: &[impl AsRef<OsStr>]) -> io::Result<()> {
        self.spawn(name, self.command().args(arguments))
    }

    fn spawn(&mut self, name: &str, command: &mut Command) -> io::Result<()> {
        self.kill(name);
        command.stdin(Stdio::piped()).stderr(fs::File::create(self.log_file(name))?);
        self.slot(name).child = Some(command.spawn()?);
        Ok(())
    }

    /// Writes a line to a node's stdin.
    pub fn tell(&mut self, name: &str, line: &str) -> io::Result<()> {
        let input = self.slot(name).child.as_mut().and_then(|child| child.stdin.as_mut());
        writeln!(input.ok_or_else(|| io::Error::other(format!("{name} is not running")))?, "{line}")
    }

    /// Ends a node with SIGKILL, if it runs.
    pub fn kill(&mut self, name: &str) {
        if let Some(mut child) = self.slot(name).child.take() {
            // These fail only if it has gone already.
            let _ = child.kill().and_then(|()| child.wait());
        }
    }

    /// Kills a node and deletes its data.
    pub fn wipe(&mut self, name: &str) -> io::Result<()> {
        self.kill(name);
        fs::remove_dir_all(self.data(name))
    }

    /// Sends a node SIGTERM, and waits until it has ended.
    pub async fn terminate(&mut self, name: &str) -> Result<ExitStatus, Failure> {
        let child = self.slot(name).child.as_ref().ok_or_else(|| Failure::new(format!("{name} is not running")))?;
        signal::kill(Pid::from_raw(child.id().cast_signed()), signal::SIGTERM).map_err(Failure::new)?;
        self.ended(name).await
    }

    /// Waits until a node has ended by itself.
    pub async fn ended(&mut self, name: &str) -> Result<ExitStatus, Failure> {
        let child = &mut self.slot(name).child;
        let status = wait_until(&format!("{name} to end"), async || child.as_mut()?.try_wait().ok()?).await?;
        *child = None;
        Ok(status)
    }

    /// Waits until a node has logged `text`.
    pub async fn logged(&self, name: &str, text: &str) -> Result<(), Failure> {
        wait_until(&format!("{name} to log {text:?}"), async || self.log(name).contains(text).then_some(())).await
    }

    /// A node's status now.
    pub async fn status(&self, name: &str) -> Result<Status, Failure> {
        Ok(fetch_status(self.address(name), PATIENCE).await?)
    }

    /// Waits until every node that was started votes, and all have one leader. Gives the leader's status.
    pub async fn leader(&mut self) -> Result<Status, Failure> {
        let probe = async || self.check_running().err().map(Err).or(self.agreed_leader().await.map(Ok));
        wait_until("a leader that every running node follows", probe).await?
    }

    async fn agreed_leader(&self) -> Option<Status> {
        let mut statuses = Vec::new();
        for (name, _) in self.nodes.iter().filter(|(_, slot)| slot.child.is_some()) {
            statuses.push(self.status(name).await.ok()?);
        }
        let leader = statuses.swap_remove(statuses.iter().position(|status| status.role == Role::Leader)?);
        let follows = |it: &Status| it.role == Role::Follower && (it.term, &it.leader) == (leader.term, &leader.leader);
        statuses.iter().all(follows).then_some(leader)
    }

    /// Fails, with its log, if a node that was started has ended by itself.
    pub fn check_running(&mut self) -> Result<(), Failure> {
        let ending = |(name, slot): (&String, &mut Slot)| Some((name.clone(), slot.child.as_mut()?.try_wait().ok()??));
        let Some((name, status)) = self.nodes.iter_mut().find_map(ending) else { return Ok(()) };
        self.kill(&name);
        Err(Failure::new(format!("{name} ended ({status}):\n{}", self.log(&name))))
    }

    fn slot(&mut self, name: &str) -> &mut Slot {
        self.nodes.get_mut(name).unwrap_or_else(|| panic!("there is no node called {name}"))
    }

    fn log_file(&self, name: &str) -> PathBuf {
        self.folder.path().join(format!("{name}.log"))
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        for name in self.nodes.keys().cloned().collect::<Vec<_>>() {
            self.kill(&name);
            if std::thread::panicking() {
                eprintln!("--- the log of {name}\n{}", self.log(&name));
            }
        }
    }
}

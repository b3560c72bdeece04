//! Nodes as child processes on loopback.

use anyhow::{Context, Result, bail};
use regnal::{Status, grpc::fetch_status};
use std::io::Write;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(600);
pub(crate) const MIB: f64 = (1 << 20) as f64;

/// Dropping it kills its processes and removes their data.
pub(crate) struct Cluster {
    program: PathBuf,
    arguments: Vec<String>,
    addresses: Vec<String>,
    processes: Vec<Option<Process>>,
    folder: TempDir,
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

pub(crate) fn name(node: usize) -> String {
    format!("n{node}")
}

/// Polls until `probe` gives something.
pub(crate) async fn wait_for<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> Result<T> {
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        if let Some(found) = probe().await {
            return Ok(found);
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    bail!("gave up waiting for {what}")
}

impl Cluster {
    /// Reserves addresses for nodes that are run as `PROGRAM serve ARGUMENTS`, with `program` beside this one.
    pub(crate) fn plan(program: &str, arguments: &[&str], nodes: usize) -> Result<Cluster> {
        let mut cluster = Cluster {
            program: env::current_exe()?.with_file_name(program),
            arguments: arguments.iter().map(|argument| argument.to_string()).collect(),
            addresses: Vec::new(),
            processes: Vec::new(),
            folder: tempfile::Builder::new().prefix("regnal-bench-").tempdir()?,
        };
        while cluster.addresses.len() < nodes {
            cluster.plan_another()?;
        }
        Ok(cluster)
    }

    /// Plans and starts a cluster, and waits until its first node leads.
    pub(crate) async fn found(program: &str, arguments: &[&str], nodes: usize) -> Result<Cluster> {
        let mut cluster = Cluster::plan(program, arguments, nodes)?;
        (0..nodes).try_for_each(|node| cluster.start(node))?;
        cluster.make_leader(0).await?;
        Ok(cluster)
    }

    pub(crate) async fn make_leader(&self, node: usize) -> Result<()> {
        let admin = regnal::Client::<regnal::AnyMachine>::new(&self.endpoints())?.with_timeout(Duration::from_secs(30));
        Ok(admin.transfer_leadership(&name(node)).await?)
    }

    pub(crate) fn plan_another(&mut self) -> Result<usize> {
        let mut address = None;
        while address.as_ref().is_none_or(|address| self.addresses.contains(address)) {
            address = Some(TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string());
        }
        self.addresses.extend(address);
        self.processes.push(None);
        Ok(self.addresses.len() - 1)
    }

    pub(crate) fn address(&self, node: usize) -> &str {
        &self.addresses[node]
    }

    pub(crate) fn endpoints(&self) -> String {
        self.addresses.join(",")
    }

    pub(crate) fn peers(&self) -> String {
        let peers = self.addresses.iter().enumerate().map(|(node, address)| format!("{}={address}", name(node)));
        peers.collect::<Vec<_>>().join(",")
    }

    pub(crate) fn data(&self, node: usize) -> PathBuf {
        self.folder.path().join(name(node))
    }

    fn log_path(&self, node: usize) -> PathBuf {
        self.data(node).with_extension("log")
    }

    pub(crate) fn log(&self, node: usize) -> Result<String> {
        Ok(fs::read_to_string(self.log_path(node))?)
    }

    pub(crate) fn start(&mut self, node: usize) -> Result<()> {
        self.start_with(node, &[])
    }

    pub(crate) fn start_with(&mut self, node: usize, arguments: &[&str]) -> Result<()> {
        let log = fs::File::options().create(true).append(true).open(self.log_path(node))?;
        let mut command = Command::new(&self.program);
        command.arg("serve").args(&self.arguments).args(arguments).args([
            "--name",
            &name(node),
            "--peers",
            &self.peers(),
        ]);
        if self.arguments.iter().any(|argument| argument == "--hoard") {
            // Huge pages would round each block of the state up, and that would count as the library's memory.
            command.env("MIMALLOC_ALLOW_THP", "0");
        }
        command.arg("--data").arg(self.data(node)).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log);
        let child = command
            .spawn()
            .with_context(|| format!("cannot run {}; `make build` builds it", self.program.display()))?;
        self.processes[node] = Some(Process(child));
        Ok(())
    }

    /// With SIGKILL.
    pub(crate) fn kill(&mut self, node: usize) {
        self.processes[node] = None;
    }

    /// Sends a line to one of this program's own nodes.
    pub(crate) fn tell(&mut self, node: usize, line: &str) -> Result<()> {
        let input = self.processes[node].as_mut().and_then(|process| process.0.stdin.as_mut());
        Ok(writeln!(input.context("the node is down")?, "{line}")?)
    }

    pub(crate) async fn status(&self, node: usize) -> Option<Status> {
        fetch_status(self.address(node), Duration::from_secs(5)).await.ok()
    }

    pub(crate) async fn wait_until(&self, node: usize, what: &str, holds: impl Fn(&Status) -> bool) -> Result<Status> {
        let found = wait_for(what, async || self.status(node).await.filter(&holds)).await;
        found.with_context(|| self.log(node).unwrap_or_default())
    }

    fn process(&self, node: usize) -> Result<procfs::process::Process> {
        Ok(procfs::process::Process::new(self.processes[node].as_ref().context("the node is down")?.0.id() as i32)?)
    }

    /// The most resident memory since the last call, or since the start.
    pub(crate) fn take_peak_memory(&self, node: usize) -> Result<u64> {
        let process = self.process(node)?;
        let peak = process.status()?.vmhwm.context("the node has ended")? << 10;
        process.clear_refs(procfs::process::ClearRefs::PeakRSS)?;
        Ok(peak)
    }

    /// The length of the node's files. One that goes while they are counted is left out.
    pub(crate) fn disk_use(&self, node: usize) -> u64 {
        let files = walkdir::WalkDir::new(self.data(node)).into_iter().flatten();
        files.filter_map(|file| file.metadata().ok()).map(|metadata| metadata.len()).sum()
    }
}

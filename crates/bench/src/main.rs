//! Each scenario checks its totals, and prints one line of JSON. `compare` runs many, beside their peers.

mod callers;
mod clock;
mod compare;
mod cores;
mod embedded;
mod floor;
mod load;
mod machines;
mod nodes;
mod operations;
mod remote;
mod rounds;
mod rpc;
mod serve;

use anyhow::Result;
use clap::Parser;
use load::Shape;
use operations::{backup, catch_up, endurance, large_state, rolling_restart};
use regnal::StopSignals;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};
use tokio::task::spawn_blocking;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Regnal's benchmarks. Data goes under TMPDIR, which must be on a real disk.
#[derive(Parser)]
#[command(version)]
struct Args {
    #[command(subcommand)]
    command: Command,
    /// Threads for tokio's multi-thread runtime, here and in the nodes of `durable` and `floor`. With 0, one thread
    #[arg(long, global = true, default_value_t = 0)]
    workers: usize,
}

#[derive(clap::Subcommand)]
enum Command {
    #[command(flatten)]
    Scenario(Scenario),
    /// Runs Regnal and its peers in turn, saves each run's line, and prints the medians as Markdown
    Compare(compare::Args),
    /// Prints the tables and draws the chart again, from the lines that `compare` saved
    Report(compare::ReportArgs),
    #[command(hide = true)]
    Serve(Box<serve::Args>),
    #[command(hide = true)]
    FloorReplica(floor::replica::Args),
}

#[derive(clap::Subcommand)]
enum Scenario {
    /// Nodes in one process, with no disk and no sockets
    Memory(embedded::Args),
    /// A process for each node, on gRPC and RocksDB. The callers are in one of them
    Durable(embedded::durable::Args),
    /// The bytes of `durable`, sent to two processes and synced to RocksDB, with no consensus
    Floor(floor::Args),
    /// One plain gRPC call a write, to the leader: a counter's `Add`, which always has 8 bytes, or etcd's `Put`
    #[command(mut_arg("payload", |flag| flag.default_value("8")))]
    Unary(remote::Args),
    /// Puts from another process: `Client` against `regnal-kv`, or etcd's `Put`
    #[command(mut_arg("payload", |flag| flag.default_value("256")))]
    Remote(remote::Args),
    /// Linearizable gets from another process: `Client` against `regnal-kv`, or etcd's `Range`
    #[command(mut_arg("payload", |flag| flag.default_value("256")))]
    Reads(remote::Args),
    /// From kill -9 of the leader to the next acknowledged write
    Failover(remote::failover::Args),
    /// Three Raft cores on one thread, with an entry for each proposal
    #[command(mut_arg("clients", |flag| flag.help("The proposals in each batch")))]
    Core(Shape),
    /// Threads that share one Lamport clock
    #[command(mut_arg("clients", |flag| flag.default_value("4").help("The threads")))]
    Clock(Shape),
    /// A backup under load, and a new cluster restored from it
    #[command(mut_arg("seconds", |flag| flag.default_value("1").help("How long the load runs before the backup")))]
    Backup(backup::Args),
    /// A new node fetches a large state under load, and its link is cut halfway
    CatchUp(catch_up::Args),
    /// Memory, disk and restart time over many compaction cycles
    Endurance(endurance::Args),
    /// Memory, restart time and healing, for a key-value store far larger than a node's memory
    LargeState(large_state::Args),
    /// The longest wait of a remote write while each `regnal-counter` node is restarted by SIGTERM
    RollingRestart(rolling_restart::Args),
}

fn main() -> Result<()> {
    let Args { command, workers } = Args::parse();
    let runtime = runtime(workers)?;
    let result = runtime.block_on(async {
        match command {
            Command::Scenario(scenario) => {
                let mut signals = StopSignals::catch()?;
                tokio::select! {
                    report = run(scenario, workers) => report.map(|report| println!("{report}")),
                    // Dropping the scenario stops its processes and removes its data.
                    () = signals.next() => anyhow::bail!("interrupted"),
                }
            }
            Command::Compare(_) if workers > 0 => anyhow::bail!("`compare` takes no --workers; --wide has such cells"),
            Command::Compare(args) => compare::run(args),
            Command::Report(args) => compare::report(args),
            Command::Serve(args) => serve::run(*args).await,
            Command::FloorReplica(args) => floor::replica::run(args).await,
        }
    });
    runtime.shutdown_background();
    result
}

async fn run(scenario: Scenario, workers: usize) -> Result<Value> {
    match scenario {
        Scenario::Memory(args) => embedded::memory::run(args).await,
        Scenario::Durable(args) => embedded::durable::run(args, workers).await,
        Scenario::Floor(args) => floor::run(args, workers).await,
        Scenario::Unary(args) => remote::unary(args).await,
        Scenario::Remote(args) => remote::puts(args).await,
        Scenario::Reads(args) => remote::gets(args).await,
        Scenario::Failover(args) => remote::failover::run(args).await,
        Scenario::Core(shape) => spawn_blocking(move || cores::run(shape)).await?,
        Scenario::Clock(shape) => spawn_blocking(move || clock::run(shape)).await?,
        Scenario::Backup(args) => backup::run(args).await,
        Scenario::CatchUp(args) => catch_up::run(args).await,
        Scenario::Endurance(args) => endurance::run(args).await,
        Scenario::LargeState(args) => large_state::run(args).await,
        Scenario::RollingRestart(args) => rolling_restart::run(args).await,
    }
}

fn runtime(workers: usize) -> std::io::Result<Runtime> {
    let mut builder = if workers == 0 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    // As in the peer's benchmark: a thousand callers should not be interleaved with polls for I/O.
    builder.worker_threads(workers.max(1)).event_interval(1021).enable_all().build()
}

//! Each scenario checks its totals, and prints one line of JSON.

mod catch_up;
mod cluster;
mod endurance;
mod large_state;
mod load;
mod machines;
mod rolling_restart;
mod serve;
mod throughput;

use clap::Parser;
use regnal::StopSignals;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Regnal's benchmarks. Data goes under TMPDIR, which must be on a real disk.
#[derive(Parser)]
#[command(version)]
struct Args {
    #[command(subcommand)]
    scenario: Scenario,
    /// Threads for tokio's multi-thread runtime, in every process. With 0, each runs on one thread
    #[arg(long, global = true, default_value_t = 0)]
    workers: usize,
}

#[derive(clap::Subcommand)]
enum Scenario {
    /// Nodes in one process, with no disk and no sockets
    Memory(throughput::Args),
    /// A process for each node, on gRPC and RocksDB. The callers are in one of them
    Durable(throughput::Args),
    /// A new node fetches a large state under load, and its link is cut halfway
    CatchUp(catch_up::Args),
    /// Memory, disk and restart time over many compaction cycles
    Endurance(endurance::Args),
    /// Memory, restart time and healing, for a key-value store far larger than a node's memory
    LargeState(large_state::Args),
    /// The longest wait of a remote write while each `regnal-counter` node is restarted by SIGTERM
    RollingRestart(rolling_restart::Args),
    #[command(hide = true)]
    Serve(Box<serve::Args>),
}

fn main() -> anyhow::Result<()> {
    let Args { scenario, workers } = Args::parse();
    let runtime = runtime(workers)?;
    let result = runtime.block_on(async {
        if let Scenario::Serve(args) = scenario {
            return serve::run(*args).await;
        }
        let mut signals = StopSignals::catch()?;
        tokio::select! {
            report = run(scenario, workers) => report.map(|report| println!("{report}")),
            // Dropping the scenario stops its processes and removes its data.
            () = signals.next() => anyhow::bail!("interrupted"),
        }
    });
    runtime.shutdown_background();
    result
}

async fn run(scenario: Scenario, workers: usize) -> anyhow::Result<Value> {
    match scenario {
        Scenario::Memory(args) => throughput::memory(args).await,
        Scenario::Durable(args) => throughput::durable(args, workers).await,
        Scenario::CatchUp(args) => catch_up::run(args).await,
        Scenario::Endurance(args) => endurance::run(args).await,
        Scenario::LargeState(args) => large_state::run(args).await,
        Scenario::RollingRestart(args) => rolling_restart::run(args).await,
        Scenario::Serve(_) => unreachable!("a node is no scenario"),
    }
}

fn runtime(workers: usize) -> std::io::Result<Runtime> {
    let mut builder = if workers == 0 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    // As in the peer's benchmark: a thousand callers should not be interleaved with polls for I/O.
    builder.worker_threads(workers.max(1)).event_interval(1021).enable_all().build()
}

//! Many runs, each a process of its own with a fresh seed.

use crate::settings::{Faults, NetworkKind, fresh_seed, parse_time, spelled};
use crate::verdict::{Figures, Mark, Summary};
use anyhow::{Context, Result};
use futures_util::{StreamExt, stream};
use regnal::{StopSignals, cli, cli::Failure};
use std::{fs, path::PathBuf, time::Duration};
use tokio::process::Command;

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// The workloads (default: all)
    #[arg(long, value_delimiter = ',', value_name = "WORKLOAD,...")]
    pub(crate) workloads: Vec<String>,
    /// The faults. Some need root
    #[arg(long, default_value = "all", value_name = "FAULT,...")]
    faults: Faults,
    /// Use only this network (default: both, and netns needs root)
    #[arg(long, ignore_case = true)]
    network: Option<NetworkKind>,
    /// How long a run with one fault takes. One with all together takes three times as long
    #[arg(long, default_value = "30s", value_parser = parse_time)]
    time: Duration,
    /// How many runs go on at once
    #[arg(long, default_value = "2", value_parser = clap::value_parser!(u8).range(1..=64))]
    jobs: u8,
    /// Start no run while this file exists
    #[arg(long, value_name = "FILE")]
    hold_while: Option<PathBuf>,
    /// Each run gets a folder in this one, which is kept unless it passes
    #[arg(long, default_value = "target/jepsen-like", value_name = "DIR")]
    out: PathBuf,
}

#[derive(Debug)]
struct Cell<'a> {
    workload: &'a str,
    faults: Faults,
    network: NetworkKind,
    time: Duration,
}

pub(crate) async fn run(options: &Options, workloads: &[&str]) -> Result<(), Failure> {
    let cells = cells(options, workloads);
    let mut runs = stream::iter(&cells).map(|cell| run_cell(options, cell)).buffer_unordered(options.jobs.into());
    let (mut totals, mut marks) = (Figures::default(), Vec::new());
    let mut signals = StopSignals::catch()?;
    // Returning kills the runs that are under way.
    while let Some(result) = tokio::select! {
        result = runs.next() => result,
        () = signals.next() => return Err(Failure::Unknown("it was interrupted".into())),
    } {
        let (summary, out) = result.map_err(|error| Failure::new(format!("{error:#}")))?;
        totals.add(&summary.figures);
        marks.push(summary.mark);
        cli::print(format_args!("{:>3}/{} {:<9} {}", marks.len(), cells.len(), summary.mark, summary.command))?;
        if summary.mark == Mark::Passed {
            fs::remove_dir_all(out)?;
        } else {
            cli::print(format_args!("{summary}report  {}", out.join("report.html").display()))?;
        }
    }
    let passed = marks.iter().filter(|&&mark| mark == Mark::Passed).count();
    let faults: Vec<_> = totals.faults.iter().map(|(kind, count)| format!("{kind} {count}")).collect();
    let minutes = totals.seconds / 60.0;
    cli::print(format_args!("\n{passed} of {} runs passed, in {minutes:.1} minutes", marks.len()))?;
    cli::print(format_args!("{totals}\n{}", faults.join(", ")))?;
    match marks.iter().max() {
        Some(Mark::Failed) => Err(Failure::new("a run failed")),
        Some(Mark::Undecided) => Err(Failure::Unknown("a run is undecided".into())),
        Some(Mark::Passed) | None => Ok(()),
    }
}

/// The mix comes first, since it is the likeliest to fail, and the longest.
fn cells<'a>(options: &Options, workloads: &[&'a str]) -> Vec<Cell<'a>> {
    let alone = options.faults.0.iter().map(|&kind| (Faults([kind].into()), options.time));
    let together = (options.faults.0.len() != 1).then(|| (options.faults.clone(), options.time * 3));
    let networks = options.network.map_or(vec![NetworkKind::Netns, NetworkKind::Wrapper], |only| vec![only]);
    let mut cells = Vec::new();
    for (faults, time) in together.into_iter().chain(alone) {
        for &network in &networks {
            cells.extend(workloads.iter().map(|workload| Cell { workload, faults: faults.clone(), network, time }));
        }
    }
    cells
}

async fn run_cell(options: &Options, cell: &Cell<'_>) -> Result<(Summary, PathBuf)> {
    while options.hold_while.as_ref().is_some_and(|file| file.exists()) {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let (Cell { workload, faults, network, time }, seed) = (cell, fresh_seed());
    let out = options.out.join(format!("{workload}-{seed}"));
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["run", "--workload", workload, "--faults", &faults.to_string(), "--network", &spelled(*network)]);
    command.args(["--time", &humantime::format_duration(*time).to_string(), "--seed", &seed.to_string()]);
    let output = command.arg("--out").arg(&out).kill_on_drop(true).output().await?;
    let summary = fs::read(out.join("summary.json")).ok().with_context(|| {
        format!("{workload} under {faults} gave no verdict: {}", String::from_utf8_lossy(&output.stderr).trim_end())
    })?;
    Ok((serde_json::from_slice(&summary)?, out))
}

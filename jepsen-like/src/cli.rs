//! The command line.

use crate::{Settings, Workload, matrix, node, run};
use clap::Parser;
use futures_util::future::LocalBoxFuture;
use regnal::cli::Failure;
use std::process::ExitCode;

/// Runs five real nodes under real faults, and says whether they were safe
#[derive(Parser)]
#[command(version, after_help = "Exit status: 0 passed, 1 failed, 2 wrong usage, 3 undecided.")]
enum Command {
    /// Run one workload under some faults
    Run(Settings),
    /// Run every workload under each fault and under all together, and print the totals
    Matrix(matrix::Options),
    /// Be one node of a run
    #[command(hide = true)]
    Node(node::Options),
}

/// A [`Workload`] that `--workload` can name.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    name: &'static str,
    run: fn(Settings) -> LocalBoxFuture<'static, Result<(), Failure>>,
    serve: fn(node::Options) -> ExitCode,
}

impl Entry {
    /// The entry for `W`.
    pub fn of<W: Workload>() -> Entry {
        Entry { name: W::NAME, run: |settings| Box::pin(run::run::<W>(settings)), serve: node::main::<W::Machine> }
    }
}

/// Is a program's `main`. The program runs itself again to be each node.
pub fn main(workloads: &[Entry]) -> ExitCode {
    let names = || workloads.iter().map(|entry| entry.name).collect::<Vec<_>>();
    let find = |name: &str| {
        let found = workloads.iter().find(|entry| entry.name.eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| Failure::Usage(format!("{name:?} is no workload: choose from {}", names().join(", "))))
    };
    match Command::parse() {
        Command::Run(settings) => regnal::cli::main(async {
            let entry = find(&settings.workload)?;
            (entry.run)(Settings { workload: entry.name.into(), ..settings }).await
        }),
        Command::Matrix(options) => regnal::cli::main(async {
            let named = options.workloads.iter().filter(|name| !name.trim().is_empty());
            let chosen = named.map(|name| Ok(find(name)?.name)).collect::<Result<Vec<_>, Failure>>()?;
            matrix::run(&options, &if chosen.is_empty() { names() } else { chosen }).await
        }),
        Command::Node(options) => match find(&options.workload) {
            Ok(entry) => (entry.serve)(options),
            Err(failure) => regnal::cli::main(async { Err(failure) }),
        },
    }
}

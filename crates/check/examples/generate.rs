//! Writes a linearizable history to stdout, for measuring the checker.

#[path = "../tests/check/workload.rs"]
mod workload;

use clap::Parser;
use regnal_check::Builtin;
use std::io::{self, BufWriter, Write};

#[derive(Parser)]
struct Arguments {
    #[arg(long, ignore_case = true)]
    model: Builtin,
    #[arg(long, default_value_t = 1_000_000)]
    operations: usize,
    #[arg(long, default_value_t = 10)]
    clients: usize,
    #[arg(long, default_value_t = 1)]
    keys: usize,
    /// Draw values and deltas from 1 to this; 0 makes them unique
    #[arg(long, default_value_t = 0)]
    values: usize,
    /// The share of operations that time out
    #[arg(long, default_value_t = 0.0)]
    unknown: f64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

fn main() -> io::Result<()> {
    let Arguments { model, operations, clients, keys, values, unknown, seed } = Arguments::parse();
    let mut out = BufWriter::new(io::stdout().lock());
    let workload = workload::Workload { model, operations, clients, keys, values, unknown, seed };
    workload.generate(|event| writeln!(out, "{event}").expect("stdout is writable"));
    out.flush()
}

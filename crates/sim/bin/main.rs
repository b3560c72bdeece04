//! Runs Regnal's own test machine through the simulator.

use clap::Parser;
use regnal_sim::{Branch, Chain, Failure, Report};
use std::io::{self, BufWriter, Write};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{num::NonZeroUsize, ops::Range, process::ExitCode, thread};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs Regnal clusters in virtual time under faults, and checks every promise.
///
/// Exits with 0 if every seed passes, 1 if one breaks a rule, and 2 on wrong usage.
#[derive(Parser)]
#[command(name = "regnal-sim", version)]
struct Options {
    /// The seeds from A up to but not including B. Leave out B to go on until --time is up
    #[arg(long, value_name = "A..B", default_value = "0..100", value_parser = parse_seeds)]
    seeds: Range<u64>,
    /// Start no more seeds after this long, such as 20m
    #[arg(long, value_parser = |text: &str| humantime::parse_duration(&text.trim().to_lowercase()))]
    time: Option<Duration>,
    /// How many seeds to run at once
    #[arg(long, default_value = "1")]
    jobs: NonZeroUsize,
    /// Go on after a failure, and report every seed that fails
    #[arg(long)]
    keep_going: bool,
    /// Print the totals as one line of JSON
    #[arg(long)]
    json: bool,
    /// Run this one seed, and print every event
    #[arg(long, value_name = "SEED", conflicts_with_all = ["seeds", "time", "jobs", "keep_going", "json"])]
    replay: Option<u64>,
}

fn parse_seeds(text: &str) -> Result<Range<u64>, String> {
    let number = |text: &str| {
        text.trim().parse::<u64>().map_err(|_| format!("{:?} is not a seed: write A..B, such as 0..100", text.trim()))
    };
    let after = |last: &str| number(last).map(|last| last.saturating_add(1));
    let seeds = match text.split_once("..") {
        None => number(text)?..after(text)?,
        Some((first, end)) if end.trim().is_empty() => number(first)?..u64::MAX,
        Some((first, end)) => number(first)?..end.strip_prefix('=').map_or_else(|| number(end), after)?,
    };
    if seeds.is_empty() { Err("there is no seed in that range: B must be above A".into()) } else { Ok(seeds) }
}

fn main() -> ExitCode {
    let options = Options::parse();
    let mut out = BufWriter::new(io::stdout().lock());
    let (printed, failures) = match options.replay {
        Some(seed) => replay(seed, &mut out),
        None => {
            let began = Instant::now();
            let (report, failures) = run(&options, began);
            (print_totals(&mut out, &report, began.elapsed(), &failures, options.json), failures)
        }
    };
    // A reader such as `head` may stop early.
    let unprinted = printed.and_then(|()| out.flush()).err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
    unprinted.iter().for_each(|error| eprintln!("the results cannot be printed: {error}"));
    failures.iter().for_each(|failure| eprintln!("{failure}"));
    if failures.is_empty() && unprinted.is_none() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn replay(seed: u64, out: &mut impl Write) -> (io::Result<()>, Vec<Failure>) {
    let mut printed = Ok(());
    let result = Chain::sim().replay(seed, |line| {
        if printed.is_ok() {
            printed = writeln!(out, "{line}");
        }
    });
    (printed, result.err().into_iter().collect())
}

fn run(options: &Options, began: Instant) -> (Report, Vec<Failure>) {
    let (taken, has_failed) = (AtomicU64::new(0), AtomicBool::new(false));
    let next_seed = || {
        let is_over = options.time.is_some_and(|time| began.elapsed() >= time)
            || (has_failed.load(Relaxed) && !options.keep_going);
        options
            .seeds
            .start
            .checked_add(taken.fetch_add(1, Relaxed))
            .filter(|seed| !is_over && options.seeds.contains(seed))
    };
    let work = || {
        let (sim, mut report, mut failures) = (Chain::sim(), Report::default(), Vec::new());
        while let Some(seed) = next_seed() {
            match sim.run_seeds([seed]) {
                Ok(passed) => report.add(&passed),
                Err(failure) => {
                    has_failed.store(true, Relaxed);
                    failures.push(failure);
                }
            }
        }
        (report, failures)
    };
    let (mut total, mut failures) = (Report::default(), Vec::new());
    thread::scope(|scope| {
        let threads: Vec<_> = (0..options.jobs.get()).map(|_| scope.spawn(work)).collect();
        for thread in threads {
            let (report, found) = thread.join().expect("the simulator catches panics");
            total.add(&report);
            failures.extend(found);
        }
    });
    failures.sort_by_key(|failure| failure.seed);
    (total, failures)
}

fn print_totals(
    out: &mut impl Write,
    report: &Report,
    wall: Duration,
    failures: &[Failure],
    json: bool,
) -> io::Result<()> {
    let Report { seeds, events, acknowledged, leader_changes, .. } = *report;
    let (simulated_s, wall_s, digest) =
        (report.simulated.as_secs_f64(), wall.as_secs_f64(), format!("{:016x}", report.digest));
    if json {
        let branches: serde_json::Map<_, _> =
            Branch::ALL.iter().map(|&branch| (format!("{branch:?}"), report.reached(branch).into())).collect();
        let totals = serde_json::json!({
            "seeds": seeds,
            "events": events,
            "simulated_s": simulated_s,
            "wall_s": wall_s,
            "digest": digest,
            "acknowledged": acknowledged,
            "leader_changes": leader_changes,
            "excused": report.excused,
            "failed": failures.iter().map(|failure| failure.seed).collect::<Vec<_>>(),
            "branches": branches,
        });
        return writeln!(out, "{totals}");
    }
    if failures.is_empty() {
        Branch::ALL.iter().try_for_each(|&branch| writeln!(out, "{:>10}  {branch}", report.reached(branch)))?;
    }
    let [events_each, acknowledged, leader_changes] =
        [events, acknowledged, leader_changes].map(|total| total / seeds.max(1));
    writeln!(out, "{seeds} seeds passed and {} failed, in {wall_s:.1}s; digest {digest}", failures.len())?;
    writeln!(out, "{} of them lost a majority of their disks, and were checked for safety alone", report.excused)?;
    writeln!(out, "{events} events in {simulated_s:.0}s of virtual time, at {:.0} a second", events as f64 / wall_s)?;
    writeln!(
        out,
        "each seed: {events_each} events, {acknowledged} acknowledged operations, {leader_changes} leader changes"
    )
}

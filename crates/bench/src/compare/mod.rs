//! Runs the cells, with Regnal and its peers in turn so that the machine's moods touch them alike.

mod chart;
mod plan;
mod records;
mod tables;

use crate::load::parse_seconds;
use anyhow::{Context, Result, ensure};
use plan::{Entrant, Heat, Pace, Program};
use records::{Record, distinct};
use serde_json::{Map, Value};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

/// How much longer a [`Pace::Long`] run is.
const LONG_FACTOR: f64 = 3.0;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run Regnal alone, on the paths that the peers' cells leave out
    #[arg(long)]
    wide: bool,
    /// Only these scenarios, such as `memory,durable`
    #[arg(long, alias = "scenario", value_name = "LIST")]
    scenarios: Option<String>,
    /// Only these variants, such as `follower,tls`
    #[arg(long, alias = "variant", value_name = "LIST")]
    variants: Option<String>,
    /// Only the cells with these numbers of callers
    #[arg(long, value_name = "LIST")]
    clients: Option<String>,
    /// Only the cells with these payloads
    #[arg(long, alias = "payload", value_name = "LIST")]
    payloads: Option<String>,
    /// Only these systems, such as `regnal,floor`
    #[arg(long, alias = "system", value_name = "LIST")]
    systems: Option<String>,
    /// How often to run each system in each cell
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// How long each run measures
    #[arg(long, default_value_t = 2.0, value_parser = parse_seconds)]
    seconds: f64,
    /// Where to save the lines. The chart goes beside it, as .svg (default: target/bench/peers.jsonl or wide.jsonl)
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The program in `crates/bench/peers/openraft`
    #[arg(long, value_name = "FILE", default_value = "target/peers/release/openraft-baseline")]
    openraft: PathBuf,
    /// The program in `crates/bench/peers/raft-rs`
    #[arg(long, value_name = "FILE", default_value = "target/peers/release/raft-rs-baseline")]
    raft_rs: PathBuf,
}

#[derive(clap::Args)]
pub(crate) struct ReportArgs {
    /// The saved lines. Those of several comparisons may be joined into one file
    file: PathBuf,
    /// Where to draw the chart (default: beside the lines, as .svg)
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let heats = args.heats()?;
    for entrant in heats.iter().flat_map(|heat| &heat.entrants) {
        args.program(entrant.program)?;
    }
    let default = Path::new("target/bench").join(if args.wide { "wide.jsonl" } else { "peers.jsonl" });
    let (file, mut failures) = (args.out.clone().unwrap_or(default), 0);
    let created = file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::File::create(&file));
    let mut out = created.with_context(|| format!("cannot create {}", file.display()))?;
    for (number, heat) in (1..).zip(&heats) {
        let runs = if heat.pace == Pace::Once { 1 } else { args.runs };
        for entrant in (0..runs).flat_map(|_| &heat.entrants) {
            let (cell, system) = (heat.cell.clone(), entrant.system);
            let name = format!("{} {}", cell.scenario, cell.variant);
            let place = format!("[{number}/{}] {} {} x {} B", heats.len(), name.trim_end(), cell.clients, cell.payload);
            // One run's failure should not cost the quarter of an hour that the others take.
            match args.measure(heat, entrant) {
                Ok(line) => {
                    eprintln!("{place}, {system}: {}/s", line.get("ops_per_s").unwrap_or(&Value::Null));
                    writeln!(out, "{}", serde_json::to_string(&Record { cell, entrant: system.into(), line })?)?;
                }
                Err(error) => {
                    eprintln!("{place}, {system}: {error:#}");
                    failures += 1;
                }
            }
        }
    }
    eprintln!("the lines are in {}", file.display());
    report(ReportArgs { file, chart: None })?;
    ensure!(failures == 0, "{failures} runs failed, and the tables leave them out");
    Ok(())
}

pub(crate) fn report(ReportArgs { file, chart }: ReportArgs) -> Result<()> {
    let read = || records::rows(&fs::read_to_string(&file)?);
    let rows = read().with_context(|| format!("cannot read {}", file.display()))?;
    ensure!(!rows.is_empty(), "{} has no runs", file.display());
    print!("{}", tables::render(&rows));
    let chart = chart.unwrap_or(file.with_extension("svg"));
    ensure!(chart != file, "the chart would overwrite the lines in {}", file.display());
    if chart::draw(&rows, &chart).with_context(|| format!("cannot draw {}", chart.display()))? {
        eprintln!("the chart is in {}", chart.display());
    }
    Ok(())
}

/// Keeps the items whose `key` is in `list`, if there is one. A word that matches nothing is refused.
fn select<T>(items: &mut Vec<T>, flag: &str, list: &Option<String>, key: impl Fn(&T) -> String) -> Result<()> {
    let Some(list) = list.as_deref().map(str::to_lowercase) else { return Ok(()) };
    let words: Vec<_> = list.split([',', ' ']).map(str::trim).filter(|word| !word.is_empty()).collect();
    let keys: Vec<_> = items.iter().map(&key).collect();
    let known = distinct(keys.iter().map(String::as_str).filter(|key| !key.is_empty()));
    ensure!(
        !words.is_empty() && words.iter().all(|word| known.contains(word)),
        "--{flag} cannot be {list:?}; the chosen cells have: {}",
        known.join(", ")
    );
    items.retain(|item| words.contains(&&*key(item)));
    Ok(())
}

impl Args {
    fn heats(&self) -> Result<Vec<Heat>> {
        let mut heats = if self.wide { plan::wide() } else { plan::tall() };
        select(&mut heats, "scenarios", &self.scenarios, |heat| heat.cell.scenario.clone())?;
        select(&mut heats, "variants", &self.variants, |heat| heat.cell.variant.clone())?;
        select(&mut heats, "clients", &self.clients, |heat| heat.cell.clients.to_string())?;
        select(&mut heats, "payloads", &self.payloads, |heat| heat.cell.payload.to_string())?;
        let mut systems = heats.iter().flat_map(|heat| &heat.entrants).map(|entrant| entrant.system).collect();
        select(&mut systems, "systems", &self.systems, |system| system.to_string())?;
        heats.iter_mut().for_each(|heat| heat.entrants.retain(|entrant| systems.contains(&entrant.system)));
        heats.retain(|heat| !heat.entrants.is_empty());
        Ok(heats)
    }

    fn program(&self, program: Program) -> Result<PathBuf> {
        let peer = match program {
            Program::Own => return Ok(env::current_exe()?),
            Program::Etcd => return crate::remote::check_etcd().and_then(|()| self.program(Program::Own)),
            Program::Openraft => &self.openraft,
            Program::RaftRs => &self.raft_rs,
        };
        peer.canonicalize().with_context(|| format!("cannot find {}; `make bench` builds it", peer.display()))
    }

    fn measure(&self, Heat { cell, pace, .. }: &Heat, entrant: &Entrant) -> Result<Map<String, Value>> {
        let (program, command) = (self.program(entrant.program)?, &entrant.command);
        let seconds = if *pace == Pace::Long { self.seconds * LONG_FACTOR } else { self.seconds };
        let shaped = format!("{command} --clients {} --payload {} --seconds {seconds}", cell.clients, cell.payload);
        match pace {
            Pace::Once => line_of(&program, command),
            Pace::Closed | Pace::Long => line_of(&program, &shaped),
            Pace::HalfRate => {
                let capacity = line_of(&program, &shaped)?.get("ops_per_s").and_then(Value::as_u64);
                let rate = capacity.context("the run gave no rate")? / 2;
                let mut line = line_of(&program, &format!("{shaped} --rate {rate}"))?;
                line.insert("rate".into(), rate.into());
                Ok(line)
            }
        }
    }
}

fn line_of(program: &Path, arguments: &str) -> Result<Map<String, Value>> {
    let output = Command::new(program).args(arguments.split_whitespace()).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "`{} {arguments}` failed ({})", program.display(), output.status);
    serde_json::from_slice(&output.stdout).context("the run did not print one line of JSON")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selected(list: &str) -> Result<Vec<&'static str>> {
        let mut items = vec!["memory", "durable", "core"];
        select(&mut items, "scenarios", &Some(list.into()), |item| item.to_string()).map(|()| items)
    }

    #[test]
    fn a_list_may_have_spaces_capitals_and_a_trailing_comma() {
        assert_eq!(selected(" Core, memory,").unwrap(), ["memory", "core"]);
    }

    #[test]
    fn a_word_that_matches_nothing_is_refused_with_the_choices() {
        assert!(selected("core,durabel").unwrap_err().to_string().ends_with("memory, durable, core"));
    }
}

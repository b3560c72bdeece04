//! What a run must show in order to pass.

use crate::cluster::Died;
use crate::logs::Line;
use crate::nemesis::Stalled;
use crate::recorder::{Ending, Sample, Span};
use crate::run::{Interrupted, States};
use crate::settings::{FaultKind, Faults, Settings};
use anyhow::Result;
use regnal::cli::plain;
use regnal_check::{Budget, Builtin, History, Verdict};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt, time::Duration};

/// A run with fewer successful calls than this, or than a fiftieth of its pace, has shown too little.
const FEWEST_SUCCESSES: usize = 100;
/// How much of a failure's details the terminal gets. The report has all.
const DETAIL_LINES: usize = 12;
const DETAIL_CHARACTERS: usize = 160;

/// One line of the verdict.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    pub(crate) name: String,
    pub(crate) mark: Mark,
    /// What was found. Lines after the first are details.
    pub(crate) finding: String,
}

/// In rising order of badness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mark {
    Passed,
    Undecided,
    Failed,
}

/// What a run leaves behind, besides its history.
#[derive(Debug, Default)]
pub(crate) struct Evidence {
    pub(crate) duration: Duration,
    /// In order of completion.
    pub(crate) samples: Vec<Sample>,
    pub(crate) spans: Vec<Span>,
    pub(crate) lines: Vec<Line>,
    pub(crate) has_panicked: bool,
    /// By slot.
    pub(crate) addresses: Vec<String>,
}

/// The verdict, with the run's figures.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub(crate) title: String,
    pub(crate) command: String,
    pub(crate) mark: Mark,
    pub(crate) checks: Vec<Check>,
    pub(crate) figures: Figures,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Figures {
    pub(crate) seconds: f64,
    pub(crate) ok: usize,
    pub(crate) failed: usize,
    pub(crate) unknown: usize,
    /// Those that took hold.
    pub(crate) faults: BTreeMap<FaultKind, usize>,
    pub(crate) elections: usize,
    pub(crate) snapshots_installed: usize,
    pub(crate) stores_refused: usize,
}

impl Check {
    /// A check that passed if `holds`. The first line of `finding` should make sense alone.
    pub fn new(name: &str, holds: bool, finding: impl ToString) -> Check {
        Check { name: name.into(), mark: if holds { Mark::Passed } else { Mark::Failed }, finding: finding.to_string() }
    }

    fn undecided(name: &str, finding: impl ToString) -> Check {
        Check { mark: Mark::Undecided, ..Check::new(name, false, finding) }
    }

    /// The finding's first line, and the rest.
    pub(crate) fn parts(&self) -> (&str, &str) {
        self.finding.split_once('\n').unwrap_or((&self.finding, ""))
    }
}

pub(crate) fn linearizable(model: Builtin, history: &History) -> Result<Check> {
    Ok(mark_verdict(&model.check(history, Budget::default())?, history.operations().len()))
}

fn mark_verdict(verdict: &Verdict, operations: usize) -> Check {
    const NAME: &str = "linearizable";
    match verdict {
        Verdict::Linearizable => Check::new(NAME, true, format!("{operations} operations")),
        Verdict::Violation(_) => Check::new(NAME, false, verdict),
        Verdict::Undecided { .. } => Check::undecided(NAME, verdict),
    }
}

/// The checks that every workload shares, but for that of the history.
pub(crate) fn judge(
    settings: &Settings,
    calls_per_operation: usize,
    evidence: &Evidence,
    ending: &Result<States>,
) -> Vec<Check> {
    let mut checks = vec![one_leader_a_term(&evidence.lines), no_panic(evidence)];
    match ending {
        Ok(states) => checks.extend([
            replicas_equal(states),
            progress(evidence),
            faults_took_hold(&settings.faults, &evidence.spans),
            enough_operations(settings, calls_per_operation, evidence),
        ]),
        Err(error) if error.is::<Stalled>() => checks.push(Check::new("progress", false, error)),
        Err(error) if error.is::<Died>() => checks.push(Check::new("nodes stay up", false, error)),
        Err(error) if error.is::<Interrupted>() => checks.push(Check::undecided("ran to the end", error)),
        Err(error) => checks.push(Check::new("ran to the end", false, format!("{error:#}"))),
    }
    checks
}

fn one_leader_a_term(lines: &[Line]) -> Check {
    const NAME: &str = "one leader a term";
    let mut winners = BTreeMap::new();
    for (term, node) in lines.iter().filter_map(|line| Some((line.victory()?, line.node))) {
        if let Some(other) = winners.insert(term, node) {
            return Check::new(NAME, false, format!("term {term} was won by {other} and by {node}"));
        }
    }
    // With none, the logs no longer say what this check looks for.
    Check::new(NAME, !winners.is_empty(), format!("{} terms had a leader", winners.len()))
}

fn no_panic(evidence: &Evidence) -> Check {
    const NAME: &str = "no panic";
    match evidence.lines.iter().find(|line| line.message.contains("panicked")) {
        Some(line) => Check::new(NAME, false, format!("{}: {}", line.node, line.message)),
        None if evidence.has_panicked => Check::new(NAME, false, "a client panicked, as stderr shows"),
        None => Check::new(NAME, true, format!("{} lines of log", evidence.lines.len())),
    }
}

pub(crate) fn replicas_equal(states: &States) -> Check {
    const NAME: &str = "replicas equal";
    if states.values().all(|state| state.is_ok() && Some(state) == states.values().next()) {
        return Check::new(NAME, true, format!("{} nodes hold the same state", states.len()));
    }
    let describe = |(slot, state): (_, &Result<_, _>)| match state {
        Ok(value) => format!("\n{slot}: {value}"),
        Err(error) => format!("\n{slot}: {error}"),
    };
    Check::new(NAME, false, format!("they differ{}", states.iter().map(describe).collect::<String>()))
}

/// A run that lacked progress has ended in an error, so this only gives the figures.
fn progress(evidence: &Evidence) -> Check {
    let during = evidence.spans.iter().filter(|span| span.saw_progress).count();
    let writes = evidence.samples.iter().filter(|sample| sample.is_write && sample.ending == Ending::Ok);
    let gaps = writes.clone().zip(writes.skip(1)).map(|(earlier, later)| later.ended - earlier.ended);
    let longest = gaps.max().unwrap_or_default().as_secs_f64();
    let finding = format!(
        "after each heal, and during the {during} faults that left a majority; at most {longest:.1} s with no write"
    );
    Check::new("progress", true, finding)
}

fn count_faults(spans: &[Span]) -> BTreeMap<FaultKind, usize> {
    let mut counts = BTreeMap::new();
    spans.iter().filter(|span| span.took_hold).for_each(|span| *counts.entry(span.kind).or_default() += 1);
    counts
}

fn faults_took_hold(faults: &Faults, spans: &[Span]) -> Check {
    let counts = count_faults(spans);
    let describe = |kind: &FaultKind| {
        let struck = spans.iter().filter(|span| span.kind == *kind).count();
        format!("{kind} {} of {struck}", counts.get(kind).unwrap_or(&0))
    };
    let parts: Vec<_> = faults.0.iter().map(describe).collect();
    let finding = if parts.is_empty() { "none was asked for".into() } else { parts.join(", ") };
    Check::new("faults took hold", faults.0.iter().all(|kind| counts.contains_key(kind)), finding)
}

fn enough_operations(settings: &Settings, calls_per_operation: usize, evidence: &Evidence) -> Check {
    let calls = FEWEST_SUCCESSES.max((settings.time.as_secs_f64() * f64::from(settings.rate) / 50.0) as usize);
    let (ok, needed) = (evidence.count(Ending::Ok), calls.div_ceil(calls_per_operation));
    Check::new("enough operations", ok >= needed, format!("{ok} succeeded, and {needed} must"))
}

impl Evidence {
    fn count(&self, ending: Ending) -> usize {
        self.samples.iter().filter(|sample| sample.ending == ending).count()
    }
}

impl Summary {
    pub(crate) fn new(settings: &Settings, evidence: &Evidence, checks: Vec<Check>) -> Summary {
        let saying = |text: &str| evidence.lines.iter().filter(|line| line.message.contains(text)).count();
        let figures = Figures {
            seconds: evidence.duration.as_secs_f64(),
            ok: evidence.count(Ending::Ok),
            failed: evidence.count(Ending::Fail),
            unknown: evidence.count(Ending::Info),
            faults: count_faults(&evidence.spans),
            elections: evidence.lines.iter().filter_map(Line::victory).count(),
            snapshots_installed: saying("installing a snapshot"),
            stores_refused: saying(&format!(
                "stopped by itself with exit status: {}",
                crate::node::Exit::StoreRefused as i32
            )),
        };
        let mark = checks.iter().map(|check| check.mark).max().unwrap_or(Mark::Undecided);
        let title = format!("{} under {}", settings.workload, settings.faults.to_string().replace(',', ", "));
        Summary { title, command: settings.command(), mark, checks, figures }
    }
}

impl Figures {
    pub(crate) fn add(&mut self, other: &Figures) {
        self.seconds += other.seconds;
        self.ok += other.ok;
        self.failed += other.failed;
        self.unknown += other.unknown;
        other.faults.iter().for_each(|(&kind, count)| *self.faults.entry(kind).or_default() += count);
        self.elections += other.elections;
        self.snapshots_installed += other.snapshots_installed;
        self.stores_refused += other.stores_refused;
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Figures { ok, failed, unknown, elections, snapshots_installed, stores_refused, .. } = self;
        write!(f, "{} operations ({ok} ok, {failed} failed, {unknown} unknown), ", ok + failed + unknown)?;
        write!(f, "{} faults, {elections} elections, ", self.faults.values().sum::<usize>())?;
        write!(f, "{snapshots_installed} snapshots installed, {stores_refused} damaged stores refused")
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Mark::Passed => "passed",
            Mark::Undecided => "UNDECIDED",
            Mark::Failed => "FAILED",
        })
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: {} in {:.0} s\n{}", self.title, self.mark, self.figures.seconds, self.figures)?;
        for check in &self.checks {
            let (headline, details) = check.parts();
            writeln!(f, "  {:<9} {:<18} {}", check.mark, check.name, plain(headline))?;
            for line in details.lines().take(DETAIL_LINES) {
                writeln!(f, "{:12}{}", "", plain(&line.chars().take(DETAIL_CHARACTERS).collect::<String>()))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{cluster::Slot, logs};
    use std::time::UNIX_EPOCH;

    fn victory(slot: usize, term: u64) -> Vec<Line> {
        let line = format!(r#"{{"timestamp":"","level":"INFO","message":"now leader: won","term":"{term}"}}"#);
        logs::parse(&line, Slot(slot), UNIX_EPOCH)
    }

    #[test]
    fn two_leaders_of_one_term_fail_and_so_does_none_at_all() {
        assert_eq!(one_leader_a_term(&[victory(0, 1), victory(1, 2)].concat()).mark, Mark::Passed);
        assert_eq!(
            one_leader_a_term(&[victory(0, 2), victory(1, 2)].concat()).finding,
            "term 2 was won by n1 and by n2"
        );
        assert_eq!(one_leader_a_term(&[]).mark, Mark::Failed);
    }

    #[test]
    fn a_panic_in_a_node_or_a_client_fails() {
        let lines = logs::parse("\nthread 'apply' panicked at src/lib.rs:1:1:\nboom", Slot(2), UNIX_EPOCH);
        assert_eq!(no_panic(&Evidence { lines, ..Evidence::default() }).mark, Mark::Failed);
        assert_eq!(no_panic(&Evidence { has_panicked: true, ..Evidence::default() }).mark, Mark::Failed);
    }

    #[test]
    fn replicas_that_differ_or_give_no_answer_fail() {
        let mark = |one, other| replicas_equal(&[(Slot(0), one), (Slot(1), other)].into()).mark;
        let silence = || Err(regnal::ReadError(regnal::Cause::TimedOut));
        assert_eq!(mark(Ok(1.into()), Ok(1.into())), Mark::Passed);
        assert_eq!(mark(Ok(1.into()), Ok(2.into())), Mark::Failed);
        assert_eq!(mark(silence(), silence()), Mark::Failed);
    }

    #[test]
    fn a_fault_that_never_took_hold_fails() {
        let span = |kind, took_hold| Span {
            kind,
            what: String::new(),
            began: Duration::ZERO,
            ended: None,
            took_hold,
            saw_progress: false,
        };
        let check = faults_took_hold(
            &"kill,slow".parse().unwrap(),
            &[span(FaultKind::Kill, true), span(FaultKind::Slow, false)],
        );
        assert_eq!((check.mark, &*check.finding), (Mark::Failed, "slow 0 of 1, kill 1 of 1"));
    }

    #[test]
    fn an_undecided_history_is_no_pass() {
        assert_eq!(mark_verdict(&Verdict::Undecided { keys: vec![None] }, 1).mark, Mark::Undecided);
    }
}

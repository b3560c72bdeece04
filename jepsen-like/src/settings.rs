//! What a run is asked to do.

use clap::{Args, ValueEnum};
use regnal::cli::parse_duration;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeSet, fmt, path::PathBuf, str::FromStr, time::Duration};

/// The history is checked in memory, so a run cannot go on for ever.
const LONGEST: Duration = Duration::from_secs(24 * 3600);

/// The settings of one run.
#[derive(Clone, Debug, Args)]
#[command(about = None, long_about = None)]
pub struct Settings {
    /// What the clients do
    #[arg(long, default_value = "counter")]
    pub(crate) workload: String,
    /// Any of partition, slow, kill, pause, membership, wipe and corrupt; with root also power, disk-hang and
    /// disk-full; or all, or none
    #[arg(long, default_value = "partition", value_name = "FAULT,...")]
    pub(crate) faults: Faults,
    /// How links are cut
    #[arg(long, default_value = "wrapper", ignore_case = true)]
    pub(crate) network: NetworkKind,
    /// How long to run. It runs on until every fault has struck
    #[arg(long, default_value = "30s", value_parser = parse_time)]
    pub(crate) time: Duration,
    /// Decides the faults and the operations (default: random)
    #[arg(long, default_value_t = fresh_seed(), hide_default_value = true)]
    pub seed: u64,
    /// Operations a second, from all clients together
    #[arg(long, default_value = "1000", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub(crate) rate: u32,
    /// How clients read
    #[arg(long, default_value = "linearizable", ignore_case = true)]
    pub(crate) reads: Reads,
    /// Let lock holders write without a check of their token, which loses updates
    #[arg(long)]
    pub no_fencing: bool,
    /// How long the cluster may take to make progress, under a fault or after it
    #[arg(long, default_value = "20s", value_parser = parse_time)]
    pub(crate) patience: Duration,
    /// The folder for history.jsonl, report.html and the logs (default: target/jepsen-like/WORKLOAD-SEED)
    #[arg(long, value_name = "DIR")]
    pub(crate) out: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum FaultKind {
    Partition,
    Slow,
    Kill,
    Pause,
    Membership,
    Wipe,
    Corrupt,
    Power,
    DiskHang,
    DiskFull,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Faults(pub(crate) BTreeSet<FaultKind>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum NetworkKind {
    /// In a wrapper around each node's gRPC transport, on loopback
    Wrapper,
    /// By nftables, between network namespaces; needs root on Linux
    Netns,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Reads {
    /// With `read`
    Linearizable,
    /// With `read_stale`, which should give a violation
    Stale,
}

pub(crate) fn fresh_seed() -> u64 {
    getrandom::u32().expect("the system has randomness").into()
}

pub(crate) fn parse_time(text: &str) -> Result<Duration, String> {
    parse_duration(text).and_then(|time| if time > LONGEST { Err("it must be at most 24h".into()) } else { Ok(time) })
}

/// A value as it is written on the command line.
pub(crate) fn spelled(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is hidden").get_name().into()
}

impl Settings {
    pub(crate) fn out(&self) -> PathBuf {
        self.out.clone().unwrap_or_else(|| format!("target/jepsen-like/{}-{}", self.workload, self.seed).into())
    }

    /// The command that repeats this run's schedule.
    pub(crate) fn command(&self) -> String {
        let program = std::env::args_os().next().unwrap_or_default().to_string_lossy().into_owned();
        let program = shlex::try_quote(&program).expect("an argument holds no NUL");
        let Settings { workload, faults, seed, rate, .. } = self;
        let [time, patience] = [self.time, self.patience].map(|it| humantime::format_duration(it).to_string());
        let optional = [
            (self.network == NetworkKind::Netns, "--network netns".to_owned()),
            (*rate != 1000, format!("--rate {rate}")),
            (self.reads == Reads::Stale, "--reads stale".into()),
            (self.no_fencing, "--no-fencing".into()),
            (patience != "20s", format!("--patience {}", patience.replace(' ', ""))),
        ];
        let time = time.replace(' ', "");
        let required = format!("{program} run --workload {workload} --faults {faults} --time {time} --seed {seed}");
        optional.into_iter().filter(|(is_set, _)| *is_set).fold(required, |all, (_, flag)| format!("{all} {flag}"))
    }
}

impl Faults {
    pub(crate) fn need_disks(&self) -> bool {
        self.0.iter().any(|kind| matches!(kind, FaultKind::Power | FaultKind::DiskHang | FaultKind::DiskFull))
    }
}

impl FromStr for Faults {
    type Err = String;

    fn from_str(text: &str) -> Result<Faults, String> {
        let every = || Faults(FaultKind::value_variants().iter().copied().collect());
        let text = text.to_lowercase().replace('_', "-");
        let words: Vec<_> = text.split(',').flat_map(str::split_whitespace).collect();
        let parse = |word: &&str| {
            ValueEnum::from_str(word, false).map_err(|_| format!("{word:?} is no fault: choose from {}", every()))
        };
        match words[..] {
            [] => Err("name a fault, or say none".into()),
            ["none"] => Ok(Faults(BTreeSet::new())),
            ["all"] => Ok(every()),
            _ => words.iter().map(parse).collect::<Result<_, _>>().map(Faults),
        }
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.0.iter().map(FaultKind::to_string).collect();
        if names.is_empty() { f.pad("none") } else { f.pad(&names.join(",")) }
    }
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&spelled(*self))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn faults_are_read_as_people_type_them() {
        for typed in ["kill,disk-hang", " Disk_Hang , KILL,\r\n", "kill disk-hang kill"] {
            assert_eq!(typed.parse::<Faults>().unwrap().to_string(), "kill,disk-hang");
        }
        assert!("kill,flood".parse::<Faults>().unwrap_err().starts_with("\"flood\" is no fault"));
        assert!(" ,".parse::<Faults>().is_err());
    }
}

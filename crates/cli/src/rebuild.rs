//! `regnal restore` and `regnal recover`, which begin a new cluster with an old one's data.

use crate::inspect::{BackupFacts, FolderFacts};
use crate::output::print_json;
use crate::progress;
use regnal::cli::{self, Failure, plain};
use regnal::rescue::{self, Entropy, RescueError, StoppedStore, Survey, Takeover};
use regnal::{Config, Fault, LoggedTime};
use serde_json::json;
use std::io::{self, IsTerminal, Write};
use std::{path::PathBuf, time::SystemTime};

#[derive(clap::Args)]
pub(crate) struct RestoreArguments {
    /// The backup
    file: PathBuf,
    /// The node's data folder, which must be missing or empty
    #[arg(long, env = "REGNAL_DATA", value_name = "DIR")]
    data: PathBuf,
    /// The node's name in the new cluster
    #[arg(long, env = "REGNAL_NAME")]
    name: String,
    /// All the nodes of the new cluster
    #[arg(long, env = "REGNAL_PEERS", value_name = "NAME=HOST:PORT,...")]
    peers: String,
    /// Prints one line of JSON, as `inspect` would for the backup
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct RecoverArguments {
    /// The survivor's data folder. Its node must be stopped
    #[arg(long, env = "REGNAL_DATA", value_name = "DIR")]
    data: PathBuf,
    /// Shows what the folder holds and what would be done, and changes nothing
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    /// Does not ask first
    #[arg(long)]
    yes: bool,
    /// Prints one line of JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn restore(RestoreArguments { file, data, name, peers, json }: RestoreArguments) -> Result<(), Failure> {
    let config = Config::new(&name, &data, &peers)?;
    let info = rescue::restore(progress::open("restoring", &file)?, config).map_err(|error| match error {
        RescueError::Store(Fault::Config(error)) => error.into(),
        error => Failure::new(format!("{} was not restored: {error}", file.display())),
    })?;
    if json {
        return print_json(&BackupFacts::of(&info));
    }
    cli::print(plain(&format!("restored {} to {}", info.seed, data.display())))?;
    cli::print("restore the same file for each other peer, then start them all with this peer list and no cluster id")
}

pub(crate) fn recover(RecoverArguments { data, dry_run, yes, json }: RecoverArguments) -> Result<(), Failure> {
    let mut store = StoppedStore::open(&data).map_err(Failure::new)?;
    let survey =
        store.verify().map_err(|fault| Failure::new(format!("{} cannot be recovered: {fault}", data.display())))?;
    let plan = || {
        let seed = getrandom::u64().map_err(Failure::new)?;
        let wall = LoggedTime(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Takeover::plan(&survey, Entropy { seed, wall }).map_err(Failure::new)
    };
    let (facts, warning) = (FolderFacts::of(&survey), warning(&survey, &plan()?));
    if !json {
        facts.print()?;
        cli::print(format_args!("\n{warning}\n"))?;
    }
    if dry_run {
        return if json { print_json(&json!({ "before": facts })) } else { cli::print("nothing was changed") };
    }
    if !yes {
        confirm()?;
    }
    // Planned again, so that the epoch is the time of the recovery, however long the question stood.
    let takeover = plan()?;
    store
        .recover(&takeover)
        .map_err(|error| Failure::Unknown(format!("{error}; `regnal inspect` shows where it stands")))?;
    if json {
        let (cluster, epoch) = (takeover.charter.id.to_string(), takeover.charter.epoch.0);
        return print_json(&json!({ "before": facts, "cluster": cluster, "epoch": epoch }));
    }
    cli::print(next_steps(&takeover))
}

fn survivor(takeover: &Takeover) -> String {
    plain(&takeover.charter.proposal.founders[0].name)
}

fn warning(survey: &Survey, takeover: &Takeover) -> String {
    let (last, unsure) = (survey.stored.last, survey.stored.last.0 - survey.commit().0);
    format!(
        "Recovery makes node {} the only voter of a new cluster. It cannot be undone.\n\
         It keeps the log through entry {last}, with {unsure} entries that are not known to be committed.\n\
         Any write that only other nodes hold is lost. Stop them all first, and recover only the one\n\
         whose last entry has the highest term, and among those the highest number.",
        survivor(takeover)
    )
}

fn confirm() -> Result<(), Failure> {
    if !io::stdin().is_terminal() {
        return Err(Failure::Usage("nothing was changed: pass --yes to recover, or --dry-run only to look".into()));
    }
    write!(io::stderr(), "Recover? Type yes: ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if answer.trim().eq_ignore_ascii_case("yes") { Ok(()) } else { Err(Failure::new("nothing was changed")) }
}

fn next_steps(takeover: &Takeover) -> String {
    let (name, id) = (survivor(takeover), takeover.charter.id);
    let mut steps = format!(
        "recovered: node {name} is the only voter of cluster {id}\n\
         1. Start it as before. If it is given a cluster id, that must now be {id}."
    );
    let others: Vec<_> = takeover.invited.iter().map(|peer| plain(&peer.name)).collect();
    if !others.is_empty() {
        steps += &format!(
            "\n2. Start {} on empty data folders, with --cluster-id {id}.\n\
             3. Make them voters: regnal member promote {} --endpoints {}",
            others.join(", "),
            others.join(" "),
            plain(&takeover.charter.proposal.founders[0].address)
        );
    }
    steps
}

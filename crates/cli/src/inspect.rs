//! `regnal inspect` and `regnal verify`, which read a backup or a stopped node's folder and change nothing.

use crate::output::print_json;
use crate::progress;
use regnal::cli::{self, Failure, plain};
use regnal::rescue::{Allegiance, BACKUP_VERSION, BackupInfo, StoppedStore, Survey, check_backup};
use regnal::{ByteSize, Fault, LoggedTime, Membership};
use serde::Serialize;
use serde_json::json;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// The last moment that RFC 3339 can spell.
const END_OF_YEAR_9999: Duration = Duration::from_secs(253_402_300_799);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A backup file, or the data folder of a node that is stopped
    #[arg(required_unless_present = "data")]
    path: Option<PathBuf>,
    /// The same as PATH
    #[arg(long, value_name = "DIR", conflicts_with = "path")]
    data: Option<PathBuf>,
    /// Prints one line of JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Facts {
    Backup(BackupFacts),
    Folder(FolderFacts),
}

#[derive(Serialize)]
pub(crate) struct BackupFacts {
    kind: &'static str,
    backup: String,
    format: u32,
    bytes: u64,
    taken_at: String,
    machine: String,
    cluster: String,
    epoch: u64,
    term: u64,
    index: u64,
    members: Vec<MemberFacts>,
}

#[derive(Serialize)]
pub(crate) struct FolderFacts {
    kind: &'static str,
    name: Option<String>,
    id: Option<String>,
    machine: Option<String>,
    state: &'static str,
    backup: Option<String>,
    cluster: Option<String>,
    epoch: Option<u64>,
    term: u64,
    snapshot: u64,
    first: u64,
    commit: u64,
    last: u64,
    last_term: u64,
    members: Vec<MemberFacts>,
}

#[derive(Serialize)]
struct MemberFacts {
    name: String,
    address: String,
    standing: String,
}

pub(crate) fn inspect(arguments: Arguments) -> Result<(), Failure> {
    match read(arguments.path(), StoppedStore::survey)? {
        facts if arguments.json => print_json(&facts),
        Facts::Backup(facts) => facts.print(),
        Facts::Folder(facts) => facts.print(),
    }
}

pub(crate) fn verify(arguments: Arguments) -> Result<(), Failure> {
    let (path, facts) = (arguments.path(), read(arguments.path(), StoppedStore::verify));
    if arguments.json {
        let error = facts.as_ref().err().map(Failure::to_string);
        print_json(&json!({ "ok": facts.is_ok(), "error": error, "contents": facts.as_ref().ok() }))?;
        return facts.map(drop);
    }
    let contents = match facts? {
        Facts::Backup(facts) => format!("backup {}, through entry {}", facts.backup, facts.index),
        Facts::Folder(facts) => format!("a store, through entry {}", facts.last),
    };
    cli::print(plain(&format!("{} is whole: {contents}", path.display())))
}

impl Arguments {
    fn path(&self) -> &Path {
        self.path.as_ref().or(self.data.as_ref()).expect("clap requires one of them")
    }
}

fn read(path: &Path, survey: fn(&mut StoppedStore) -> Result<Survey, Fault>) -> Result<Facts, Failure> {
    let failure = |why: &dyn std::fmt::Display| Failure::new(format!("{}: {why}", path.display()));
    if path.is_dir() {
        let survey = survey(&mut StoppedStore::open(path).map_err(Failure::new)?);
        Ok(Facts::Folder(FolderFacts::of(&survey.map_err(|error| failure(&error))?)))
    } else {
        let info = check_backup(progress::open("checking", path)?);
        Ok(Facts::Backup(BackupFacts::of(&info.map_err(|error| failure(&error))?)))
    }
}

impl BackupFacts {
    pub(crate) fn of(info: &BackupInfo) -> BackupFacts {
        let since_epoch = info.taken_at.since(LoggedTime(0)).min(END_OF_YEAR_9999);
        BackupFacts {
            kind: "backup",
            backup: info.seed.name(),
            format: BACKUP_VERSION,
            bytes: info.bytes,
            taken_at: humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + since_epoch).to_string(),
            machine: info.machine.name.to_string(),
            cluster: info.seed.cluster.to_string(),
            epoch: info.seed.epoch.0,
            term: info.seed.last.term.0,
            index: info.seed.last.index.0,
            members: members(&info.checkpoint.membership),
        }
    }

    fn print(&self) -> Result<(), Failure> {
        print_fields([
            ("backup", Some(format!("{}, {}, format {}", self.backup, ByteSize(self.bytes), self.format))),
            ("taken at", Some(self.taken_at.clone())),
            ("machine", Some(self.machine.clone())),
            ("cluster", Some(format!("{}, epoch {}", self.cluster, self.epoch))),
            ("last entry", Some(format!("{}, of term {}", self.index, self.term))),
            ("members", list(&self.members)),
        ])
    }
}

impl FolderFacts {
    pub(crate) fn of(survey: &Survey) -> FolderFacts {
        let (stored, identity) = (&survey.stored, survey.stored.identity.as_ref());
        let (allegiance, seed) = (identity.map(|it| &it.allegiance), identity.and_then(|it| it.seed));
        let charter = allegiance.and_then(Allegiance::charter);
        FolderFacts {
            kind: "data",
            name: identity.map(|it| it.name.to_string()),
            id: identity.map(|it| it.id.to_string()),
            machine: identity.map(|it| it.machine.name.to_string()),
            state: match allegiance {
                Some(Allegiance::Member(_)) => "member",
                Some(Allegiance::Retired(_)) => "removed",
                Some(Allegiance::WentBack(_)) => "older copy",
                _ if seed.is_some() => "restored",
                _ => "empty",
            },
            backup: seed.map(|seed| seed.name()),
            cluster: charter.map(|it| it.id.to_string()),
            epoch: charter.map(|it| it.epoch.0),
            term: stored.hard_state.term.0,
            snapshot: survey.saved.0,
            first: stored.base.index.next().0,
            commit: survey.commit().0,
            last: stored.last.0,
            last_term: survey.last_term.0,
            members: charter.map(|_| members(&survey.membership)).unwrap_or_default(),
        }
    }

    pub(crate) fn print(&self) -> Result<(), Failure> {
        let node = self.name.as_ref().zip(self.id.as_ref()).map(|(name, id)| format!("{name}, id {id}"));
        let cluster = self.cluster.as_ref().zip(self.epoch).map(|(id, epoch)| format!("{id}, epoch {epoch}"));
        print_fields([
            ("node", node),
            ("state", Some(self.state.into())),
            ("machine", self.machine.clone()),
            ("from backup", self.backup.clone()),
            ("cluster", cluster),
            ("members", list(&self.members)),
            ("snapshot", (self.snapshot > 0).then(|| format!("through entry {}", self.snapshot))),
            ("log", (self.first <= self.last).then(|| format!("entries {} to {}", self.first, self.last))),
            ("committed", Some(format!("at least through entry {}", self.commit))),
            ("last entry", Some(format!("{}, of term {}", self.last, self.last_term))),
        ])
    }
}

fn members(membership: &Membership) -> Vec<MemberFacts> {
    let standings =
        membership.seats.iter().map(|seat| seat.standing.to_string()).chain(std::iter::repeat("invited".into()));
    let facts = |(peer, standing): (regnal::Peer, _)| MemberFacts {
        name: peer.name.to_string(),
        address: peer.address.to_string(),
        standing,
    };
    membership.peers().zip(standings).map(facts).collect()
}

fn list(members: &[MemberFacts]) -> Option<String> {
    let items = members.iter().map(|it| format!("{}={} ({})", it.name, it.address, it.standing));
    items.reduce(|list, item| format!("{list}, {item}"))
}

/// Leaves out those with no value.
fn print_fields<const N: usize>(fields: [(&str, Option<String>); N]) -> Result<(), Failure> {
    let lines = fields.into_iter().filter_map(|(label, value)| Some(format!("{label:13}{}", plain(&value?))));
    cli::print(lines.collect::<Vec<_>>().join("\n"))
}

//! The nodes' logs: JSON lines from the node itself and from the harness, and whatever a panic prints.

use crate::cluster::Slot;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, fs::File, io, io::Write};

/// What became of a node's process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Life {
    Started,
    Paused,
    Resumed,
    Down,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Line {
    pub(crate) node: Slot,
    /// The node's Lamport clock. A line that has none takes that of the line before, and so does its time.
    pub(crate) counter: u64,
    pub(crate) time: Duration,
    pub(crate) level: String,
    pub(crate) message: String,
    pub(crate) life: Option<Life>,
    pub(crate) fields: Map<String, Value>,
}

#[derive(Default, Deserialize)]
struct Written {
    timestamp: String,
    level: String,
    #[serde(default)]
    message: String,
    counter: Option<u64>,
    life: Option<Life>,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

impl Line {
    pub(crate) fn text(&self, field: &str) -> Option<&str> {
        self.fields.get(field)?.as_str()
    }

    pub(crate) fn number(&self, field: &str) -> Option<u64> {
        self.fields.get(field)?.as_u64().or_else(|| self.text(field)?.parse().ok())
    }

    /// The role that the node takes here, and its term.
    pub(crate) fn transition(&self) -> Option<(&str, u64)> {
        Some((self.message.strip_prefix("now ")?.split_once(':')?.0, self.number("term")?))
    }

    /// The term that the node wins here.
    pub(crate) fn victory(&self) -> Option<u64> {
        self.transition().filter(|(role, _)| *role == "leader").map(|(_, term)| term)
    }
}

pub(crate) fn path(out: &Path, slot: Slot) -> PathBuf {
    out.join(format!("{slot}.log"))
}

pub(crate) fn append(log: &Path, life: Life, message: &str) -> io::Result<()> {
    let timestamp = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
    let line = json!({"timestamp": timestamp, "level": "NEMESIS", "message": message, "life": life});
    // In one write, since the node may be appending too.
    File::options().append(true).open(log)?.write_all(format!("{line}\n").as_bytes())
}

pub(crate) fn last_words(log: &Path) -> io::Result<String> {
    Ok(read(log, Slot::default(), SystemTime::now())?.pop().unwrap_or_default().message)
}

/// Every node's lines, each node's in the order in which they were written.
pub(crate) fn read_all(out: &Path, start: SystemTime) -> io::Result<Vec<Line>> {
    Ok(Slot::all().map(|slot| read(&path(out, slot), slot, start)).collect::<io::Result<Vec<_>>>()?.concat())
}

fn read(log: &Path, node: Slot, start: SystemTime) -> io::Result<Vec<Line>> {
    Ok(parse(&String::from_utf8_lossy(&fs::read(log)?), node, start))
}

pub(crate) fn parse(log: &str, node: Slot, start: SystemTime) -> Vec<Line> {
    let (mut last_counter, mut time) = (0, Duration::ZERO);
    let parse_line = |text: &str| {
        let plain = |_| Written { level: "STDERR".into(), message: text.into(), ..Written::default() };
        let Written { timestamp, level, message, counter, life, mut fields } =
            serde_json::from_str(text).unwrap_or_else(plain);
        last_counter = counter.unwrap_or(last_counter);
        time = humantime::parse_rfc3339(&timestamp).map_or(time, |at| at.duration_since(start).unwrap_or_default());
        fields.remove("node");
        Line { node, counter: last_counter, time, level, message, life, fields }
    };
    log.lines().filter(|text| !text.is_empty()).map(parse_line).collect()
}

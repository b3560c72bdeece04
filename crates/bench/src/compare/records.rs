//! The saved lines, and their medians.

use super::plan::{Cell, REGNAL};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// One run: the line that it printed, and where that belongs.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) cell: Cell,
    pub(super) entrant: String,
    #[serde(flatten)]
    pub(super) line: Map<String, Value>,
}

/// One system's runs of a cell.
pub(super) struct Runs {
    pub(super) system: String,
    lines: Vec<Map<String, Value>>,
}

pub(super) struct Row {
    pub(super) cell: Cell,
    pub(super) systems: Vec<Runs>,
}

impl Runs {
    pub(super) fn median(&self, field: &str) -> Option<f64> {
        let mut values: Vec<_> = self.lines.iter().filter_map(|line| line.get(field)?.as_f64()).collect();
        values.sort_by(f64::total_cmp);
        Some(f64::midpoint(values[values.len().checked_sub(1)? / 2], values[values.len() / 2]))
    }

    pub(super) fn sum(&self, field: &str) -> f64 {
        self.lines.iter().filter_map(|line| line.get(field)?.as_f64()).sum()
    }
}

impl Row {
    pub(super) fn of(&self, system: &str) -> Option<&Runs> {
        self.systems.iter().find(|runs| runs.system == system)
    }

    /// A failover is judged by how long it takes, and all else by its rate.
    pub(super) fn is_timed(&self) -> bool {
        self.cell.scenario == "failover"
    }

    /// How many times as fast Regnal is as `peer`.
    pub(super) fn ratio(&self, peer: &Runs) -> Option<f64> {
        let ours = self.of(REGNAL).filter(|_| peer.system != REGNAL)?;
        let ratio = if self.is_timed() {
            peer.median("p50_us")? / ours.median("p50_us")?
        } else {
            ours.median("ops_per_s")? / peer.median("ops_per_s")?
        };
        Some(ratio).filter(|ratio| ratio.is_normal())
    }
}

/// Groups saved lines by cell and by system, each in the order of its first line.
pub(super) fn rows(text: &str) -> Result<Vec<Row>> {
    let mut rows = Vec::<Row>::new();
    for (number, text) in (1..).zip(text.lines()).filter(|(_, text)| !text.trim().is_empty()) {
        let Record { cell, entrant, line } =
            serde_json::from_str(text).with_context(|| format!("line {number} is not one that `compare` saved"))?;
        let row = find_or_add(&mut rows, |row| row.cell == cell, Row { cell: cell.clone(), systems: Vec::new() });
        let empty = Runs { system: entrant.clone(), lines: Vec::new() };
        find_or_add(&mut row.systems, |runs| runs.system == entrant, empty).lines.push(line);
    }
    Ok(rows)
}

fn find_or_add<T>(items: &mut Vec<T>, is_wanted: impl Fn(&T) -> bool, new: T) -> &mut T {
    match items.iter().position(is_wanted) {
        Some(found) => &mut items[found],
        None => items.push_mut(new),
    }
}

/// Each name once, in the order of its first appearance.
pub(super) fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut distinct = Vec::new();
    for name in names {
        find_or_add(&mut distinct, |&seen| seen == name, name);
    }
    distinct
}

/// To three significant digits, which is more than the runs agree on, and with thousands set apart.
pub(super) fn figure(value: f64) -> String {
    let rounded: f64 = format!("{value:.2e}").parse().unwrap_or(value);
    let mut text = rounded.to_string();
    if rounded >= 1000.0 {
        (1..text.len()).rev().skip(2).step_by(3).for_each(|place| text.insert(place, ','));
    }
    text
}

//! The medians as Markdown.

use super::plan::REGNAL;
use super::records::{Row, Runs, distinct, figure};

/// Fields that only some wide paths have.
const NOTES: [&str; 8] = [
    "state_mib",
    "snapshots",
    "seconds",
    "backup_seconds",
    "restore_seconds",
    "subscribers_lost",
    "subscriber_lag_seconds",
    "rate",
];

/// A table for each scenario that has peers, and one for the wide paths.
pub(super) fn render(rows: &[Row]) -> String {
    let (wide, tall): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.cell.wide);
    let of_scenario = |name| tall.iter().copied().filter(|row| row.cell.scenario == name).collect::<Vec<_>>();
    let scenarios = distinct(tall.iter().map(|row| &*row.cell.scenario));
    let mut tables: Vec<_> = scenarios.into_iter().map(|name| beside_peers(&of_scenario(name))).collect();
    tables.extend((!wide.is_empty()).then(|| wide_paths(&wide)));
    tables.join("\n")
}

fn beside_peers(rows: &[&Row]) -> String {
    let systems = distinct(rows.iter().flat_map(|row| &row.systems).map(|runs| &*runs.system));
    let mut headings = Vec::new();
    for system in &systems {
        headings.push(format!("{system}, {}", if rows[0].is_timed() { "median ms" } else { "calls/s" }));
        headings.extend((*system != REGNAL).then(|| "Ratio".into()));
    }
    headings.extend(systems.iter().map(|system| format!("{system}, p50 / p99 µs")));
    table(rows, headings, |row| {
        let mut columns = Vec::new();
        for system in &systems {
            let runs = row.of(system);
            columns.push(runs.and_then(|runs| headline(row, runs)).map(figure));
            if *system != REGNAL {
                columns.push(runs.and_then(|runs| row.ratio(runs)).map(|ratio| format!("{ratio:.2}")));
            }
        }
        let latencies = |runs: &Runs| Some([runs.median("p50_us")?, runs.median("p99_us")?].map(figure).join(" / "));
        columns.extend(systems.iter().map(|system| row.of(system).and_then(latencies)));
        columns
    })
}

/// Milliseconds for a row that is timed, and otherwise calls a second.
pub(super) fn headline(row: &Row, runs: &Runs) -> Option<f64> {
    if row.is_timed() { runs.median("p50_us").map(|micros| micros / 1000.0) } else { runs.median("ops_per_s") }
}

fn wide_paths(rows: &[&Row]) -> String {
    let headings = ["Calls/s", "p50 µs", "p99 µs", "Longest µs", "Notes"].map(String::from).into();
    table(rows, headings, |row| {
        let runs = &row.systems[0];
        let note = |field: &&str| Some(format!("{} {}", field.replace('_', " "), figure(runs.median(field)?)));
        let mut notes: Vec<_> = NOTES.iter().filter_map(note).collect();
        let elections = runs.sum("elections");
        notes.extend((elections > 0.0).then(|| format!("elections {elections}")));
        let figures = ["ops_per_s", "p50_us", "p99_us", "max_us"].map(|field| runs.median(field).map(figure));
        figures.into_iter().chain([Some(notes.join(", "))]).collect()
    })
}

fn table(rows: &[&Row], headings: Vec<String>, columns: impl Fn(&Row) -> Vec<Option<String>>) -> String {
    let mut text = format!("| Scenario | Clients | Bytes | {} |\n", headings.join(" | "));
    text += &format!("|---|{}\n", "--:|".repeat(2 + headings.len()));
    for row in rows {
        let (cell, columns) = (&row.cell, columns(row).into_iter().map(Option::unwrap_or_default));
        let name = format!("{} {}", cell.scenario, cell.variant);
        let columns = columns.collect::<Vec<_>>().join(" | ");
        text += &format!("| {} | {} | {} | {columns} |\n", name.trim_end(), cell.clients, cell.payload);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::super::records::rows;
    use super::*;
    use serde_json::json;

    fn last_row(scenario: &str, runs: &[(&str, f64, f64)]) -> String {
        let cell = json!({ "scenario": scenario, "variant": "", "clients": 1, "payload": 16, "wide": false });
        let line = |&(entrant, rate, p50): &(&str, f64, f64)| {
            format!(
                "{}\r\n",
                json!({ "cell": cell, "entrant": entrant, "ops_per_s": rate, "p50_us": p50, "p99_us": 9 })
            )
        };
        render(&rows(&runs.iter().map(line).collect::<String>()).unwrap()).lines().last().unwrap().into()
    }

    #[test]
    fn a_row_has_each_systems_median_and_the_ratio_of_rates() {
        let ours = [(REGNAL, 9e6, 1.0), (REGNAL, 1_234_567.0, 2.345), (REGNAL, 5.0, 3.0)];
        let runs = [&ours[..], &[("peer", 400_000.0, 4.0), ("peer", 600_000.0, 6.0)]].concat();
        assert_eq!(last_row("memory", &runs), "| memory | 1 | 16 | 1,230,000 | 500,000 | 2.47 | 2.35 / 9 | 5 / 9 |");
    }

    #[test]
    fn a_shorter_failover_is_a_higher_ratio() {
        let row = last_row("failover", &[(REGNAL, 1.0, 20_000.0), ("peer", 1.0, 1_200_000.0)]);
        assert!(row.starts_with("| failover | 1 | 16 | 20 | 1,200 | 60.00 |"), "{row}");
    }
}
